//! Makes a client, and checks that what it reached is a daemon that takes its token.

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use agentd_proto::MAX_MESSAGE_BYTES;
use futures_util::future::BoxFuture;
use tokio::time::timeout;
use tonic::{service::interceptor::InterceptedService, transport::Channel};

use crate::{
    Address, Error, Token,
    error::Origin,
    retry::Backoff,
    tls::TlsFiles,
    token::Authorize,
    transport,
    v1::{
        GetDaemonRequest, GetDaemonResponse, agent_service_client::AgentServiceClient,
        checkpoint_service_client::CheckpointServiceClient,
        daemon_service_client::DaemonServiceClient, exec_service_client::ExecServiceClient,
        file_service_client::FileServiceClient, git_service_client::GitServiceClient,
        session_service_client::SessionServiceClient,
    },
};

const DEFAULT_PATIENCE: Duration = Duration::from_secs(30);
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);

type Authorized = InterceptedService<Channel, Authorize>;
type Starter = Arc<dyn Fn() -> BoxFuture<'static, Result<(), Error>> + Send + Sync>;

/// A connection to one daemon. Clones share it.
#[derive(Clone)]
pub struct Client {
    channel: Authorized,
    daemon: Arc<GetDaemonResponse>,
    pub(crate) address: Address,
    pub(crate) patience: Duration,
    pub(crate) starter: Option<Starter>,
}

/// The settings of a [`Client`] that is not connected yet.
#[must_use]
pub struct ClientBuilder {
    pub(crate) address: Address,
    token: Token,
    pub(crate) tls: TlsFiles,
    patience: Duration,
    starter: Option<Starter>,
}

impl ClientBuilder {
    /// How long a call or an attachment is retried before it fails. The default is 30 seconds.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// For an `https://` address, trusts the CAs in this PEM file and not the system's.
    pub fn tls_ca(mut self, file: impl Into<PathBuf>) -> Self {
        self.tls.ca = Some(file.into());
        self
    }

    /// For an `https://` address, shows the certificate in one PEM file, whose key is in the other.
    /// They are read again for each connection.
    pub fn tls_client_cert(mut self, cert: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.tls.identity = Some((cert.into(), key.into()));
        self
    }

    /// Runs `start` whenever nothing listens at the address, so that it can start a daemon there.
    /// An error from it ends the call.
    pub fn on_unreachable<F>(self, start: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        Self { starter: Some(Arc::new(move || Box::pin(start()))), ..self }
    }

    /// Connects. Without [`Self::on_unreachable`], a daemon that is not there is not waited for.
    pub async fn connect(self) -> Result<Client, Error> {
        let Self { address, token, tls, patience, starter } = self;
        if matches!(address, Address::Tcp { .. }) && tls != TlsFiles::default() {
            let message = format!("there are TLS settings, but {address} is a plaintext address");
            return Err(Error::new("INVALID_ARGUMENT", message, format!("Use https://{address}.")));
        }
        let channel = InterceptedService::new(transport::channel(&address, tls), Authorize(token));
        let mut client = Client { channel, daemon: Arc::default(), address, patience, starter };
        client.daemon = Arc::new(client.first_greeting().await?);
        Ok(client)
    }
}

impl Client {
    /// Connects with the default settings.
    pub async fn connect(address: Address, token: Token) -> Result<Self, Error> {
        Self::builder(address, token).connect().await
    }

    /// Starts from the default settings.
    pub fn builder(address: Address, token: Token) -> ClientBuilder {
        ClientBuilder {
            address,
            token,
            tls: TlsFiles::default(),
            patience: DEFAULT_PATIENCE,
            starter: None,
        }
    }

    /// Where this client connects.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// How the daemon described itself when this client first connected.
    pub fn daemon(&self) -> &GetDaemonResponse {
        &self.daemon
    }

    async fn first_greeting(&self) -> Result<GetDaemonResponse, Error> {
        let mut backoff = Backoff::new(self.patience);
        loop {
            let error = match self.greet().await {
                Ok(daemon) => return Ok(daemon),
                Err(error) => error,
            };
            if error.origin == Origin::Foreign {
                return Err(Error::not_agentd(&self.address, error.message()));
            }
            if error.is_transport() && self.starter.is_none() {
                let listens = error.origin == Origin::Dropped && self.address.probe().await.is_ok();
                let cause = "it accepts connections but gives no gRPC reply";
                return Err(if listens { Error::not_agentd(&self.address, cause) } else { error });
            }
            self.prepare_retry(&mut backoff, &error).await?;
        }
    }

    /// Asks the daemon to describe itself, once and with a deadline.
    pub async fn greet(&self) -> Result<GetDaemonResponse, Error> {
        match timeout(GREETING_TIMEOUT, self.daemons().get_daemon(GetDaemonRequest {})).await {
            Ok(Ok(reply)) => Ok(reply.into_inner()),
            Ok(Err(status)) => Err(Error::from_status(&self.address, &status)),
            Err(_) => Err(Error::unreachable(&self.address, Origin::Dropped, "it does not answer")),
        }
    }

    pub(crate) fn agents(&self) -> AgentServiceClient<Authorized> {
        AgentServiceClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub(crate) fn execs(&self) -> ExecServiceClient<Authorized> {
        ExecServiceClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub(crate) fn git(&self) -> GitServiceClient<Authorized> {
        GitServiceClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub(crate) fn daemons(&self) -> DaemonServiceClient<Authorized> {
        DaemonServiceClient::new(self.channel.clone())
    }

    pub(crate) fn sessions(&self) -> SessionServiceClient<Authorized> {
        SessionServiceClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub(crate) fn checkpoints(&self) -> CheckpointServiceClient<Authorized> {
        CheckpointServiceClient::new(self.channel.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub(crate) fn files(&self) -> FileServiceClient<Authorized> {
        FileServiceClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// Takes a field that the API says is always set.
    pub(crate) fn required<T>(&self, field: Option<T>) -> Result<T, Error> {
        field.ok_or_else(|| Error::not_agentd(&self.address, "its reply is empty"))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("address", &self.address).finish_non_exhaustive()
    }
}
