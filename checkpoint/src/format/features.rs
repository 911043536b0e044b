//! The list of required features that a version 2 manifest starts with.
//!
//! Each feature has a name and a section of bytes for its own data. The list comes first so that a
//! reader learns the names before it parses anything that a feature may have changed.

use std::collections::BTreeSet;

use super::codec::{Decoder, Encoder};
use super::error::{DecodeError, DecodeResult, ensure};
use super::limit::Limit;

/// Writes each name with an empty section, because no feature has data of its own yet.
pub fn encode(names: &BTreeSet<String>, out: &mut Encoder) {
    out.list(names, |name, out| {
        out.bytes(name.as_bytes());
        out.bytes(&[]);
    });
}

/// Reads the names. A section that is not empty is unsupported: it may refer to packs or chunks,
/// so neither dropping it nor copying it unread into the next manifest would be safe.
pub fn decode(input: &mut Decoder) -> DecodeResult<BTreeSet<String>> {
    let names = input.list(Limit::FEATURES.max, |input| {
        let name = input.text(Limit::NAME_BYTES.max)?;
        let section = input.bytes(Limit::MANIFEST_BYTES.max)?;
        if section.is_empty() { Ok(name) } else { Err(DecodeError::Unsupported) }
    })?;
    ensure(!names.is_empty(), "its list of features is empty")?;
    ensure(names.is_sorted_by(|a, b| a < b), "its features repeat or are out of order")?;
    Ok(names.into_iter().collect())
}
