//! The HTTP proxy that is the only way out of a sandbox with a list of allowed hosts.
//!
//! It runs outside the sandbox. It resolves a name only if the name is listed, so that DNS carries
//! nothing out, and connects to the very addresses that it has checked.

mod allow_list;
mod public;
mod request;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use serde::{Deserialize, Serialize};

pub(crate) use self::allow_list::AllowList;
use self::allow_list::Host;
use self::request::Request;

const MAX_CONNECTIONS: usize = 256;
const MAX_REFUSALS_PER_SECOND: u32 = 100;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause after `accept` fails, as it does when descriptors run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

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

/// Serves `listener` on threads of its own until the process ends.
pub(crate) fn serve(
    listener: TcpListener,
    hosts: AllowList,
    refused: impl Fn(RefusedConnection) + Send + Sync + 'static,
) -> io::Result<()> {
    serve_with(listener, hosts, |name, port| Ok((name, port).to_socket_addrs()?.collect()), refused)
}

fn serve_with(
    listener: TcpListener,
    hosts: AllowList,
    resolve: Resolver,
    refused: impl Fn(RefusedConnection) + Send + Sync + 'static,
) -> io::Result<()> {
    let pace = Mutex::new(Pace { second: Instant::now(), reported: 0, unreported: 0 });
    let proxy = Arc::new(Proxy { hosts, resolve, refused: Box::new(refused), pace });
    let accept_all = move || {
        for client in listener.incoming() {
            match client {
                Ok(client) if Arc::strong_count(&proxy) > MAX_CONNECTIONS => {
                    let text =
                        format!("{MAX_CONNECTIONS} connections are open, which is the limit");
                    answer(&client, "503 Service Unavailable", &text);
                }
                Ok(client) => {
                    let proxy = proxy.clone();
                    // Without a thread the client is dropped, which is all that can be done for it.
                    drop(thread::Builder::new().spawn(move || proxy.handle(&client)));
                }
                Err(_) => thread::sleep(ACCEPT_PAUSE),
            }
        }
    };
    thread::Builder::new().name("egress".into()).spawn(accept_all).map(drop)
}

struct Proxy {
    hosts: AllowList,
    resolve: Resolver,
    refused: Box<dyn Fn(RefusedConnection) + Send + Sync>,
    pace: Mutex<Pace>,
}

/// Keeps a loop of refused connections from flooding the log.
struct Pace {
    second: Instant,
    reported: u32,
    unreported: u64,
}

enum NoWay {
    Refused(String),
    Unreachable(io::Error),
}

impl Proxy {
    fn handle(&self, mut client: &TcpStream) -> io::Result<()> {
        client.set_read_timeout(Some(REQUEST_TIMEOUT))?;
        let Request { host, port, is_tunnel, forward } = match Request::read(client) {
            Ok(request) => request,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                let text =
                    format!("the request paused for {REQUEST_TIMEOUT:?}, which is the limit");
                answer(client, "408 Request Timeout", &text);
                return Ok(());
            }
            Err(error) => {
                answer(client, "400 Bad Request", &error.to_string());
                return Ok(());
            }
        };
        client.set_read_timeout(None)?;
        match self.connect(&host, port) {
            Ok(mut server) => {
                if is_tunnel {
                    client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
                }
                server.write_all(&forward)?;
                return relay(client, &server);
            }
            Err(NoWay::Unreachable(error)) => {
                answer(client, "502 Bad Gateway", &format!("cannot reach {host}: {error}"));
            }
            Err(NoWay::Refused(reason)) => {
                let refusal = RefusedConnection { host: host.to_string(), port, reason };
                let text = format!("the sandbox {refusal}");
                self.report(refusal);
                answer(client, "403 Forbidden", &text);
            }
        }
        Ok(())
    }

    fn connect(&self, host: &Host, port: u16) -> Result<TcpStream, NoWay> {
        if !self.hosts.lists(host, port) {
            return Err(NoWay::Refused("it is not an allowed host".into()));
        }
        let found = match host {
            Host::Address(address) => vec![SocketAddr::new(*address, port)],
            Host::Name(name) => (self.resolve)(name, port).map_err(NoWay::Unreachable)?,
        };
        let mut outcome = match found.first() {
            None => Err(NoWay::Unreachable(io::Error::other("it has no address"))),
            Some(first) => Err(NoWay::Refused(format!(
                "it leads to {}, which is not public and not an allowed host",
                first.ip()
            ))),
        };
        for address in found.iter().filter(|address| self.hosts.may_lead_to(host, address)) {
            outcome =
                TcpStream::connect_timeout(address, CONNECT_TIMEOUT).map_err(NoWay::Unreachable);
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    fn report(&self, mut refusal: RefusedConnection) {
        let mut pace = self.pace.lock().unwrap_or_else(PoisonError::into_inner);
        if pace.second.elapsed() >= Duration::from_secs(1) {
            (pace.second, pace.reported) = (Instant::now(), 0);
        }
        if pace.reported >= MAX_REFUSALS_PER_SECOND {
            pace.unreported += 1;
            return;
        }
        pace.reported += 1;
        if let count @ 1.. = std::mem::take(&mut pace.unreported) {
            refusal.reason += &format!(" ({count} earlier refusals came too fast to report)");
        }
        drop(pace);
        (self.refused)(refusal);
    }
}

fn answer(mut client: &TcpStream, status: &str, text: &str) {
    let length = text.len() + 1;
    let headers =
        format!("Content-Type: text/plain\r\nContent-Length: {length}\r\nConnection: close");
    // A client that has left needs no answer.
    client.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{text}\n").as_bytes()).ok();
}

/// Copies both ways until both have ended.
fn relay(client: &TcpStream, server: &TcpStream) -> io::Result<()> {
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        let copied = to.set_nodelay(true).and_then(|()| io::copy(&mut from, &mut to));
        // An end of input is passed on. A failure also ends the other direction.
        to.shutdown(if copied.is_ok() { Shutdown::Write } else { Shutdown::Both }).ok();
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || copy(client, server))?;
        copy(server, client);
        Ok(())
    })
}
