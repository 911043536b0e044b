//! The flags that give a session a container, and the start of its first one.

use agentd_client::v1::{CreateSessionRequest, Sandbox};

use crate::{
    CliError,
    provider::{Container, Engine, Origin, Preset},
    route::Daemon,
};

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

/// A container that is ready to start.
pub struct Planned {
    container: Container,
    origin: Origin,
}

impl SandboxFlags {
    /// None for the provider `local`.
    pub fn sandbox(&self, request: &CreateSessionRequest) -> Result<Option<Sandbox>, CliError> {
        let engine = Engine::of_provider(&self.sandbox_provider)?;
        if engine.is_none() && self.preset.is_none() {
            return Ok(None);
        }
        let preset = self.preset.as_deref().unwrap_or(Preset::DEFAULT);
        Preset::named(preset)?;
        let (problem, fix) = match engine {
            None => ("--preset needs a container", "Add --sandbox-provider docker or podman."),
            Some(_) if request.no_session => (
                "with --no-session the work would be lost with the container",
                "Leave it out, and run `agentd session destroy` afterwards.",
            ),
            Some(_) if request.policy.as_ref().is_some_and(|it| !it.run_as.is_empty()) => {
                ("a container runs as you, and cannot change its user", "Leave out --run-as.")
            }
            Some(engine) => {
                let (provider, environment) = (engine.name().into(), request.environment.clone());
                return Ok(Some(Sandbox { provider, preset: preset.into(), environment }));
            }
        };
        Err(CliError::invalid(problem, fix))
    }
}

impl Planned {
    /// Turns `request` into one for the container's daemon. Nothing is made yet.
    pub async fn new(
        local: &Daemon,
        sandbox: Sandbox,
        request: &mut CreateSessionRequest,
    ) -> Result<Self, CliError> {
        let container = local.container(&request.r#ref, sandbox)?;
        let settings = local.client.daemon().sandbox_settings.as_ref().ok_or_else(|| {
            CliError::invalid("the local daemon is too old for containers", "Restart it.")
        })?;
        request.idle_timeout = request.idle_timeout.or(settings.idle_timeout);
        Ok(Self { container, origin: Origin::take(request, &settings.private_paths).await? })
    }

    pub async fn start(&self, local: &Daemon, reference: &str) -> Result<Daemon, CliError> {
        self.container.create(&self.origin).await?;
        local.enter(self.container.clone(), reference).await
    }

    /// Leaves nothing of a start that failed. Its own failures would hide the one that matters.
    pub async fn undo(&self, local: &Daemon, reference: &str) {
        self.container.remove().await.ok();
        local.client.destroy_session(reference).await.ok();
        self.container.erase().await.ok();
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
