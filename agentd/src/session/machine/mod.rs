//! The life of a running agent as a pure function: an input and the time in, effects out.
//!
//! Each input updates a few facts. `advance` then looks at the facts alone and starts whatever is
//! due, so the order in which things happen to arrive cannot leave a session stuck.

#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use crate::log::{Outcome, State};

/// How long an agent may take to answer the handshake.
pub const READY_TIMEOUT: Duration = Duration::from_secs(60);
/// How long an agent gets to cancel its turn, and to heed each SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
/// How long a visit's changes may wait for a base, if no message or sleep calls for one sooner.
const VISIT_SAVE_DELAY: Duration = Duration::from_secs(30);
/// The pause after a failed checkpoint doubles from the first of these to the second.
pub const RETRY_PAUSE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));

/// What does not change while the agent runs.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// The session takes messages and hibernates.
    pub interactive: bool,
    /// The profile can tell when the agent is in a turn.
    pub has_turns: bool,
    /// It has a store to sleep in.
    pub is_stored: bool,
    pub idle_timeout: Duration,
    /// How long an approval may stay open before it is denied and the session hibernates.
    pub approval_timeout: Duration,
}

/// Something that happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Ready,
    Queued,
    Busy,
    Settled,
    /// Whether any approval is open.
    Waiting(bool),
    /// Restarts the idle timer.
    Activity,
    /// A visit began or ended, and whether any goes on.
    Visited(bool),
    /// The deadline has come.
    Tick,
    Checkpoint,
    Saved,
    SaveFailed,
    Hibernate {
        force: bool,
    },
    Interrupt,
    Stop,
    /// The daemon is exiting.
    Shutdown,
    /// A client sent a signal that asks the agent to end, so that an exit is no crash.
    ExitInvited,
    AgentEnded {
        success: bool,
    },
}

/// Something for the session's task to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Give the oldest message to the agent.
    Deliver,
    /// Take a checkpoint, and answer with `Saved` or `SaveFailed`.
    Save(Save),
    CancelTurn,
    Terminate,
    Kill,
    /// Refuse those who asked for hibernation: the session has new work.
    StayAwake,
    /// The last effect.
    End(Ending),
}

/// What a checkpoint is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Save {
    /// A wake may start from it. Otherwise it is a snapshot of a turn under way.
    pub base: bool,
    /// It retires the oldest message.
    pub retire: Option<Outcome>,
    /// It answers the oldest request for a checkpoint.
    pub requested: bool,
    /// The processes stay frozen afterwards, so that nothing changes before they are ended.
    pub before_sleep: bool,
}

/// Why the agent's run is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The base is durable.
    Hibernated,
    /// The agent is gone, and its files are the next base.
    Ended { crashed: bool, retire: Option<Outcome> },
    /// The agent died in a message's turn, which must start again from the base.
    CrashedInTurn,
    /// The agent never answered the handshake.
    NeverReady { invited: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Launching {
        by: Instant,
    },
    Running,
    /// `signals` have been sent, and the next is due at `next`.
    Stopping {
        signals: u8,
        next: Instant,
    },
    /// The agent is gone, but a checkpoint may still be under way.
    Gone {
        crashed: bool,
    },
    Over,
}

/// The progress of the oldest message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Turn {
    Undelivered,
    Running(Outcome),
    Unsaved(Outcome),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sleep {
    WhenIdle,
    Asked,
    /// The turn is cancelled, and has until then to wind down.
    Forced {
        by: Instant,
    },
}

#[derive(Debug)]
pub struct Machine {
    rules: Rules,
    phase: Phase,
    /// What to report until the agent is ready: `Starting` or `Waking`.
    launch_state: State,
    was_ready: bool,
    exit_invited: bool,
    /// Messages in the inbox, the one in its turn included.
    queued: usize,
    turn: Turn,
    agent_busy: bool,
    waiting_since: Option<Instant>,
    active_at: Instant,
    is_visited: bool,
    /// The first beginning or end of a visit since the last base was begun.
    visited_at: Option<Instant>,
    /// The start of the oldest work that no base has, and the same for the base being taken.
    unsaved: (Option<Instant>, Option<Instant>),
    base_is_stale: bool,
    requests: usize,
    saving: Option<Save>,
    /// After a failed checkpoint: when to try again, and the pause that led there.
    retry: Option<(Instant, Duration)>,
    sleep: Sleep,
    shutting_down: bool,
}

impl Machine {
    /// A machine for an agent that has just been spawned.
    pub fn new(rules: Rules, state: State, has_base: bool, queued: usize, now: Instant) -> Self {
        Self {
            rules,
            phase: Phase::Launching { by: now + READY_TIMEOUT },
            launch_state: state,
            was_ready: false,
            exit_invited: false,
            queued,
            turn: Turn::Undelivered,
            agent_busy: false,
            waiting_since: None,
            active_at: now,
            is_visited: false,
            visited_at: None,
            unsaved: (None, None),
            base_is_stale: rules.interactive && !has_base,
            requests: 0,
            saving: None,
            retry: None,
            sleep: Sleep::WhenIdle,
            shutting_down: false,
        }
    }

    pub fn step(&mut self, input: Input, now: Instant) -> Vec<Effect> {
        let mut effects = Vec::new();
        if self.phase != Phase::Over {
            effects.extend(self.note(input, now));
            if self.sleep == Sleep::Asked && self.blocker().is_some() {
                self.sleep = Sleep::WhenIdle;
                effects.push(Effect::StayAwake);
            }
            self.base_is_stale |= self.saves_visit_at().is_some_and(|at| now >= at);
            effects.extend(self.advance(now));
            if self.in_turn() || self.is_visited || input == Input::Activity {
                self.unsaved.0.get_or_insert(now);
            }
        }
        effects
    }

    pub fn state(&self) -> State {
        if !self.was_ready {
            self.launch_state
        } else if self.saving.is_some_and(|save| save.before_sleep) || self.sleep != Sleep::WhenIdle
        {
            State::Hibernating
        } else if self.waiting_since.is_some() {
            State::Waiting
        } else if !self.rules.interactive || (self.rules.has_turns && self.has_work()) {
            State::Busy
        } else {
            State::Idle
        }
    }

    /// What only a forced hibernation may cut short.
    pub fn blocker(&self) -> Option<&'static str> {
        let finished = usize::from(matches!(self.turn, Turn::Unsaved(_)));
        if self.waiting_since.is_some() {
            Some("an approval is open")
        } else if self.rules.has_turns && self.in_turn() {
            Some("the agent is in a turn")
        } else if self.rules.has_turns && self.queued > finished {
            Some("a message is queued")
        } else if self.is_visited {
            Some("a command, a change of files or a forwarded connection is under way")
        } else {
            None
        }
    }

    /// Why the idle timer is not running, or sleep has not come when it ran out.
    pub fn awake_for(&self) -> Option<&'static str> {
        match self.blocker() {
            _ if !self.rules.interactive => Some("only rpc sessions sleep"),
            _ if !self.rules.is_stored => Some("it was started with --no-session"),
            None if self.retry.is_some() => Some("its last checkpoint failed"),
            None if !self.was_ready => Some("the agent is starting"),
            None if self.has_work() => Some("its last message is not saved yet"),
            blocker => blocker,
        }
    }

    /// When the oldest work began that no durable base has.
    pub fn unsaved_since(&self) -> Option<Instant> {
        self.unsaved.1.or(self.unsaved.0).filter(|_| self.can_sleep())
    }

    /// Whether the checkpoint under way is the last, whatever happens meanwhile.
    pub fn is_closing(&self) -> bool {
        self.saving.is_some_and(|save| save.before_sleep) && self.sleep != Sleep::WhenIdle
    }

    /// False while the run is about to end, so that commands are left for whatever comes next.
    pub fn takes_commands(&self) -> bool {
        !matches!(self.phase, Phase::Gone { .. }) && !self.is_closing()
    }

    /// Whether a client asked the agent to end.
    pub fn exit_was_invited(&self) -> bool {
        self.exit_invited
    }

    /// When to send `Tick`.
    pub fn deadline(&self) -> Option<Instant> {
        match self.phase {
            Phase::Launching { by } => Some(by),
            Phase::Stopping { next, .. } => Some(next),
            Phase::Running if self.saving.is_none() => {
                let retry_at = self.retry.map(|(at, _)| at);
                let due = match self.sleep {
                    _ if self.base_is_due() => return retry_at,
                    Sleep::Forced { by } => by,
                    _ => self.sleeps_at().into_iter().chain(self.saves_visit_at()).min()?,
                };
                retry_at.max(Some(due))
            }
            _ => None,
        }
    }

    /// When the session will hibernate if nothing happens.
    pub fn sleeps_at(&self) -> Option<Instant> {
        match self.waiting_since {
            _ if !self.can_sleep() || self.is_visited => None,
            Some(since) => since.checked_add(self.rules.approval_timeout),
            None if self.has_work() => None,
            None => self.active_at.checked_add(self.rules.idle_timeout),
        }
    }

    fn can_sleep(&self) -> bool {
        self.rules.interactive && self.rules.is_stored
    }

    fn in_turn(&self) -> bool {
        self.agent_busy || matches!(self.turn, Turn::Running(_))
    }

    fn has_work(&self) -> bool {
        self.agent_busy || self.queued > 0
    }

    fn base_is_due(&self) -> bool {
        self.base_is_stale && !self.in_turn()
    }

    fn saves_visit_at(&self) -> Option<Instant> {
        self.visited_at.filter(|_| !self.in_turn()).map(|at| at + VISIT_SAVE_DELAY)
    }

    fn is_sleepy(&self, now: Instant) -> bool {
        match self.sleep {
            Sleep::WhenIdle => !self.has_work() && self.sleeps_at().is_some_and(|at| now >= at),
            Sleep::Asked => !self.has_work(),
            Sleep::Forced { by } => !self.in_turn() || now >= by,
        }
    }

    /// Records what an input says.
    fn note(&mut self, input: Input, now: Instant) -> Option<Effect> {
        match input {
            Input::Ready => {
                if let Phase::Launching { .. } = self.phase {
                    (self.phase, self.was_ready, self.active_at) = (Phase::Running, true, now);
                }
            }
            Input::Queued => {
                self.queued += 1;
                // A crash in its turn goes back to the base, which must have what was uploaded for it.
                self.base_is_stale |= self.visited_at.is_some();
            }
            Input::Busy => self.agent_busy = true,
            Input::Settled => {
                (self.agent_busy, self.active_at) = (false, now);
                self.base_is_stale = self.rules.interactive;
                if let Turn::Running(outcome) = self.turn {
                    self.turn = Turn::Unsaved(outcome);
                }
            }
            Input::Waiting(true) => self.waiting_since = self.waiting_since.or(Some(now)),
            Input::Waiting(false) => (self.waiting_since, self.active_at) = (None, now),
            Input::Activity => self.active_at = now,
            Input::Visited(is_visited) => {
                (self.is_visited, self.active_at) = (is_visited, now);
                if self.can_sleep() {
                    self.visited_at.get_or_insert(now);
                }
            }
            Input::Tick => {}
            Input::Checkpoint => self.requests += 1,
            Input::Saved => return self.note_saved(now),
            Input::SaveFailed => {
                let failed = self.saving.take()?;
                self.unsaved = (self.unsaved.1.or(self.unsaved.0), None);
                let (first, longest) = RETRY_PAUSE;
                let pause = self.retry.map_or(first, |(_, pause)| longest.min(pause * 2));
                self.retry = Some((now + pause, pause));
                self.base_is_stale |= failed.base && self.rules.interactive;
                if !self.shutting_down {
                    self.sleep = Sleep::WhenIdle;
                }
            }
            Input::Shutdown => {
                self.shutting_down = true;
                let leave = Input::Hibernate { force: true };
                return self.note(if self.can_sleep() { leave } else { Input::Stop }, now);
            }
            Input::Hibernate { force } => match self.sleep {
                Sleep::Forced { .. } => {}
                _ if force => return self.force_sleep(now),
                _ => (self.sleep, self.retry) = (Sleep::Asked, None),
            },
            Input::Interrupt => return self.cancel_turn(),
            Input::Stop => {
                if matches!(self.phase, Phase::Launching { .. } | Phase::Running) {
                    self.exit_invited = true;
                    self.phase = Phase::Stopping { signals: 0, next: now + GRACE };
                    return self.cancel_turn();
                }
            }
            Input::ExitInvited => self.exit_invited = true,
            Input::AgentEnded { success } => {
                let crashed = self.rules.interactive && !success && !self.exit_invited;
                self.phase = Phase::Gone { crashed };
            }
        }
        None
    }

    fn note_saved(&mut self, now: Instant) -> Option<Effect> {
        let save = self.saving.take()?;
        (self.retry, self.unsaved.1) = (None, None);
        if save.retire.is_some() {
            (self.turn, self.queued) = (Turn::Undelivered, self.queued - 1);
        }
        let is_last = save.before_sleep && self.visited_at.is_none();
        let sleeps = is_last && self.phase == Phase::Running && self.is_sleepy(now);
        sleeps.then(|| self.end(Ending::Hibernated))
    }

    fn force_sleep(&mut self, now: Instant) -> Option<Effect> {
        (self.sleep, self.retry) = (Sleep::Forced { by: now + GRACE }, None);
        self.cancel_turn()
    }

    fn cancel_turn(&mut self) -> Option<Effect> {
        if !self.rules.has_turns {
            return None;
        }
        if let Turn::Running(outcome) = &mut self.turn {
            *outcome = Outcome::Interrupted;
        }
        (self.in_turn() || self.waiting_since.is_some()).then_some(Effect::CancelTurn)
    }

    /// Starts whatever is due.
    fn advance(&mut self, now: Instant) -> Option<Effect> {
        match self.phase {
            Phase::Launching { by } => {
                (now >= by).then(|| self.end(Ending::NeverReady { invited: false }))
            }
            Phase::Running if self.saving.is_none() => self.advance_running(now),
            Phase::Stopping { signals, next } => {
                let is_due = now >= next || (signals == 0 && !self.in_turn());
                is_due.then(|| {
                    let next = now + GRACE;
                    self.phase = Phase::Stopping { signals: signals.saturating_add(1), next };
                    if signals < 2 { Effect::Terminate } else { Effect::Kill }
                })
            }
            Phase::Gone { crashed } if self.saving.is_none() => {
                let ending = match self.turn {
                    _ if !self.was_ready => Ending::NeverReady { invited: self.exit_invited },
                    Turn::Running(Outcome::Done) if crashed => Ending::CrashedInTurn,
                    _ => Ending::Ended { crashed, retire: self.outcome_if_cut_short() },
                };
                Some(self.end(ending))
            }
            _ => None,
        }
    }

    fn advance_running(&mut self, now: Instant) -> Option<Effect> {
        let may_save = self.retry.is_none_or(|(at, _)| now >= at);
        let is_overdue =
            self.waiting_since.is_some() && self.sleeps_at().is_some_and(|at| now >= at);
        if self.requests > 0 {
            self.requests -= 1;
            Some(self.save(!self.in_turn(), true, false))
        } else if may_save && is_overdue && self.sleep == Sleep::WhenIdle {
            self.force_sleep(now)
        } else if may_save && self.is_sleepy(now) {
            Some(self.save(true, false, true))
        } else if self.base_is_due() {
            may_save.then(|| self.save(true, false, false))
        } else if self.queued > 0 && !self.in_turn() && !matches!(self.sleep, Sleep::Forced { .. })
        {
            (self.turn, self.exit_invited) = (Turn::Running(Outcome::Done), false);
            Some(Effect::Deliver)
        } else {
            None
        }
    }

    fn save(&mut self, base: bool, requested: bool, before_sleep: bool) -> Effect {
        let retire = self.outcome_if_cut_short().filter(|_| base);
        let save = Save { base, retire, requested, before_sleep };
        if base {
            (self.base_is_stale, self.visited_at) = (false, None);
            self.unsaved = (None, self.unsaved.0);
        }
        self.saving = Some(save);
        Effect::Save(save)
    }

    /// How the oldest message retires if its work so far becomes the base.
    fn outcome_if_cut_short(&self) -> Option<Outcome> {
        match self.turn {
            Turn::Undelivered => None,
            Turn::Running(outcome) if !self.rules.has_turns => Some(outcome),
            Turn::Running(_) => Some(Outcome::Interrupted),
            Turn::Unsaved(outcome) => Some(outcome),
        }
    }

    fn end(&mut self, ending: Ending) -> Effect {
        self.phase = Phase::Over;
        Effect::End(ending)
    }
}
