//! Gathers what a container's daemon needs to stand in for the local one. Secrets reach it as files.

use std::{
    collections::BTreeMap,
    env,
    io::{self, Write},
    path::{Path, PathBuf},
};

use agentd_client::v1::{GetDaemonResponse, Sandbox, SandboxSettings};

use super::{
    ContainerConfig, SandboxDirectory, WORKSPACE,
    directory::{create, make},
    engine::Mount,
};

/// Where the directory `run` is in the container.
const TOP: &str = "/agentd";
/// The file in it that holds the [`ContainerConfig`].
pub const ENCLOSURE: &str = "enclosure.json";
/// How long a container waits for the call that it was started for. Sessions bring their own
/// idle timeout.
const FIRST_CALL_TIMEOUT: &str = "5s";
/// The variables of S3 whose values are paths.
const FILE_VARIABLES: [&str; 3] =
    ["AWS_CA_BUNDLE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"];

pub struct Supplies {
    run: PathBuf,
    pub mounts: Vec<Mount>,
    /// Each `NAME=VALUE`. Anyone who can ask the engine sees these and the arguments.
    pub variables: Vec<String>,
    pub arguments: Vec<String>,
}

impl Supplies {
    /// Makes `run` anew: the last container could write there, so nothing in it is trusted. Blocks.
    pub fn gather(
        directory: &SandboxDirectory,
        reference: &str,
        sandbox: &Sandbox,
        local: &GetDaemonResponse,
    ) -> io::Result<Self> {
        let run = directory.run();
        agentd_checkpoint::remove_tree(&run)?;
        let serve = ["serve", "--exit-when-idle", "--idle-timeout", FIRST_CALL_TIMEOUT];
        let mut supplies = Self {
            run: run.clone(),
            mounts: Vec::new(),
            variables: vec![format!("HOME={TOP}/home"), "AGENTD_LOG=warn".into()],
            arguments: serve.map(String::from).into(),
        };
        make(&run.join("home"))?;
        supplies.share(run, TOP.into())?;
        supplies.share(directory.workspace(), "/workspace".into())?;
        // With its predecessor's id, a daemon need not wait for that one's lease.
        supplies.write("state/id", super::directory::secret(directory, "id")?.as_bytes())?;
        supplies.write("state/token", super::directory::secret(directory, "token")?.as_bytes())?;
        supplies.point("--state-dir", "state");

        let enclosure = ContainerConfig {
            session: reference.into(),
            workspace: WORKSPACE.into(),
            provider: sandbox.provider.clone(),
            preset: sandbox.preset.clone(),
            store_variables: supplies.store(&local.store, reference)?,
        };
        supplies.write(ENCLOSURE, &serde_json::to_vec(&enclosure)?)?;
        supplies.point("--enclosure", ENCLOSURE);
        supplies.settings(&local.sandbox_settings.clone().unwrap_or_default(), sandbox)?;
        Ok(supplies)
    }

    /// Returns the variables that open the store. Of a directory, only the session's part is shared.
    fn store(&mut self, store: &str, reference: &str) -> io::Result<BTreeMap<String, String>> {
        if let Some(own) = own_part(store, reference) {
            let name = Path::new("store").join(reference);
            make(&self.run.join(&name))?;
            self.share(own, Path::new(TOP).join(name))?;
            self.point("--store", "store");
            return Ok(BTreeMap::new());
        }
        self.arguments.push(format!("--store={store}"));
        let mut variables: BTreeMap<_, _> = env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .filter(|(name, _)| name.starts_with("AWS_") || name.starts_with("AGENTD_S3_"))
            .collect();
        for name in FILE_VARIABLES {
            if let Some(path) = variables.get_mut(name)
                && self.show(Path::new(path), name)?
            {
                *path = format!("{TOP}/{name}");
            }
        }
        Ok(variables)
    }

    fn settings(&mut self, settings: &SandboxSettings, sandbox: &Sandbox) -> io::Result<()> {
        self.arguments.extend(settings.arguments.iter().cloned());
        self.write("config.toml", settings.config.as_bytes())?;
        self.point("--config", "config.toml");
        if !settings.key_file.is_empty() {
            // If it has gone the daemon must refuse to start, and not write in the clear.
            self.show(settings.key_file.as_ref(), "key")?;
            self.point("--key-file", "key");
        }
        for (flag, source, name) in [
            ("--profiles-dir", &settings.profiles_dir, "profiles"),
            ("--agents-dir", &settings.agents_dir, "agents"),
        ] {
            if self.show(source.as_ref(), name)? {
                self.point(flag, name);
            }
        }
        for file in &settings.home_files {
            self.show(&Path::new(&settings.home).join(file), &format!("home/{file}"))?;
        }
        self.environment(settings.env_dir.as_ref(), &sandbox.environment)
    }

    /// Of the other Environments the container gets only the names, for a refusal to list.
    fn environment(&mut self, directory: &Path, wanted: &str) -> io::Result<()> {
        if wanted.is_empty() {
            return Ok(());
        }
        self.point("--env-dir", "env");
        for entry in directory.read_dir().into_iter().flatten() {
            let Ok(file) = entry?.file_name().into_string() else { continue };
            if file == wanted || file.strip_suffix(".env") == Some(wanted) {
                self.show(&directory.join(&file), &format!("env/{file}"))?;
            } else {
                self.write(&format!("env/{file}"), b"")?;
            }
        }
        Ok(())
    }

    fn share(&mut self, source: PathBuf, target: PathBuf) -> io::Result<()> {
        make(&source)?;
        self.mounts.push(Mount { source, target, is_writable: true });
        Ok(())
    }

    /// Mounts `source` read-only if it exists, so that no copy of a secret outlives the container.
    fn show(&mut self, source: &Path, name: &str) -> io::Result<bool> {
        let Ok(source) = source.canonicalize() else { return Ok(false) };
        // A mount point that the engine made would belong to root.
        if source.is_dir() { make(&self.run.join(name)) } else { self.write(name, b"") }?;
        self.mounts.push(Mount { source, target: Path::new(TOP).join(name), is_writable: false });
        Ok(true)
    }

    fn write(&self, name: &str, contents: &[u8]) -> io::Result<()> {
        create(&self.run.join(name))?.write_all(contents)
    }

    fn point(&mut self, flag: &str, name: &str) {
        self.arguments.push(format!("{flag}={TOP}/{name}"));
    }
}

/// A session's directory in a store, if that is one.
pub fn own_part(store: &str, reference: &str) -> Option<PathBuf> {
    let path = store.strip_prefix("file://").unwrap_or(store);
    (!path.contains("://")).then(|| Path::new(path).join(reference))
}
