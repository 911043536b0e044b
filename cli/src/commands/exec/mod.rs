//! `agentd exec`.

use std::process::ExitCode;

use crate::{Globals, Refusal};

#[derive(Debug, clap::Args)]
pub struct Exec {}

impl Exec {
    pub async fn run(self, _globals: &Globals) -> Result<ExitCode, Refusal> {
        Err(Refusal::invalid("this build has no `exec`", "Use a newer agentd."))
    }
}
