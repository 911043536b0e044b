//! `agentd session forward`.

use std::process::ExitCode;

use crate::{Globals, Refusal};

#[derive(Debug, clap::Args)]
pub struct Forward {}

impl Forward {
    pub async fn run(self, _globals: &Globals) -> Result<ExitCode, Refusal> {
        Err(Refusal::invalid("this build has no `session forward`", "Use a newer agentd."))
    }
}

#[derive(Debug, clap::Args)]
pub struct Ports {}

impl Ports {
    pub async fn run(self, _globals: &Globals) -> Result<ExitCode, Refusal> {
        Err(Refusal::invalid("this build has no `session ports`", "Use a newer agentd."))
    }
}
