//! An HTTP proxy that holds requests back, so that they reach their server late.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use crate::wait::Monitor;

/// A client sends a request only after the previous response, so each request is at the start of a
/// read.
const REQUEST_STARTS: [&str; 5] = ["GET /", "HEAD /", "PUT /", "POST /", "DELETE /"];

#[derive(Default)]
struct ProxyState {
    /// The requests that have arrived, held or not.
    arrived: usize,
    /// The number of the first request to hold.
    holds_from: Option<usize>,
    /// How many more reads of at least `large_read` bytes never reach the server.
    reads_to_swallow: usize,
    large_read: u64,
    holds_large_reads: bool,
    /// How many large reads have been held.
    held_reads: usize,
    stopped: bool,
}

/// A proxy on a loopback port, in front of an HTTP server. It stops accepting when dropped.
pub struct HoldingProxy {
    /// Where it listens.
    pub address: SocketAddr,
    state: Arc<Monitor<ProxyState>>,
}

impl HoldingProxy {
    /// Starts a proxy in front of `server`. At first it holds no request.
    pub fn start(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("listen on loopback");
        let address = listener.local_addr().expect("a bound address");
        let state = Monitor::<ProxyState>::shared();
        let proxy = Self { address, state: state.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.get().stopped) {
                let state = state.clone();
                thread::spawn(move || forward_connection(&client, server, &state));
            }
        });
        proxy
    }

    /// Lets `count` more requests pass, and holds all that follow.
    pub fn hold_after(&self, count: usize) {
        self.state.update(|state| state.holds_from = Some(state.arrived + count));
    }

    /// Lets the oldest request that is held pass.
    pub fn pass_one(&self) {
        self.state.update(|state| state.holds_from = state.holds_from.map(|first| first + 1));
    }

    /// Leaves the next `count` requests for a range of at least `bytes` without an answer.
    pub fn swallow_reads_over(&self, bytes: u64, count: usize) {
        self.state.update(|state| {
            state.large_read = bytes;
            state.reads_to_swallow = count;
        });
    }

    /// Holds each request for a range of at least `bytes`, and lets all others pass.
    pub fn hold_reads_over(&self, bytes: u64) {
        self.state.update(|state| {
            state.large_read = bytes;
            state.holds_large_reads = true;
            state.held_reads = 0;
        });
    }

    /// Whether a request is waiting.
    pub fn is_holding(&self) -> bool {
        let state = self.state.get();
        state.holds_from.is_some_and(|first| state.arrived > first)
            || (state.holds_large_reads && state.held_reads > 0)
    }

    /// Lets every request pass, the waiting ones too.
    pub fn release(&self) {
        self.state.update(|state| {
            state.holds_from = None;
            state.holds_large_reads = false;
        });
    }
}

impl Drop for HoldingProxy {
    fn drop(&mut self) {
        self.release();
        self.state.update(|state| state.stopped = true);
        // Wakes the thread that accepts, so that it sees the flag.
        drop(TcpStream::connect(self.address));
    }
}

fn forward_connection(
    client: &TcpStream,
    server: SocketAddr,
    state: &Monitor<ProxyState>,
) -> io::Result<()> {
    let server = &TcpStream::connect(server)?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(|| {
            let _ = io::copy(&mut { server }, &mut { client });
            client.shutdown(Shutdown::Both)
        });
        let _ = pass_requests(client, server, state);
        server.shutdown(Shutdown::Write)
    })
}

fn pass_requests(
    mut from: &TcpStream,
    mut to: &TcpStream,
    state: &Monitor<ProxyState>,
) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    while let count @ 1.. = from.read(&mut buffer)? {
        let bytes = &buffer[..count];
        if REQUEST_STARTS.iter().any(|start| bytes.starts_with(start.as_bytes())) {
            if should_swallow(bytes, &mut state.get()) {
                continue;
            }
            let is_large = is_large_read(bytes, state.get().large_read);
            let mut number = 0;
            state.update(|state| {
                number = state.arrived;
                state.arrived += 1;
                state.held_reads += usize::from(is_large);
            });
            let may_pass = |state: &ProxyState| {
                state.holds_from.is_none_or(|first| number < first)
                    && !(is_large && state.holds_large_reads)
            };
            drop(state.when(may_pass).ok_or(io::ErrorKind::TimedOut)?);
        }
        to.write_all(bytes)?;
    }
    Ok(())
}

fn is_large_read(request: &[u8], min_bytes: u64) -> bool {
    let length = || {
        let text = String::from_utf8_lossy(request);
        let range = text.lines().find_map(|line| line.strip_prefix("range: bytes="))?;
        let (first, last) = range.split_once('-')?;
        // A whole record or manifest is asked for from its start, with a range as large as it may be.
        let first = first.parse::<u64>().ok().filter(|first| *first > 0)?;
        Some(last.parse::<u64>().ok()? - first)
    };
    length().is_some_and(|length| length >= min_bytes)
}

fn should_swallow(request: &[u8], state: &mut ProxyState) -> bool {
    let swallows = state.reads_to_swallow > 0 && is_large_read(request, state.large_read);
    state.reads_to_swallow -= usize::from(swallows);
    swallows
}
