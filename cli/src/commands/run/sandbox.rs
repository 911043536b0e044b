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
    /// Returns the container to run in, or `None` for the sandbox provider `local`.
    pub fn sandbox(&self, request: &CreateSessionRequest) -> Result<Option<Sandbox>, CliError> {
        Ok(choose_sandbox(&self.sandbox_provider, self.preset.as_deref(), request)?)
    }
}

/// Adds a hint to an error that mentions a path of the policy, since that path may exist on this
/// machine and be missing from the container's image.
pub fn add_container_note(error: CliError, request: &CreateSessionRequest) -> CliError {
    let text = error.to_string();
    let mut paths =
        request.policy.iter().flat_map(|policy| policy.read.iter().chain(&policy.write));
    if paths.any(|path| text.contains(&*String::from_utf8_lossy(path))) {
        error.with_note("With a container, --read and --write name paths of the image".into())
    } else {
        error
    }
}
