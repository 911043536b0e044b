//! How a command ends when a signal, a closed pipe or another process decides it.

use std::process::ExitCode;

use futures_util::future::select_all;
use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use tokio::signal::unix::{self, SignalKind};

use crate::CliError;

/// That of a process that Ctrl-C ended.
pub const INTERRUPTED: u8 = 130;
/// That of a process that a closed pipe ended.
pub const BROKEN_PIPE: u8 = 141;

/// Passes on the status of an agent or a command.
pub fn like(code: i32) -> ExitCode {
    u8::try_from(code).map_or(ExitCode::FAILURE, ExitCode::from)
}

/// Catches, from now on, the signals that would end this process with its terminal still raw.
/// Gives the status of a process that the first of them ended.
pub fn on_signal() -> Result<impl Future<Output = ExitCode>, CliError> {
    let mut waits = Vec::new();
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
        let mut arrivals = listen(signal)?;
        waits.push(Box::pin(async move {
            arrivals.recv().await;
            ExitCode::from(128 + signal as u8)
        }));
    }
    Ok(async { select_all(waits).await.0 })
}

/// Catches a signal from now on.
pub fn listen(signal: Signal) -> Result<unix::Signal, CliError> {
    unix::signal(SignalKind::from_raw(signal as i32))
        .map_err(|cause| CliError::system(&format!("handle {signal}"), cause))
}
