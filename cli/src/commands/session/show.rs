//! `session list` and `session inspect`.

use std::time::SystemTime;

use agentd_gateway::Daemon;
use serde_json::Value;

use super::filter::FilterFlags;
use crate::{
    CliError, Globals,
    commands::session_arg::SessionArg,
    output::{inspection, session},
    stdio,
};

pub async fn list(flags: FilterFlags, globals: &Globals) -> Result<(), CliError> {
    let filter = flags.filter()?;
    let mut sessions = Daemon::connect(globals).await?.list_sessions(filter).await?;
    sessions.sort_by_key(|session| session.created_at.map(|time| (time.seconds, time.nanos)));
    if globals.json {
        stdio::print_json(sessions.iter().map(session::json).collect::<Value>()).await
    } else {
        stdio::print(session::list(&sessions, SystemTime::now())).await
    }
}

pub async fn inspect(session: SessionArg, globals: &Globals) -> Result<(), CliError> {
    let (daemon, reference) = session.connect(globals).await?;
    let mut inspection = daemon.client.inspect_session(&reference).await?;
    let session = inspection.session.take().unwrap_or_default();
    if globals.json {
        stdio::print_json(inspection::json(&inspection, &session)).await
    } else {
        stdio::print(inspection::text(&inspection, &session)).await
    }
}
