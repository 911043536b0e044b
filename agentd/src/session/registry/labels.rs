//! The caller's own names and values for a session.

use std::collections::BTreeMap;

use agentd_types::{ApiError, ErrorCode, Result, SessionRef};

use super::Registry;
use crate::session::{
    Command, Status,
    journal::{record::Summary, stored::RACE_ATTEMPTS},
};

/// How many labels a session may have. Every journal record repeats them.
const MAX_LABELS: usize = 32;
const MAX_KEY_BYTES: usize = 63;
const MAX_VALUE_BYTES: usize = 256;

pub type Labels = BTreeMap<String, String>;

pub fn check_labels(labels: &Labels) -> Result<()> {
    ApiError::check_limit("the number of labels", labels.len(), MAX_LABELS)?;
    labels.iter().try_for_each(|(key, value)| {
        check_key(key)?;
        ApiError::check_limit(&format!("the length of label {key}"), value.len(), MAX_VALUE_BYTES)
    })
}

pub(super) fn check_keys(keys: &[String]) -> Result<()> {
    ApiError::check_limit("the number of labels", keys.len(), MAX_LABELS)?;
    keys.iter().try_for_each(|key| check_key(key))
}

fn check_key(key: &str) -> Result<()> {
    ApiError::check_limit("the length of a label's key", key.len(), MAX_KEY_BYTES)?;
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._/-".contains(c);
    if key.starts_with(|c: char| c.is_ascii_alphanumeric()) && key.chars().all(is_allowed) {
        return Ok(());
    }
    let fix = "Use ASCII letters, digits and ._/-, and start with a letter or digit.";
    Err(ApiError::invalid(format!("{key:?} cannot be a label's key"), fix))
}

impl Registry {
    /// Changes a session's labels durably, and wakes nothing.
    pub async fn label(
        &self,
        reference: &SessionRef,
        set: Labels,
        remove: Vec<String>,
    ) -> Result<Status> {
        check_labels(&set)?;
        check_keys(&remove)?;
        if let Some(key) = remove.iter().find(|key| set.contains_key(*key)) {
            let message = format!("the label {key} is both set and removed");
            return Err(ApiError::invalid(message, "Leave one of them out."));
        }
        let mut attempts = RACE_ATTEMPTS;
        loop {
            attempts -= 1;
            let (set, remove) = (set.clone(), remove.clone());
            let change = Box::new(move |summary: &mut Summary| {
                let mut labels = summary.labels.clone();
                labels.retain(|key, _| !remove.contains(key));
                labels.extend(set);
                check_labels(&labels).map(|()| summary.labels = labels)
            });
            match self.ask(reference, |reply| Command::Amend(change, reply)).await {
                // Another daemon may only have been changing labels too.
                Err(failure)
                    if failure.code == ErrorCode::SessionOwnedElsewhere && attempts > 0 => {}
                Err(failure) => return Err(failure),
                Ok(()) => return self.get(reference).await,
            }
        }
    }
}
