//! The proxy as its owner sees it, and the thread that accepts its connections.

use std::{
    io::{self, Write},
    net::TcpListener,
    sync::{Arc, OnceLock},
    thread,
    time::Duration,
};

use tokio::{
    runtime,
    sync::{Semaphore, watch},
    time::sleep,
};

use crate::{
    authority::Authority,
    connect::Connector,
    connection::{Connection, Shared},
    events::{ProxyEvent, Reporter},
    forward::Forwarder,
    host::Endpoint,
    rules::{ProxySettings, Rules},
};

const MAX_CONNECTIONS: usize = 1024;
/// Each of these threads resolves one name at a time.
const MAX_RESOLVER_THREADS: usize = 16;
/// The pause after `accept` fails, as it does when descriptors run out.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// A socket on which the sandbox reaches the proxy.
pub struct Listener {
    pub socket: TcpListener,
    /// If this is set, the socket stands in for this port of the host's `localhost`. Otherwise it takes
    /// requests for any host.
    pub forwarded_port: Option<u16>,
}

/// One sandbox's proxy. It allows nothing until it is configured. Clones share it.
#[derive(Clone)]
pub struct Proxy {
    rules: watch::Sender<Arc<Rules>>,
    reporter: Arc<Reporter>,
    authority: Arc<OnceLock<Authority>>,
}

impl Proxy {
    /// This starts no thread, so the caller may still fork.
    pub fn new(on_event: impl Fn(ProxyEvent) + Send + Sync + 'static) -> Self {
        let rules = watch::Sender::new(Rules::allowing_nothing().into());
        Self { rules, reporter: Reporter::new(on_event).into(), authority: Arc::default() }
    }

    /// Replaces the rules, and ends the connections that they forbid. Once there has been a secret, this
    /// returns the certificate of the proxy's CA, in DER.
    pub fn configure(&self, settings: ProxySettings) -> Result<Option<Vec<u8>>, String> {
        if !settings.secrets.is_empty() && self.authority.get().is_none() {
            let authority =
                Authority::generate().map_err(|error| format!("cannot make a CA: {error}"))?;
            self.authority.get_or_init(|| authority);
        }
        self.rules.send_replace(Rules::new(settings)?.into());
        Ok(self.authority.get().map(|authority| authority.certificate().to_vec()))
    }

    pub fn allows(&self, endpoint: &Endpoint) -> bool {
        self.rules.borrow().allows(endpoint)
    }

    /// Reports a connection that was made around the proxy.
    pub fn report_reached(&self, endpoint: &Endpoint) {
        self.reporter.reached(endpoint);
    }

    /// Reports a connection that was refused before it could come here.
    pub fn report_refused(&self, endpoint: &Endpoint, reason: String) {
        self.reporter.refused(endpoint, reason);
    }

    /// Serves the listeners on a new thread, until the process ends.
    pub fn serve(&self, listeners: Vec<Listener>) -> io::Result<()> {
        let runtime = runtime::Builder::new_current_thread()
            .enable_io()
            .enable_time()
            .max_blocking_threads(MAX_RESOLVER_THREADS)
            .build()?;
        let connector = Connector::new(self.rules.subscribe(), self.reporter.clone());
        let forwarder = Forwarder::new(connector.clone());
        let shared = Arc::new(Shared { connector, forwarder, authority: self.authority.clone() });
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        for Listener { socket, forwarded_port } in listeners {
            socket.set_nonblocking(true)?;
            let _context = runtime.enter();
            let socket = tokio::net::TcpListener::from_std(socket)?;
            runtime.spawn(accept_all(socket, forwarded_port, shared.clone(), permits.clone()));
        }
        // The thread keeps the sender, since a closed channel would look like a change of the rules.
        let proxy = self.clone();
        let run = move || {
            let _proxy = proxy;
            runtime.block_on(std::future::pending::<()>());
        };
        thread::Builder::new().name("egress".into()).spawn(run).map(drop)
    }
}

async fn accept_all(
    socket: tokio::net::TcpListener,
    forwarded_port: Option<u16>,
    shared: Arc<Shared>,
    permits: Arc<Semaphore>,
) {
    loop {
        let Ok((client, _)) = socket.accept().await else {
            sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        let Ok(permit) = permits.clone().try_acquire_owned() else {
            let text = format!("{MAX_CONNECTIONS} connections are open, which is the limit\n");
            let response = format!(
                "HTTP/1.1 503 Service Unavailable\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{text}",
                text.len()
            );
            // A client that has left needs no answer.
            client.into_std().and_then(|mut client| client.write_all(response.as_bytes())).ok();
            continue;
        };
        client.set_nodelay(true).ok();
        let connection = Connection::new(shared.clone(), permit);
        // A connection that fails is closed, which is all that its client can be told by then.
        match forwarded_port {
            Some(port) => {
                tokio::spawn(connection.serve_forwarded(client, Endpoint::localhost(port)))
            }
            None => tokio::spawn(connection.serve_proxy_requests(client)),
        };
    }
}
