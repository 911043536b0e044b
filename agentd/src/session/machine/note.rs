//! Records what each input says.

use std::time::Instant;

use agentd_types::Outcome;

use super::{Effect, Ending, GRACE, Input, Machine, Phase, Sleep, Turn};
use crate::session::pause::pause_after;

impl Machine {
    pub(super) fn note(&mut self, input: Input, now: Instant) -> Option<Effect> {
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
                let pause = pause_after(self.retry.map(|(_, pause)| pause));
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
            Input::OutOfSpace => {
                if self.phase == Phase::Running && self.can_sleep() {
                    (self.phase, self.ran_out_of_space) = (Phase::Gone { crashed: true }, true);
                }
            }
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

    pub(super) fn force_sleep(&mut self, now: Instant) -> Option<Effect> {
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
}
