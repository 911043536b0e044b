//! Picks the files that a call is about: the live workspace, or else the base checkpoint.

use std::time::Duration;

use agentd_sandbox::Enforcement;
use agentd_types::{Result, SessionRef, State};
use tokio::time::{Instant, sleep};

use super::{Archive, Presence, Registry};
use crate::{
    files::{FileOwner, FileSource, FileTree, LiveWorkspace},
    session::{Live, Variables, error::Error},
};

/// How long a read waits for a session that has neither a sandbox nor its last checkpoint.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(30);
const SETTLE_POLL: Duration = Duration::from_millis(20);

impl Registry {
    /// Wakes nothing, and is no activity.
    pub async fn files(&self, reference: &SessionRef) -> Result<FileSource> {
        match self.settled(reference).await? {
            Some(live) => Ok(live),
            None => Archive::open(self, reference).await?.base_files().await,
        }
    }

    /// The same, for a call that is of no use on a checkpoint.
    pub async fn live_files(&self, reference: &SessionRef) -> Result<FileSource> {
        if let Some(live) = self.settled(reference).await? {
            return Ok(live);
        }
        let status = self.get(reference).await?;
        Err(match status.owner.filter(|_| !is_resting(status.summary.state)) {
            Some(owner) => Error::OwnedBy(owner).into(),
            None => Error::NotRunning(status.summary.state).into(),
        })
    }

    /// Wakes the session if need be, and keeps it awake until `change` has returned.
    pub async fn change_files<T: Send + 'static>(
        &self,
        reference: &SessionRef,
        variables: Variables,
        change: impl FnOnce(&FileTree) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let visit = self.visit(reference, variables).await?;
        let done = on_disk(&visit).run(move |tree| {
            let outcome = change(tree);
            visit.confirm().and(outcome)
        });
        done.await
    }

    /// Waits out a start, a wake or a last checkpoint, before which the base may be out of date.
    async fn settled(&self, reference: &SessionRef) -> Result<Option<FileSource>> {
        let deadline = Instant::now() + SETTLE_TIMEOUT;
        loop {
            match (self.live(reference), self.presence(reference)) {
                (Some(live), _) => return Ok(Some(on_disk(&live))),
                (None, Presence::Owned(status, _)) if !is_resting(status.summary.state) => {}
                _ => return Ok(None),
            }
            if Instant::now() > deadline {
                return Err(Error::Busy("its files are being saved or restored").into());
            }
            sleep(SETTLE_POLL).await;
        }
    }
}

fn is_resting(state: State) -> bool {
    matches!(state, State::Hibernated | State::Exited | State::Failed)
}

fn on_disk(live: &Live) -> FileSource {
    let protects_git = (live.sandbox.report().guarantees.iter())
        .any(|it| it.name == "git-settings" && it.status != Enforcement::Unavailable);
    FileSource::Live(LiveWorkspace {
        workspace: live.workspace.clone(),
        owner: live.owner.map(|(uid, gid)| FileOwner { uid, gid }),
        git_protection_exceptions: protects_git.then(|| live.writable.clone()),
        ended: live.ended.clone(),
    })
}
