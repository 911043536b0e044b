//! The turns of a chat: sends each message, follows its events, and settles approvals.

use std::{collections::BTreeSet, time::Duration};

use agentd_client::v1::{Approval, AttachRequest, SendMessageRequest, Session, State, event::Kind};
use tokio::time::timeout;

use super::{
    chat::Stop,
    keyboard::{Choice, Keyboard},
    screen::Screen,
};
use crate::{
    CliError,
    route::{Daemon, Events},
};

/// How long a turn may wait or sleep without an event before the daemon is asked why.
const PAUSE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long Ctrl-C waits for the daemon to take the interruption.
const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(5);

/// The turn that is being followed.
enum Turn {
    /// That of the message with this id.
    Own(String),
    /// One that another client began, and that waits for an approval.
    Joined,
}

impl Turn {
    fn ends_with(&self, event: &Kind) -> bool {
        match (self, event) {
            (Self::Own(id), Kind::MessageRetired(retired)) => retired.message_id == *id,
            (Self::Joined, Kind::MessageRetired(_)) => true,
            (Self::Joined, Kind::State(state)) => *state == i32::from(State::Idle),
            _ => false,
        }
    }
}

pub struct Conversation<'a> {
    daemon: &'a Daemon,
    session: &'a Session,
    keyboard: Keyboard,
    screen: Screen,
    /// The `seq` of the last event that was shown or skipped.
    cursor: u64,
    in_turn: bool,
    /// The tools that the user has allowed for the rest of the chat.
    always: BTreeSet<String>,
    /// The approvals last taken from the session's description, whose events may still come.
    described: Vec<Approval>,
}

impl<'a> Conversation<'a> {
    pub fn new(daemon: &'a Daemon, session: &'a Session, keyboard: Keyboard) -> Self {
        Self {
            daemon,
            session,
            keyboard,
            screen: Screen::default(),
            cursor: 0,
            in_turn: false,
            always: BTreeSet::new(),
            described: Vec::new(),
        }
    }

    /// Takes turns until the user has nothing more to say.
    pub async fn hold(&mut self) -> Result<(), Stop> {
        self.catch_up().await?;
        while let Some(text) = self.keyboard.message().await? {
            self.catch_up().await?;
            self.in_turn = true;
            let id = self.send(text).await?;
            self.follow(Turn::Own(id), State::Busy).await?;
        }
        Ok(())
    }

    /// Cancels the turn, if there is one.
    pub async fn interrupt(&self) {
        if self.in_turn {
            let interruption = self.daemon.client.interrupt_session(&self.session.r#ref);
            // Ctrl-C ends a chat silently, whatever has become of the daemon.
            let _ = timeout(INTERRUPT_TIMEOUT, interruption).await;
        }
    }

    /// Skips what happened outside this chat, and sees a turn through that waits for the user.
    async fn catch_up(&mut self) -> Result<(), Stop> {
        let mut session = self.daemon.client.get_session(&self.session.r#ref).await?;
        self.cursor = session.last_seq;
        if self.cursor == 0 {
            // The daemon that saved the session last did not note where its log ends.
            let mut past = self.attach(false);
            while past.next().await?.is_some() {}
            self.cursor = past.cursor();
            session = self.daemon.client.get_session(&self.session.r#ref).await?;
        }
        if session.state() == State::Waiting {
            self.in_turn = true;
            self.settle_all(session.approvals).await?;
            self.follow(Turn::Joined, State::Waiting).await?;
        }
        Ok(())
    }

    fn attach(&self, follow: bool) -> Events {
        let r#ref = self.session.r#ref.clone();
        self.daemon.attach(AttachRequest { r#ref, after: self.cursor, follow, owner: false })
    }

    async fn send(&self, text: String) -> Result<String, CliError> {
        let (variables, ambient_variables) = self.daemon.wake_variables(self.session);
        let request = SendMessageRequest {
            r#ref: self.session.r#ref.clone(),
            text,
            variables,
            ambient_variables,
            ..Default::default()
        };
        let reply = self.daemon.client.send_message(request).await?;
        match reply.wake_failure {
            Some(failure) => {
                let note = "The message is queued for the next wake; do not send it again.";
                Err(CliError::from(failure).with_note(note.into()))
            }
            None => Ok(reply.message_id),
        }
    }

    async fn follow(&mut self, turn: Turn, state: State) -> Result<(), Stop> {
        let ending = self.show_events(turn, state).await;
        self.screen.end_line().await?;
        self.in_turn = ending.is_err();
        ending
    }

    async fn show_events(&mut self, turn: Turn, mut state: State) -> Result<(), Stop> {
        let mut attachment = self.attach(true);
        let mut cause = String::new();
        loop {
            let is_paused = matches!(state, State::Waiting | State::Hibernated);
            let next = if is_paused {
                timeout(PAUSE_TIMEOUT, attachment.next()).await
            } else {
                Ok(attachment.next().await)
            };
            let Ok(events) = next else {
                self.look_into_pause().await?;
                continue;
            };
            for event in events?.ok_or_else(|| cut_short("ended", &cause))? {
                self.cursor = event.seq;
                let Some(kind) = event.kind else { continue };
                self.screen.show(&kind).await?;
                if turn.ends_with(&kind) {
                    return Ok(());
                }
                match kind {
                    Kind::State(next) => state = State::try_from(next).unwrap_or_default(),
                    Kind::Exited(exited) => cause = exited.cause,
                    Kind::Approval(approval) if !self.described.contains(&approval) => {
                        self.settle(&approval).await?;
                    }
                    _ => {}
                }
            }
        }
    }

    /// Fails if the turn cannot go on.
    async fn look_into_pause(&mut self) -> Result<(), Stop> {
        let session = self.daemon.client.get_session(&self.session.r#ref).await?;
        match session.state() {
            State::Waiting if session.approvals.is_empty() => Err(CliError::new(
                "NO_PENDING_APPROVAL",
                "the session is waiting, but has nothing to approve",
                "Chat through the daemon that holds it, or use `agentd session interrupt`.",
            ))?,
            State::Waiting => self.settle_all(session.approvals).await,
            State::Hibernated => Err(match session.last_failure {
                Some(failure) => failure.into(),
                None => cut_short("went to sleep", "").into(),
            }),
            _ => Ok(()),
        }
    }

    async fn settle_all(&mut self, approvals: Vec<Approval>) -> Result<(), Stop> {
        for approval in &approvals {
            self.settle(approval).await?;
        }
        self.described = approvals;
        Ok(())
    }

    async fn settle(&mut self, approval: &Approval) -> Result<(), Stop> {
        let choice = if self.always.contains(&approval.title) {
            Choice::Yes
        } else {
            self.screen.ask(approval).await?;
            self.keyboard.choice().await?
        };
        if choice == Choice::Always {
            self.always.insert(approval.title.clone());
        }
        let (client, allow) = (&self.daemon.client, choice != Choice::No);
        match client.answer_approval(&self.session.r#ref, &approval.id, allow).await {
            Err(error) if error.code() == "NO_PENDING_APPROVAL" => {
                Ok(self.screen.remark("That approval was no longer open.").await?)
            }
            answered => Ok(answered.map(drop)?),
        }
    }
}

fn cut_short(how: &str, cause: &str) -> CliError {
    let separator = if cause.is_empty() { "" } else { ": " };
    CliError::new(
        "SESSION_ENDED",
        format!("the session {how} before the turn was over{separator}{cause}"),
        "See `agentd session attach --events` for what happened, and go on with --session.",
    )
}
