//! The HTTP proxy that is the only way out of a sandbox with a list of allowed hosts.
//!
//! It runs outside the sandbox. It resolves a name only if the name is listed, so that DNS
//! queries cannot leak data. It connects to exactly the addresses that it has checked, and does not
//! resolve the name again.

mod allow_list;
mod public;
mod request;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub(crate) use self::allow_list::AllowList;
use self::allow_list::NetworkHost;
use self::request::ProxyRequest;

const MAX_CONNECTIONS: usize = 256;
const MAX_REFUSALS_PER_SECOND: u32 = 100;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause after `accept` fails, as it does when descriptors run out.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// A connection that the policy does not allow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RefusedConnection {
    /// The name or address that was asked for. It holds only the characters of a host name.
    pub host: String,
    /// The port.
    pub port: u16,
    /// Why it was refused.
    pub reason: String,
}

impl fmt::Display for RefusedConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "refused a connection to {} port {}: {}", self.host, self.port, self.reason)
    }
}

type Resolver = fn(&str, u16) -> io::Result<Vec<SocketAddr>>;

/// Serves `listener` on new threads until the process ends.
pub(crate) fn serve(
    listener: TcpListener,
    hosts: AllowList,
    on_refused: impl Fn(RefusedConnection) + Send + Sync + 'static,
) -> io::Result<()> {
    serve_with_resolver(
        listener,
        hosts,
        |name, port| Ok((name, port).to_socket_addrs()?.collect()),
        on_refused,
    )
}

fn serve_with_resolver(
    listener: TcpListener,
    hosts: AllowList,
    resolve: Resolver,
    on_refused: impl Fn(RefusedConnection) + Send + Sync + 'static,
) -> io::Result<()> {
    let rate_limiter = Mutex::new(RefusalRateLimiter::new());
    let proxy = Arc::new(Proxy { hosts, resolve, on_refused: Box::new(on_refused), rate_limiter });
    let accept_all = move || {
        for client in listener.incoming() {
            match client {
                Ok(client) if Arc::strong_count(&proxy) > MAX_CONNECTIONS => {
                    let text =
                        format!("{MAX_CONNECTIONS} connections are open, which is the limit");
                    respond(&client, "503 Service Unavailable", &text);
                }
                Ok(client) => {
                    let proxy = proxy.clone();
                    // If no thread can be started, the client's connection is simply closed.
                    drop(thread::Builder::new().spawn(move || proxy.handle(&client)));
                }
                Err(_) => thread::sleep(ACCEPT_RETRY_DELAY),
            }
        }
    };
    thread::Builder::new().name("egress".into()).spawn(accept_all).map(drop)
}

struct Proxy {
    hosts: AllowList,
    resolve: Resolver,
    on_refused: Box<dyn Fn(RefusedConnection) + Send + Sync>,
    rate_limiter: Mutex<RefusalRateLimiter>,
}

/// Keeps a loop of refused connections from flooding the log.
struct RefusalRateLimiter {
    /// The start of the current one-second window.
    window_start: Instant,
    reported_in_window: u32,
    suppressed: u64,
}

impl RefusalRateLimiter {
    fn new() -> Self {
        Self { window_start: Instant::now(), reported_in_window: 0, suppressed: 0 }
    }

    /// Counts a refusal. Returns `None` if it must be suppressed, and otherwise the number that were
    /// suppressed since the last one was reported.
    fn admit(&mut self) -> Option<u64> {
        if self.window_start.elapsed() >= Duration::from_secs(1) {
            self.window_start = Instant::now();
            self.reported_in_window = 0;
        }
        if self.reported_in_window >= MAX_REFUSALS_PER_SECOND {
            self.suppressed += 1;
            return None;
        }
        self.reported_in_window += 1;
        Some(std::mem::take(&mut self.suppressed))
    }
}

enum ConnectError {
    /// The policy does not allow the connection, for this reason.
    Refused(String),
    /// The policy allows it, but the name did not resolve or the server did not answer.
    Unreachable(io::Error),
}

impl Proxy {
    fn handle(&self, mut client: &TcpStream) -> io::Result<()> {
        client.set_read_timeout(Some(REQUEST_TIMEOUT))?;
        let ProxyRequest { host, port, is_tunnel, initial_bytes } = match ProxyRequest::read(client)
        {
            Ok(request) => request,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                let text =
                    format!("the request paused for {REQUEST_TIMEOUT:?}, which is the limit");
                respond(client, "408 Request Timeout", &text);
                return Ok(());
            }
            Err(error) => {
                respond(client, "400 Bad Request", &error.to_string());
                return Ok(());
            }
        };
        client.set_read_timeout(None)?;
        match self.connect(&host, port) {
            Ok(mut server) => {
                if is_tunnel {
                    client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
                }
                server.write_all(&initial_bytes)?;
                return relay(client, &server);
            }
            Err(ConnectError::Unreachable(error)) => {
                respond(client, "502 Bad Gateway", &format!("cannot reach {host}: {error}"));
            }
            Err(ConnectError::Refused(reason)) => {
                let refusal = RefusedConnection { host: host.to_string(), port, reason };
                let text = format!("the sandbox {refusal}");
                self.report(refusal);
                respond(client, "403 Forbidden", &text);
            }
        }
        Ok(())
    }

    fn connect(&self, host: &NetworkHost, port: u16) -> Result<TcpStream, ConnectError> {
        if !self.hosts.allows(host, port) {
            return Err(ConnectError::Refused("it is not an allowed host".into()));
        }
        let found = match host {
            NetworkHost::Address(address) => vec![SocketAddr::new(*address, port)],
            NetworkHost::Name(name) => {
                (self.resolve)(name, port).map_err(ConnectError::Unreachable)?
            }
        };
        let mut outcome = match found.first() {
            None => Err(ConnectError::Unreachable(io::Error::other("it has no address"))),
            Some(first) => Err(ConnectError::Refused(format!(
                "it leads to {}, which is not public and not an allowed host",
                first.ip()
            ))),
        };
        for address in found.iter().filter(|address| self.hosts.allows_resolved(host, address)) {
            outcome = TcpStream::connect_timeout(address, CONNECT_TIMEOUT)
                .map_err(ConnectError::Unreachable);
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    fn report(&self, mut refusal: RefusedConnection) {
        let Some(suppressed) = self.rate_limiter.lock().admit() else { return };
        if suppressed > 0 {
            refusal.reason += &format!(" ({suppressed} earlier refusals came too fast to report)");
        }
        (self.on_refused)(refusal);
    }
}

fn respond(mut client: &TcpStream, status: &str, text: &str) {
    let length = text.len() + 1;
    let headers =
        format!("Content-Type: text/plain\r\nContent-Length: {length}\r\nConnection: close");
    // A client that has left needs no answer.
    client.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{text}\n").as_bytes()).ok();
}

/// Copies data in both directions until both have ended.
fn relay(client: &TcpStream, server: &TcpStream) -> io::Result<()> {
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        let copied = to.set_nodelay(true).and_then(|()| io::copy(&mut from, &mut to));
        // The end of the input is passed on. An error also ends the other direction.
        to.shutdown(if copied.is_ok() { Shutdown::Write } else { Shutdown::Both }).ok();
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || copy(client, server))?;
        copy(server, client);
        Ok(())
    })
}
