//! Reads the arguments of a `bind` or a `connect` from its caller. A restricted container allows that
//! only through `/proc`.

use std::fs::{self, File};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::{FileExt, MetadataExt};

use super::notifications::Notification;
use crate::proc::owner::as_owner_if_denied;

/// The size of a `sockaddr_in6` without its scope, which is the least that the kernel takes.
const IPV6_ADDRESS_BYTES: usize = 24;
const IPV4_ADDRESS_BYTES: usize = 16;

/// The inode of the call's socket, and its address. Returns `None` if that is not an IP address, or if
/// the caller is not dumpable.
pub(super) fn socket_and_address(call: &Notification) -> Option<(u64, SocketAddr)> {
    let [descriptor, pointer, length, ..] = call.arguments;
    let thread = call.thread;
    let mut bytes = [0; IPV6_ADDRESS_BYTES];
    let bytes = &mut bytes[..(length as u32 as usize).min(IPV6_ADDRESS_BYTES)];
    let memory = as_owner_if_denied(thread, || File::open(format!("/proc/{thread}/mem"))).ok()?;
    memory.read_exact_at(bytes, pointer).ok()?;
    let address = parse_address(bytes)?;
    let socket = as_owner_if_denied(thread, || {
        fs::metadata(format!("/proc/{thread}/fd/{}", descriptor as i32))
    });
    Some((socket.ok()?.ino(), address))
}

fn parse_address(bytes: &[u8]) -> Option<SocketAddr> {
    let family = u16::from_ne_bytes(*bytes.first_chunk()?);
    let port = u16::from_be_bytes(*bytes.get(2..)?.first_chunk()?);
    match i32::from(family) {
        libc::AF_INET if bytes.len() >= IPV4_ADDRESS_BYTES => {
            Some((Ipv4Addr::from_octets(*bytes[4..].first_chunk()?), port).into())
        }
        libc::AF_INET6 => {
            Some((Ipv6Addr::from_octets(*bytes.get(8..)?.first_chunk()?), port).into())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_counts_only_if_it_is_whole_and_of_an_ip_family() {
        for family in 0..64_u16 {
            for length in 0..=IPV6_ADDRESS_BYTES {
                let bytes = [&family.to_ne_bytes()[..], &[1; 22]].concat();
                let expected = match (i32::from(family), length) {
                    (libc::AF_INET, 16..) => "1.1.1.1:257".parse().ok(),
                    (libc::AF_INET6, 24) => "[101:101:101:101:101:101:101:101]:257".parse().ok(),
                    _ => None,
                };
                assert_eq!(parse_address(&bytes[..length]), expected);
            }
        }
    }
}
