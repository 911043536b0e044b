//! A session's task, and what each command means while no agent runs here.

use std::sync::Arc;

use super::{
    Command, Creation, Host, Letter, Receipt, Restoration, SessionRef, Taken, Variables,
    command::{Amendment, Reply},
    create::create,
    error::Error,
    feed::Change,
    fork::fork,
    host::remove,
    inbox::Earlier,
    life::{forget, release, save_last, see_out},
    record::Kind,
    registry::Mailbox,
    run::Run,
    save::{Snapshot, Source},
    stored::{RACE_ATTEMPTS, Stored},
    tenure::{Opened, Tenure, answer_again},
    wake::{put_to_sleep, wake},
};
use crate::{
    agent::{Captures, Mode},
    disk::unblock,
    failure::{Code, Failure, Result},
    log::{Log, State},
};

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
            return answer_again(Log::stored(opened.history), used, reply);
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
            Err(failure) if failure.code == Code::SessionOwnedElsewhere => {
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
        let base = opened.history.base().cloned().ok_or(Error::NotRunning(state))?;
        if label.is_none() {
            return Ok(base.into());
        }
        let mut tenure = self.claim(opened, None).await?;
        let source = Source::Tree(base.tree().clone());
        let snapshot = Snapshot { source, label, note: base.note.clone(), is_base: true };
        let committed = tenure.commit(Some(snapshot), None).run().await;
        let taken = committed.map(|committed| tenure.apply(committed).0);
        release(tenure, &mut self.mailbox, state, None).await;
        Ok(taken?.unwrap_or_else(|| base.into()))
    }

    async fn base_if_asleep(&self) -> Result<Taken> {
        let stored = self.load_free().await?;
        stored.check_interactive()?;
        match self.state_of(&stored) {
            State::Hibernated => Ok(stored
                .history(&self.host)
                .await?
                .base()
                .cloned()
                .ok_or(Error::NeverSaved)?
                .into()),
            state => Err(Error::NotRunning(state).into()),
        }
    }

    /// Settles a session that this daemon held when it died: wakes it if it has work, and otherwise
    /// saves what it left and releases it.
    async fn recover(&mut self) -> Result<()> {
        let places = self.host.places(&self.reference);
        let Some(stored) = Stored::find(&self.host, &self.reference).await? else {
            if tokio::fs::try_exists(&places.journal).await.unwrap_or(false) {
                return places.remove_all().await;
            }
            // It was never created, or belongs to another store. Only an empty directory is litter.
            unblock(move || std::fs::remove_dir(places.private).ok()).await;
            return Ok(());
        };
        if stored.is_destroyed {
            return destroy(&self.host, &self.reference).await;
        }
        if stored.record.owner.as_ref().is_none_or(|owner| owner.id != self.host.state.id()) {
            return Ok(());
        }
        let opened = self.open(stored).await?;
        if opened.history.base().is_none() && opened.stored.record.summary.workspace.restoring {
            // A fork that was never finished, nor shown to anyone.
            return destroy(&self.host, &self.reference).await;
        }
        if opened.inbox.len() > 0 && self.mailbox.take_seat().is_ok() {
            let (tenure, resting) = self.claim_to_wake(opened, Variables::default()).await?;
            self.wake(tenure, resting, &Restoration::default(), None).await;
            return Ok(());
        }
        let mut tenure = self.claim(opened, None).await?;
        let (state, failure) = if tenure.spec.mode == Mode::Rpc {
            (State::Hibernated, put_to_sleep(&mut tenure).await.err())
        } else {
            let unsaved = save_last(&mut tenure, &mut self.mailbox, &Captures::new(), None).await;
            (State::Failed, unsaved.err().or(Some(Error::Crashed("its daemon died".into()).into())))
        };
        release(tenure, &mut self.mailbox, state, failure).await;
        Ok(())
    }

    fn state_of(&self, stored: &Stored) -> State {
        stored.status(&self.host, false).summary.state
    }

    async fn load_free(&self) -> Result<Stored> {
        let stored = Stored::load(&self.host, &self.reference).await?;
        stored.check_free(&self.host).map(|()| stored)
    }

    async fn open(&self, stored: Stored) -> Result<Opened> {
        match Opened::read(&self.host, stored).await {
            Ok(opened) => Ok(opened),
            Err((failure, stored)) if stored.is_outdated_by(&self.host, failure.code).await => {
                Err(self.outrun().await)
            }
            Err((failure, _)) => Err(failure),
        }
    }

    async fn open_to_wake(&self, take_over: bool) -> Result<Opened> {
        let stored = Stored::load(&self.host, &self.reference).await?;
        stored.check_interactive()?;
        if !take_over {
            stored.check_free(&self.host)?;
        }
        self.open(stored).await
    }

    /// Tries again if another daemon wrote first but only amended the session, as for a label.
    async fn claim(&mut self, mut opened: Opened, state: Option<State>) -> Result<Tenure> {
        let read = opened.stored.record.clone();
        for _ in 0..RACE_ATTEMPTS {
            let failure = match Tenure::claim(self.host.clone(), opened, state).await {
                Ok(tenure) => {
                    self.mailbox.show(Some(&tenure));
                    return Ok(tenure);
                }
                Err(failure) => failure,
            };
            let private = self.host.places(&self.reference).private;
            unblock(move || std::fs::remove_dir(private).ok()).await;
            if failure.code != Code::SessionOwnedElsewhere {
                return Err(failure);
            }
            let stored = self.load_free().await?;
            if !stored.record.only_amends(&read) {
                break;
            }
            opened = self.open(stored).await?;
        }
        Err(Error::TakenOver.into())
    }

    /// Also returns the state that the session goes back to if the wake fails.
    async fn claim_to_wake(
        &mut self,
        opened: Opened,
        variables: Variables,
    ) -> Result<(Tenure, State)> {
        self.mailbox.take_seat()?;
        let record = &opened.stored.record;
        self.host.check_may_wake(&self.reference, &record.summary)?;
        let resting = if record.owner.is_some() { State::Hibernated } else { record.summary.state };
        let mut tenure = self.claim(opened, Some(State::Waking)).await?;
        tenure.variables = self.host.vault.merge(&self.reference, variables);
        Ok((tenure, resting))
    }

    /// Claims the session for a restore. A takeover races with the owner's writes, so it tries again.
    async fn take(&mut self, take_over: bool, variables: Variables) -> Result<(Tenure, State)> {
        let mut attempts = if take_over { RACE_ATTEMPTS } else { 1 };
        loop {
            attempts -= 1;
            let claimed = match self.open_to_wake(take_over).await {
                Ok(opened) => self.claim_to_wake(opened, variables.clone()).await,
                Err(failure) => Err(failure),
            };
            match claimed {
                Err(failure) if failure.code == Code::SessionOwnedElsewhere && attempts > 0 => {}
                claimed => return claimed,
            }
        }
    }

    /// Names the daemon that wrote to the journal first.
    async fn outrun(&self) -> Failure {
        self.load_free().await.err().unwrap_or_else(|| Error::TakenOver.into())
    }
}

/// Appends the permanent tombstone, then deletes all else but a borrowed workspace.
pub async fn destroy(host: &Host, reference: &SessionRef) -> Result<()> {
    for _ in 0..RACE_ATTEMPTS {
        let found = Stored::find(host, reference).await?;
        let mut stored = found.ok_or_else(|| Error::NotFound(reference.clone()))?;
        if !stored.is_destroyed {
            stored.check_free(host)?;
            match stored.journal.append(stored.record.tombstone().encode(&Kind::Tombstone)).await {
                Err(agentd_checkpoint::Error::Fenced) => continue,
                appended => appended?,
            };
            let mut last = stored.status(host, true);
            if last.owner.take().is_some() {
                last.summary.enter(State::Exited);
            }
            host.feed.tell(Change::Destroyed(last));
        }
        stored.journal.erase().await?;
        host.vault.forget(reference);
        tracing::info!("session destroyed");
        remove(host.sandbox_directory(reference).path()).await?;
        return host.places(reference).remove_all().await;
    }
    Err(Error::TakenOver.into())
}
