//! The bytes of a log segment: one frame per event.
//!
//! A frame is the payload's length (u32), the sequence number (u64), microseconds since the Unix
//! epoch (u64), all little-endian, then a kind byte and the payload. Output is stored raw, and every
//! other event as JSON.

use std::time::{Duration, UNIX_EPOCH};

use agentd_types::{Entry, Event, Seq};
use bytes::{Buf, BufMut, Bytes};

use super::Error;

const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const JSON: u8 = 3;

pub fn encode(entry: &Entry, out: &mut Vec<u8>) {
    let (kind, payload) = match &entry.event {
        Event::Stdout(bytes) => (STDOUT, bytes.clone()),
        Event::Stderr(bytes) => (STDERR, bytes.clone()),
        other => (JSON, serde_json::to_vec(other).expect("stored events are plain data").into()),
    };
    let micros = entry.time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
    out.put_u32_le(payload.len() as u32);
    out.put_u64_le(entry.seq.0);
    out.put_u64_le(micros as u64);
    out.put_u8(kind);
    out.put_slice(&payload);
}

pub fn decode_all(mut bytes: Bytes) -> Result<Vec<Entry>, Error> {
    let mut entries = Vec::new();
    while !bytes.is_empty() {
        entries.push(decode(&mut bytes).ok_or(Error::Damaged)?);
    }
    Ok(entries)
}

fn decode(bytes: &mut Bytes) -> Option<Entry> {
    let length = bytes.try_get_u32_le().ok()? as usize;
    let seq = Seq(bytes.try_get_u64_le().ok()?);
    let time = UNIX_EPOCH.checked_add(Duration::from_micros(bytes.try_get_u64_le().ok()?))?;
    let kind = bytes.try_get_u8().ok()?;
    let payload = (length <= bytes.len()).then(|| bytes.split_to(length))?;
    let event = match kind {
        STDOUT => Event::Stdout(payload),
        STDERR => Event::Stderr(payload),
        JSON => serde_json::from_slice(&payload).ok()?,
        _ => return None,
    };
    Some(Entry { seq, time, event })
}
