//! Starts and removes the container of one session.

use std::{fs::File, io, path::Path, process::Stdio, time::Duration};

use agentd_client::{
    Address, Token,
    v1::{GetDaemonResponse, Sandbox},
};
use tokio::{
    fs,
    process::Child,
    task::spawn_blocking,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    Engine, Origin, Preset, SandboxDirectory,
    directory::{create, make},
    engine::Mount,
    supplies::{ENCLOSURE, Supplies, own_part},
};
use crate::{CliError, startup};

/// How long a container may take until its daemon listens.
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// The pause before a name that was taken is tried again.
const RETRY_PAUSE: Duration = Duration::from_millis(20);
/// How many digits of the directory's id are in the container's name.
const NAME_DIGITS: usize = 6;

/// The succession of containers in which a session runs. At most one exists at a time.
#[derive(Clone)]
pub struct Container {
    pub directory: SandboxDirectory,
    engine: Engine,
    reference: String,
    sandbox: Sandbox,
    local: GetDaemonResponse,
}

impl Container {
    /// `local` describes the daemon of `state_dir`.
    pub fn new(
        state_dir: &Path,
        reference: &str,
        sandbox: Sandbox,
        local: GetDaemonResponse,
    ) -> Result<Self, CliError> {
        let engine = Engine::of_provider(&sandbox.provider)?.ok_or_else(|| {
            CliError::invalid("the provider local has no containers", "Choose another.")
        })?;
        let directory = SandboxDirectory::new(state_dir, reference);
        Ok(Self { directory, engine, reference: reference.into(), sandbox, local })
    }

    /// The token of all its daemons. It opens no other.
    pub async fn token(&self) -> Result<Token, CliError> {
        let token = self.on_disk(|this| {
            make(this.directory.path())?;
            super::directory::secret(&this.directory, "token")
        });
        Ok(Token::new(&token.await?)?)
    }

    /// Starts the first container, around the files of `origin`.
    pub async fn create(&self, origin: &Origin) -> Result<(), CliError> {
        self.on_disk(|this| make(&this.directory.workspace())).await?;
        origin.copy_to(&self.directory.workspace().join("repo")).await?;
        match origin {
            Origin::LocalRepository(path) => self.start(Some(path)).await,
            _ => self.start(None).await,
        }
    }

    /// Returns once a container's daemon listens, whoever started it.
    pub async fn ensure_running(&self) -> Result<(), CliError> {
        self.start(None).await
    }

    /// Ends the container if there is one, without saving anything.
    pub async fn remove(&self) -> Result<(), CliError> {
        let Ok(id) = fs::read_to_string(self.directory.path().join("id")).await else {
            return Ok(());
        };
        let was_running = crate::provider::listens(&self.directory).await;
        match self.engine.remove(&self.name(&id)).await {
            // A session can be destroyed on a machine that has since lost its engine.
            Err(_) if !was_running => Ok(()),
            removed => removed,
        }
    }

    /// Deletes what is on this machine, for a session that never came to be.
    pub async fn erase(&self) -> Result<(), CliError> {
        self.on_disk(|this| {
            // A tombstone may be in it, and then it stays.
            own_part(&this.local.store, &this.reference).map(std::fs::remove_dir);
            agentd_checkpoint::remove_tree(this.directory.path())
        })
        .await
    }

    async fn start(&self, repository: Option<&Path>) -> Result<(), CliError> {
        let start = async {
            let lock = self.on_disk(|this| create(&this.directory.path().join("lock"))).await?;
            let _turn = startup::take_turn(lock).await;
            if crate::provider::listens(&self.directory).await {
                return Ok(());
            }
            let name = self
                .name(&self.on_disk(|this| super::directory::secret(&this.directory, "id")).await?);
            let started = self.start_as(&name, repository).await;
            // It may hold the keys to the store, and no daemon may have come to delete it.
            fs::remove_file(self.directory.run().join(ENCLOSURE)).await.ok();
            if started? {
                return Ok(());
            }
            self.engine.remove(&name).await.ok();
            Err(self.too_slow())
        };
        timeout(START_TIMEOUT * 2, start).await.unwrap_or_else(|_| Err(self.too_slow()))
    }

    /// Says whether the daemon came to listen in time. The engine gives a name to one container at a
    /// time, so a start proves that the last is gone.
    async fn start_as(&self, name: &str, repository: Option<&Path>) -> Result<bool, CliError> {
        let deadline = Instant::now() + START_TIMEOUT;
        let preset = Preset::named(&self.sandbox.preset)?;
        let address = crate::provider::address(&self.directory);
        while Instant::now() < deadline {
            let (mut supplies, log) = self.on_disk(Self::prepare).await?;
            supplies.mounts.extend(repository.map(|path| Mount {
                source: path.into(),
                target: path.into(),
                is_writable: false,
            }));
            let mut run = self.engine.run(name, &self.reference, &preset, &supplies);
            run.current_dir("/").process_group(0);
            run.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
            let mut run = run.spawn().map_err(|cause| self.engine.missing(&cause))?;
            if let Some(listens) = listens_by(deadline, &address, &mut run).await {
                return Ok(listens);
            }
            let said = startup::last_words(&self.directory.log(), 0).await.unwrap_or_default();
            if !said.contains("is already in use") {
                return Err(self.engine.explain(&said, &preset));
            }
            self.engine.remove(name).await?;
            sleep(RETRY_PAUSE).await;
        }
        Ok(false)
    }

    fn prepare(&self) -> io::Result<(Supplies, File)> {
        let Self { directory, reference, sandbox, local, .. } = self;
        let supplies = Supplies::gather(directory, reference, sandbox, local)?;
        // The last container's client may still write to the old one.
        let log = directory.log();
        std::fs::remove_file(&log).ok();
        Ok((supplies, create(&log)?))
    }

    /// With the id in it, two state directories on one store never remove each other's container.
    fn name(&self, id: &str) -> String {
        format!("agentd-{}-{}", self.reference, id.get(..NAME_DIGITS).unwrap_or_default())
    }

    fn too_slow(&self) -> CliError {
        self.engine.failure(&format!("the container did not listen within {START_TIMEOUT:?}"))
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> Result<T, CliError> {
        let this = self.clone();
        let done = spawn_blocking(move || work(&this)).await.unwrap_or_else(|it| Err(it.into()));
        let action = || format!("use {}", self.directory.path().display());
        done.map_err(|cause| CliError::system(&action(), cause))
    }
}

/// None if the engine's `run` ends first. One that is late is killed, or it could still start the
/// container after its removal.
async fn listens_by(deadline: Instant, address: &Address, run: &mut Child) -> Option<bool> {
    tokio::select! {
        () = startup::until_listening(address) => Some(true),
        _ = run.wait() => None,
        () = sleep_until(deadline) => {
            run.kill().await.ok();
            Some(false)
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::{net::UnixListener, process::Command};

    use super::*;

    #[tokio::test]
    async fn the_engines_command_is_killed_only_if_its_container_is_late() {
        let directory = tempfile::tempdir().unwrap();
        let socket = directory.path().join("socket");
        let address = Address::Unix(socket.clone());
        let mut run = Command::new("sleep").arg("600").kill_on_drop(true).spawn().unwrap();

        let listener = UnixListener::bind(&socket).unwrap();
        let deadline = Instant::now() + START_TIMEOUT;
        assert_eq!(listens_by(deadline, &address, &mut run).await, Some(true));
        assert!(run.try_wait().unwrap().is_none());

        drop(listener);
        std::fs::remove_file(&socket).unwrap();
        assert_eq!(listens_by(Instant::now(), &address, &mut run).await, Some(false));
        assert!(run.try_wait().unwrap().is_some());
    }
}
