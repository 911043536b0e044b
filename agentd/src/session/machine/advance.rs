//! Starts whatever the facts say is due.

use std::time::Instant;

use agentd_types::Outcome;

use super::{Effect, Ending, GRACE, Machine, Phase, Save, Sleep, Turn};

impl Machine {
    pub(super) fn advance(&mut self, now: Instant) -> Option<Effect> {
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
                    _ if self.ran_out_of_space => Ending::CrashedInTurn,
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

    pub(super) fn end(&mut self, ending: Ending) -> Effect {
        self.phase = Phase::Over;
        Effect::End(ending)
    }
}
