//! Starts and removes the container of one session.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
    sync::Arc,
    time::Duration,
};

use agentd_checkpoint::LAYERS_PREFIX;
use agentd_client::{
    Address, Error,
    v1::{GetDaemonResponse, Sandbox},
};
use agentd_types::{SandboxDirectory, SessionRef};
use backon::Retryable;
use tokio::{fs, task::spawn_blocking, time::timeout};

use super::{
    client::{CreateError, EngineClient},
    create_body::{ENTRYPOINT, create_body},
    engine::{Engine, image_lacks_agentd},
    files::{create_private_dir, create_private_file, read_or_create_secret},
    spec::{BindMount, CONTAINER_CONFIG_FILE, SandboxSpec, session_store_dir},
};
use crate::{
    error::{ErrorLine, Result, invalid_argument, io_error},
    providers::{
        initial_files::{InitialFiles, copy_directory},
        preset::Preset,
        provider::SandboxRequest,
        startup,
    },
};

/// How long a container may take until its daemon listens.
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the engine may take to remove a container.
const REMOVE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a removal waits for a start that is under way, which could otherwise create its
/// container just after the removal.
const PENDING_START_TIMEOUT: Duration = Duration::from_secs(5);
/// The pause before a name that was in use is tried again.
const NAME_RETRY_INTERVAL: Duration = Duration::from_millis(20);
/// How many times to retry a creation whose failure may or may not mean that the name is in use.
const MAX_UNCERTAIN_RETRIES: u32 = 20;
/// How many digits of the daemon's id are in the container's name.
const NAME_ID_DIGITS: usize = 6;

/// The container of one session. A new one is created for each wake, always under the same name.
/// The engine gives a name to one container at a time, so a session never has two.
#[derive(Clone)]
pub struct SessionContainer {
    engine: Engine,
    reference: SessionRef,
    sandbox: Sandbox,
    initial_files: Option<InitialFiles>,
    directory: SandboxDirectory,
    local_daemon: Arc<GetDaemonResponse>,
}

impl SessionContainer {
    pub fn new(
        request: &SandboxRequest,
        directory: SandboxDirectory,
        local_daemon: Arc<GetDaemonResponse>,
    ) -> Result<Self> {
        let SandboxRequest { reference, sandbox, initial_files } = request.clone();
        let sandbox = sandbox.unwrap_or_default();
        let Some(engine) = Engine::from_name(&sandbox.provider) else {
            let message = format!("the provider {:?} has no containers", sandbox.provider);
            return Err(invalid_argument(message, "Choose another."));
        };
        Ok(Self { engine, reference, sandbox, initial_files, directory, local_daemon })
    }

    /// Returns once the container's daemon listens, even if another command started it.
    pub async fn ensure_running(&self) -> Result<()> {
        if let Some(InitialFiles::Directory(source)) = &self.initial_files {
            self.run_blocking(|this| create_private_dir(&this.directory.workspace())).await?;
            copy_directory(source, &self.directory.workspace().join("repo")).await?;
        }
        // The start goes on in its own task if the caller gives up. A container that was created
        // but never started would not remove itself.
        let this = self.clone();
        let start = tokio::spawn(async move { this.start_unless_running().await });
        // The deadline allows for waiting on the lock while another command's start fails.
        match timeout(START_TIMEOUT * 2, start).await {
            Ok(Ok(result)) => result,
            Ok(Err(panic)) => Err(self.engine.failed(panic)),
            Err(_) => Err(self.start_timed_out()),
        }
    }

    /// Kills and removes the container, if there is one, without saving anything.
    pub async fn remove(&self) -> Result<()> {
        if !fs::try_exists(self.directory.path()).await.unwrap_or(false) {
            return Ok(());
        }
        let _lock = timeout(PENDING_START_TIMEOUT, self.lock()).await;
        let Ok(id) = fs::read_to_string(self.directory.id_file()).await else { return Ok(()) };
        let name = self.name(&id);
        let was_running = startup::is_listening(&self.address()).await;
        let remove = async { EngineClient::connect(self.engine).await?.remove(&name).await };
        match timeout(REMOVE_TIMEOUT, remove).await {
            // A sleeping session can be destroyed even if the engine has been uninstalled.
            _ if !was_running => Ok(()),
            Ok(result) => result,
            Err(_) => Err(self.engine.failed(format!("it did not remove {name} in time"))),
        }
    }

    /// Deletes the session's sandbox directory, and the mount point that was made in the store.
    pub async fn delete_files(&self) -> Result<()> {
        self.run_blocking(|this| {
            if let Some(in_store) = session_store_dir(&this.local_daemon.store, &this.reference) {
                // This fails if the directory holds a tombstone, which must stay.
                std::fs::remove_dir(&in_store).ok();
                std::fs::remove_dir(
                    in_store.with_file_name(LAYERS_PREFIX).join(this.reference.as_str()),
                )
                .ok();
            }
            agentd_checkpoint::remove_tree(this.directory.path())
        })
        .await
    }

    async fn start_unless_running(&self) -> Result<()> {
        let _lock = self.lock().await?;
        if startup::is_listening(&self.address()).await {
            return Ok(());
        }
        let id = self.run_blocking(|this| read_or_create_secret(&this.directory.id_file())).await?;
        let name = self.name(&id);
        let preset = self.run_blocking(|this| Ok(Preset::load(&this.sandbox.preset))).await??;
        let client = timeout(START_TIMEOUT, EngineClient::connect(self.engine)).await;
        let client = client.map_err(|_| self.start_timed_out())??;

        let started = timeout(START_TIMEOUT, self.start(&client, &name, &preset)).await;
        let started = started.unwrap_or_else(|_| Err(self.start_timed_out()));
        // The file may hold the store's credentials, and a daemon that failed has not deleted it.
        fs::remove_file(self.directory.run().join(CONTAINER_CONFIG_FILE)).await.ok();
        if started.is_err() {
            timeout(REMOVE_TIMEOUT, client.remove(&name)).await.ok();
        }
        started
    }

    /// The daemon writes to the log once it has read its settings. If it exits before that, only
    /// the container's stderr has the cause. Attaching to that would slow every wake, so it is done
    /// in a second attempt.
    async fn start(&self, client: &EngineClient, name: &str, preset: &Preset) -> Result<()> {
        for attach_stderr in [false, true] {
            let id = self.create_replacing_previous(client, name, preset).await?;
            let stderr = if attach_stderr { client.attach_stderr(&id).await } else { None };
            if let Err(error) = client.start(&id).await {
                let probe = format!("{name}-probe");
                let is_absent = client.image_lacks_program(&preset.image, ENTRYPOINT, &probe).await;
                client.remove(&probe).await.ok();
                return Err(if is_absent { image_lacks_agentd(&preset.image) } else { error });
            }
            let address = self.address();
            tokio::select! {
                () = startup::wait_until_listening(&address) => return Ok(()),
                () = client.wait_for_exit(&id) => {}
            }
            if let Some(stderr) = stderr {
                let tail = stderr.read_tail().await;
                self.run_blocking(move |this| append(&this.directory.log(), &tail)).await.ok();
            }
            if let Some(error) = self.error_in_log().await {
                return Err(error);
            }
        }
        Err(self.engine.failed("it ended"))
    }

    /// Creates the container and returns its id. The previous container may still have the name,
    /// although its daemon no longer listens. It is then removed.
    async fn create_replacing_previous(
        &self,
        client: &EngineClient,
        name: &str,
        preset: &Preset,
    ) -> Result<String> {
        let has_hosts_loopback = preset.network.as_deref() == Some("host");
        let attempt = || async {
            // Each attempt writes the files again, since the previous container may have used them.
            let prepare = move |this: &Self| this.prepare_spec(has_hosts_loopback);
            let spec = self.run_blocking(prepare).await.map_err(CreateError::Other)?;
            let body = create_body(self.engine, &self.reference, preset, spec);
            let created = client.create(name, body).await;
            if let Err(CreateError::NameInUse(_) | CreateError::NamePossiblyInUse(_)) = created {
                // This can fail while the engine is removing the container by itself.
                client.remove(name).await.ok();
            }
            created
        };
        let mut uncertain_retries = 0;
        let should_retry = |error: &CreateError| match error {
            CreateError::NameInUse(_) => true,
            CreateError::NamePossiblyInUse(_) => {
                uncertain_retries += 1;
                uncertain_retries <= MAX_UNCERTAIN_RETRIES
            }
            CreateError::Other(_) => false,
        };
        Ok(attempt.retry(startup::retry_every(NAME_RETRY_INTERVAL)).when(should_retry).await?)
    }

    fn prepare_spec(&self, has_hosts_loopback: bool) -> io::Result<SandboxSpec> {
        let Self { directory, reference, sandbox, local_daemon, .. } = self;
        let template = match &self.initial_files {
            Some(InitialFiles::Template { name, .. }) => Some(name.as_str()),
            _ => None,
        };
        let mut spec = SandboxSpec::prepare(
            directory,
            reference,
            sandbox,
            local_daemon,
            template,
            has_hosts_loopback,
        )?;
        if let Some(
            InitialFiles::Repository(path) | InitialFiles::Template { repository: Some(path), .. },
        ) = &self.initial_files
        {
            spec.mounts.push(BindMount {
                source: path.into(),
                target: path.into(),
                read_only: true,
            });
        }
        Ok(spec)
    }

    /// Reads from the log why the container exited. Returns None if the log is empty.
    async fn error_in_log(&self) -> Option<Error> {
        let tail = startup::log_tail(&self.directory.log(), 0).await.ok()?;
        match tail.lines().rev().find_map(ErrorLine::parse) {
            Some(ErrorLine { code, text }) => {
                Some(Error::new(code, format!("the container's daemon did not start: {text}"), ""))
            }
            None => Some(self.engine.failed(startup::last_line(&tail)?)),
        }
    }

    /// Keeps other commands from starting or removing the container until the file is dropped.
    async fn lock(&self) -> Result<File> {
        let file =
            self.run_blocking(|this| create_private_file(&this.directory.lock_file())).await?;
        Ok(startup::lock_exclusively(file).await)
    }

    /// The name has a part of the daemon's id, so that two state directories that share a store
    /// never remove each other's container.
    fn name(&self, daemon_id: &str) -> String {
        let digits = daemon_id.get(..NAME_ID_DIGITS).unwrap_or_default();
        format!("agentd-{}-{digits}", self.reference)
    }

    fn address(&self) -> Address {
        Address::Unix(self.directory.socket())
    }

    fn start_timed_out(&self) -> Error {
        self.engine.failed(format!("the container did not listen within {START_TIMEOUT:?}"))
    }

    /// Runs file operations in the sandbox directory on a thread that may block.
    async fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        let result = spawn_blocking(move || work(&this)).await;
        result
            .unwrap_or_else(|panic| Err(panic.into()))
            .map_err(|cause| io_error(&format!("use {}", self.directory.path().display()), cause))
    }
}

fn append(file: &Path, bytes: &[u8]) -> io::Result<()> {
    File::options().append(true).open(file)?.write_all(bytes)
}
