//! `session checkpoint`, `hibernate` and `restore`.

use std::path::PathBuf;

use agentd_client::v1;
use agentd_gateway::{Daemon, variables};
use clap::builder::NonEmptyStringValueParser;

use crate::{
    CliError, Globals,
    commands::{paths::host_path, session_arg::SessionArg},
    output::{checkpoint, session},
    progress::SessionProgress,
    stdio,
};

#[derive(Debug, clap::Args)]
pub struct Checkpoint {
    #[command(flatten)]
    session: SessionArg,
    /// Name the checkpoint, and keep it until the session is destroyed
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
}

impl Checkpoint {
    pub async fn run(self, globals: &Globals) -> Result<(), CliError> {
        let (daemon, r#ref) = self.session.connect(globals).await?;
        let label = self.label.unwrap_or_default();
        let request = v1::CreateCheckpointRequest { r#ref, label };
        let bar = SessionProgress::new(&daemon.client, &request.r#ref);
        print(&bar.during(daemon.client.create_checkpoint(request)).await?, globals).await
    }
}

#[derive(Debug, clap::Args)]
pub struct Hibernate {
    #[command(flatten)]
    session: SessionArg,
    /// Interrupt a turn, keeping its work so far
    #[arg(long)]
    force: bool,
}

impl Hibernate {
    pub async fn run(self, globals: &Globals) -> Result<(), CliError> {
        let (daemon, r#ref) = self.session.connect(globals).await?;
        let request = v1::HibernateSessionRequest { r#ref, force: self.force };
        let bar = SessionProgress::new(&daemon.client, &request.r#ref);
        print(&bar.during(daemon.client.hibernate_session(request)).await?, globals).await
    }
}

async fn print(saved: &v1::Checkpoint, globals: &Globals) -> Result<(), CliError> {
    if globals.json {
        stdio::print_json(checkpoint::json(saved)).await
    } else {
        stdio::print(checkpoint::text(saved)).await
    }
}

#[derive(Debug, clap::Args)]
pub struct Restore {
    #[command(flatten)]
    session: SessionArg,
    /// Roll the files and the conversation back, after saving them as a labelled checkpoint
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    checkpoint: Option<String>,
    /// Keep the files and start a new conversation
    #[arg(long)]
    new_conversation: bool,
    /// Restore into this directory [default: where the workspace was]
    #[arg(short = 'C', long)]
    dir: Option<PathBuf>,
    /// Replace what the directory holds, after saving it as a labelled checkpoint
    #[arg(long)]
    overwrite: bool,
    /// Take the session from a daemon that still holds it
    #[arg(long)]
    take_over: bool,
    /// Supply this variable for a wake. A daemon on this host gets the session's own variables
    /// without this flag
    #[arg(long, value_name = "VAR")]
    pass_env: Vec<String>,
}

impl Restore {
    pub async fn run(self, globals: &Globals) -> Result<(), CliError> {
        let passed = variables::passed(&self.pass_env)?;
        let workspace = self.dir.as_deref().map(host_path).transpose()?.unwrap_or_default();
        let (daemon, asleep) = Daemon::connect_to_restore(globals, &self.session.reference).await?;
        let r#ref = asleep.r#ref.clone();
        let (mut variables, ambient_variables) = daemon.wake_variables(&asleep);
        variables.extend(passed);
        let request = v1::RestoreSessionRequest {
            r#ref,
            workspace,
            overwrite: self.overwrite,
            take_over: self.take_over,
            variables,
            ambient_variables,
            checkpoint: self.checkpoint.unwrap_or_default(),
            new_conversation: self.new_conversation,
        };
        let bar = SessionProgress::new(&daemon.client, &request.r#ref);
        let awake = bar.during(daemon.client.restore_session(request)).await?;
        if globals.json {
            stdio::print_json(session::json(&awake)).await
        } else {
            stdio::print(session::summary(&awake)).await
        }
    }
}
