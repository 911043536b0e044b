//! What a session keeps when its daemon, its agent, its model or a client fails or leaves.

mod agent_failures;
mod exiting;
mod full_disk;
mod load;
mod memory;
mod restarts;

use agentd_tests::{Daemon, Output, Signal};

/// Waits for the daemon to exit by itself: SIGCONT does nothing to a process that runs.
fn until_exit(daemon: Daemon) -> Output {
    daemon.end(Signal::SIGCONT)
}
