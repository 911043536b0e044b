//! Keeps a running sandbox's hosts and secrets in step with its session's.

use agentd_types::{Event, Result};

use crate::session::{handle::Variables, owned::OwnedSession, runner::Runner};

/// Adds `supplied` to the session's variables. It then gives the sandbox whatever has changed, and logs a
/// notice for what has to wait.
pub async fn update_network(
    session: &mut OwnedSession,
    runner: &mut Runner,
    supplied: Variables,
) -> Result<()> {
    session.add_variables(supplied);
    let settings = session.summary().network.clone();
    let Some(network) = runner.network() else { return Ok(()) };
    if network.is_up_to_date(session.variables(), &settings) {
        return Ok(());
    }
    for notice in network.update(session.variables().clone(), settings).await? {
        session.log(Event::Notice(notice));
    }
    session.mask_in_events(network.masks());
    session.update_summary(|summary| summary.confinement = Some(network.report()));
    Ok(())
}
