//! Builds the body of the request that creates a session's container.

use std::collections::HashMap;

use agentd_types::SessionRef;
use bollard::models::{ContainerCreateBody, HealthConfig, HostConfig, Mount, MountType};
use nix::unistd::{getegid, geteuid};

use super::{
    engine::Engine,
    spec::{BindMount, SandboxSpec},
};
use crate::providers::preset::Preset;

/// The program that the container runs. It is looked up on the image's PATH.
pub const ENTRYPOINT: &str = "agentd";
/// The label that holds the reference of a container's session.
const SESSION_LABEL: &str = "agentd.session";
/// This is longer than the daemon's grace period, so that `docker stop` lets it save the session.
const STOP_TIMEOUT_SECONDS: i64 = 30;

pub fn create_body(
    engine: Engine,
    reference: &SessionRef,
    preset: &Preset,
    spec: SandboxSpec,
) -> ContainerCreateBody {
    ContainerCreateBody {
        image: Some(preset.image.clone()),
        entrypoint: Some(vec![ENTRYPOINT.into()]),
        cmd: Some(spec.arguments),
        env: Some(spec.variables),
        working_dir: Some("/".into()),
        user: Some(format!("{}:{}", geteuid(), getegid())),
        labels: Some(HashMap::from([(SESSION_LABEL.into(), reference.to_string())])),
        stop_timeout: Some(STOP_TIMEOUT_SECONDS),
        healthcheck: Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() }),
        host_config: Some(host_config(engine, preset, &spec.mounts)),
        ..Default::default()
    }
}

fn host_config(engine: Engine, preset: &Preset, bind_mounts: &[BindMount]) -> HostConfig {
    let mut mounts = Vec::new();
    let mut binds = Vec::new();
    for mount in bind_mounts {
        let source = mount.source.to_string_lossy().into_owned();
        let target = mount.target.to_string_lossy().into_owned();
        // Podman joins a mount's fields into a line of CSV without quoting them, and parses that.
        // A path that would break the line goes in `Binds`, whose separator is a colon.
        let breaks_csv = |path: &str| path.contains([',', '"', '\n']);
        if engine == Engine::Podman && (breaks_csv(&source) || breaks_csv(&target)) {
            let access = if mount.read_only { "ro" } else { "rw" };
            binds.push(format!("{source}:{target}:{access}"));
        } else {
            mounts.push(Mount {
                typ: Some(MountType::BIND),
                source: Some(source),
                target: Some(target),
                read_only: Some(mount.read_only),
                ..Default::default()
            });
        }
    }
    // Rootless Podman would otherwise map the user to another one, who cannot read the mounts.
    let is_rootless_podman = engine == Engine::Podman && !geteuid().is_root();
    HostConfig {
        auto_remove: Some(true),
        cap_drop: Some(vec!["ALL".into()]),
        security_opt: Some(vec!["no-new-privileges".into()]),
        userns_mode: is_rootless_podman.then(|| "keep-id".into()),
        // The engines, like a preset, take zero to mean no limit.
        nano_cpus: Some((preset.cpus * 1e9).round() as i64),
        memory: Some(preset.memory_bytes),
        network_mode: preset.network.clone(),
        mounts: Some(mounts),
        binds: Some(binds),
        ..Default::default()
    }
}
