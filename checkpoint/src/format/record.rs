//! A journal record.

use bytes::Bytes;

use super::cipher::Cipher;
use super::codec::{decode, encode};
use super::envelope::{self, Kind, Version};
use super::{Decoded, Limit, ensure};
use crate::Result;

/// The largest payload, with room for the fields around it.
pub const MAX_RECORD: u64 = Limit::PAYLOAD.max + 256;

pub type WriterId = [u8; 16];

pub struct Record {
    pub number: u64,
    pub writer: WriterId,
    /// Tells one append of a writer from another.
    pub nonce: [u8; 16],
    pub payload: Bytes,
}

impl Record {
    /// `place` is the full name of the object, so that a key protects it from being moved.
    pub fn encode(&self, cipher: &Cipher, place: &str) -> Result<Bytes> {
        Limit::PAYLOAD.check(self.payload.len())?;
        let body = encode(|out| {
            out.number(self.number);
            out.fixed(&self.writer);
            out.fixed(&self.nonce);
            out.bytes(&self.payload);
        });
        Ok(envelope::seal(Kind::Record, Version::One, body, cipher, place)?.0)
    }

    pub fn decode(object: &[u8], number: u64, cipher: &Cipher, place: &str) -> Decoded<Self> {
        decode(&envelope::open(Kind::Record, object, None, cipher, place)?.body, |input| {
            ensure(input.number(u64::MAX)? == number, "it belongs at another number")?;
            let (writer, nonce) = (input.fixed()?, input.fixed()?);
            let payload = Bytes::copy_from_slice(input.bytes(Limit::PAYLOAD.max)?);
            Ok(Self { number, writer, nonce, payload })
        })
    }
}
