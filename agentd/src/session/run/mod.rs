//! One run of an agent: tells the machine what happens, and carries out what it decides.

mod commands;
mod effects;
mod exit;
mod output;
mod probe;
mod stdin;
mod turn;
mod visits;

use std::{
    collections::VecDeque,
    future::pending,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant, SystemTime},
};

use agentd_adapters::{Adapter, Profile, Start};
use agentd_types::{ApiError, Mode, Result, ResumeState, Retired};
use tokio::{
    sync::{oneshot, watch},
    time::sleep_until,
};
use tokio_util::task::AbortOnDropHandle;

use self::{output::Transcript, probe::Probe, stdin::Stdin};
use super::{
    Command, Live, Taken, Typed, Visit,
    command::Reply,
    error::Error,
    launch::Agent,
    machine::{Ending, Input, Machine, Rules},
    registry::Mailbox,
    tenure::{Tenure, save::Committed},
};
use crate::process::{FreezeGuard, OutputPipe, ProcessExit, ProcessHandle};

pub(super) use self::exit::without_last_words;

/// How soon to try the log's file again after it could not be written.
const FLUSH_RETRY: Duration = Duration::from_secs(1);

/// Why a run is over. By then none of its processes is left.
pub enum Finish {
    Ended(Ending),
    /// Another daemon has claimed the session.
    Lost,
    Destroyed(Reply<()>),
}

/// What is left to do with after a run.
pub struct Aftermath {
    pub finish: Finish,
    pub captures: ResumeState,
    /// The message that the last checkpoint is to retire.
    pub retired: Option<Retired>,
    /// Why the agent crashed or did not come up.
    pub failure: Option<ApiError>,
}

pub struct Run<'a> {
    tenure: &'a mut Tenure,
    machine: Machine,
    profile: Arc<Profile>,
    protocol: Box<dyn Adapter>,
    start: Start,
    live: Arc<Live>,
    visits: watch::Receiver<usize>,
    process: ProcessHandle,
    stdin: Stdin,
    stdout: OutputPipe,
    stderr: OutputPipe,
    transcript: Transcript,
    probe: Option<Probe>,
    /// What the machine has yet to be told.
    inputs: VecDeque<Input>,
    is_ready: bool,
    /// Input that came before the handshake was over.
    early_input: Vec<(Typed, Reply<()>)>,
    /// Visits that wait for the same.
    early_visits: Vec<Reply<Visit>>,
    /// Ends the turn of a command that has no turns of its own.
    message_read: Option<oneshot::Receiver<Result<()>>>,
    checkpoint_requests: VecDeque<(Option<String>, Reply<Taken>)>,
    saving: Option<AbortOnDropHandle<Result<Committed>>>,
    saving_for: Option<Reply<Taken>>,
    frozen: Option<FreezeGuard>,
    exit: Option<ProcessExit>,
    finish: Option<Finish>,
}

impl<'a> Run<'a> {
    pub fn new(tenure: &'a mut Tenure, agent: Agent) -> Self {
        let Agent { live, child, protocol, profile, start } = agent;
        let settings = &tenure.host.settings;
        let rules = Rules {
            interactive: tenure.spec.mode == Mode::Rpc,
            has_turns: profile.has_turns(),
            is_stored: !tenure.spec.no_session,
            idle_timeout: tenure.spec.idle_timeout.unwrap_or(settings.idle_timeout),
            approval_timeout: settings.approval_timeout,
        };
        let has_base = matches!(start, Start::Resume);
        Self {
            machine: Machine::new(
                rules,
                tenure.state(),
                has_base,
                tenure.inbox.len(),
                Instant::now(),
            ),
            probe: (rules.interactive && !rules.has_turns).then(|| Probe::new(rules.idle_timeout)),
            process: child.process,
            stdin: Stdin::new(child.stdin, child.terminal.is_some()),
            stdout: OutputPipe::new(child.stdout),
            stderr: OutputPipe::new(child.stderr),
            transcript: Transcript::default(),
            inputs: VecDeque::new(),
            is_ready: false,
            early_input: Vec::new(),
            early_visits: Vec::new(),
            visits: live.visits.subscribe(),
            message_read: None,
            checkpoint_requests: VecDeque::new(),
            saving: None,
            saving_for: None,
            frozen: None,
            exit: None,
            finish: None,
            tenure,
            profile,
            protocol,
            start,
            live,
        }
    }

    /// Gives a one-shot agent its task.
    pub fn hand_over(&mut self, task: Option<String>, keep_open: bool) {
        if let Some(task) = task {
            let actions = self.protocol.send_message(&task);
            self.act_on(actions);
        }
        if !keep_open {
            self.stdin.close();
        }
    }

    /// Runs the agent to its end, starting with the command that woke it, if that is still to do.
    pub async fn drive(mut self, mailbox: &mut Mailbox, first: Option<Command>) -> Aftermath {
        self.start_services().await;
        mailbox.open(Some(self.live.clone()));
        let greeting = self.protocol.start();
        self.act_on(greeting);
        if let Some(command) = first {
            self.obey(command).await;
        }
        let mut is_shutting_down = false;
        let finish = loop {
            self.settle().await;
            match self.finish.take() {
                Some(finish) => break finish,
                None => self.wait(mailbox, &mut is_shutting_down).await,
            }
        };
        mailbox.open(None);
        self.conclude(finish).await
    }

    /// Lets the machine catch up, then shows the world where that left the session.
    async fn settle(&mut self) {
        self.admit_visits();
        while self.finish.is_none()
            && let Some(input) = self.inputs.pop_front()
        {
            let effects = self.machine.step(input, Instant::now());
            self.live.is_closing.store(self.machine.is_closing(), Ordering::SeqCst);
            for effect in effects {
                self.perform(effect).await;
            }
        }
        if self.finish.is_none() {
            self.frozen = None;
            self.tenure.keeps_all = !self.tenure.waiters.after_sleep.is_empty();
            self.tenure.enter(self.machine.state());
            self.show_plans();
        }
        self.tenure.flush().await;
        let is_safe =
            self.tenure.history.resume_checkpoint().is_some() || self.tenure.spec.no_session;
        if self.finish.is_none() && self.is_ready && is_safe {
            self.tenure.waiters.awake();
        }
    }

    /// Waits for the next thing to happen, and notes it.
    async fn wait(&mut self, mailbox: &mut Mailbox, is_shutting_down: &mut bool) {
        let Tenure { log, ledger, host, .. } = &*self.tenure;
        // Output that cannot be logged stays in the pipe, which makes the agent wait.
        let can_log = log.is_flushed();
        let deadline = self.machine.deadline().map(Into::into);
        let probe_at = self.probe.as_ref().map(Probe::due_at);
        tokio::select! {
            bytes = async { log.room().await; self.stdout.read().await }, if can_log => {
                self.on_stdout(bytes);
            }
            bytes = async { log.room().await; self.stderr.read().await }, if can_log => {
                self.on_stderr(bytes);
            }
            () = tokio::time::sleep(FLUSH_RETRY), if !can_log => {}
            Some(command) = mailbox.recv(), if self.machine.takes_commands() => {
                // A caller who has seen its visit end must not find the session busy with it.
                if self.visits.has_changed().unwrap_or(false) {
                    self.count_visits();
                    self.settle().await;
                }
                self.obey(command).await;
            }
            Ok(()) = self.visits.changed() => self.count_visits(),
            refusal = self.live.sandbox.next_refused_connection(), if can_log => self.on_refusal(refusal),
            exit = self.process.wait(), if self.exit.is_none() => self.on_exit(exit),
            result = finished(&mut self.saving) => {
                self.on_saved(result.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())));
            }
            result = finished(&mut self.message_read) => self.on_message_read(result.ok()),
            () = at(probe_at) => self.look_for_work().await,
            () = at(deadline) => {
                self.look_for_work().await;
                self.inputs.push_back(Input::Tick);
            }
            () = host.exiting.cancelled(), if !*is_shutting_down => {
                *is_shutting_down = true;
                self.inputs.push_back(Input::Shutdown);
            }
            () = ledger.lost() => self.finish = Some(Finish::Lost),
        }
    }

    fn show_plans(&self) {
        let (now, clock) = (Instant::now(), SystemTime::now());
        let on_clock = |at: Instant| match at.checked_duration_since(now) {
            Some(ahead) => clock + ahead,
            None => clock - (now - at),
        };
        self.tenure.status.send_if_modified(|status| {
            status.awake_for = self.machine.awake_for().or_else(|| self.probe.as_ref()?.found);
            status.sleeps_at = self.machine.sleeps_at().map(on_clock);
            status.unsaved_since = self.machine.unsaved_since().map(on_clock);
            false
        });
    }

    async fn look_for_work(&mut self) {
        if let Some(probe) = &mut self.probe
            && probe.finds_work(&self.live.sandbox, &self.process).await
        {
            self.inputs.push_back(Input::Activity);
        }
    }

    async fn conclude(mut self, finish: Finish) -> Aftermath {
        self.live.ended.cancel();
        self.live.sandbox.kill_all().await;
        self.tenure.swept_by = SystemTime::now();
        self.tenure.status.send_modify(|status| {
            (status.pid, status.approvals) = (None, Vec::new());
            (status.awake_for, status.sleeps_at, status.unsaved_since) = (None, None, None);
        });
        if let (Some(saving), Finish::Destroyed(_)) = (self.saving.take(), &finish) {
            // Its uploads must be over before the session's objects are deleted.
            saving.await.ok();
        }
        self.drain();
        let last_words = self.protocol.end_of_output();
        self.act_on(last_words);
        let failure = self.record_exit(&finish);
        self.tenure.flush().await;

        let gone = match finish {
            Finish::Lost => Error::TakenOver.into(),
            _ => failure.clone().unwrap_or_else(|| Error::Unanswered.into()),
        };
        self.early_input.drain(..).for_each(|(_, reply)| reply.refuse(gone.clone()));
        self.early_visits.drain(..).for_each(|reply| reply.refuse(gone.clone()));
        let requests = self.checkpoint_requests.drain(..).map(|(_, reply)| reply);
        requests.chain(self.saving_for.take()).for_each(|reply| reply.refuse(gone.clone()));
        let retired = match finish {
            Finish::Ended(Ending::Ended { retire: Some(outcome), .. }) => self.retired(outcome),
            _ => None,
        };
        Aftermath { finish, captures: self.protocol.resume_state().clone(), retired, failure }
    }
}

/// Waits for the future in `slot` and empties it. Never returns while it is empty.
async fn finished<F: Future + Unpin>(slot: &mut Option<F>) -> F::Output {
    let Some(future) = slot else { return pending().await };
    let output = future.await;
    *slot = None;
    output
}

async fn at(deadline: Option<tokio::time::Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => pending().await,
    }
}
