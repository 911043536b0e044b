//! The hosts that a policy allows.

use std::ffi::OsString;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::public::is_public;

const MAX_ENTRIES: usize = 4096;
const MAX_NAME_BYTES: usize = 253;
const LOCALHOST: &str = "localhost";

/// A host name or an address. A name is in lower case, and has no final dot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum NetworkHost {
    Name(String),
    Address(IpAddr),
}

impl NetworkHost {
    /// Reads `HOST` or `HOST:PORT`. An IPv6 address needs brackets if a port follows.
    pub(super) fn parse(text: &str) -> Option<(Self, Option<u16>)> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                (host, Some(port.parse().ok().filter(|port| *port != 0)?))
            }
            _ => (text, None),
        };
        let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        if let Ok(address) = bare.parse::<IpAddr>() {
            return Some((Self::Address(address.to_canonical()), port));
        }
        let name = host.strip_suffix('.').unwrap_or(host);
        let is_label = |label: &str| {
            !label.is_empty()
                && label.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c))
        };
        let is_name = name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label);
        is_name.then(|| (Self::Name(name.to_ascii_lowercase()), port))
    }
}

impl fmt::Display for NetworkHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Address(address) => address.fmt(f),
        }
    }
}

#[derive(Clone, Debug)]
enum HostPattern {
    Exact(NetworkHost),
    /// The suffix includes its leading dot, so `*.example.com` matches neither `example.com` nor
    /// `badexample.com`.
    Suffix(String),
}

#[derive(Clone, Debug)]
struct AllowedHost {
    pattern: HostPattern,
    /// `None` allows every port.
    port: Option<u16>,
}

#[derive(Clone, Debug)]
pub(crate) struct AllowList(Vec<AllowedHost>);

impl AllowList {
    pub(crate) fn parse(entries: &[String]) -> Result<Self, String> {
        if entries.len() > MAX_ENTRIES {
            return Err(format!("{} hosts are over the limit of {MAX_ENTRIES}", entries.len()));
        }
        let parse = |entry: &String| {
            let wildcard = entry.trim().strip_prefix("*.");
            match (wildcard, NetworkHost::parse(wildcard.unwrap_or(entry.trim()))) {
                (None, Some((host, port))) => {
                    Ok(AllowedHost { pattern: HostPattern::Exact(host), port })
                }
                (Some(_), Some((NetworkHost::Name(name), port))) => {
                    Ok(AllowedHost { pattern: HostPattern::Suffix(format!(".{name}")), port })
                }
                _ if entry.len() > MAX_NAME_BYTES => {
                    Err(format!("a host's name is over the limit of {MAX_NAME_BYTES} bytes"))
                }
                _ => Err(format!(
                    "{entry:?} is not NAME, *.SUFFIX or an address, with an optional :PORT"
                )),
            }
        };
        entries.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn allows(&self, host: &NetworkHost, port: u16) -> bool {
        let mut on_port =
            self.0.iter().filter(|entry| entry.port.is_none_or(|listed| listed == port));
        on_port.any(|entry| match (&entry.pattern, host) {
            (HostPattern::Exact(listed), _) => listed == host,
            (HostPattern::Suffix(suffix), NetworkHost::Name(name)) => name.ends_with(suffix),
            (HostPattern::Suffix(_), NetworkHost::Address(_)) => false,
        })
    }

    /// Whether the proxy may connect to `address`, which the listed `host` resolved to.
    ///
    /// Whoever controls a name can point it anywhere, so an address that is not public must be
    /// listed too. The exception is `localhost`, which may resolve to loopback.
    pub(super) fn allows_resolved(&self, host: &NetworkHost, address: &SocketAddr) -> bool {
        let ip = address.ip().to_canonical();
        is_public(ip)
            || self.allows(&NetworkHost::Address(ip), address.port())
            || (ip.is_loopback() && matches!(host, NetworkHost::Name(name) if name == LOCALHOST))
    }

    /// The variables that send tools to the proxy at `port`. Each name for loopback bypasses the
    /// proxy and reaches the sandbox's own servers, unless the list has that name. It then goes
    /// through the proxy to the host's loopback.
    pub(crate) fn proxy_variables(&self, port: u16) -> Vec<(OsString, OsString)> {
        let loopback = [
            NetworkHost::Name(LOCALHOST.into()),
            NetworkHost::Address(Ipv4Addr::LOCALHOST.into()),
            NetworkHost::Address(Ipv6Addr::LOCALHOST.into()),
        ];
        let is_listed = |host: &NetworkHost| {
            self.0
                .iter()
                .any(|entry| matches!(&entry.pattern, HostPattern::Exact(listed) if listed == host))
        };
        let direct: Vec<_> =
            loopback.iter().filter(|host| !is_listed(host)).map(NetworkHost::to_string).collect();
        let direct = direct.join(",");
        let url = format!("http://127.0.0.1:{port}");
        [("HTTP_PROXY", &url), ("HTTPS_PROXY", &url), ("ALL_PROXY", &url), ("NO_PROXY", &direct)]
            .into_iter()
            .flat_map(|(name, value)| {
                [name.into(), name.to_lowercase()].map(|name| (name.into(), value.into()))
            })
            .collect()
    }
}
