//! Connects a command to the daemon that can serve it.

use agentd_client::{
    Client,
    v1::{AnswerApprovalRequest, AttachRequest, CreateCheckpointRequest, Session, SessionFilter},
};

use crate::{
    connect::{Connection, connect},
    error::Result,
    event_reader::EventReader,
    locality::Locality,
    options::ConnectOptions,
    reference,
    router::{Route, Router, WakePolicy},
    variables::{self, Variables},
};

/// A connection to a daemon.
#[derive(Clone)]
pub struct Daemon {
    /// The client that makes calls to it.
    pub client: Client,
    /// Where it runs.
    pub locality: Locality,
    /// This is set for the local daemon and for the daemons in its sessions' sandboxes.
    router: Option<Router>,
}

impl Daemon {
    /// Connects to the given address, or else to the local daemon, which is started if need be.
    pub async fn connect(options: impl Into<ConnectOptions>) -> Result<Self> {
        let Connection { client, locality, router } = connect(&options.into()).await?;
        Ok(Self { client, locality, router })
    }

    /// Connects to the daemon of the session that the user named, and returns its full reference.
    /// No sandbox is started.
    pub async fn connect_to_session(
        options: impl Into<ConnectOptions>,
        given: &str,
    ) -> Result<(Self, String)> {
        let (daemon, reference) = Self::connect_and_resolve(options.into(), given).await?;
        Ok((daemon.for_session(&reference).await, reference))
    }

    /// Connects for a command that may wake the session, and starts its sandbox if it needs one.
    pub async fn connect_to_wake(
        options: impl Into<ConnectOptions>,
        given: &str,
    ) -> Result<(Self, Session)> {
        let (daemon, reference) = Self::connect_and_resolve(options.into(), given).await?;
        daemon.route_to_wake(&reference, WakePolicy::UnlessExited).await
    }

    /// Connects for `session restore`, which wakes even a session that has exited.
    pub async fn connect_to_restore(
        options: impl Into<ConnectOptions>,
        given: &str,
    ) -> Result<(Self, Session)> {
        let (daemon, reference) = Self::connect_and_resolve(options.into(), given).await?;
        daemon.route_to_wake(&reference, WakePolicy::EvenIfExited).await
    }

    /// Connects to the daemon that can fork the session. The daemon in a sandbox cannot, but it has
    /// the current files. So with `from_current_files` it is first asked to take a checkpoint.
    pub async fn connect_to_fork(
        options: impl Into<ConnectOptions>,
        given: &str,
        from_current_files: bool,
    ) -> Result<(Self, String)> {
        let (daemon, reference) = Self::connect_and_resolve(options.into(), given).await?;
        if from_current_files
            && let Some(router) = &daemon.router
            && let Route::Sandbox(client) = router.route(&reference).await
        {
            let request =
                CreateCheckpointRequest { r#ref: reference.clone(), label: String::new() };
            client.create_checkpoint(request).await?;
        }
        Ok((daemon, reference))
    }

    /// Removes the session's sandbox, and connects to the daemon that can destroy the rest.
    pub async fn connect_to_destroy(
        options: impl Into<ConnectOptions>,
        given: &str,
    ) -> Result<(Self, String)> {
        let (daemon, reference) = Self::connect_and_resolve(options.into(), given).await?;
        if let Some(router) = &daemon.router {
            router.remove_before_destroy(&reference).await?;
        }
        Ok((daemon, reference))
    }

    /// Returns the daemon that currently serves the session. No sandbox is started.
    pub async fn for_session(&self, reference: &str) -> Self {
        match &self.router {
            Some(router) => Self::at(router.route(reference).await, router),
            None => self.clone(),
        }
    }

    /// Returns the daemon that can wake the session, and starts its sandbox if it needs one.
    pub async fn for_wake(&self, reference: &str) -> Result<Self> {
        let (daemon, _) = self.route_to_wake(reference, WakePolicy::UnlessExited).await?;
        Ok(daemon)
    }

    /// Returns a reader of a session's events, which follows the session from sandbox to sandbox.
    pub fn attach(&self, request: AttachRequest) -> EventReader {
        EventReader::new(&self.client, self.router.clone(), request)
    }

    /// Lists the sessions that `filter` selects, including those in sandboxes.
    pub async fn list_sessions(&self, filter: SessionFilter) -> Result<Vec<Session>> {
        let mut sessions = self.client.find_sessions(filter.clone()).await?;
        if let Some(router) = &self.router {
            router.update_from_sandboxes(&mut sessions, &filter).await;
        }
        Ok(sessions)
    }

    /// Returns the `variables` and the `ambient_variables` for a request that may wake `session`.
    pub fn wake_variables(&self, session: &Session) -> (Variables, Variables) {
        let named = match self.locality {
            Locality::LocalDaemon | Locality::SameHost => {
                variables::read_existing(session.variables.iter().map(String::as_str))
            }
            // The daemon chooses these names, so it could ask for any secret of this process.
            Locality::Remote => Variables::new(),
        };
        (named, variables::ambient(self.locality, &session.ambient_variables))
    }

    pub(crate) fn at(route: Route, router: &Router) -> Self {
        let (client, locality) = match route {
            Route::Local => (router.local().clone(), Locality::LocalDaemon),
            Route::Sandbox(client) => (*client, Locality::SameHost),
        };
        Self { client, locality, router: Some(router.clone()) }
    }

    pub(crate) fn router(&self) -> Option<&Router> {
        self.router.as_ref()
    }

    /// Completes the answer to an approval, and returns the client to send it with. A session that sleeps
    /// with an approval open gets a sandbox and its variables, since the answer wakes it.
    pub async fn prepare_answer(
        &self,
        reference: &str,
        answer: AnswerApprovalRequest,
    ) -> Result<(Client, AnswerApprovalRequest)> {
        let mut daemon = self.for_session(reference).await;
        let session = daemon.client.get_session(reference).await?;
        if !session.approvals.is_empty() {
            (daemon, _) = self.route_to_wake(reference, WakePolicy::UnlessExited).await?;
        }
        let (variables, ambient_variables) = daemon.wake_variables(&session);
        Ok((
            daemon.client,
            AnswerApprovalRequest {
                r#ref: reference.into(),
                variables,
                ambient_variables,
                ..answer
            },
        ))
    }

    async fn connect_and_resolve(options: ConnectOptions, given: &str) -> Result<(Self, String)> {
        let daemon = Self::connect(options).await?;
        let reference = reference::resolve(&daemon.client, given).await?;
        Ok((daemon, reference))
    }

    async fn route_to_wake(&self, reference: &str, policy: WakePolicy) -> Result<(Self, Session)> {
        let Some(router) = &self.router else {
            return Ok((self.clone(), self.client.get_session(reference).await?));
        };
        let session = router.local().get_session(reference).await?;
        let route = router.route_to_wake(&session, policy).await?;
        Ok((Self::at(route, router), session))
    }
}
