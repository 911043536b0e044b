//! One daemon's way to the store, which can be cut, slowed and made to lose answers.

use std::collections::HashMap;
use std::io::{self, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use agentd_tests::{Minio, SeededRng};

use super::Tap;
use super::http::Request;
use crate::history::lock;
use crate::rig::millis;

/// Longer than a daemon waits, so that the request arrives after it was given up.
const LATE_MILLIS: u32 = 9_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Sound,
    Cut,
    Slow,
    /// Requests are carried out, and half of them get no answer.
    Lossy,
    /// A record that exists is replaced, as by a store that ignores `If-None-Match`.
    Overwriting,
}

pub struct Link {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    daemon: &'static str,
    server: SocketAddr,
    /// Where MinIO keeps its buckets.
    data: PathBuf,
    tap: Arc<Tap>,
    condition: Mutex<Condition>,
    rng: Mutex<SeededRng>,
    clients: Mutex<HashMap<usize, Arc<TcpStream>>>,
}

impl Link {
    pub fn open(daemon: &'static str, minio: &Minio, tap: Arc<Tap>, seed: u32) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("listen on loopback");
        let shared = Arc::new(Shared {
            daemon,
            server: minio.address,
            data: minio.bucket_directory().with_file_name(""),
            tap,
            condition: Mutex::new(Condition::Sound),
            rng: Mutex::new(SeededRng::new(seed.into())),
            clients: Mutex::default(),
        });
        let address = listener.local_addr().expect("a bound address");
        let link = Self { address, shared: shared.clone() };
        thread::spawn(move || {
            for (number, client) in listener.incoming().flatten().map(Arc::new).enumerate() {
                let shared = shared.clone();
                thread::spawn(move || {
                    lock(&shared.clients).insert(number, client.clone());
                    let _ = shared.carry(&client);
                    lock(&shared.clients).remove(&number);
                });
            }
        });
        link
    }

    pub fn set(&self, condition: Condition) {
        *lock(&self.shared.condition) = condition;
        if condition == Condition::Cut {
            self.hang_up();
        }
    }

    /// Closes every connection, which empties the daemon's pool.
    pub fn hang_up(&self) {
        for client in lock(&self.shared.clients).values() {
            let _ = client.shutdown(Shutdown::Both);
        }
    }
}

impl Shared {
    fn carry(&self, mut client: &TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let mut requests = BufReader::new(client);
        loop {
            let request = Request::read(&mut requests)?;
            let (condition, roll) = (*lock(&self.condition), lock(&self.rng).below(600));
            match condition {
                Condition::Cut => return Ok(()),
                Condition::Slow if roll < 15 => thread::sleep(millis(LATE_MILLIS)),
                Condition::Slow => thread::sleep(millis(roll)),
                // Holds a write back until its rival has read the journal too.
                Condition::Overwriting if request.method == "PUT" => thread::sleep(millis(200)),
                _ => {}
            }
            self.tap.see_request(&request);
            let mut answer = request.send_to(self.server)?;
            if condition == Condition::Overwriting && answer.status == 412 {
                // The header is signed, so it cannot be left out.
                fs::remove_dir_all(self.data.join(request.target.trim_start_matches('/')))?;
                answer = request.send_to(self.server)?;
            }
            self.tap.see_answer(self.daemon, &request, answer.status);
            if condition == Condition::Lossy && roll < 300 {
                return Ok(());
            }
            client.write_all(&answer.bytes)?;
        }
    }
}
