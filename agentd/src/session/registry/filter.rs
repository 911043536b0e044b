//! Selects sessions for a listing or a watch.

use agentd_types::{ApiError, Result, SessionRef, State};

use super::{
    Labels,
    labels::{check_keys, check_labels},
};
use crate::session::Status;

/// Conditions that must all hold. An empty one always does.
#[derive(Default)]
pub struct Filter {
    pub states: Vec<State>,
    pub labels: Labels,
    pub label_keys: Vec<String>,
    pub agent: Option<String>,
    pub user: Option<String>,
    pub prefix: String,
}

impl Filter {
    /// Refuses conditions that no session could meet.
    pub fn check(&self) -> Result<()> {
        check_labels(&self.labels)?;
        check_keys(&self.label_keys)?;
        if SessionRef::can_start_with(&self.prefix) {
            return Ok(());
        }
        let message = format!("no reference can start with {:?}", self.prefix);
        Err(ApiError::invalid(message, "Give hs1_ and lower-case letters or digits."))
    }

    pub fn selects(&self, Status { reference, summary, .. }: &Status) -> bool {
        let slug = summary.agent.split_once(':').map(|(slug, _)| slug);
        reference.as_str().starts_with(&self.prefix)
            && (self.states.is_empty() || self.states.contains(&summary.state))
            && self.labels.iter().all(|(key, value)| summary.labels.get(key) == Some(value))
            && self.label_keys.iter().all(|key| summary.labels.contains_key(key))
            && self.agent.as_deref().is_none_or(|it| it == summary.agent || Some(it) == slug)
            && (self.user.is_none() || self.user == summary.user)
    }
}
