//! `session approve`, `deny`, `signal`, `interrupt`, `stop` and `destroy`, which print nothing
//! without `--json`.

use clap::builder::NonEmptyStringValueParser;
use serde_json::json;

use super::Target;
use crate::{
    CliError, Globals,
    commands::{confirm, values},
    output::session,
    route::Daemon,
};

#[derive(Debug, clap::Args)]
pub struct Answer {
    #[command(flatten)]
    target: Target,
    /// The approval, as `session inspect` shows it [default: the oldest that is open]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    id: Option<String>,
}

impl Answer {
    pub async fn give(self, allow: bool, globals: &Globals) -> Result<(), CliError> {
        let (Daemon { client, .. }, reference) = self.target.reach(globals).await?;
        let id = self.id.unwrap_or_default();
        let approval =
            session::approval_json(&client.answer_approval(&reference, &id, allow).await?);
        confirm(json!({ "ref": reference, "allowed": allow, "approval": approval }), globals).await
    }
}

#[derive(Debug, clap::Args)]
pub struct SendSignal {
    #[command(flatten)]
    target: Target,
    /// A name or a number: INT, SIGINT, int or 2
    #[arg(value_parser = values::signal)]
    signal: i32,
}

impl SendSignal {
    pub async fn run(self, globals: &Globals) -> Result<(), CliError> {
        let (daemon, reference) = self.target.reach(globals).await?;
        daemon.client.signal_session(&reference, self.signal).await?;
        confirm(json!({ "ref": reference, "signal": self.signal }), globals).await
    }
}

pub async fn interrupt(target: Target, globals: &Globals) -> Result<(), CliError> {
    let (daemon, reference) = target.reach(globals).await?;
    daemon.client.interrupt_session(&reference).await?;
    confirm(json!({ "ref": reference }), globals).await
}

pub async fn stop(target: Target, globals: &Globals) -> Result<(), CliError> {
    let (daemon, reference) = target.reach(globals).await?;
    let stopped = daemon.client.stop_session(&reference).await?;
    confirm(session::json(&stopped), globals).await
}

pub async fn destroy(target: Target, globals: &Globals) -> Result<(), CliError> {
    let (daemon, reference) = Daemon::reach_to_destroy(globals, &target.reference).await?;
    daemon.client.destroy_session(&reference).await?;
    confirm(json!({ "ref": reference }), globals).await
}
