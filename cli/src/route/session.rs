//! Finds the daemon for one session: the one that was reached, or the one in its container.

use agentd_client::{
    Client, Error,
    v1::{AttachRequest, CreateCheckpointRequest, Sandbox, Session, SessionFilter},
};

use super::{Daemon, Events, Locality, containers::Wakes, reference};
use crate::{CliError, Globals, provider::Container};

impl Daemon {
    /// Connects to the daemon of the session that the user named, and returns its whole reference.
    /// It starts no container.
    pub async fn reach(globals: &Globals, given: &str) -> Result<(Self, String), CliError> {
        let (daemon, reference) = Self::resolve(globals, given).await?;
        Ok((daemon.holder(&reference).await, reference))
    }

    /// The same for a command that may wake the session, which gets its container if it needs one.
    pub async fn reach_to_wake(
        globals: &Globals,
        given: &str,
    ) -> Result<(Self, Session), CliError> {
        let (daemon, reference) = Self::resolve(globals, given).await?;
        daemon.waker_of(&reference, Wakes::Sleeping).await
    }

    /// The same for a command that starts even a session that has exited.
    pub async fn reach_to_restore(
        globals: &Globals,
        given: &str,
    ) -> Result<(Self, Session), CliError> {
        let (daemon, reference) = Self::resolve(globals, given).await?;
        daemon.waker_of(&reference, Wakes::ExitedToo).await
    }

    /// The daemon that can fork the session. A container cannot, but has the `newest` files.
    pub async fn reach_to_fork(
        globals: &Globals,
        given: &str,
        newest: bool,
    ) -> Result<(Self, String), CliError> {
        let (daemon, reference) = Self::resolve(globals, given).await?;
        if let Some(containers) = daemon.containers.as_ref().filter(|_| newest)
            && let Some(client) = containers.holding(&reference).await
        {
            let r#ref = reference.clone();
            client
                .create_checkpoint(CreateCheckpointRequest { r#ref, label: String::new() })
                .await?;
        }
        Ok((daemon, reference))
    }

    /// The daemon that can destroy the session, whose container is gone by then.
    pub async fn reach_to_destroy(
        globals: &Globals,
        given: &str,
    ) -> Result<(Self, String), CliError> {
        let (daemon, reference) = Self::resolve(globals, given).await?;
        if let Some(containers) = &daemon.containers {
            containers.vacate(&reference).await?;
        }
        Ok((daemon, reference))
    }

    /// The daemon that answers for the session now. It starts no container.
    pub async fn holder(&self, reference: &str) -> Self {
        let Some(containers) = &self.containers else { return self.clone() };
        match containers.holding(reference).await {
            Some(client) => self.in_container(client),
            None => {
                Self { client: containers.local.clone(), locality: Locality::Own, ..self.clone() }
            }
        }
    }

    /// The daemon that can wake the session.
    pub async fn waker(&self, reference: &str) -> Result<Self, CliError> {
        Ok(self.waker_of(reference, Wakes::Sleeping).await?.0)
    }

    /// Prepares to read a session's events, wherever it sleeps and wakes.
    pub fn attach(&self, request: AttachRequest) -> Events {
        Events::new(&self.client, self.containers.clone(), request)
    }

    /// The sessions that `filter` selects.
    pub async fn sessions(&self, filter: SessionFilter) -> Result<Vec<Session>, Error> {
        let mut sessions = self.client.find_sessions(filter.clone()).await?;
        if let Some(containers) = &self.containers {
            containers.correct(&mut sessions, &filter).await;
        }
        Ok(sessions)
    }

    /// The container for a new session.
    pub fn container(&self, reference: &str, sandbox: Sandbox) -> Result<Container, CliError> {
        self.containers.as_ref().ok_or_else(not_local)?.container(reference, sandbox)
    }

    /// The daemon of a new session's container, which is running.
    pub async fn enter(&self, container: Container, reference: &str) -> Result<Self, CliError> {
        let containers = self.containers.as_ref().ok_or_else(not_local)?;
        Ok(self.in_container(containers.waking(container, reference, Wakes::Sleeping).await?))
    }

    async fn resolve(globals: &Globals, given: &str) -> Result<(Self, String), CliError> {
        let daemon = Self::connect(globals).await?;
        let reference = reference::resolve(&daemon.client, given).await?;
        Ok((daemon, reference))
    }

    async fn waker_of(&self, reference: &str, wakes: Wakes) -> Result<(Self, Session), CliError> {
        let Some(containers) = &self.containers else {
            return Ok((self.clone(), self.client.get_session(reference).await?));
        };
        let session = containers.local.get_session(reference).await?;
        let Some(sandbox) = session.sandbox.clone() else { return Ok((self.clone(), session)) };
        if !wakes.allows(&session) {
            // Whoever has it now serves the call, or says why not.
            return Ok((self.holder(reference).await, session));
        }
        let container = containers.container(reference, sandbox)?;
        container.ensure_running().await?;
        Ok((self.in_container(containers.waking(container, reference, wakes).await?), session))
    }

    fn in_container(&self, client: Client) -> Self {
        Self { client, locality: Locality::SameHost, containers: self.containers.clone() }
    }
}

fn not_local() -> CliError {
    CliError::invalid(
        "containers are started beside the local daemon, and the address names another",
        "Leave out --addr and AGENTD_ADDR, or --sandbox-provider.",
    )
}
