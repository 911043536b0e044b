//! `agentd agent`: lists the named agents and the models, and chats with an agent.

mod chat;
mod conversation;
mod keyboard;
mod list;
mod screen;

use std::process::ExitCode;

use crate::{CliError, Globals, stdio};

#[derive(Debug, clap::Args)]
pub struct Agent {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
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
            Action::Models => return list::models(globals).await.map(succeed),
            Action::List => ("list", list::agents(globals).await.map(succeed)),
            Action::Chat(chat) => ("chat", chat.run(globals).await),
        };
        match outcome {
            Err(refusal) if !globals.json => {
                stdio::remark(format!("Agent {verb} failed: {refusal}")).await?;
                Ok(ExitCode::FAILURE)
            }
            outcome => outcome,
        }
    }
}
