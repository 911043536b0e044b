//! Checks the request for a session that is to have a sandbox, and starts its first one.

use agentd_client::v1::{CreateSessionRequest, Sandbox};

use crate::{
    daemon::Daemon,
    error::{Result, from_api_error, invalid_argument},
    providers::{InitialFiles, Preset, ProviderKind, SandboxRequest},
    router::{Router, WakePolicy},
};

/// Checks `--sandbox-provider` and `--preset` against the rest of `request`, and returns the
/// sandbox that they describe. Returns None for the provider `local`.
pub fn choose_sandbox(
    provider: &str,
    preset: Option<&str>,
    request: &CreateSessionRequest,
) -> Result<Option<Sandbox>> {
    let is_local = provider.parse::<ProviderKind>()? == ProviderKind::Local;
    if is_local && preset.is_none() {
        return Ok(None);
    }
    let preset = preset.unwrap_or(Preset::DEFAULT_NAME);
    Preset::load(preset)?;
    if is_local {
        return Err(invalid_argument(
            "--preset needs a container",
            "Add --sandbox-provider docker or podman.",
        ));
    }
    if request.no_session {
        return Err(invalid_argument(
            "with --no-session the work would be lost with the container",
            "Leave it out, and run `agentd session destroy` afterwards.",
        ));
    }
    if request.policy.as_ref().is_some_and(|policy| !policy.run_as.is_empty()) {
        return Err(invalid_argument(
            "a container runs as you, and cannot change its user",
            "Leave out --run-as.",
        ));
    }
    Ok(Some(Sandbox {
        provider: provider.into(),
        preset: preset.into(),
        environment: request.environment.clone(),
    }))
}

/// The first sandbox of a session that has not been created yet.
pub struct NewSandbox {
    router: Router,
    request: SandboxRequest,
}

impl NewSandbox {
    /// Rewrites `request` for the daemon in the sandbox. Nothing is started or written yet.
    pub async fn prepare(
        local: &Daemon,
        sandbox: Sandbox,
        request: &mut CreateSessionRequest,
    ) -> Result<Self> {
        let Some(router) = local.router() else {
            return Err(invalid_argument(
                "containers are started beside the local daemon, and the address names another",
                "Leave out --addr and AGENTD_ADDR, or --sandbox-provider.",
            ));
        };
        let Some(settings) = &router.local().daemon().sandbox_settings else {
            let message = "the local daemon is too old for containers";
            return Err(invalid_argument(message, "Restart it."));
        };
        request.idle_timeout = request.idle_timeout.or(settings.idle_timeout);
        let initial_files = if request.template.is_empty() {
            InitialFiles::take_from(request, &settings.private_paths).await?
        } else {
            // For an unknown name, the sandbox's daemon has the error.
            match local
                .client
                .list_templates()
                .await?
                .into_iter()
                .find(|known| known.name == request.template)
            {
                Some(template) => {
                    Some(InitialFiles::of_template(template, &settings.private_paths).await?)
                }
                None => None,
            }
        };
        let request = SandboxRequest {
            reference: request.r#ref.parse().map_err(from_api_error)?,
            sandbox: Some(sandbox),
            initial_files,
        };
        Ok(Self { router: router.clone(), request })
    }

    /// Starts the sandbox, and connects to its daemon.
    pub async fn start(&self) -> Result<Daemon> {
        let route = self.router.ensure(&self.request, WakePolicy::UnlessExited).await?;
        Ok(Daemon::at(route, &self.router))
    }

    /// Removes the sandbox, the session and their files, after a start that failed or was cancelled.
    pub async fn roll_back(&self) {
        self.router.roll_back_creation(&self.request).await;
    }
}
