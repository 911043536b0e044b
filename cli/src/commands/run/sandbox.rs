//! The flags that give a session a container.

use agentd_client::v1::{CreateSessionRequest, Sandbox};
use agentd_gateway::choose_sandbox;

use crate::CliError;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Containers")]
pub struct SandboxFlags {
    /// Where the session runs: local, or on a copy of the workspace in docker or podman
    #[arg(long, value_name = "NAME", default_value = "local")]
    sandbox_provider: String,
    /// The container's image, CPUs, memory and network: default, small, large or one of the config
    /// file's
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
}

impl SandboxFlags {
    /// None for the provider `local`.
    pub fn sandbox(&self, request: &CreateSessionRequest) -> Result<Option<Sandbox>, CliError> {
        Ok(choose_sandbox(&self.sandbox_provider, self.preset.as_deref(), request)?)
    }
}

/// Adds why a path of the policy that exists on this machine may not have been found.
pub fn explain(refusal: CliError, request: &CreateSessionRequest) -> CliError {
    let text = refusal.to_string();
    let mut paths = request.policy.iter().flat_map(|it| it.read.iter().chain(&it.write));
    match paths.any(|path| text.contains(&*String::from_utf8_lossy(path))) {
        true => {
            refusal.with_note("With a container, --read and --write name paths of the image".into())
        }
        false => refusal,
    }
}
