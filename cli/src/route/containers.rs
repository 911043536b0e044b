//! Takes a command to its session's container, and starts one only for a command that may wake it.

use std::{path::PathBuf, time::Duration};

use agentd_client::{
    Client, Error, Token,
    v1::{Mode, Sandbox, Session, SessionFilter, State},
};
use futures_util::{StreamExt, stream};
use tokio::{fs, time::timeout};

use super::reference::is_whole;
use crate::{
    CliError,
    provider::{Container, SandboxDirectory},
};

/// The code of a call that found the container gone, and was not one to start another.
pub const GONE: &str = "SANDBOX_GONE";
/// How long a container has to add to a list. After that the store's word stands.
const LIST_TIMEOUT: Duration = Duration::from_secs(2);
/// How many containers are asked at once.
const CONCURRENCY: usize = 16;
/// How long a container has to destroy its session, before it is killed.
const DESTROY_TIMEOUT: Duration = Duration::from_secs(10);

/// What a command may wake.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wakes {
    Sleeping,
    ExitedToo,
}

impl Wakes {
    pub fn allows(self, session: &Session) -> bool {
        session.mode() == Mode::Rpc && (session.state() != State::Exited || self == Self::ExitedToo)
    }
}

/// The local daemon, and the containers of its state directory.
#[derive(Clone)]
pub struct Containers {
    pub local: Client,
    pub state_dir: PathBuf,
}

impl Containers {
    pub fn container(&self, reference: &str, sandbox: Sandbox) -> Result<Container, CliError> {
        if !is_whole(reference) {
            return Err(CliError::invalid(format!("{reference:?} is no reference"), "Check it."));
        }
        Container::new(&self.state_dir, reference, sandbox, self.local.daemon().clone())
    }

    pub async fn listens(&self, reference: &str) -> bool {
        is_whole(reference)
            && crate::provider::listens(&SandboxDirectory::new(&self.state_dir, reference)).await
    }

    /// The session's container, if one runs. This client never starts another.
    pub async fn running(&self, reference: &str) -> Option<Client> {
        if !self.listens(reference).await {
            return None;
        }
        let directory = SandboxDirectory::new(&self.state_dir, reference);
        let token = fs::read_to_string(directory.path().join("token")).await.ok()?;
        let client =
            Client::builder(crate::provider::address(&directory), Token::new(&token).ok()?);
        client.on_unreachable(|| async { Err(gone()) }).connect().await.ok()
    }

    /// The same, unless it is on its way in or out and the store has all that there is.
    pub async fn holding(&self, reference: &str) -> Option<Client> {
        let client = self.running(reference).await?;
        let is_free = client.get_session(reference).await.map_or(true, |it| it.owner.is_empty());
        (!is_free).then_some(client)
    }

    /// A client of a running container, which starts another whenever that one has gone.
    pub async fn waking(
        &self,
        container: Container,
        reference: &str,
        wakes: Wakes,
    ) -> Result<Client, CliError> {
        let client = Client::builder(
            crate::provider::address(&container.directory),
            container.token().await?,
        );
        let (local, reference) = (self.local.clone(), reference.to_owned());
        let restart = move || {
            let (local, reference, container) =
                (local.clone(), reference.clone(), container.clone());
            async move {
                if !wakes.allows(&local.get_session(&reference).await?) {
                    return Err(gone());
                }
                container.ensure_running().await.map_err(CliError::into_error)
            }
        };
        Ok(client.on_unreachable(restart).connect().await?)
    }

    /// Lets each running container speak for its session, since the store lags behind it.
    pub async fn correct(&self, sessions: &mut Vec<Session>, filter: &SessionFilter) {
        let Ok(mut entries) = fs::read_dir(SandboxDirectory::parent(&self.state_dir)).await else {
            return;
        };
        let mut references = Vec::new();
        while let Ok(Some(entry)) = entries.next_entry().await {
            let name = entry.file_name().into_string().ok();
            references.extend(name.filter(|name| name.starts_with(&filter.prefix)));
        }
        let ask = async |reference: String| {
            let filter = SessionFilter { prefix: reference.clone(), ..filter.clone() };
            let found = self.running(&reference).await?.find_sessions(filter).await.ok()?;
            Some((reference, found))
        };
        let mut answers = stream::iter(references)
            .map(|reference| timeout(LIST_TIMEOUT, ask(reference)))
            .buffer_unordered(CONCURRENCY);
        while let Some(answer) = answers.next().await {
            let Ok(Some((reference, found))) = answer else { continue };
            sessions.retain(|session| session.r#ref != reference);
            sessions.extend(found.into_iter().filter(|session| session.r#ref == reference));
        }
    }

    /// Ends a session's container, so that the local daemon can destroy the rest.
    pub async fn vacate(&self, reference: &str) -> Result<(), CliError> {
        let directory = SandboxDirectory::new(&self.state_dir, reference);
        if !is_whole(reference) || !fs::try_exists(directory.path()).await.unwrap_or(false) {
            return Ok(());
        }
        let sandbox = self.local.get_session(reference).await.ok().and_then(|it| it.sandbox);
        // Its own daemon goes first, because it tells those who are attached.
        let destroy =
            async { self.running(reference).await?.destroy_session(reference).await.ok() };
        timeout(DESTROY_TIMEOUT, destroy).await.ok();
        match sandbox {
            Some(sandbox) => self.container(reference, sandbox)?.remove().await,
            None => Ok(()),
        }
    }
}

fn gone() -> Error {
    let fix = "`agentd session inspect` shows its state. Run the command again.";
    Error::new(GONE, "the session's container went away during the call", fix)
}
