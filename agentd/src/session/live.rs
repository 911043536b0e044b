//! A session's running sandbox, for calls that work in it without passing through the session's task.

use std::{
    ops::Deref,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::SystemTime,
};

use agentd_types::{ApiError, ExecSpec, Result, TerminalSize};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Status, error::Error, tenure::Tenure};
use crate::{
    exec::{Exec, ExecContext, ExecTable},
    process::{self, Sandbox, Terminal},
};

/// Lasts for one run of the agent.
pub struct Live {
    pub sandbox: Sandbox,
    pub workspace: PathBuf,
    pub home: PathBuf,
    /// The user and group of `--run-as`.
    pub owner: Option<(u32, u32)>,
    /// The policy's `--write` paths.
    pub writable: Vec<PathBuf>,
    pub execs: ExecTable,
    /// Cancelled just before the sandbox is swept.
    pub ended: CancellationToken,
    /// The agent's own, whose variables and directory other processes start from.
    agent: process::ProcessSpec,
    terminal: Option<Terminal>,
    private: PathBuf,
    /// `execs` knows of the commands that were started after this.
    pub(super) knows_since: SystemTime,
    pub(super) status: watch::Sender<Status>,
    pub(super) visits: watch::Sender<usize>,
    /// The last checkpoint before a sleep has begun, and nothing can call the sleep off.
    pub(super) is_closing: AtomicBool,
}

/// Keeps a session awake. The next base holds what was changed meanwhile.
pub struct Visit(Arc<Live>);

impl Live {
    pub(super) fn new(
        tenure: &Tenure,
        sandbox: Sandbox,
        agent: process::ProcessSpec,
        terminal: Option<Terminal>,
    ) -> Self {
        Self {
            workspace: tenure.summary().workspace.path,
            home: tenure.places.home.clone(),
            private: tenure.places.private.clone(),
            owner: sandbox.owner(),
            writable: tenure.spec.policy.write.clone(),
            execs: ExecTable::default(),
            ended: CancellationToken::new(),
            knows_since: tenure.swept_by,
            status: tenure.status.clone(),
            visits: watch::Sender::new(0),
            is_closing: AtomicBool::new(false),
            sandbox,
            agent,
            terminal,
        }
    }

    pub fn site(&self) -> ExecContext<'_> {
        let Self { sandbox, agent, workspace, home, private, ended, .. } = self;
        ExecContext { sandbox, agent, workspace, home, private_dir: private, sandbox_ended: ended }
    }

    /// A service that ends by itself is not started again.
    pub(super) async fn start_service(&self, order: ExecSpec) -> Result<Arc<Exec>> {
        let (status, id) = (self.status.clone(), order.id.clone());
        let before_end = move |was_swept: bool| {
            status.send_modify(|it| it.summary.services.retain(|it| was_swept || it.id != id));
        };
        self.execs.start(order, &self.site(), before_end).await
    }

    /// Resizes the agent's terminal, and the one that it gets at its next wake.
    pub fn resize(&self, size: TerminalSize) -> Result<()> {
        let fix = "Start the session with --tty.";
        let no_terminal = || ApiError::invalid("the session has no terminal", fix);
        self.terminal.as_ref().ok_or_else(no_terminal)?.resize(size)?;
        self.status.send_modify(|status| status.summary.terminal = Some(size));
        Ok(())
    }
}

impl Visit {
    pub(super) fn begin(live: &Arc<Live>) -> Self {
        live.visits.send_modify(|visits| *visits += 1);
        Self(live.clone())
    }

    /// Fails if the changes made so far may be in no checkpoint, because the session was made to
    /// sleep or end. Call it before a change is acknowledged.
    pub fn confirm(&self) -> Result<()> {
        match self.is_closing.load(Ordering::SeqCst) || self.ended.is_cancelled() {
            true => Err(Error::CutShort.into()),
            false => Ok(()),
        }
    }
}

impl Deref for Visit {
    type Target = Arc<Live>;

    fn deref(&self) -> &Arc<Live> {
        &self.0
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.0.visits.send_modify(|visits| *visits -= 1);
    }
}
