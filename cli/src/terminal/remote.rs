//! The two kinds of terminal in a session, behind one interface.

use agentd_client::{
    Client, Error, ExecOutput,
    v1::{ExecExit, State, TerminalSize, event, exec_event},
};
use bytes::Bytes;

use crate::{
    CliError,
    output::{text::one_line, transcript::Transcript},
    route::Events,
    stdio::{self, Piece},
};

/// What a terminal in a session did next.
#[derive(Default)]
pub struct Update {
    pub output: Vec<Bytes>,
    /// The program has started again, on a terminal that may have another size.
    pub restarted: bool,
}

pub trait Remote {
    /// Waits for the next update, or gives `None` at the end. Cancelling it loses nothing.
    async fn next(&mut self) -> Result<Option<Update>, CliError>;

    /// Something that resizes the terminal while [`Self::next`] waits.
    fn resizer(&self) -> Resizer;
}

pub struct Resizer {
    client: Client,
    reference: String,
    exec: Option<String>,
}

impl Resizer {
    pub async fn resize(&self, size: TerminalSize) -> Result<(), Error> {
        match &self.exec {
            Some(id) => self.client.resize_exec(&self.reference, id, size).await,
            None => self.client.resize_session(&self.reference, size).await,
        }
    }
}

/// The terminal of a session's agent.
pub struct AgentTerminal {
    client: Client,
    reference: String,
    events: Events,
    /// Whether a wake may be under way, as it may be at first.
    is_waking: bool,
    pub transcript: Transcript,
}

impl AgentTerminal {
    pub fn new(client: &Client, reference: &str, events: Events) -> Self {
        let (client, reference) = (client.clone(), reference.to_owned());
        Self { client, reference, events, is_waking: true, transcript: Transcript::default() }
    }

    pub async fn say_how_to_join(&self) -> Result<(), CliError> {
        let reference = one_line(&self.reference);
        stdio::notice(format!("detached. Join again with: agentd session attach {reference}")).await
    }
}

impl Remote for AgentTerminal {
    async fn next(&mut self) -> Result<Option<Update>, CliError> {
        let Some(events) = self.events.next().await? else { return Ok(None) };
        let mut restarted = false;
        for event in &events {
            if let Some(event::Kind::State(state)) = event.kind {
                restarted |= self.is_waking;
                self.is_waking = state == i32::from(State::Waking);
            }
        }
        let output = self.transcript.take(events).into_iter().map(|piece| match piece {
            Piece::Stdout(data) => data,
            // Raw mode does not return the carriage.
            Piece::Stderr(notice) => String::from_utf8_lossy(&notice).replace('\n', "\r\n").into(),
        });
        Ok(Some(Update { output: output.collect(), restarted }))
    }

    fn resizer(&self) -> Resizer {
        Resizer { client: self.client.clone(), reference: self.reference.clone(), exec: None }
    }
}

/// The terminal of a command.
pub struct CommandTerminal {
    client: Client,
    reference: String,
    id: String,
    output: ExecOutput,
    pub exit: Option<ExecExit>,
}

impl CommandTerminal {
    pub fn new(client: &Client, reference: &str, id: &str, output: ExecOutput) -> Self {
        let (client, reference, id) = (client.clone(), reference.to_owned(), id.to_owned());
        Self { client, reference, id, output, exit: None }
    }
}

impl Remote for CommandTerminal {
    async fn next(&mut self) -> Result<Option<Update>, CliError> {
        let Some(events) = self.output.next().await? else { return Ok(None) };
        let mut update = Update::default();
        for kind in events.into_iter().filter_map(|event| event.kind) {
            match kind {
                exec_event::Kind::Stdout(data) => update.output.push(data),
                exec_event::Kind::Ended(exit) => self.exit = Some(exit),
                _ => {}
            }
        }
        Ok(Some(update))
    }

    fn resizer(&self) -> Resizer {
        let (client, reference) = (self.client.clone(), self.reference.clone());
        Resizer { client, reference, exec: Some(self.id.clone()) }
    }
}
