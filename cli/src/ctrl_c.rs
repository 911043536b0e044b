//! Hears Ctrl-C, whatever this process inherited for SIGINT.

use nix::sys::signal::{SigSet, Signal::SIGINT};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::Refusal;

/// The exit status of a process that Ctrl-C ended.
pub const INTERRUPTED: u8 = 130;

/// The presses of Ctrl-C since it was made.
pub struct CtrlC(Signal);

impl CtrlC {
    pub fn listen() -> Result<Self, Refusal> {
        let presses = signal(SignalKind::interrupt())
            .map_err(|cause| Refusal::system("handle SIGINT", cause))?;
        SigSet::from(SIGINT)
            .thread_unblock()
            .map_err(|cause| Refusal::system("unblock SIGINT", cause))?;
        Ok(Self(presses))
    }

    pub async fn pressed(&mut self) {
        self.0.recv().await;
    }

    /// Does `work`, or gives `None` if Ctrl-C comes first.
    pub async fn or<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = self.pressed() => None,
        }
    }
}
