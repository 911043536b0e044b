//! The stored format: pure conversions between values and bytes. Decoders trust nothing.
//!
//! A journal record names a manifest and its hash, the manifest names packs and the hashes of
//! their indexes, and an index holds the hashes of its pack's frames. Every byte that is read
//! is thus checked against the record.

pub mod cipher;
pub mod codec;
pub mod directory;
pub mod envelope;
mod features;
#[cfg(test)]
mod hostile;
pub mod id;
pub mod manifest;
pub mod pack;
pub mod record;
pub mod tree;

use crate::{Error, KeyMismatchKind, Result};

/// Why bytes could not be decoded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Malformed {
    Damaged(&'static str),
    Unsupported,
    Key(KeyMismatchKind),
}

pub type Decoded<T> = Result<T, Malformed>;

pub fn ensure(holds: bool, otherwise: &'static str) -> Decoded<()> {
    if holds { Ok(()) } else { Err(Malformed::Damaged(otherwise)) }
}

/// A bound that writers keep to, so that readers may enforce it.
#[derive(Clone, Copy)]
pub struct Limit {
    pub max: u64,
    what: &'static str,
}

impl Limit {
    pub const PAYLOAD: Self = Self::new(8 << 20, "bytes in a journal record");
    pub const MANIFEST: Self = Self::new(64 << 20, "bytes in a manifest");
    pub const CHECKPOINTS: Self = Self::new(100_000, "kept checkpoints");
    pub const PACKS: Self = Self::new(1 << 20, "packs");
    pub const ATTACHMENTS: Self = Self::new(10_000, "attachments");
    pub const ATTACHMENT: Self = Self::new(64 << 20, "bytes in an attachment");
    pub const NOTE: Self = Self::new(64 << 10, "bytes in a note");
    pub const NAME: Self = Self::new(1024, "bytes in a name or label");
    pub const FEATURES: Self = Self::new(1024, "required features");
    pub const ROOTS: Self = Self::new(64, "roots");
    pub const GLOBS: Self = Self::new(10_000, "excluded patterns");
    pub const ENTRIES: Self = Self::new(5_000_000, "entries in a tree");
    pub const LISTING: Self = Self::new(256 << 20, "bytes in the listing of a directory");
    pub const LISTINGS: Self = Self::new(1 << 30, "bytes in the listings of a tree");

    const fn new(max: u64, what: &'static str) -> Self {
        Self { max, what }
    }

    pub fn check(self, amount: usize) -> Result<()> {
        if amount as u64 <= self.max {
            return Ok(());
        }
        Err(Error::Limit { what: self.what, limit: self.max })
    }
}
