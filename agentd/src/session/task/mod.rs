//! A session's task, and what each command means while no agent runs here.

mod claim;
pub mod create;
mod destroy;
pub mod fork;
mod life;
mod recover;
pub mod wake;

use std::sync::Arc;

use agentd_types::{ErrorCode, Mode, Result, SessionRef, State};

use self::{
    create::create,
    destroy::destroy,
    fork::fork,
    life::{forget, release, see_out},
    wake::wake,
};
use super::{
    Command, Creation, Host, Letter, Receipt, Restoration, Taken, Variables,
    command::{Amendment, Reply},
    error::Error,
    feed::Change,
    journal::{inbox::Earlier, stored::Stored},
    registry::Mailbox,
    run::Run,
    tenure::{
        Tenure, recall_receipt,
        save::{Snapshot, Source},
    },
};
use crate::events::Log;

/// The only one in this daemon that acts on its session. It lasts while there is something to do.
pub struct Task {
    pub host: Arc<Host>,
    pub reference: SessionRef,
    pub mailbox: Mailbox,
}

/// Answers `reply` with the failure and returns, if `result` is one.
macro_rules! or_refuse {
    ($reply:expr, $result:expr) => {
        match $result {
            Ok(value) => value,
            Err(failure) => return $reply.refuse(failure),
        }
    };
}

impl Task {
    pub async fn serve(mut self) {
        while let Some(command) = self.mailbox.next_or_leave() {
            Box::pin(self.obey(command)).await;
            self.mailbox.show(None);
        }
    }

    async fn obey(&mut self, command: Command) {
        match command {
            _ if self.host.exiting.is_cancelled() => command.refuse(Error::Exiting.into()),
            Command::Create(creation, reply) => self.create(*creation, reply).await,
            Command::Fork(asked, reply) => {
                let mut tenure = or_refuse!(reply, fork(&self.host, &self.reference, *asked).await);
                tenure.waiters.stoppers.push(reply);
                release(tenure, &mut self.mailbox, State::Hibernated, None).await;
            }
            Command::Send(letter, variables, reply) => self.send(letter, variables, reply).await,
            Command::Type(typed, variables, reply) => {
                let opened = or_refuse!(reply, self.open_to_wake(false).await);
                // `run` ends with its agent, so its last input must not start another.
                if opened.stored.record.summary.state.has_ended() {
                    return reply.refuse(Error::InputClosed);
                }
                let (tenure, resting) =
                    or_refuse!(reply, self.claim_to_wake(opened, variables).await);
                let first = Command::Type(typed, Variables::default(), reply);
                self.wake(tenure, resting, &Restoration::default(), Some(first)).await;
            }
            Command::Visit(variables, reply) => {
                let stored = or_refuse!(reply, self.load_free().await);
                let state = self.state_of(&stored);
                if stored.check_interactive().is_err() {
                    return reply.refuse(Error::NotRunning(state));
                } else if state == State::Exited {
                    return reply.refuse(Error::Ended);
                }
                let opened = or_refuse!(reply, self.open(stored).await);
                let (tenure, resting) =
                    or_refuse!(reply, self.claim_to_wake(opened, variables).await);
                let first = Command::Visit(Variables::default(), reply);
                self.wake(tenure, resting, &Restoration::default(), Some(first)).await;
            }
            Command::Amend(change, reply) => reply.send(self.amend(change).await),
            Command::Restore(asked, _, reply)
                if self.host.is_enclosed() && asked.placement.directory.is_some() =>
            {
                reply.refuse(Error::Enclosed);
            }
            Command::Restore(asked, variables, reply) => {
                let (mut tenure, resting) =
                    or_refuse!(reply, self.take(asked.take_over, variables).await);
                tenure.waiters.restorers.push(reply);
                self.wake(tenure, resting, &asked, None).await;
            }
            Command::Signal(_, reply) => {
                let stored = or_refuse!(reply, self.load_free().await);
                reply.refuse(Error::NotRunning(self.state_of(&stored)));
            }
            Command::Answer { reply, .. } => {
                or_refuse!(reply, self.load_free().await);
                reply.refuse(Error::NoApproval);
            }
            Command::Interrupt(reply) => reply.send(self.load_free().await.map(drop)),
            Command::Stop(reply) => self.stop(reply).await,
            Command::Checkpoint { label, reply } => reply.send(self.relabel(label).await),
            Command::Hibernate { reply, .. } => reply.send(self.base_if_asleep().await),
            Command::Destroy(reply) => reply.send(destroy(&self.host, &self.reference).await),
            Command::Recover(reply) => reply.send(self.recover().await),
        }
    }

    async fn create(&mut self, creation: Creation, reply: Reply<()>) {
        or_refuse!(reply, self.mailbox.take_seat());
        let created = or_refuse!(reply, create(&self.host, &self.reference, &creation).await);
        let Some((mut tenure, agent)) = created else { return reply.send(Ok(())) };
        self.mailbox.show(Some(&tenure));
        reply.send(Ok(()));
        let mut run = Run::new(&mut tenure, agent);
        if creation.spec.mode != Mode::Rpc {
            run.hand_over(creation.task, creation.open_input);
        }
        let aftermath = run.drive(&mut self.mailbox, None).await;
        if creation.spec.no_session {
            return forget(tenure, &mut self.mailbox, aftermath).await;
        }
        see_out(tenure, &mut self.mailbox, aftermath, State::Failed).await;
    }

    async fn send(&mut self, letter: Letter, variables: Variables, reply: Reply<Receipt>) {
        let opened = or_refuse!(reply, self.open_to_wake(false).await);
        if let Some(Earlier::Retired(used)) = or_refuse!(reply, opened.inbox.recall(&letter))
            && opened.stored.record.owner.is_none()
        {
            return match recall_receipt(&Log::stored(opened.history), &used).await {
                Ok(receipt) => reply.send(Ok(receipt)),
                Err(failure) => {
                    reply.refuse(self.unless_outrun(&opened.stored.record, failure).await)
                }
            };
        }
        if opened.stored.record.summary.state == State::Exited {
            return reply.refuse(Error::Ended);
        }
        let (mut tenure, resting) = or_refuse!(reply, self.claim_to_wake(opened, variables).await);
        tenure.receive(letter, reply).await;
        self.wake(tenure, resting, &Restoration::default(), None).await;
    }

    async fn wake(
        &mut self,
        mut tenure: Tenure,
        resting: State,
        asked: &Restoration,
        first: Option<Command>,
    ) {
        match wake(&mut tenure, asked).await {
            Ok(agent) => {
                let aftermath = Run::new(&mut tenure, agent).drive(&mut self.mailbox, first).await;
                see_out(tenure, &mut self.mailbox, aftermath, resting).await;
            }
            Err(failure) => {
                release(tenure, &mut self.mailbox, resting, Some(failure.clone())).await;
                first.into_iter().for_each(|command| command.refuse(failure.clone()));
            }
        }
    }

    async fn stop(&mut self, reply: Reply<()>) {
        let stored = or_refuse!(reply, self.load_free().await);
        if stored.record.owner.is_none() && stored.record.summary.state.has_ended() {
            return reply.send(Ok(()));
        }
        let opened = or_refuse!(reply, self.open(stored).await);
        let mut tenure = or_refuse!(reply, self.claim(opened, None).await);
        tenure.waiters.stoppers.push(reply);
        release(tenure, &mut self.mailbox, State::Exited, None).await;
    }

    async fn amend(&self, change: Amendment) -> Result<()> {
        let mut stored = self.load_free().await?;
        let (before, mut summary) =
            (stored.status(&self.host, false), stored.record.summary.clone());
        change(&mut summary)?;
        match stored.rewrite(summary).await {
            Err(failure) if failure.code == ErrorCode::SessionOwnedElsewhere => {
                return Err(self.outrun().await);
            }
            written => written?,
        }
        let after = stored.status(&self.host, false);
        if before.summary.labels != after.summary.labels {
            self.host.feed.tell(Change::Made { before: Some(before.into()), after });
        }
        Ok(())
    }

    /// A checkpoint of a session that has no files but its base's is that base, under a new label.
    async fn relabel(&mut self, label: Option<String>) -> Result<Taken> {
        let opened = self.open(self.load_free().await?).await?;
        let state = self.state_of(&opened.stored);
        let base = opened.history.resume_checkpoint().cloned().ok_or(Error::NotRunning(state))?;
        if label.is_none() {
            return Ok(base.into());
        }
        let mut tenure = self.claim(opened, None).await?;
        let source = Source::Tree(base.tree().clone());
        let snapshot = Snapshot { source, label, note: base.metadata.clone(), is_base: true };
        let committed = tenure.commit(Some(snapshot), None).run().await;
        let taken = committed.map(|committed| tenure.apply(committed).0);
        release(tenure, &mut self.mailbox, state, None).await;
        Ok(taken?.unwrap_or_else(|| base.into()))
    }

    async fn base_if_asleep(&self) -> Result<Taken> {
        let stored = self.load_free().await?;
        stored.check_interactive()?;
        match self.state_of(&stored) {
            State::Hibernated => {
                let history = self.open(stored).await?.history;
                Ok(history.resume_checkpoint().cloned().ok_or(Error::NeverSaved)?.into())
            }
            state => Err(Error::NotRunning(state).into()),
        }
    }

    fn state_of(&self, stored: &Stored) -> State {
        stored.status(&self.host, false).summary.state
    }
}
