//! Follows a session's events as its user sees them: the agent's output, and how it ended.

use agentd_client::v1::{Event, Failure, State, event::Kind};

use crate::{CliError, stdio::Piece};

#[derive(Default)]
pub struct Transcript {
    state: State,
    exit_code: Option<i32>,
    last_error: Option<Failure>,
    retired_any: bool,
}

impl Transcript {
    /// Takes the next events, and gives what to write for them.
    pub fn take(&mut self, events: Vec<Event>) -> Vec<Piece> {
        events.into_iter().filter_map(|event| self.take_one(event)).collect()
    }

    fn take_one(&mut self, event: Event) -> Option<Piece> {
        match event.kind? {
            Kind::Stdout(data) => return Some(Piece::Stdout(data)),
            Kind::Stderr(data) => return Some(Piece::Stderr(data)),
            Kind::Gap(after) => {
                let seq = event.seq;
                return Some(Piece::notice(format!(
                    "output is missing: the events after {after} up to {seq} are no longer kept"
                )));
            }
            Kind::Rewind(after) => {
                return Some(Piece::notice(format!(
                    "the daemon crashed: the session goes on from event {after}"
                )));
            }
            Kind::Error(failure) => {
                self.last_error = Some(failure.clone());
                // An agent that is running reports its own errors.
                let of_a_wake = matches!(self.state, State::Waking | State::Hibernated);
                return of_a_wake.then(|| Piece::notice(CliError::from(failure)));
            }
            Kind::State(state) => self.state = State::try_from(state).unwrap_or_default(),
            Kind::Exited(exited) => self.exit_code = Some(exited.exit_code),
            Kind::MessageRetired(_) => self.retired_any = true,
            _ => {}
        }
        None
    }

    /// Whether the session's first message has finished its turn.
    pub fn first_message_retired(&self) -> bool {
        self.retired_any
    }

    /// The agent's last exit status, or why there is none.
    pub fn exit_code(self) -> Result<i32, CliError> {
        match (self.exit_code, self.last_error) {
            (Some(code), _) => Ok(code),
            (None, Some(failure)) => Err(failure.into()),
            (None, None) => Err(CliError::new(
                "SESSION_ENDED",
                "the session ended without an exit status from its agent",
                "See `agentd session attach --events` for what happened.",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use agentd_client::v1::Exited;

    use super::*;

    fn events(kinds: impl IntoIterator<Item = Kind>) -> Vec<Event> {
        kinds.into_iter().map(|kind| Event { kind: Some(kind), ..Default::default() }).collect()
    }

    fn error(code: &str) -> Kind {
        Kind::Error(Failure { code: code.into(), message: "no".into(), fix: String::new() })
    }

    #[test]
    fn only_the_errors_of_a_wake_are_shown() {
        let state = |state: State| Kind::State(state.into());
        let kinds = [state(State::Busy), error("MODEL"), state(State::Waking), error("WAKE")];
        assert_eq!(Transcript::default().take(events(kinds)), [Piece::notice("WAKE: no.")]);
    }

    #[test]
    fn the_last_exit_decides_and_an_error_stands_in_for_none() {
        let exited = |exit_code| Kind::Exited(Exited { exit_code, ..Default::default() });
        let ending = |kinds: Vec<Kind>| {
            let mut transcript = Transcript::default();
            transcript.take(events(kinds));
            transcript.exit_code().map_err(|refusal| refusal.to_string())
        };
        assert_eq!(ending(vec![exited(137), exited(0), error("A")]), Ok(0));
        assert_eq!(ending(vec![error("A"), error("B")]), Err("B: no.".to_owned()));
    }
}
