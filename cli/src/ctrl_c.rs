//! Hears Ctrl-C, whatever this process inherited for SIGINT, and decides what each press does.

use std::{future::pending, process::ExitCode, time::Duration};

use agentd_client::Error;
use nix::sys::signal::{SigSet, Signal};
use tokio::{
    signal::unix,
    time::{sleep, timeout},
};

use crate::{
    CliError,
    exit::{INTERRUPTED, listen},
    stdio,
};

/// How long a start that is given up tries to stop what it may have started.
const ABANDON_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the rest of the output may take after a stop. Its reader may never come back.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// The presses of Ctrl-C since it was made.
pub struct CtrlC(unix::Signal);

impl CtrlC {
    pub fn listen() -> Result<Self, CliError> {
        let presses = listen(Signal::SIGINT)?;
        SigSet::from(Signal::SIGINT)
            .thread_unblock()
            .map_err(|cause| CliError::system("unblock SIGINT", cause))?;
        Ok(Self(presses))
    }

    /// Runs a command that Ctrl-C simply ends.
    pub async fn ends(
        command: impl Future<Output = Result<ExitCode, CliError>>,
    ) -> Result<ExitCode, CliError> {
        Self::listen()?.or(command).await.unwrap_or(Ok(INTERRUPTED.into()))
    }

    /// Does `work`, or gives `None` if Ctrl-C comes first.
    pub async fn or<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            done = work => Some(done),
            _ = self.0.recv() => None,
        }
    }

    /// Waits for `start`, and says whether Ctrl-C was pressed meanwhile. A second press gives it
    /// up, tries to `stop` it, and gives `None`.
    pub async fn start<T>(
        &mut self,
        start: impl Future<Output = Result<T, Error>>,
        stop: impl Future,
    ) -> Result<Option<(T, bool)>, CliError> {
        let mut start = Box::pin(start);
        for interrupted in [false, true] {
            if let Some(started) = self.or(&mut start).await {
                return Ok(Some((started?, interrupted)));
            }
        }
        drop(start);
        // There may be nothing to stop, so a failure here says nothing.
        self.or(timeout(ABANDON_TIMEOUT, stop)).await;
        Ok(None)
    }

    /// The first press sends `signal`, the second sends `stop`, and a third only leaves. `stop`
    /// gives the status of what it stopped.
    pub async fn escalate(
        mut self,
        pressed_already: bool,
        signal: impl Future<Output = Result<(), Error>>,
        stop: impl Future<Output = Result<Option<ExitCode>, Error>>,
    ) -> Result<ExitCode, CliError> {
        if !pressed_already {
            self.0.recv().await;
        }
        let signal = async {
            if let Err(error) = signal.await {
                stdio::notice(CliError::from(error)).await?;
            }
            pending::<Result<(), CliError>>().await
        };
        self.or(signal).await.transpose()?;
        let stop = async {
            let stopped = stop.await;
            sleep(DRAIN_TIMEOUT).await;
            stopped
        };
        Ok(self.or(stop).await.transpose()?.flatten().unwrap_or(INTERRUPTED.into()))
    }
}
