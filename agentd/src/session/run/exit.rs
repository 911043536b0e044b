//! Turns the way that the agent ends into events and a failure.

use agentd_adapters::Start;
use agentd_types::{ApiError, Event};
use nix::sys::signal::Signal;

use super::{Finish, Run};
use crate::{
    metrics::{self, Operation, TurnEnd},
    process::ProcessExit,
    session::{
        error::Error,
        machine::{Ending, Input, READY_TIMEOUT},
    },
};

/// Comes before the agent's last line in the cause of a crash.
const LAST_WORDS: &str = ", after writing ";

/// A failure's cause as the daemon's log may have it: an agent can print a secret as it dies.
pub fn without_last_words(cause: &str) -> &str {
    cause.split_once(LAST_WORDS).map_or(cause, |(how, _)| how)
}

impl Run<'_> {
    pub(super) fn on_exit(&mut self, exit: ProcessExit) {
        // Its last lines may end the turn.
        self.drain();
        self.inputs.push_back(Input::AgentEnded { success: matches!(exit, ProcessExit::Code(0)) });
        self.exit = Some(exit);
    }

    /// Returns why the agent crashed, if it did.
    pub(super) fn record_exit(&mut self, finish: &Finish) -> Option<ApiError> {
        let failure = self.log_exit(finish);
        if let Some(failure) = &failure {
            let is_waking = self.tenure.waking_since.is_some();
            metrics::failure(
                if is_waking { Operation::Wake } else { Operation::Agent },
                failure.code,
            );
        }
        if !matches!(finish, Finish::Ended(Ending::Ended { retire: Some(_), .. })) {
            let end = if failure.is_some() { TurnEnd::Crashed } else { TurnEnd::Interrupted };
            self.transcript.turn.end(end);
        }
        failure
    }

    /// Logs the agent's end, unless it only went to sleep.
    fn log_exit(&mut self, finish: &Finish) -> Option<ApiError> {
        // An agent that had not ended was killed by the sweep.
        let exit = self
            .exit
            .clone()
            .unwrap_or_else(|| ProcessExit::Lost("it was killed by the daemon".into()));
        let ((exit_code, signal), how) = (exit.status(), describe(&exit));
        let stderr = String::from_utf8_lossy(&self.transcript.last_stderr).into_owned();
        let said = stderr.lines().rfind(|line| !line.trim().is_empty());
        let cause = said.map_or(how.clone(), |line| format!("{how}{LAST_WORDS}{:?}", line.trim()));
        let error = match finish {
            Finish::Ended(Ending::Hibernated) | Finish::Lost => return None,
            Finish::Ended(Ending::NeverReady { invited: false }) => {
                let cause = match self.exit {
                    None => format!("it gave no answer within {} s", READY_TIMEOUT.as_secs()),
                    Some(_) => cause,
                };
                if !matches!(self.start, Start::Fresh) {
                    let cause = self.transcript.mismatch.take().unwrap_or(cause);
                    return Some(Error::NotResumed(cause).into());
                }
                Some(Error::NotStarted(cause))
            }
            Finish::Ended(Ending::CrashedInTurn | Ending::Ended { crashed: true, .. }) => {
                Some(Error::Crashed(cause))
            }
            _ if matches!(self.exit, Some(ProcessExit::Lost(_))) => Some(Error::Crashed(cause)),
            _ => None,
        };
        tracing::info!(exit_code, "agent ended");
        self.tenure.describe(|summary| summary.exit_code = Some(exit_code));
        // A one-shot run has no crashed state, but its signal needs explaining all the same.
        let was_killed = signal != 0 && self.exit.is_some() && !self.machine.exit_was_invited();
        let (cause, last_stderr) =
            if error.is_some() || was_killed { (how, stderr) } else { Default::default() };
        self.tenure.log.push(Event::Exited { exit_code, signal, cause, last_stderr });
        error.map(ApiError::from)
    }
}

fn describe(exit: &ProcessExit) -> String {
    match *exit {
        ProcessExit::Code(code) => format!("it exited with status {code}"),
        ProcessExit::Signal(number) => match Signal::try_from(number) {
            Ok(Signal::SIGKILL) => {
                "it was killed by SIGKILL, as happens when memory runs out".into()
            }
            Ok(signal) => format!("it was killed by {signal}"),
            Err(_) => format!("it was killed by signal {number}"),
        },
        ProcessExit::Lost(ref cause) => cause.clone(),
    }
}
