//! A real `agentd serve` as the first process of a Docker container.

use crate::{ContainerGuard, Engine, Invocation, Session, World, eventually};

const TOKEN: &str = "the-token-of-a-test-container";

/// A container of [`Engine::image`] whose daemon is running. Dropping it removes the container and
/// its volumes.
pub struct ContainerDaemon {
    /// The container's id.
    pub id: String,
    docker: Invocation,
    client: Invocation,
    _guard: ContainerGuard,
}

impl ContainerDaemon {
    /// Runs `docker run OPTIONS IMAGE serve FLAGS`, with the world's model and MinIO.
    #[track_caller]
    pub fn start(world: &World, options: &str, flags: &str) -> Self {
        let docker = Engine::Docker.command(world, "");
        let settings = format!("{}/.pi:/var/lib/agentd/.pi:ro", world.home.display());
        let mut create = docker.clone().words("create --network host --volume").arg(settings);
        let mut variables = world.minio().variables();
        variables.push(("AGENTD_STORE".into(), world.minio().location()));
        variables.push(("AGENTD_TOKEN".into(), TOKEN.into()));
        for (name, value) in variables {
            create = create.arg("--env").arg(&name).env(&name, value);
        }
        let create = create.words(options).arg(Engine::Docker.image());
        let create = create.words("serve --listen 127.0.0.1:0").words(flags);
        let id = create.output().succeeds().text().trim().to_owned();
        let guard = Engine::Docker.containers(&format!("id={id}"));
        let client = world.agentd("").env("AGENTD_TOKEN", TOKEN);
        let mut daemon = Self { id, docker, client, _guard: guard };

        daemon.docker("start").output().succeeds();
        let mut port = None;
        eventually("the daemon serves", || {
            let log = daemon.docker("logs").output();
            port = logged_port(&String::from_utf8_lossy(&log.stderr));
            port.is_some() || daemon.inspect(".State.Running") == "false"
        });
        let address = format!("127.0.0.1:{}", port.expect("the daemon ended before it served"));
        daemon.client = daemon.client.clone().env("AGENTD_ADDR", address);
        daemon
    }

    /// `agentd WORDS` outside the container, with this daemon's address and token.
    pub fn agentd(&self, words: &str) -> Invocation {
        self.client.clone().words(words)
    }

    /// A session, as seen through this daemon.
    pub fn session(&self, reference: &str) -> Session {
        Session::new(self.client.clone(), reference)
    }

    /// `docker WORDS ID`.
    pub fn docker(&self, words: &str) -> Invocation {
        self.docker.clone().words(words).arg(&self.id)
    }

    /// One field of `docker inspect`, such as `.State.Running`.
    #[track_caller]
    pub fn inspect(&self, field: &str) -> String {
        let inspect = self.docker(&format!("inspect --format {{{{{field}}}}}"));
        inspect.output().succeeds().text().trim().to_owned()
    }

    /// Runs a script in the container, unconfined, and returns what it printed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        self.docker("exec").words("sh -ec").arg(script).output().succeeds().text()
    }
}

/// The port that the daemon chose, once its log names it.
fn logged_port(log: &str) -> Option<String> {
    let line = log.lines().find(|line| line.contains("serving"))?;
    let (_, rest) = line.split_once("127.0.0.1:")?;
    Some(rest.chars().take_while(char::is_ascii_digit).collect())
}
