//! Counts the requests that a daemon makes of S3, with a proxy in front of MinIO.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fs, thread};

use super::workspace::SampleWorkspace;
use crate::Error;
use crate::daemon::{Daemon, StoreOptions};
use crate::programs::{self, BackgroundProcess};
use crate::table::{Figure, Row};

const BUCKET: &str = "bench";
/// This is both the access key and its secret.
const KEY: &str = "benchmark";

pub fn count_requests(tree: &mut SampleWorkspace, directory: &Path) -> Result<[Row; 3], Error> {
    let (_minio, address) = start_minio(&directory.join("minio"))?;
    let proxy = CountingProxy::start(address)?;
    let variables = vec![
        ("AWS_ENDPOINT_URL", format!("http://{}", proxy.address)),
        ("AWS_ACCESS_KEY_ID", KEY.into()),
        ("AWS_SECRET_ACCESS_KEY", KEY.into()),
    ];
    let store = StoreOptions { location: format!("s3://{BUCKET}/sessions"), variables };
    let daemon = Daemon::start(&store)?;
    let workspace = directory.join("s3-a");
    let session = daemon.run(&workspace)?;
    tree.move_into(&workspace)?;
    let first = proxy.count(|| daemon.checkpoint(&session))?;
    tree.edit()?;
    let small = proxy.count(|| daemon.checkpoint(&session))?;
    daemon.hibernate(&session)?;

    let next = Daemon::start(&store)?;
    let restore = proxy.count(|| next.restore(&session, &directory.join("s3-b")))?;
    next.hibernate(&session)?;
    Ok([
        Row::without_peer("S3 requests, first checkpoint", first),
        Row::without_peer("S3 requests, 10 edits", small),
        Row::without_peer("S3 requests, restore", restore),
    ])
}

fn start_minio(directory: &Path) -> Result<(BackgroundProcess, SocketAddr), Error> {
    fs::create_dir_all(directory.join("data").join(BUCKET))?;
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut command = Command::new(programs::on_path("minio")?);
    command.args(["server", "--quiet", "--address", &address.to_string(), "data"]);
    command.current_dir(directory).env_clear().env("HOME", directory);
    command.envs(["MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"].map(|name| (name, KEY)));
    let extras = ["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"];
    let mut minio = BackgroundProcess::start(command.envs(extras.map(|name| (name, "off"))))?;
    minio.wait_until(|| is_healthy(address).unwrap_or(false))?;
    Ok((minio, address))
}

fn is_healthy(minio: SocketAddr) -> io::Result<bool> {
    let mut connection = TcpStream::connect(minio)?;
    let mut status = [0; 12];
    connection.write_all(b"GET /minio/health/cluster HTTP/1.0\r\nHost: localhost\r\n\r\n")?;
    connection.read_exact(&mut status).map(|()| status.ends_with(b" 200"))
}

/// A proxy that counts HTTP requests. It listens until the process ends.
struct CountingProxy {
    address: SocketAddr,
    requests: Arc<AtomicU64>,
}

impl CountingProxy {
    fn start(server: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let proxy = Self { address: listener.local_addr()?, requests: Arc::default() };
        let requests = proxy.requests.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let requests = requests.clone();
                thread::spawn(move || serve(&client, server, &requests));
            }
        });
        Ok(proxy)
    }

    /// Counts the requests that arrive during `work`, including those that renew a lease.
    fn count<T>(&self, work: impl FnOnce() -> Result<T, Error>) -> Result<Figure, Error> {
        let before = self.requests.load(Relaxed);
        work().map(|_| Figure::Count(self.requests.load(Relaxed) - before))
    }
}

fn serve(client: &TcpStream, server: SocketAddr, requests: &AtomicU64) -> io::Result<()> {
    let server = TcpStream::connect(server)?;
    thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut &server, &mut &*client).and(client.shutdown(Shutdown::Both)));
        forward(BufReader::new(client), &server, requests).and(server.shutdown(Shutdown::Both))
    })
}

/// Copies requests and counts them. S3 needs the length of every body in advance, so none is
/// chunked.
fn forward(mut from: impl BufRead, mut to: impl Write, requests: &AtomicU64) -> io::Result<()> {
    let mut line = String::new();
    let mut length = 0;
    while from.read_line(&mut line)? > 0 {
        requests.fetch_add(u64::from(line == "\r\n"), Relaxed);
        to.write_all(line.as_bytes())?;
        if let Some(value) = line.to_ascii_lowercase().strip_prefix("content-length:") {
            length = value.trim().parse().map_err(io::Error::other)?;
        } else if line == "\r\n" {
            io::copy(&mut from.by_ref().take(std::mem::take(&mut length)), &mut to)?;
        }
        line.clear();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_is_forwarded_but_not_counted() {
        let sent = b"PUT /a HTTP/1.1\r\nContent-Length: 4\r\n\r\n\r\n\r\nGET /a HTTP/1.1\r\n\r\n";
        let mut received = Vec::new();
        let requests = AtomicU64::new(0);
        forward(&sent[..], &mut received, &requests).unwrap();
        assert_eq!((received.as_slice(), requests.into_inner()), (&sent[..], 2));
    }
}
