//! Changes a session's labels and its budget, without waking it.

use agentd_journal::{Labels, RACE_ATTEMPTS, Summary};
use agentd_types::{ApiError, Budget, ErrorCode, Result, SessionRef};

use crate::session::{
    capabilities::AgentCapabilities,
    handle::{Command, Status, SummaryUpdate, check_label_keys, check_labels},
    query,
    registry::Registry,
};

/// Sets and removes labels durably. It does not wake the session.
pub async fn update_labels(
    registry: &Registry,
    reference: &SessionRef,
    set: Labels,
    remove: Vec<String>,
) -> Result<Status> {
    check_labels(&set)?;
    check_label_keys(&remove)?;
    if let Some(key) = remove.iter().find(|key| set.contains_key(*key)) {
        let message = format!("the label {key} is both set and removed");
        return Err(ApiError::invalid(message, "Leave one of them out."));
    }
    update_summary(registry, reference, || label_update(set.clone(), remove.clone())).await
}

/// Replaces each limit that `changes` sets.
pub async fn update_budget(
    registry: &Registry,
    reference: &SessionRef,
    changes: Budget,
) -> Result<Status> {
    let context = registry.context();
    // A session that was started with `--no-session` is not in the store.
    if let Some(stored) =
        context.store().find(reference).await?.filter(|stored| !stored.is_destroyed())
    {
        AgentCapabilities::of(&stored.spec().await?, context.profiles())?.check_budget(&changes)?;
    }
    let update = move |summary: &mut Summary| {
        summary.budget = summary.budget.updated(changes);
        Ok(())
    };
    update_summary(registry, reference, || Box::new(update)).await
}

async fn update_summary(
    registry: &Registry,
    reference: &SessionRef,
    make_update: impl Fn() -> SummaryUpdate,
) -> Result<Status> {
    let mut attempts_left = RACE_ATTEMPTS;
    loop {
        attempts_left -= 1;
        let update = make_update();
        match registry.ask(reference, |reply| Command::UpdateSummary { update, reply }).await {
            // The daemon that wrote first may only have been changing the summary too.
            Err(error) if error.code == ErrorCode::SessionOwnedElsewhere && attempts_left > 0 => {}
            Err(error) => return Err(error),
            Ok(()) => return query::status(registry, reference).await,
        }
    }
}

fn label_update(set: Labels, remove: Vec<String>) -> SummaryUpdate {
    Box::new(move |summary: &mut Summary| {
        let mut labels = summary.labels.clone();
        labels.retain(|key, _| !remove.contains(key));
        labels.extend(set);
        check_labels(&labels)?;
        summary.labels = labels;
        Ok(())
    })
}
