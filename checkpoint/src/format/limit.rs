//! The size limits of the format. Writers keep to them, so readers can refuse anything larger.

use crate::{Error, Result};

#[derive(Clone, Copy)]
pub struct Limit {
    pub max: u64,
    /// The unit and what it counts, for the error message.
    pub what: &'static str,
}

impl Limit {
    pub const PAYLOAD_BYTES: Self = Self::new(8 << 20, "bytes in a journal record");
    pub const MANIFEST_BYTES: Self = Self::new(64 << 20, "bytes in a manifest");
    pub const CHECKPOINTS: Self = Self::new(100_000, "kept checkpoints");
    pub const PACKS: Self = Self::new(1 << 20, "packs");
    pub const ATTACHMENTS: Self = Self::new(10_000, "attachments");
    pub const ATTACHMENT_BYTES: Self = Self::new(64 << 20, "bytes in an attachment");
    pub const METADATA_BYTES: Self = Self::new(64 << 10, "bytes in a note");
    pub const NAME_BYTES: Self = Self::new(1024, "bytes in a name or label");
    pub const FEATURES: Self = Self::new(1024, "required features");
    pub const ROOTS: Self = Self::new(64, "roots");
    pub const EXCLUDE_PATTERNS: Self = Self::new(10_000, "excluded patterns");
    pub const TREE_ENTRIES: Self = Self::new(5_000_000, "entries in a tree");
    pub const BLOB_BYTES: Self = Self::new(256 << 20, "bytes in the listing of a directory");
    pub const TREE_LISTING_BYTES: Self = Self::new(1 << 30, "bytes in the listings of a tree");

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
