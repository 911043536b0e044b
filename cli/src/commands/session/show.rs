//! `session list` and `session inspect`.

use std::time::SystemTime;

use serde_json::Value;

use super::{Target, selection::Selection};
use crate::{
    CliError, Globals,
    output::{inspection, session},
    route::Daemon,
    stdio,
};

pub async fn list(selection: Selection, globals: &Globals) -> Result<(), CliError> {
    let filter = selection.filter()?;
    let mut sessions = Daemon::connect(globals).await?.sessions(filter).await?;
    sessions.sort_by_key(|session| session.created_at.map(|time| (time.seconds, time.nanos)));
    if globals.json {
        stdio::print_json(sessions.iter().map(session::json).collect::<Value>()).await
    } else {
        stdio::print(session::list(&sessions, SystemTime::now())).await
    }
}

pub async fn inspect(target: Target, globals: &Globals) -> Result<(), CliError> {
    let (daemon, reference) = target.reach(globals).await?;
    let mut found = daemon.client.inspect_session(&reference).await?;
    let session = found.session.take().unwrap_or_default();
    if globals.json {
        stdio::print_json(inspection::json(&found, &session)).await
    } else {
        stdio::print(inspection::text(&found, &session)).await
    }
}
