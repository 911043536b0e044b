//! Puts lines back together from the pieces in which they arrive.

use std::borrow::Cow;
use std::mem;

/// The longest line that rules see.
pub(super) const MAX_LINE_BYTES: usize = 64 * 1024 * 1024;

/// Cuts `bytes` after each LF. Only the last piece can lack one.
pub(super) fn pieces(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1);
        bytes.split_off(..end).filter(|piece| !piece.is_empty())
    })
}

/// The line that is still arriving.
#[derive(Debug, Default)]
pub(super) struct Line {
    start: Vec<u8>,
    too_long: bool,
}

impl Line {
    /// Adds one of [`pieces`], and returns the line if that ends it. One over the limit is empty.
    pub fn push<'a>(&mut self, piece: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let end = piece.strip_suffix(b"\n");
        let text = end.unwrap_or(piece);
        if self.too_long || self.start.len() + text.len() > MAX_LINE_BYTES {
            *self = Self { start: Vec::new(), too_long: true };
        } else if end.is_some() && self.start.is_empty() {
            return Some(text.into());
        } else {
            self.start.extend_from_slice(text);
        }
        end.map(|_| mem::take(self).start.into())
    }

    pub fn has_begun(&self) -> bool {
        self.too_long || !self.start.is_empty()
    }

    pub fn is_too_long(&self) -> bool {
        self.too_long
    }
}
