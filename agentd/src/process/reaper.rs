//! The daemon's own children: it starts supervisors, and sweeps what it inherits when one dies.

use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use agentd_sandbox::{kill_all, protocol};
use nix::sys::prctl;

use super::Error;

/// How long a supervisor gets to sweep before the daemon kills it and sweeps in its place.
const SWEEP_TIMEOUT: Duration = Duration::from_secs(3);

/// The children that a sweep leaves alone. The lock is held while a supervisor starts, so that no sweep
/// takes it for an orphan; it is therefore taken only where blocking is allowed.
static SPARED: Mutex<Vec<u32>> = Mutex::new(Vec::new());

fn spared() -> MutexGuard<'static, Vec<u32>> {
    SPARED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes the daemon inherit the processes of a supervisor that dies, and closes its memory and
/// environment to the user's other processes. From here on it must start no child but supervisors.
pub fn become_subreaper() -> Result<(), Error> {
    // A shell that replaced itself with the daemon may have left it a child, such as a logger.
    spared().extend(kill_all::children());
    prctl::set_child_subreaper(true).map_err(Error::system("adopt orphaned processes"))?;
    prctl::set_dumpable(false).map_err(Error::system("protect the daemon's memory"))
}

pub(super) struct SupervisorProcess {
    child: tokio::process::Child,
    pid: Option<u32>,
}

impl SupervisorProcess {
    /// Blocks until the supervisor has been executed.
    pub(super) fn start(
        supervisor_socket: OwnedFd,
        spawner_socket: OwnedFd,
    ) -> Result<Self, Error> {
        let mut spared = spared();
        let child = tokio::process::Command::new("/proc/self/exe")
            .arg0("agentd")
            .args(protocol::SUPERVISOR_ARGUMENTS)
            .env_clear()
            .current_dir("/")
            .stdin(supervisor_socket)
            .stdout(spawner_socket)
            .stderr(Stdio::null())
            .spawn()
            .map_err(Error::system("start the sandbox's supervisor"))?;
        let pid = child.id();
        spared.extend(pid);
        Ok(Self { child, pid })
    }

    /// Waits for the supervisor to exit, and says whether it swept first. Cancel-safe.
    pub(super) async fn exited(&mut self) -> bool {
        self.child.wait().await.is_ok_and(|status| status.success())
    }

    /// Returns when the supervisor, whose socket must be closed, and all of its processes are gone.
    pub(super) async fn reap(mut self) {
        let swept = tokio::time::timeout(SWEEP_TIMEOUT, self.exited()).await.unwrap_or(false);
        if !swept && let Err(error) = self.child.kill().await {
            tracing::debug!(%error, "the supervisor was gone before it could be killed");
        }
        let pid = self.pid;
        let finish = tokio::task::spawn_blocking(move || {
            spared().retain(|&child| Some(child) != pid);
            if !swept {
                kill_all::until_clean(|| kill_all::pass(&spared()));
            }
        });
        if let Err(error) = finish.await {
            tracing::error!(%error, "could not sweep the processes of a dead supervisor");
        }
    }
}
