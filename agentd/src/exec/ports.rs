//! Finds the TCP ports on which a sandbox's processes listen, and connects to them.

use std::{
    collections::HashMap,
    fs, io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use agentd_sandbox::as_owner_if_denied;
use agentd_types::{ApiError, ErrorCode, Result};
use tokio::{
    net::TcpStream,
    time::{Instant, sleep, timeout},
};

use crate::{disk::unblock, process::Sandbox};

/// How often to look for a server that is still starting.
const LOOK_PERIOD: Duration = Duration::from_millis(25);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// `TCP_LISTEN`, as `/proc/net/tcp` writes it.
const LISTENING: &str = "0A";

pub struct Port {
    pub address: SocketAddr,
    pub pid: u32,
    pub program: String,
}

/// Lowest first.
pub async fn list(sandbox: &Sandbox) -> Result<Vec<Port>> {
    let pids = sandbox.processes().await?;
    let mut ports = unblock(move || held_by(&pids)).await;
    ports.sort_by_key(|port| (port.address.port(), port.address.ip()));
    Ok(ports)
}

/// Reaches only the sandbox's own sockets, even where it shares its network with the host.
pub async fn connect(sandbox: &Sandbox, port: u16, patience: Duration) -> Result<TcpStream> {
    let refusal = |message: String| {
        ApiError::new(
            ErrorCode::PortNotListening,
            message,
            "`agentd session ports` lists those that are.",
        )
    };
    let deadline = Instant::now() + patience;
    let mut address = loop {
        match list(sandbox).await?.iter().find(|open| open.address.port() == port) {
            Some(open) => break open.address,
            None if Instant::now() < deadline => sleep(LOOK_PERIOD).await,
            None => return Err(refusal(format!("the session is not listening on port {port}"))),
        }
    };
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    let connected = timeout(CONNECT_TIMEOUT, sandbox.connect(address)).await;
    (connected.unwrap_or_else(|elapsed| Err(elapsed.into())))
        .map_err(|error| refusal(format!("cannot connect to port {port}: {error}")))
}

fn held_by(pids: &[u32]) -> Vec<Port> {
    // All of a sandbox's processes are in one network, and any that is still there can show it.
    let table = |name| {
        pids.iter().find_map(|pid| fs::read_to_string(format!("/proc/{pid}/net/{name}")).ok())
    };
    let tables = [table("tcp"), table("tcp6")];
    let mut sockets: HashMap<_, _> =
        tables.iter().flatten().flat_map(|table| table.lines()).filter_map(listener).collect();
    let mut ports = Vec::new();
    for &pid in pids {
        for target in as_owner_if_denied(pid, || open_files(pid)).unwrap_or_default() {
            if let Some(address) = target.to_str().and_then(|target| sockets.remove(target)) {
                let name = fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
                let program = String::from_utf8_lossy(name.trim_ascii_end()).into();
                ports.push(Port { address, pid, program });
            }
        }
    }
    ports
}

fn open_files(pid: u32) -> io::Result<Vec<PathBuf>> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd"))?.flatten();
    let targets = descriptors.map(|descriptor| fs::read_link(descriptor.path()));
    // One may have been closed meanwhile.
    targets.filter(|it| !it.as_ref().is_err_and(|e| e.kind() == io::ErrorKind::NotFound)).collect()
}

/// The link by which `/proc/PID/fd` names a listening socket, and its address.
fn listener(line: &str) -> Option<(String, SocketAddr)> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = fields[..] else { return None };
    let (address, port) = local.split_once(':')?;
    // The address is written as 32-bit words, each in the machine's byte order.
    let mut bytes = Vec::new();
    for at in (0..address.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(address.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    }
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(octets) => IpAddr::from(octets),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    Some((format!("socket:[{inode}]"), (address, u16::from_str_radix(port, 16).ok()?).into()))
}
