//! A TCP relay that drops connections at chosen points, as a bad network would.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use crate::wait::Watched;

#[derive(Default)]
struct State {
    /// How many more bytes to pass before each cut.
    allowances: VecDeque<usize>,
    stopped: bool,
    silent: bool,
}

impl State {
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

/// A loopback port that leads to a daemon. It stops accepting when dropped.
pub struct Relay {
    /// Where it listens, as `HOST:PORT`.
    pub address: String,
    state: Arc<Watched<State>>,
}

impl Relay {
    /// Starts a relay to `target`. It cuts the connection each time that `target` has sent the next
    /// of these numbers of bytes.
    pub fn cutting_after(allowances: &[usize], target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("listen on loopback");
        let address = listener.local_addr().expect("a bound address").to_string();
        let state = Watched::<State>::shared();
        state.update(|state| state.allowances.extend(allowances));

        let relay = Self { address, state: state.clone() };
        let target = target.to_owned();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.get().stopped) {
                let (state, target) = (state.clone(), target.clone());
                thread::spawn(move || carry(&client, &target, &state));
            }
        });
        relay
    }

    /// Passes nothing more to the clients, and tells the daemon nothing of their going, as when a
    /// cable is pulled.
    pub fn go_silent(&self) {
        self.state.update(|state| state.silent = true);
    }

    /// Whether every cut has been made.
    pub fn made_every_cut(&self) -> bool {
        self.state.get().allowances.is_empty()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.state.update(|state| state.stopped = true);
        // Wakes the thread that accepts, so that it sees the flag.
        drop(TcpStream::connect(&self.address));
    }
}

fn carry(client: &TcpStream, target: &str, state: &Watched<State>) -> io::Result<()> {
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
    state: &Watched<State>,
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
