//! A TCP proxy that drops connections at chosen points, as a bad network would.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use crate::wait::Monitor;

#[derive(Default)]
struct ProxyState {
    /// How many more bytes to pass before each cut.
    allowances: VecDeque<usize>,
    stopped: bool,
    silent: bool,
}

impl ProxyState {
    /// How many of `count` bytes may pass, if the connection is to be cut after them.
    fn cut_within(&mut self, count: usize) -> Option<usize> {
        let allowance = self.allowances.front_mut()?;
        if *allowance <= count {
            return self.allowances.pop_front();
        }
        *allowance -= count;
        None
    }
}

/// A proxy on a loopback port, in front of a daemon. It stops accepting when dropped.
pub struct FlakyProxy {
    /// Where it listens, as `HOST:PORT`.
    pub address: String,
    state: Arc<Monitor<ProxyState>>,
}

impl FlakyProxy {
    /// Starts a proxy in front of `target`. For each number in `allowances`, it passes on that many
    /// bytes from `target` and then cuts the connection.
    pub fn cutting_after(allowances: &[usize], target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("listen on loopback");
        let address = listener.local_addr().expect("a bound address").to_string();
        let state = Monitor::<ProxyState>::shared();
        state.update(|state| state.allowances.extend(allowances));

        let proxy = Self { address, state: state.clone() };
        let target = target.to_owned();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.get().stopped) {
                let state = state.clone();
                let target = target.clone();
                thread::spawn(move || forward_connection(&client, &target, &state));
            }
        });
        proxy
    }

    /// Stops sending to the clients, and does not tell the daemon when they disconnect. This is
    /// what happens when a cable is pulled.
    pub fn go_silent(&self) {
        self.state.update(|state| state.silent = true);
    }

    /// Whether every cut has been made.
    pub fn made_every_cut(&self) -> bool {
        self.state.get().allowances.is_empty()
    }
}

impl Drop for FlakyProxy {
    fn drop(&mut self) {
        self.state.update(|state| state.stopped = true);
        // Wakes the thread that accepts, so that it sees the flag.
        drop(TcpStream::connect(&self.address));
    }
}

fn forward_connection(
    client: &TcpStream,
    target: &str,
    state: &Monitor<ProxyState>,
) -> io::Result<()> {
    let daemon = &TcpStream::connect(target)?;
    // However one direction ends, both sides are closed, which ends the other.
    let hang_up = |_: io::Result<()>| {
        drop(state.when_untimed(|state| !state.silent || state.stopped));
        let _ = client.shutdown(Shutdown::Both);
        let _ = daemon.shutdown(Shutdown::Both);
    };
    thread::scope(|scope| {
        scope.spawn(|| hang_up(io::copy(&mut { client }, &mut { daemon }).map(drop)));
        hang_up(copy_until_cut(daemon, client, state));
    });
    Ok(())
}

fn copy_until_cut(
    mut from: &TcpStream,
    mut to: &TcpStream,
    state: &Monitor<ProxyState>,
) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    while let count @ 1.. = from.read(&mut buffer)? {
        if state.get().silent {
            break;
        }
        let cut = state.get().cut_within(count);
        to.write_all(&buffer[..cut.unwrap_or(count)])?;
        if cut.is_some() {
            break;
        }
    }
    Ok(())
}
