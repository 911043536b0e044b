//! `agentd fs`.

mod git;

use std::process::ExitCode;

use crate::{Globals, Refusal};

#[derive(Debug, clap::Args)]
pub struct Fs {
    #[command(subcommand)]
    command: git::Git,
}

impl Fs {
    pub async fn run(self, globals: &Globals) -> Result<ExitCode, Refusal> {
        self.command.run(globals).await.map(|()| ExitCode::SUCCESS)
    }
}
