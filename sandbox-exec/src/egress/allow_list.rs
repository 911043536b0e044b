//! The hosts that a policy allows.

use std::ffi::OsString;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::public::is_public;

const MAX_ENTRIES: usize = 4096;
const MAX_NAME_BYTES: usize = 253;
const LOCALHOST: &str = "localhost";

/// A name in lower case without a final dot, or an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Host {
    Name(String),
    Address(IpAddr),
}

impl Host {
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

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Address(address) => address.fmt(f),
        }
    }
}

#[derive(Clone, Debug)]
enum Pattern {
    Exact(Host),
    /// Starts with its dot, so `*.example.com` matches neither `example.com` nor `badexample.com`.
    Suffix(String),
}

/// Each entry allows one port, or all.
#[derive(Clone, Debug)]
pub(crate) struct AllowList(Vec<(Pattern, Option<u16>)>);

impl AllowList {
    pub(crate) fn parse(entries: &[String]) -> Result<Self, String> {
        if entries.len() > MAX_ENTRIES {
            return Err(format!("{} hosts are over the limit of {MAX_ENTRIES}", entries.len()));
        }
        let parse = |entry: &String| {
            let wildcard = entry.trim().strip_prefix("*.");
            match (wildcard, Host::parse(wildcard.unwrap_or(entry.trim()))) {
                (None, Some((host, port))) => Ok((Pattern::Exact(host), port)),
                (Some(_), Some((Host::Name(name), port))) => {
                    Ok((Pattern::Suffix(format!(".{name}")), port))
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

    pub(super) fn lists(&self, host: &Host, port: u16) -> bool {
        let mut on_port =
            self.0.iter().filter(|(_, listed)| listed.is_none_or(|listed| listed == port));
        on_port.any(|(pattern, _)| match (pattern, host) {
            (Pattern::Exact(listed), _) => listed == host,
            (Pattern::Suffix(suffix), Host::Name(name)) => name.ends_with(suffix),
            (Pattern::Suffix(_), Host::Address(_)) => false,
        })
    }

    /// Whoever controls a listed name can point it anywhere, so an address that is not public must
    /// be listed itself. `localhost` counts as listing loopback.
    pub(super) fn may_lead_to(&self, host: &Host, address: &SocketAddr) -> bool {
        let ip = address.ip().to_canonical();
        is_public(ip)
            || self.lists(&Host::Address(ip), address.port())
            || (ip.is_loopback() && matches!(host, Host::Name(name) if name == LOCALHOST))
    }

    /// The variables that send tools to the proxy at `port`. Loopback is left to the sandbox's own
    /// servers, under each name that the list does not claim for the machine outside.
    pub(crate) fn variables(&self, port: u16) -> Vec<(OsString, OsString)> {
        let loopback = [
            Host::Name(LOCALHOST.into()),
            Host::Address(Ipv4Addr::LOCALHOST.into()),
            Host::Address(Ipv6Addr::LOCALHOST.into()),
        ];
        let is_listed = |host: &Host| {
            self.0.iter().any(|entry| matches!(&entry.0, Pattern::Exact(it) if it == host))
        };
        let direct: Vec<_> =
            loopback.iter().filter(|host| !is_listed(host)).map(Host::to_string).collect();
        let (url, direct) = (format!("http://127.0.0.1:{port}"), direct.join(","));
        [("HTTP_PROXY", &url), ("HTTPS_PROXY", &url), ("ALL_PROXY", &url), ("NO_PROXY", &direct)]
            .into_iter()
            .flat_map(|(name, value)| {
                [name.into(), name.to_lowercase()].map(|name| (name.into(), value.into()))
            })
            .collect()
    }
}
