//! `session list` and `session inspect`.

use std::time::SystemTime;

use serde_json::Value;

use super::Target;
use crate::{Globals, Refusal, output::session, route::Daemon, stdio};

pub async fn list(globals: &Globals) -> Result<(), Refusal> {
    let mut sessions = Daemon::connect(globals).await?.client.list_sessions().await?;
    sessions.sort_by_key(|session| session.created_at.map(|time| (time.seconds, time.nanos)));
    if globals.json {
        stdio::print(sessions.iter().map(session::json).collect::<Value>()).await
    } else {
        stdio::print(session::list(&sessions, SystemTime::now())).await
    }
}

pub async fn inspect(target: Target, globals: &Globals) -> Result<(), Refusal> {
    let found = Daemon::connect(globals).await?.client.get_session(&target.reference).await?;
    if globals.json {
        stdio::print(session::json(&found)).await
    } else {
        stdio::print(session::details(&found)).await
    }
}
