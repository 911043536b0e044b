//! Collects what a container's daemon needs in order to work like the local one. Secrets reach it
//! only as files, because anyone who can ask the engine can see its arguments and variables.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use agentd_checkpoint::{LAYERS_PREFIX, pinned_layer};
use agentd_client::v1::{GetDaemonResponse, Sandbox, SandboxSettings};
use agentd_egress::{CA_FILE_VARIABLES, Surroundings};
use agentd_types::{ContainerConfig, SandboxDirectory, SessionRef};

use super::files::{create_private_dir, create_private_file, read_or_create_secret};
use crate::providers::initial_files::WORKSPACE_PATH;

/// Where the session's `run` directory is mounted in the container.
const RUN_MOUNT: &str = "/agentd";
/// The file in the `run` directory that holds the [`ContainerConfig`].
pub const CONTAINER_CONFIG_FILE: &str = "enclosure.json";
/// How long a container waits for the call that it was started for. After that call, the session's
/// own idle timeout applies.
const FIRST_CALL_TIMEOUT: &str = "5s";
/// The S3 variables whose values are paths.
const S3_FILE_VARIABLES: [&str; 3] =
    ["AWS_CA_BUNDLE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"];

/// The mounts, variables and arguments of one container.
#[derive(Default)]
pub struct SandboxSpec {
    pub mounts: Vec<BindMount>,
    /// Each has the form `NAME=VALUE`.
    pub variables: Vec<String>,
    /// The arguments of `agentd`.
    pub arguments: Vec<String>,
}

/// A path on this machine that is visible in the container.
pub struct BindMount {
    pub source: PathBuf,
    pub target: PathBuf,
    pub read_only: bool,
}

impl SandboxSpec {
    /// Writes the session's `run` directory and returns the spec that uses it. The directory is
    /// deleted first: the previous container could write there, so nothing in it is trusted. Blocks.
    pub fn prepare(
        directory: &SandboxDirectory,
        reference: &SessionRef,
        sandbox: &Sandbox,
        local_daemon: &GetDaemonResponse,
        template: Option<&str>,
        has_hosts_loopback: bool,
    ) -> io::Result<Self> {
        agentd_checkpoint::remove_tree(&directory.run())?;
        let mut builder = SpecBuilder::new(directory.run());
        builder.add_directories(directory)?;
        let config = ContainerConfig {
            session: reference.to_string(),
            workspace: WORKSPACE_PATH.into(),
            provider: sandbox.provider.clone(),
            preset: sandbox.preset.clone(),
            store_variables: builder.add_store(&local_daemon.store, reference, template)?,
            proxy_variables: builder.add_network(has_hosts_loopback)?,
        };
        builder.write_file(CONTAINER_CONFIG_FILE, &serde_json::to_vec(&config)?)?;
        builder.add_path_flag("--enclosure", CONTAINER_CONFIG_FILE);
        let settings = local_daemon.sandbox_settings.clone().unwrap_or_default();
        builder.add_settings(&settings)?;
        builder.add_environment(settings.env_dir.as_ref(), &sandbox.environment)?;
        Ok(builder.spec)
    }
}

/// The session's directory in the store, or None if the store is not a directory.
pub fn session_store_dir(store: &str, reference: &SessionRef) -> Option<PathBuf> {
    let path = store.strip_prefix("file://").unwrap_or(store);
    (!path.contains("://")).then(|| Path::new(path).join(reference.as_str()))
}

/// Every `name` that its methods take is a path relative to the `run` directory.
struct SpecBuilder {
    run_dir: PathBuf,
    spec: SandboxSpec,
}

impl SpecBuilder {
    fn new(run_dir: PathBuf) -> Self {
        let arguments = ["serve", "--exit-when-idle", "--idle-timeout", FIRST_CALL_TIMEOUT];
        let spec = SandboxSpec {
            mounts: Vec::new(),
            variables: vec![format!("HOME={RUN_MOUNT}/home"), "AGENTD_LOG=warn".into()],
            arguments: arguments.map(String::from).into(),
        };
        Self { run_dir, spec }
    }

    /// Adds the home, the workspace and the daemon's state directory.
    fn add_directories(&mut self, directory: &SandboxDirectory) -> io::Result<()> {
        create_private_dir(&self.run_dir.join("home"))?;
        self.mount_writable(directory.run(), RUN_MOUNT.into())?;
        self.mount_writable(directory.workspace(), "/workspace".into())?;
        // Every container of a session gets the same id, so its daemon need not wait for the lease
        // of the previous one to end.
        self.write_file("state/id", read_or_create_secret(&directory.id_file())?.as_bytes())?;
        self.write_file("state/token", read_or_create_secret(&directory.token_file())?.as_bytes())?;
        self.add_path_flag("--state-dir", "state");

        // The daemon sends its stderr to `state/daemon.log`. It is read through a hard link outside
        // the mount, which the container cannot replace with a symbolic link.
        self.write_file("state/daemon.log", b"")?;
        fs::remove_file(directory.log()).ok();
        fs::hard_link(self.run_dir.join("state/daemon.log"), directory.log())
    }

    /// Returns the variables that the daemon needs to open the store. If the store is a directory,
    /// only this session's part of it is mounted.
    fn add_store(
        &mut self,
        store: &str,
        reference: &SessionRef,
        template: Option<&str>,
    ) -> io::Result<BTreeMap<String, String>> {
        if let Some(source) = session_store_dir(store, reference) {
            self.mount_store(&source, reference, template)?;
            self.add_path_flag("--store", "store");
            return Ok(BTreeMap::new());
        }
        self.spec.arguments.push(format!("--store={store}"));
        let variables = env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let mut variables =
            agentd_checkpoint::s3_variables_for_container(variables).map_err(io::Error::other)?;
        for name in S3_FILE_VARIABLES {
            if let Some(path) = variables.get_mut(name)
                && self.mount_read_only(Path::new(path), name)?
            {
                *path = format!("{RUN_MOUNT}/{name}");
            }
        }
        Ok(variables)
    }

    /// Mounts the session's own directory and layer. What it shares with others is mounted read-only.
    fn mount_store(
        &mut self,
        session_dir: &Path,
        reference: &SessionRef,
        template: Option<&str>,
    ) -> io::Result<()> {
        for part in [reference.to_string(), format!("{LAYERS_PREFIX}/{reference}")] {
            let name = Path::new("store").join(&part);
            create_private_dir(&self.run_dir.join(&name))?;
            self.mount_writable(session_dir.with_file_name(part), Path::new(RUN_MOUNT).join(name))?;
        }
        let objects = fs::read_dir(session_dir.join("data")).into_iter().flatten().flatten();
        let layers = objects.filter_map(|object| pinned_layer(object.file_name().to_str()?));
        let mut shared: BTreeSet<_> =
            layers.map(|layer| format!("{LAYERS_PREFIX}/{layer}")).collect();
        if let Some(name) = template {
            shared
                .extend([format!("templates/{name}"), format!("{LAYERS_PREFIX}/template-{name}")]);
        }
        for part in shared {
            self.mount_read_only(&session_dir.with_file_name(&part), &format!("store/{part}"))?;
        }
        Ok(())
    }

    /// Adds the CA files that this machine's variables name, and returns the variables that name its proxy.
    fn add_network(&mut self, has_hosts_loopback: bool) -> io::Result<BTreeMap<String, String>> {
        for name in CA_FILE_VARIABLES {
            if let Some(file) = env::var_os(name)
                && self.mount_read_only(file.as_ref(), name)?
            {
                self.spec.variables.push(format!("{name}={RUN_MOUNT}/{name}"));
            }
        }
        let is_on_loopback =
            |url: &str| ["localhost", "127.0.0.1", "[::1]"].iter().any(|host| url.contains(host));
        let mut variables = Surroundings::from_environment().proxy_variables;
        variables.retain(|name, value| {
            name == "NO_PROXY" || has_hosts_loopback || !is_on_loopback(value)
        });
        Ok(variables)
    }

    /// Adds the settings that the container's daemon inherits from the local one.
    fn add_settings(&mut self, settings: &SandboxSettings) -> io::Result<()> {
        self.spec.arguments.extend(settings.arguments.iter().cloned());
        self.write_file("config.toml", settings.config.as_bytes())?;
        self.add_path_flag("--config", "config.toml");
        if !settings.key_file.is_empty() {
            // The flag is added even if the file has gone. The daemon must then refuse to start,
            // and not write to the store without encryption.
            self.mount_read_only(settings.key_file.as_ref(), "key")?;
            self.add_path_flag("--key-file", "key");
        }
        if self.mount_read_only(settings.profiles_dir.as_ref(), "profiles")? {
            self.add_path_flag("--profiles-dir", "profiles");
        }
        if self.mount_read_only(settings.agents_dir.as_ref(), "agents")? {
            self.add_path_flag("--agents-dir", "agents");
        }
        for file in &settings.home_files {
            self.mount_read_only(&Path::new(&settings.home).join(file), &format!("home/{file}"))?;
        }
        Ok(())
    }

    /// Mounts the Environment that the session uses. The others become empty files, so that the
    /// error for an unknown Environment can still list their names.
    fn add_environment(&mut self, env_dir: &Path, wanted: &str) -> io::Result<()> {
        if wanted.is_empty() {
            return Ok(());
        }
        self.add_path_flag("--env-dir", "env");
        let Ok(entries) = env_dir.read_dir() else { return Ok(()) };
        for entry in entries {
            let Ok(file) = entry?.file_name().into_string() else { continue };
            if file == wanted || file.strip_suffix(".env") == Some(wanted) {
                self.mount_read_only(&env_dir.join(&file), &format!("env/{file}"))?;
            } else {
                self.write_file(&format!("env/{file}"), b"")?;
            }
        }
        Ok(())
    }

    fn mount_writable(&mut self, source: PathBuf, target: PathBuf) -> io::Result<()> {
        create_private_dir(&source)?;
        self.spec.mounts.push(BindMount { source, target, read_only: false });
        Ok(())
    }

    /// Mounts `source` if it exists, and returns whether it does. Files are mounted and not copied,
    /// so that no copy of a secret outlives the container.
    fn mount_read_only(&mut self, source: &Path, name: &str) -> io::Result<bool> {
        let Ok(source) = source.canonicalize() else { return Ok(false) };
        // The mount point is made here, because one that the engine made would belong to root.
        if source.is_dir() {
            create_private_dir(&self.run_dir.join(name))?;
        } else {
            self.write_file(name, b"")?;
        }
        let target = Path::new(RUN_MOUNT).join(name);
        self.spec.mounts.push(BindMount { source, target, read_only: true });
        Ok(true)
    }

    fn write_file(&self, name: &str, contents: &[u8]) -> io::Result<()> {
        create_private_file(&self.run_dir.join(name))?.write_all(contents)
    }

    fn add_path_flag(&mut self, flag: &str, name: &str) {
        self.spec.arguments.push(format!("{flag}={RUN_MOUNT}/{name}"));
    }
}
