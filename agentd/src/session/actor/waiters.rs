//! The callers whose reply depends on something that has yet to happen.

use std::{collections::VecDeque, mem};

use agentd_types::{ApiError, MessageId, Result, SessionState, TurnResult};

use crate::session::{
    error::SessionError,
    handle::{ActivityGuard, CheckpointInfo, Command, Receipt, Reply, StdinChunk},
};

/// How many writes, checkpoints or restores may wait.
const MAX_WAITING_REQUESTS: usize = 32;
const MAX_WAITING_GUARDS: usize = 256;

/// The caller who sent a message that is now in the queue.
struct WaitingSender {
    id: MessageId,
    /// It waits for the end of the message's turn, and not only for the session to be awake.
    waits_for_turn: bool,
    reply: Reply<Receipt>,
}

#[derive(Default)]
pub struct Waiters {
    senders: Vec<WaitingSender>,
    /// Restores, which wait for the session to be awake.
    for_wake: Vec<Reply<()>>,
    /// Writes to stdin, which wait for the agent's handshake.
    stdin_chunks: Vec<(StdinChunk, Reply<()>)>,
    /// Calls that want an activity guard, which also wait for the handshake.
    for_guard: Vec<Reply<ActivityGuard>>,
    /// Callers whose checkpoint has not started, oldest first.
    for_checkpoint: VecDeque<Reply<CheckpointInfo>>,
    /// The caller who asked for the checkpoint that is running.
    for_running_checkpoint: Option<Reply<CheckpointInfo>>,
    /// Callers who wait for a message to be withdrawn.
    for_withdrawal: Vec<(MessageId, Reply<()>)>,
    for_hibernation: Vec<Reply<CheckpointInfo>>,
    /// Restores and undos, which can begin only once the session is asleep.
    after_sleep: Vec<Command>,
    /// Callers who wait for the release, in whatever state.
    for_release: Vec<Reply<()>>,
}

impl Waiters {
    /// Refuses a command that would have to wait in a list that is full.
    pub fn check_room(&self, command: &Command) -> Result<()> {
        let (what, waiting, limit) = match command {
            Command::WriteStdin { .. } => {
                ("the number of waiting writes", self.stdin_chunks.len(), MAX_WAITING_REQUESTS)
            }
            Command::KeepAwake { .. } => (
                "the number of calls that wait for the agent to start",
                self.for_guard.len(),
                MAX_WAITING_GUARDS,
            ),
            Command::Checkpoint { .. } => (
                "the number of waiting checkpoints",
                self.for_checkpoint.len(),
                MAX_WAITING_REQUESTS,
            ),
            Command::Withdraw { .. } => (
                "the number of waiting withdrawals",
                self.for_withdrawal.len(),
                MAX_WAITING_REQUESTS,
            ),
            Command::Restore { .. } | Command::Undo { .. } => {
                ("the number of waiting restores", self.after_sleep.len(), MAX_WAITING_REQUESTS)
            }
            _ => return Ok(()),
        };
        ApiError::check_limit(what, waiting + 1, limit)
    }

    pub fn add_sender(&mut self, id: MessageId, waits_for_turn: bool, reply: Reply<Receipt>) {
        self.senders.retain(|sender| sender.reply.is_awaited());
        self.senders.push(WaitingSender { id, waits_for_turn, reply });
    }

    pub fn wait_for_wake(&mut self, reply: Reply<()>) {
        self.for_wake.push(reply);
    }

    pub fn hold_stdin_chunk(&mut self, chunk: StdinChunk, reply: Reply<()>) {
        self.stdin_chunks.push((chunk, reply));
    }

    pub fn take_stdin_chunks(&mut self) -> Vec<(StdinChunk, Reply<()>)> {
        mem::take(&mut self.stdin_chunks)
    }

    pub fn wait_for_guard(&mut self, reply: Reply<ActivityGuard>) {
        self.for_guard.push(reply);
    }

    pub fn take_guard_requests(&mut self) -> Vec<Reply<ActivityGuard>> {
        mem::take(&mut self.for_guard)
    }

    pub fn wait_for_checkpoint(&mut self, reply: Reply<CheckpointInfo>) {
        self.for_checkpoint.push_back(reply);
    }

    pub fn wait_for_withdrawal(&mut self, id: MessageId, reply: Reply<()>) {
        self.for_withdrawal.push((id, reply));
    }

    pub fn wait_for_hibernation(&mut self, reply: Reply<CheckpointInfo>) {
        self.for_hibernation.push(reply);
    }

    pub fn hold_until_asleep(&mut self, restore: Command) {
        self.after_sleep.push(restore);
    }

    pub fn has_restore_after_sleep(&self) -> bool {
        !self.after_sleep.is_empty()
    }

    pub fn take_restores_after_sleep(&mut self) -> Vec<Command> {
        mem::take(&mut self.after_sleep)
    }

    pub fn wait_for_release(&mut self, reply: Reply<()>) {
        self.for_release.push(reply);
    }

    /// The agent is ready, and a crash would have a checkpoint to go back to.
    pub fn on_awake(&mut self) {
        self.reply_to_senders(|sender| !sender.waits_for_turn, None, None);
        for reply in self.for_wake.drain(..) {
            reply.send(Ok(()));
        }
    }

    /// These messages have been acknowledged. Call this only once the log and the status show that,
    /// so that a sender who then looks finds both up to date.
    pub fn on_acknowledged(&mut self, results: Vec<TurnResult>) {
        for result in results {
            self.reply_to_senders(|sender| sender.id == result.id, Some(&result), None);
            for (_, reply) in self.for_withdrawal.extract_if(.., |(id, _)| *id == result.id) {
                reply.send(Ok(()));
            }
        }
    }

    /// The checkpoint that the oldest waiting caller asked for has started.
    pub fn on_requested_checkpoint_started(&mut self) {
        self.for_running_checkpoint = self.for_checkpoint.pop_front();
    }

    pub fn on_checkpoint_saved(&mut self, checkpoint: Option<CheckpointInfo>) {
        if let (Some(reply), Some(checkpoint)) = (self.for_running_checkpoint.take(), checkpoint) {
            reply.send(Ok(checkpoint));
        }
    }

    /// A checkpoint has failed, and the session stays awake.
    pub fn on_checkpoint_failed(&mut self, error: &ApiError) {
        self.reply_to_senders(|sender| !sender.waits_for_turn, None, Some(error));
        self.refuse_hibernation(error);
        refuse(self.for_running_checkpoint.take(), error);
        refuse(self.for_withdrawal.drain(..).map(|(_, reply)| reply), error);
    }

    pub fn refuse_hibernation(&mut self, error: &ApiError) {
        refuse(self.for_hibernation.drain(..), error);
        for restore in self.after_sleep.drain(..) {
            restore.refuse(error.clone());
        }
    }

    /// The agent's processes are gone, so the callers who needed them are refused.
    pub fn on_agent_ended(&mut self, error: &ApiError) {
        refuse(self.stdin_chunks.drain(..).map(|(_, reply)| reply), error);
        refuse(self.for_guard.drain(..), error);
        refuse(self.for_withdrawal.drain(..).map(|(_, reply)| reply), error);
        refuse(self.for_checkpoint.drain(..).chain(self.for_running_checkpoint.take()), error);
    }

    /// The session has been released in `state`. `cause` is the error that led to that, if one did.
    pub fn on_released(
        &mut self,
        state: SessionState,
        resume_checkpoint: Option<CheckpointInfo>,
        cause: Option<ApiError>,
    ) {
        for reply in self.for_release.drain(..) {
            reply.send(Ok(()));
        }
        if let (SessionState::Hibernated, Some(checkpoint)) = (state, resume_checkpoint) {
            for reply in self.for_hibernation.drain(..) {
                reply.send(Ok(checkpoint.clone()));
            }
        }
        let why_pending = cause.clone().unwrap_or_else(|| SessionError::LeftPending(state).into());
        self.reply_to_senders(|_| true, None, Some(&why_pending));
        self.refuse_all(&cause.unwrap_or_else(|| SessionError::NotRunning(state).into()));
    }

    /// Nothing that the callers wait for will happen here. A sender can try again with its key.
    pub fn refuse_all(&mut self, error: &ApiError) {
        self.refuse_hibernation(error);
        refuse(self.senders.drain(..).map(|sender| sender.reply), error);
        refuse(self.for_wake.drain(..).chain(self.for_release.drain(..)), error);
    }

    fn reply_to_senders(
        &mut self,
        is_meant: impl Fn(&WaitingSender) -> bool,
        result: Option<&TurnResult>,
        wake_failure: Option<&ApiError>,
    ) {
        for sender in self.senders.extract_if(.., |sender| is_meant(sender)) {
            let receipt = Receipt {
                id: sender.id,
                result: result.cloned(),
                wake_failure: wake_failure.cloned(),
            };
            sender.reply.send(Ok(receipt));
        }
    }
}

fn refuse<T>(replies: impl IntoIterator<Item = Reply<T>>, error: &ApiError) {
    for reply in replies {
        reply.refuse(error.clone());
    }
}
