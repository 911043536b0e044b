//! `agentd session watch`.

use std::process::ExitCode;

use crate::{Globals, Refusal};

#[derive(Debug, clap::Args)]
pub struct Watch {}

impl Watch {
    pub async fn run(self, _globals: &Globals) -> Result<ExitCode, Refusal> {
        Err(Refusal::invalid("this build has no `session watch`", "Use a newer agentd."))
    }
}
