//! The life of a running agent as a pure function: an input and the time in, effects out.
//!
//! Each input updates a few facts. `advance` then looks at the facts alone and starts whatever is
//! due, so the order in which things happen to arrive cannot leave a session stuck.

mod advance;
mod note;
mod terms;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use agentd_types::{Outcome, State};

pub use self::terms::{Effect, Ending, Input, Rules, Save};

/// How long an agent may take to answer the handshake.
pub const READY_TIMEOUT: Duration = Duration::from_secs(60);
/// How long an agent gets to cancel its turn, and to heed each SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
/// How long a visit's changes may wait for a base, if no message or sleep calls for one sooner.
const VISIT_SAVE_DELAY: Duration = Duration::from_secs(30);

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
    /// The files must not become a base, however the turn ends.
    ran_out_of_space: bool,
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
            ran_out_of_space: false,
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

    /// Whether the run ends because the disk was full.
    pub fn ran_out_of_space(&self) -> bool {
        self.ran_out_of_space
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
}
