//! `session approve`, `deny`, `signal`, `interrupt` and `stop`, which print nothing without
//! `--json`.

use agentd_gateway::Daemon;
use clap::builder::NonEmptyStringValueParser;
use serde_json::json;

use crate::{
    CliError, Globals,
    commands::{print::print_if_json, session_arg::SessionArg, values},
    output::session,
};

#[derive(Debug, clap::Args)]
pub struct Answer {
    #[command(flatten)]
    session: SessionArg,
    /// The approval, as `session inspect` shows it [default: the oldest that is open]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    id: Option<String>,
}

impl Answer {
    pub async fn run(self, allow: bool, globals: &Globals) -> Result<(), CliError> {
        let (Daemon { client, .. }, reference) = self.session.connect(globals).await?;
        let id = self.id.unwrap_or_default();
        let approval =
            session::approval_json(&client.answer_approval(&reference, &id, allow).await?);
        print_if_json(json!({ "ref": reference, "allowed": allow, "approval": approval }), globals)
            .await
    }
}

#[derive(Debug, clap::Args)]
pub struct SendSignal {
    #[command(flatten)]
    session: SessionArg,
    /// A name or a number: INT, SIGINT, int or 2
    #[arg(value_parser = values::signal)]
    signal: i32,
}

impl SendSignal {
    pub async fn run(self, globals: &Globals) -> Result<(), CliError> {
        let (daemon, reference) = self.session.connect(globals).await?;
        daemon.client.signal_session(&reference, self.signal).await?;
        print_if_json(json!({ "ref": reference, "signal": self.signal }), globals).await
    }
}

pub async fn interrupt(session: SessionArg, globals: &Globals) -> Result<(), CliError> {
    let (daemon, reference) = session.connect(globals).await?;
    daemon.client.interrupt_session(&reference).await?;
    print_if_json(json!({ "ref": reference }), globals).await
}

pub async fn stop(session: SessionArg, globals: &Globals) -> Result<(), CliError> {
    let (daemon, reference) = session.connect(globals).await?;
    let stopped = daemon.client.stop_session(&reference).await?;
    print_if_json(session::json(&stopped), globals).await
}
