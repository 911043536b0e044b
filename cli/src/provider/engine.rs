//! The command lines of Docker and Podman.

use std::{
    io,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use nix::unistd::{getegid, geteuid};
use tokio::{process::Command, time::timeout};

use super::{Preset, supplies::Supplies};
use crate::CliError;

/// How long an engine may take to remove a container.
const REMOVE_TIMEOUT: Duration = Duration::from_secs(30);
/// The label that holds the reference of a container's session.
const LABEL: &str = "agentd.session";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Docker,
    Podman,
}

/// A path of this machine that a container sees.
pub struct Mount {
    pub source: PathBuf,
    pub target: PathBuf,
    pub is_writable: bool,
}

impl Engine {
    /// None for the provider `local`.
    pub fn of_provider(name: &str) -> Result<Option<Self>, CliError> {
        match name {
            "local" => Ok(None),
            "docker" => Ok(Some(Self::Docker)),
            "podman" => Ok(Some(Self::Podman)),
            _ => Err(CliError::invalid(
                format!("there is no provider {name:?}; the providers are local, docker, podman"),
                "Give one of them to --sandbox-provider.",
            )),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Podman => "podman",
        }
    }

    /// The command that runs a session's daemon, and lasts as long as it.
    pub(super) fn run(
        self,
        name: &str,
        reference: &str,
        preset: &Preset,
        supplies: &Supplies,
    ) -> Command {
        let mut run = Command::new(self.name());
        run.args(["run", "--rm", "--pull=never", "--sig-proxy=false", "--no-healthcheck"]);
        run.args(["--name", name, "--label", &format!("{LABEL}={reference}")]);
        // Longer than the daemon's grace period, so that `stop` lets it save the session.
        run.args(["--stop-timeout=30", "--cap-drop=ALL", "--security-opt=no-new-privileges"]);
        run.arg(format!("--user={}:{}", geteuid(), getegid()));
        if self == Self::Podman {
            // It would copy the proxy variables, and any password in them, into the container's.
            run.arg("--http-proxy=false");
            run.args((!geteuid().is_root()).then_some("--userns=keep-id"));
        }
        run.args((preset.cpus > 0.0).then(|| format!("--cpus={}", preset.cpus)));
        run.args((preset.memory != "0").then(|| format!("--memory={}", preset.memory)));
        run.args(preset.network.as_ref().map(|network| format!("--network={network}")));
        run.args(supplies.mounts.iter().map(Mount::argument));
        run.args(supplies.variables.iter().map(|variable| format!("--env={variable}")));
        run.args(["--workdir=/", "--entrypoint=agentd", &preset.image]).args(&supplies.arguments);
        run
    }

    /// Kills and removes a container, with its volumes. One that is not there is no failure.
    pub(super) async fn remove(self, name: &str) -> Result<(), CliError> {
        let mut remove = Command::new(self.name());
        remove.args(["rm", "--force", "--volumes"]);
        remove.args((self == Self::Podman).then_some("--time=0")).arg(name);
        let removal = remove.stdin(Stdio::null()).kill_on_drop(true).output();
        let output = match timeout(REMOVE_TIMEOUT, removal).await {
            Ok(output) => output.map_err(|cause| self.missing(&cause))?,
            Err(_) => return Err(self.failure(&format!("it did not remove {name} in time"))),
        };
        let said = String::from_utf8_lossy(&output.stderr).to_lowercase();
        let is_going = ["no such container", "already in progress"].map(|it| said.contains(it));
        if output.status.success() || is_going.contains(&true) {
            return Ok(());
        }
        Err(self.failure(said.trim()))
    }

    pub(super) fn missing(self, cause: &io::Error) -> CliError {
        CliError::new(
            "SANDBOX_UNAVAILABLE",
            format!("cannot run {}: {cause}", self.name()),
            "Install it and put it on the PATH, or choose another --sandbox-provider.",
        )
    }

    pub(super) fn failure(self, cause: &str) -> CliError {
        let name = self.name();
        let fix = format!("Check that `{name} info` works, and the preset.");
        CliError::new("SANDBOX_UNAVAILABLE", format!("{name} failed: {cause}"), fix)
    }

    /// Explains a start that failed, from the last of what the engine and the daemon `said`.
    pub(super) fn explain(self, said: &str, preset: &Preset) -> CliError {
        if let Some((code, cause)) = said.lines().rev().find_map(CliError::split_line) {
            return CliError::new(
                code,
                format!("the container's daemon did not start: {cause}"),
                "",
            );
        }
        let (name, image) = (self.name(), &preset.image);
        let has = |words: [&str; 2]| words.iter().any(|it| said.contains(it));
        let (problem, fix) = if has(["No such image", "image not known"]) {
            (
                format!("{name} has no image {image}"),
                format!("Pull it, or run `{name} build -t {image} .` in agentd's source."),
            )
        } else if has(["executable file", "unexpected argument"]) {
            (
                format!("the image {image} has no agentd on its PATH, or one that is too old"),
                "Add this release's binary to it, or name another image in the preset.".into(),
            )
        } else {
            let is_advice = |line: &str| line.is_empty() || line.contains(" --help'");
            return self.failure(said.lines().rfind(|line| !is_advice(line)).unwrap_or("it ended"));
        };
        CliError::new("SANDBOX_UNAVAILABLE", problem, fix)
    }
}

impl Mount {
    /// The engines read it as a line of CSV.
    fn argument(&self) -> String {
        let field = |name: &str, path: &Path| match format!("{name}={}", path.display()) {
            text if text.contains([',', '"', '\n']) => format!("\"{}\"", text.replace('"', "\"\"")),
            text => text,
        };
        let (source, target) = (field("source", &self.source), field("target", &self.target));
        let access = if self.is_writable { "" } else { ",readonly" };
        format!("--mount=type=bind,{source},{target}{access}")
    }
}
