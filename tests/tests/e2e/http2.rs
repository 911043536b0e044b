//! The daemon's HTTP/2 settings, frame by frame, where the libraries' defaults do not suit it.

// Lets Clippy see that the functions which the tests share are test code too.
#![cfg(test)]

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use agentd_tests::{Daemon, World};

const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const WINDOW_UPDATE: u8 = 8;
const END_HEADERS: u8 = 4;
const CANCEL: u32 = 8;
/// `:method: POST`, `:scheme: http` and `:path: /`, from HPACK's static table.
const REQUEST: [u8; 3] = [0x83, 0x86, 0x84];

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = u32::try_from(payload.len()).unwrap().to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// Sends `frames` at once. Returns the first payload of the kind `wanted`, unless the daemon hangs up.
fn answer(daemon: &Daemon, frames: &[u8], wanted: u8) -> Option<Vec<u8>> {
    let mut connection = TcpStream::connect(&daemon.tcp_address).unwrap();
    connection.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    connection.write_all(&[preface, &frame(SETTINGS, 0, 0, &[])[..], frames].concat()).unwrap();
    loop {
        let mut head = [0; 9];
        connection.read_exact(&mut head).ok()?;
        let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
        connection.read_exact(&mut payload).ok()?;
        if head[3] == wanted {
            return Some(payload);
        }
    }
}

/// Whether a connection still answers a ping after `count` calls.
fn survives(daemon: &Daemon, count: u32, call: impl Fn(u32) -> Vec<u8>) -> bool {
    let calls = (0..count).flat_map(|index| call(2 * index + 1));
    answer(daemon, &calls.chain(frame(PING, 0, 0, &[0; 8])).collect::<Vec<_>>(), PING).is_some()
}

#[test]
fn a_connection_outlives_cancelled_calls_but_not_endless_broken_ones() {
    let world = World::new();
    let daemon = world.daemon();
    let cancelled = |stream| {
        let reset = frame(RST_STREAM, 0, stream, &CANCEL.to_be_bytes());
        [frame(HEADERS, END_HEADERS, stream, &REQUEST), reset].concat()
    };
    assert!(survives(&daemon, 200, cancelled));

    let without_a_path = |stream| frame(HEADERS, END_HEADERS, stream, &REQUEST[..1]);
    assert!(survives(&daemon, 10, without_a_path));
    assert!(!survives(&daemon, 1100, without_a_path));
}

#[test]
fn one_unread_stream_cannot_fill_the_window_of_its_connection() {
    let world = World::new();
    let daemon = world.daemon();
    let number = |bytes: &[u8]| u32::from_be_bytes(bytes.try_into().unwrap());
    let settings = answer(&daemon, &[], SETTINGS).unwrap();
    let initial_window = settings.chunks(6).find(|setting| setting[..2] == [0, 4]).unwrap();
    let connection = number(&answer(&daemon, &[], WINDOW_UPDATE).unwrap());
    assert!(connection > 32 * number(&initial_window[2..]), "{connection}");
}
