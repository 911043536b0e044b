//! The task that drives a sandbox's two connections, and cleans up when the sandbox ends.

use std::io;

use tokio_util::sync::CancellationToken;

use super::{
    ProcessExit, spawner::SpawnerConnection, supervisor::SupervisorConnection,
    supervisor_process::SupervisorProcess,
};

/// Runs until `kill_requested` is cancelled or the sandbox fails, and then waits until all of its
/// processes are gone. Only after that does it publish the exits of those that were still running.
pub(super) async fn run(
    mut process: SupervisorProcess,
    supervisor: SupervisorConnection,
    mut spawner: SpawnerConnection,
    kill_requested: CancellationToken,
) {
    let mut spawner_events = Box::pin(spawner.run());
    // Leaving this `select!` drops the supervisor's connection, which tells it to kill everything.
    let failure = tokio::select! {
        biased;
        () = kill_requested.cancelled() => None,
        Err(error) = &mut spawner_events => Some(describe_failure("spawner", &error)),
        Err(error) = supervisor.run() => Some(describe_failure("supervisor", &error)),
        exited_cleanly = process.wait() => {
            // A supervisor exits cleanly without being asked only when its spawner has died.
            let helper = if exited_cleanly { "spawner" } else { "supervisor" };
            Some(format!("the sandbox's {helper} died"))
        }
    };
    process.reap().await;
    if failure.is_none() {
        // Read the last events, so that a process which ended just before the kill keeps its real
        // status. The spawner is dead, so this reaches the end of the socket.
        let _ = spawner_events.as_mut().await;
    }
    drop(spawner_events);
    let exit = match failure {
        Some(reason) => ProcessExit::Lost(reason),
        None => ProcessExit::Signal(nix::libc::SIGKILL),
    };
    spawner.close(&exit);
}

fn describe_failure(helper: &str, error: &io::Error) -> String {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    match error.kind() {
        BrokenPipe | ConnectionReset | UnexpectedEof => format!("the sandbox's {helper} died"),
        _ => format!("the sandbox's {helper} failed: {error}"),
    }
}
