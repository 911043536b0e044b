//! What each command means for a session whose agent runs.

use agentd_types::{ApiError, Approval, Mode, Result};
use nix::libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::{Finish, Run};
use crate::session::{
    Command, Restoration, Typed,
    command::Reply,
    error::Error,
    journal::record::Kind,
    machine::Input,
    task::{create::check_retry, wake::place},
};

/// How many requests of one kind may wait for the agent or for a checkpoint.
const MAX_WAITING_REQUESTS: usize = 32;
const MAX_WAITING_VISITS: usize = 256;

impl Run<'_> {
    pub(super) async fn obey(&mut self, command: Command) {
        if let Err(failure) = self.check(&command) {
            return command.refuse(failure);
        }
        match command {
            Command::Create(_, reply) | Command::Fork(_, reply) | Command::Recover(reply) => {
                reply.send(Ok(()))
            }
            Command::Send(letter, _, reply) => {
                if self.tenure.receive(letter, reply).await {
                    self.inputs.push_back(Input::Queued);
                }
            }
            Command::Type(typed, _, reply) if self.is_ready => self.pass_on(&typed, reply),
            Command::Type(typed, _, reply) => self.early_input.push((typed, reply)),
            Command::Visit(_, reply) => self.early_visits.push(reply),
            Command::Amend(change, reply) => match self.tenure.amend(change) {
                Ok(()) => {
                    reply.send(self.tenure.ledger.append(Kind::Renewal, |_| {}).await.map(drop))
                }
                Err(failure) => reply.refuse(failure),
            },
            Command::Signal(signal, reply) => {
                if matches!(signal, SIGHUP | SIGINT | SIGQUIT | SIGTERM) {
                    self.inputs.push_back(Input::ExitInvited);
                }
                reply.send(self.process.signal(signal).await.map_err(ApiError::from));
            }
            Command::Answer { id, allow, reply } => reply.send(self.answer(id.as_deref(), allow)),
            Command::Interrupt(reply) => {
                self.inputs.push_back(Input::Interrupt);
                reply.send(Ok(()));
            }
            Command::Stop(reply) => {
                self.inputs.push_back(Input::Stop);
                self.tenure.waiters.stoppers.push(reply);
            }
            Command::Checkpoint { label, reply } => {
                self.inputs.push_back(Input::Checkpoint);
                self.checkpoint_requests.push_back((label, reply));
            }
            Command::Hibernate { force, reply } => {
                self.inputs.push_back(Input::Hibernate { force });
                self.tenure.waiters.sleepers.push(reply);
            }
            Command::Restore(asked, variables, reply) => match self.needs_sleep(&asked).await {
                Err(failure) => reply.refuse(failure),
                Ok(false) => self.tenure.waiters.restorers.push(reply),
                Ok(true) => {
                    self.tenure.keeps_all = true;
                    self.tenure.waiters.after_sleep.push(Command::Restore(asked, variables, reply));
                    self.inputs.push_back(Input::Hibernate { force: false });
                }
            },
            Command::Destroy(reply) => self.finish = Some(Finish::Destroyed(reply)),
        }
    }

    fn check(&self, command: &Command) -> Result<()> {
        let mode = self.tenure.spec.mode;
        let room =
            |what, waiting: usize| ApiError::check_limit(what, waiting + 1, MAX_WAITING_REQUESTS);
        match command {
            Command::Send(..) | Command::Hibernate { .. } | Command::Restore(..)
                if mode != Mode::Rpc =>
            {
                Err(Error::NotInteractive(mode).into())
            }
            Command::Checkpoint { .. } | Command::Hibernate { .. } | Command::Restore(..)
                if self.tenure.spec.no_session =>
            {
                Err(Error::NotStored.into())
            }
            Command::Create(asked, _) => {
                check_retry(&self.tenure.status.borrow(), &self.tenure.spec, asked)
            }
            Command::Type(..) => room("the number of waiting writes", self.early_input.len()),
            Command::Visit(..) => ApiError::check_limit(
                "the number of calls that wait for the agent to start",
                self.early_visits.len() + 1,
                MAX_WAITING_VISITS,
            ),
            Command::Checkpoint { .. } => {
                room("the number of waiting checkpoints", self.checkpoint_requests.len())
            }
            Command::Hibernate { force: false, .. } => {
                self.machine.blocker().map_or(Ok(()), |blocker| Err(Error::Busy(blocker).into()))
            }
            Command::Restore(..) => {
                room("the number of waiting restores", self.tenure.waiters.after_sleep.len())
            }
            Command::Fork(..) => Err(Error::Exists(self.tenure.reference.clone()).into()),
            _ => Ok(()),
        }
    }

    /// Whether a restore changes anything, so that the session must sleep first. It is refused here
    /// if it would be afterwards.
    async fn needs_sleep(&self, asked: &Restoration) -> Result<bool> {
        let (target, _) = place(self.tenure, asked).await?;
        if !asked.changes_base() && target.path == self.tenure.summary().workspace.path {
            return Ok(false);
        }
        self.machine.blocker().map_or(Ok(true), |blocker| Err(Error::Busy(blocker).into()))
    }

    /// Answers the approval with this id, or else the oldest.
    fn answer(&mut self, id: Option<&str>, allow: bool) -> Result<Approval> {
        let is_meant = |open: &&Approval| id.is_none_or(|id| id == open.id);
        let open = self.tenure.status.borrow().approvals.iter().find(is_meant).cloned();
        let approval = open.ok_or(Error::NoApproval)?;
        let actions = self.protocol.answer_approval(&approval.id, allow).ok_or_else(|| {
            ApiError::invalid(
                "the profile has no line that gives this answer",
                "Answer on the agent's stdin.",
            )
        })?;
        tracing::info!(id = ?approval.id, allow, "approval answered");
        self.act_on(actions);
        Ok(approval)
    }

    /// Writes a client's input to the agent, and replies once the pipe has taken it.
    pub(super) fn pass_on(&mut self, typed: &Typed, reply: Reply<()>) {
        let by_line = self.profile.has_turns() && self.tenure.spec.mode == Mode::Rpc;
        let bytes = match self.stdin.admit(typed, by_line) {
            Ok(bytes) => bytes,
            Err(failure) => return reply.refuse(failure),
        };
        let actions = self.protocol.observe_input(&bytes);
        self.stdin.write(bytes);
        self.act_on(actions);
        if typed.close {
            self.stdin.close();
        }
        self.stdin.when_written(reply);
        self.inputs.push_back(Input::Activity);
        self.tenure.touch();
    }
}
