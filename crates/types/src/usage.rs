//! What an agent's model calls have used, and the limits on that.

use std::{fmt, ops::Add, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{ApiError, ErrorCode, Result};

/// An amount of money in billionths of a US dollar. Sums of whole numbers stay exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cost(u64);

impl Cost {
    const PER_DOLLAR: f64 = 1e9;

    /// Returns None unless `dollars` is positive. Agents report 0 for a model whose price they do
    /// not know.
    pub fn from_dollars(dollars: f64) -> Option<Self> {
        let cost = Self((dollars * Self::PER_DOLLAR).round() as u64);
        (dollars.is_finite() && cost.0 > 0).then_some(cost)
    }

    pub fn dollars(self) -> f64 {
        self.0 as f64 / Self::PER_DOLLAR
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${}", self.dollars())
    }
}

/// The tokens and the cost of some model calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Every token that the model read, including the cached ones.
    pub input_tokens: u64,
    /// Every token that the model wrote, including its reasoning.
    pub output_tokens: u64,
    /// The part of `input_tokens` that came from the provider's cache.
    pub cached_tokens: u64,
    /// None if the agent has reported no cost.
    pub cost: Option<Cost>,
}

impl Usage {
    pub fn total_tokens(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// What was used between two readings of a running total.
    pub fn since(self, earlier: Self) -> Self {
        let cost = self.cost.unwrap_or_default().0;
        let cost = cost.saturating_sub(earlier.cost.unwrap_or_default().0);
        Self {
            input_tokens: self.input_tokens.saturating_sub(earlier.input_tokens),
            output_tokens: self.output_tokens.saturating_sub(earlier.output_tokens),
            cached_tokens: self.cached_tokens.saturating_sub(earlier.cached_tokens),
            cost: (cost > 0).then_some(Cost(cost)),
        }
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cached_tokens: self.cached_tokens.saturating_add(other.cached_tokens),
            cost: match (self.cost, other.cost) {
                (Some(Cost(first)), Some(Cost(second))) => Some(Cost(first.saturating_add(second))),
                (first, second) => first.or(second),
            },
        }
    }
}

/// The limits on what a session may use. The default has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    /// How long each turn may take.
    pub max_turn_time: Option<Duration>,
    /// How many input and output tokens the session may use in its whole life.
    pub max_tokens: Option<u64>,
    /// How much the session may cost in its whole life.
    pub max_cost: Option<Cost>,
}

impl Budget {
    pub fn is_unlimited(&self) -> bool {
        *self == Self::default()
    }

    /// Replaces each limit that `changes` sets.
    pub fn updated(self, changes: Self) -> Self {
        Self {
            max_turn_time: changes.max_turn_time.or(self.max_turn_time),
            max_tokens: changes.max_tokens.or(self.max_tokens),
            max_cost: changes.max_cost.or(self.max_cost),
        }
    }

    /// Fails if a session that has used this much must not call its model again.
    pub fn check_usage(&self, used: Usage) -> Result<()> {
        let tokens = used.total_tokens();
        if let Some(limit) = self.max_tokens
            && tokens >= limit
        {
            let message =
                format!("the session has used {tokens} tokens, and --max-tokens is {limit}");
            return Err(exceeded(message, "--max-tokens"));
        }
        if let (Some(limit), Some(cost)) = (self.max_cost, used.cost)
            && cost >= limit
        {
            let message = format!("the session has cost {cost}, and --max-cost is {limit}");
            return Err(exceeded(message, "--max-cost"));
        }
        Ok(())
    }

    /// Fails if a turn that has taken this long must end.
    pub fn check_turn_time(&self, elapsed: Duration) -> Result<()> {
        match self.max_turn_time {
            Some(limit) if elapsed >= limit => {
                let seconds = limit.as_secs_f64();
                Err(exceeded(
                    format!("the turn reached its --max-turn-time of {seconds} s"),
                    "--max-turn-time",
                ))
            }
            _ => Ok(()),
        }
    }
}

fn exceeded(message: String, flag: &str) -> ApiError {
    let fix = format!(
        "The work so far is kept. Raise {flag}, which `agentd session update` does for a conversation."
    );
    ApiError::new(ErrorCode::BudgetExceeded, message, fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usage(tokens: u64, dollars: f64) -> Usage {
        Usage { input_tokens: tokens, cost: Cost::from_dollars(dollars), ..Usage::default() }
    }

    #[test]
    fn costs_add_up_exactly_and_an_unknown_cost_stays_unknown() {
        assert_eq!(usage(1, 0.1) + usage(2, 0.2), usage(3, 0.3));
        assert_eq!((usage(1, 0.0) + usage(1, 0.0)).cost, None);
        assert_eq!(usage(3, 0.3).since(usage(1, 0.3)), usage(2, 0.0));
        for dollars in [0.0, -1.0, f64::NAN, f64::INFINITY] {
            assert_eq!(Cost::from_dollars(dollars), None, "{dollars}");
        }
    }

    #[test]
    fn a_budget_is_spent_once_a_limit_is_reached() {
        let max_cost = Cost::from_dollars(0.5);
        let budget = Budget { max_tokens: Some(10), max_cost, ..Budget::default() };
        budget.check_usage(usage(9, 0.49)).unwrap();
        assert!(budget.check_usage(usage(10, 0.0)).unwrap_err().fix.contains("--max-tokens"));
        assert!(budget.check_usage(usage(0, 0.5)).unwrap_err().message.contains("$0.5"));
    }
}
