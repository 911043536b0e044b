//! `agentd agent`: lists the named agents and the models, and chats with an agent.

mod chat;
mod list;

use std::process::ExitCode;

use crate::{CliError, Globals, stdio};

#[derive(Debug, clap::Args)]
pub struct Agent {
    #[command(subcommand)]
    action: AgentCommand,
}

#[derive(Debug, clap::Subcommand)]
enum AgentCommand {
    /// List the named agents, yours and the daemon's
    List,
    /// List the models that the daemon allows
    Models,
    /// Talk to a named agent
    Chat(chat::Chat),
}

impl Agent {
    pub(super) async fn run(self, globals: &Globals) -> Result<ExitCode, CliError> {
        let succeed = |()| ExitCode::SUCCESS;
        let (verb, outcome) = match self.action {
            AgentCommand::Models => return list::models(globals).await.map(succeed),
            AgentCommand::List => ("list", list::agents(globals).await.map(succeed)),
            AgentCommand::Chat(chat) => ("chat", chat.run(globals).await),
        };
        match outcome {
            Err(error) if !globals.json => {
                stdio::print_stderr(format!("Agent {verb} failed: {error}")).await?;
                Ok(ExitCode::FAILURE)
            }
            outcome => outcome,
        }
    }
}
