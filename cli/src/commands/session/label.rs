//! `agentd session label`.

use std::process::ExitCode;

use crate::{Globals, Refusal};

#[derive(Debug, clap::Args)]
pub struct Label {}

impl Label {
    pub async fn run(self, _globals: &Globals) -> Result<ExitCode, Refusal> {
        Err(Refusal::invalid("this build has no `session label`", "Use a newer agentd."))
    }
}
