//! Carries out the machine's effects, and reports back on those that take time.

use agentd_types::{ErrorCode, Event, Outcome, Result, Retired};
use nix::sys::signal::Signal;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{Finish, Run};
use crate::{
    process::ProcessExit,
    session::{
        command::Reply,
        error::Error,
        journal::record::Kind,
        machine::{Effect, Input, Save},
        tenure::save::{Commit, Committed, Snapshot, Source},
    },
};

impl Run<'_> {
    pub(super) async fn perform(&mut self, effect: Effect) {
        match effect {
            Effect::Deliver => self.deliver().await,
            Effect::Save(save) => self.start_saving(save),
            Effect::CancelTurn => {
                let actions = self.protocol.interrupt();
                self.act_on(actions);
            }
            Effect::Terminate => self.signal(Signal::SIGTERM).await,
            Effect::Kill => self.signal(Signal::SIGKILL).await,
            Effect::StayAwake => {
                let blocker = self.machine.blocker().unwrap_or("it has new work");
                self.tenure.waiters.refuse_sleep(&Error::Busy(blocker).into());
            }
            Effect::End(ending) => {
                if self.machine.ran_out_of_space() {
                    self.exit =
                        Some(ProcessExit::Lost("it ran out of disk space in a turn".into()));
                }
                self.finish = Some(Finish::Ended(ending));
            }
        }
    }

    async fn deliver(&mut self) {
        let Some((id, message)) = self.tenure.inbox.oldest() else { return };
        let (id, actions) = (*id, self.protocol.send_message(&message.text));
        let delivery = self.tenure.inbox.deliveries + 1;
        if delivery > 1 {
            // A first delivery is taken for granted after a crash. Later ones have to be counted.
            self.tenure.inbox.deliveries = delivery;
            let count =
                self.tenure.ledger.append(Kind::Renewal, |record| record.deliveries = delivery);
            if count.await.is_err_and(|failure| failure.code == ErrorCode::SessionOwnedElsewhere) {
                return;
            }
        }
        self.tenure.log.push(Event::MessageDelivered { id, delivery });
        self.transcript.start_turn(id);
        self.act_on(actions);
        if !self.profile.has_turns() {
            let (reply, read) = Reply::channel();
            self.stdin.when_read(reply);
            self.message_read = Some(read);
        }
    }

    pub(super) fn on_message_read(&mut self, result: Option<Result<()>>) {
        self.transcript.error = result.and_then(Result::err).map(|failure| failure.message);
        self.inputs.push_back(Input::Settled);
    }

    async fn signal(&self, signal: Signal) {
        if let Err(error) = self.process.signal(signal as i32).await {
            tracing::debug!(%error, %signal, "cannot signal the agent");
        }
    }

    fn start_saving(&mut self, save: Save) {
        let request = if save.requested { self.checkpoint_requests.pop_front() } else { None };
        let (label, reply) = request.unzip();
        self.saving_for = reply;
        let commit = self.prepare_commit(save, label.flatten());
        let job = async move { commit?.run().await };
        self.saving = Some(AbortOnDropHandle::new(tokio::spawn(job.in_current_span())));
    }

    fn prepare_commit(&mut self, save: Save, label: Option<String>) -> Result<Commit> {
        let source = Source::Running {
            roots: self.tenure.roots()?,
            sandbox: self.live.sandbox.clone(),
            stay_frozen: save.before_sleep,
        };
        let snapshot = self.tenure.snapshot(source, self.protocol.resume_state());
        let snapshot = Snapshot { label, is_base: save.base, ..snapshot };
        let snapshot = Some(snapshot).filter(|_| !self.tenure.spec.no_session);
        let retired = save.retire.and_then(|outcome| self.retired(outcome));
        Ok(self.tenure.commit(snapshot, retired))
    }

    pub(super) fn on_saved(&mut self, result: Result<Committed>) {
        let reply = self.saving_for.take();
        match result {
            Ok(committed) => {
                let (taken, frozen) = self.tenure.apply(committed);
                self.frozen = frozen;
                self.tenure.describe(|summary| summary.last_failure = None);
                if let Some((reply, taken)) = reply.zip(taken) {
                    reply.send(Ok(taken));
                }
                self.inputs.push_back(Input::Saved);
            }
            Err(failure) => {
                self.tenure.report(&failure);
                self.tenure.waiters.not_saved(&failure);
                if let Some(reply) = reply {
                    reply.refuse(failure);
                }
                self.inputs.push_back(Input::SaveFailed);
            }
        }
    }

    /// The oldest message, as it retires after the turn just seen.
    pub(super) fn retired(&mut self, outcome: Outcome) -> Option<Retired> {
        let &(id, _) = self.tenure.inbox.oldest()?;
        let error = self.transcript.error.clone().filter(|_| outcome == Outcome::Done);
        let outcome = if error.is_some() { Outcome::Failed } else { outcome };
        self.transcript.turn.end(outcome.into());
        let answer = self.transcript.answer.clone();
        Some(Retired { id, outcome, answer, error: error.unwrap_or_default() })
    }
}
