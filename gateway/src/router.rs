//! Decides which daemon gets a session's calls: the local daemon, or the one in the session's
//! sandbox. Only a call that may wake the session starts a sandbox.

use std::time::Duration;

use agentd_client::{
    Client, Error,
    v1::{Mode, Session, SessionFilter, State},
};
use agentd_types::SessionRef;
use futures_util::{StreamExt, stream};
use tokio::time::timeout;

use crate::{
    error::{Result, from_api_error},
    providers::{Endpoint, FoundSandbox, Providers, RemoveScope, SandboxRequest, Selector},
};

/// The error code of a call that lost its sandbox and was not allowed to start another.
pub const SANDBOX_GONE: &str = "SANDBOX_GONE";
/// How long a listing waits for each sandbox. After that it shows what the store has.
const LIST_TIMEOUT: Duration = Duration::from_secs(2);
/// How many sandboxes a listing asks at once.
const LIST_CONCURRENCY: usize = 16;
/// How long a sandbox's daemon has to destroy its session, before the sandbox is killed.
const DESTROY_TIMEOUT: Duration = Duration::from_secs(10);

/// Which sessions a command may wake. Only conversations are ever woken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WakePolicy {
    /// Any that has not exited. Messages, commands and changes of files have this policy.
    UnlessExited,
    /// Also one that has exited. Only `session restore` has this policy.
    EvenIfExited,
}

impl WakePolicy {
    fn allows(self, session: &Session) -> bool {
        let has_exited = session.state() == State::Exited;
        session.mode() == Mode::Rpc && (!has_exited || self == Self::EvenIfExited)
    }
}

/// The daemon that a call goes to.
pub enum Route {
    /// The local daemon. It runs sessions that have no sandbox, and reads the others from the store.
    Local,
    /// The daemon in the session's sandbox.
    Sandbox(Box<Client>),
}

#[derive(Clone)]
pub struct Router {
    local: Client,
    providers: Providers,
}

impl Router {
    pub fn new(local: Client, providers: Providers) -> Self {
        Self { local, providers }
    }

    /// The client of the local daemon.
    pub fn local(&self) -> &Client {
        &self.local
    }

    /// Routes a call that must not start a sandbox. While a sandbox is starting or exiting, its
    /// daemon does not own the session. The store is then up to date, so the local daemon answers.
    pub async fn route(&self, reference: &str) -> Route {
        let Some(client) = self.connect_if_running(reference).await else { return Route::Local };
        match client.get_session(reference).await {
            Ok(session) if !session.owner.is_empty() => Route::Sandbox(Box::new(client)),
            _ => Route::Local,
        }
    }

    /// Routes a call that may wake `session`, and starts its sandbox if none is running.
    pub async fn route_to_wake(&self, session: &Session, policy: WakePolicy) -> Result<Route> {
        if !policy.allows(session) {
            // The daemon that has the session serves the call, or says why it cannot.
            return Ok(self.route(&session.r#ref).await);
        }
        let reference = session.r#ref.parse().map_err(from_api_error)?;
        self.ensure(&SandboxRequest::new(reference, session.sandbox.clone()), policy).await
    }

    /// Starts the sandbox unless it is running. If the sandbox later exits, the returned client
    /// starts a new one, provided that `policy` still allows the session to be woken.
    pub async fn ensure(&self, request: &SandboxRequest, policy: WakePolicy) -> Result<Route> {
        let endpoint = self.providers.select(request)?.ensure(request).await?;
        if endpoint.address == *self.local.address() {
            return Ok(Route::Local);
        }
        let router = self.clone();
        // Only the first sandbox is given the initial files. Later ones restore from the store.
        let request = SandboxRequest { initial_files: None, ..request.clone() };
        let restart = move || router.clone().restart(request.clone(), policy);
        let builder = Client::builder(endpoint.address, endpoint.token).on_unreachable(restart);
        Ok(Route::Sandbox(Box::new(builder.connect().await?)))
    }

    /// Whether a daemon listens in a sandbox of the session.
    pub async fn is_running(&self, reference: &str) -> bool {
        self.find(reference).await.is_some_and(|sandbox| sandbox.endpoint.is_some())
    }

    /// Connects to the session's sandbox, if one is running. The client never starts another.
    pub async fn connect_if_running(&self, reference: &str) -> Option<Client> {
        connect_once(self.find(reference).await?.endpoint?).await
    }

    /// Replaces each session that has a running sandbox with that sandbox's newer description.
    pub async fn update_from_sandboxes(&self, sessions: &mut Vec<Session>, filter: &SessionFilter) {
        let ask = async |sandbox: FoundSandbox| {
            let reference = sandbox.reference.to_string();
            let filter = SessionFilter { prefix: reference.clone(), ..filter.clone() };
            let found = connect_once(sandbox.endpoint?).await?.find_sessions(filter).await.ok()?;
            Some((reference, found))
        };
        let sandboxes = self.providers.find(Selector::Prefix(&filter.prefix)).await;
        let mut answers = stream::iter(sandboxes)
            .map(|sandbox| timeout(LIST_TIMEOUT, ask(sandbox)))
            .buffer_unordered(LIST_CONCURRENCY);
        while let Some(answer) = answers.next().await {
            let Ok(Some((reference, found))) = answer else { continue };
            sessions.retain(|session| session.r#ref != reference);
            sessions.extend(found.into_iter().filter(|session| session.r#ref == reference));
        }
    }

    /// Removes the session's sandbox, if it has one, so that the local daemon can destroy the rest.
    pub async fn remove_before_destroy(&self, reference: &str) -> Result<()> {
        let Some(found) = self.find(reference).await else { return Ok(()) };
        let stored = self.local.get_session(reference).await;
        // The sandbox's own daemon is asked first, because it tells the clients that are attached.
        let destroy =
            async { connect_once(found.endpoint?).await?.destroy_session(reference).await.ok() };
        timeout(DESTROY_TIMEOUT, destroy).await.ok();
        let Ok(session) = stored else { return Ok(()) };
        let request = SandboxRequest::new(found.reference, session.sandbox);
        self.providers.select(&request)?.remove(&request, RemoveScope::Sandbox).await
    }

    /// Removes all that was made for a session whose creation failed. Errors are ignored, because
    /// they would hide the one that made the creation fail.
    pub async fn roll_back_creation(&self, request: &SandboxRequest) {
        let Ok(provider) = self.providers.select(request) else { return };
        provider.remove(request, RemoveScope::Sandbox).await.ok();
        self.local.destroy_session(request.reference.as_str()).await.ok();
        provider.remove(request, RemoveScope::Files).await.ok();
    }

    async fn find(&self, reference: &str) -> Option<FoundSandbox> {
        let reference: SessionRef = reference.parse().ok()?;
        self.providers.find(Selector::Session(&reference)).await.pop()
    }

    async fn restart(self, request: SandboxRequest, policy: WakePolicy) -> Result<()> {
        let session = self.local.get_session(request.reference.as_str()).await?;
        if !policy.allows(&session) {
            return Err(sandbox_gone());
        }
        self.providers.select(&request)?.ensure(&request).await?;
        Ok(())
    }
}

/// Connects with a client whose calls fail with [`SANDBOX_GONE`] once the sandbox has gone.
async fn connect_once(endpoint: Endpoint) -> Option<Client> {
    let builder = Client::builder(endpoint.address, endpoint.token);
    builder.on_unreachable(|| async { Err(sandbox_gone()) }).connect().await.ok()
}

fn sandbox_gone() -> Error {
    let fix = "`agentd session inspect` shows its state. Run the command again.";
    Error::new(SANDBOX_GONE, "the session's container went away during the call", fix)
}
