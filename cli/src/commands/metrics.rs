//! `agentd metrics`.

use std::process::ExitCode;

use crate::{Globals, Refusal};

#[derive(Debug, clap::Args)]
pub struct Metrics {}

impl Metrics {
    pub async fn run(self, _globals: &Globals) -> Result<ExitCode, Refusal> {
        Err(Refusal::invalid("this build has no `metrics`", "Use a newer agentd."))
    }
}
