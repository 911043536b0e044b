//! Packs and unpacks tar archives. No other part of agentd knows the format.
//!
//! This crate is a part of the `agentd` binary, and any of its items may change in any release.
//!
//! - [`Packer`] streams files as an archive, for `fs get` and `fs put`.
//! - [`unpack`] reads an archive from an untrusted source.
//! - [`pax`] encodes the headers of an exported checkpoint, which also has holes, hard links and
//!   extended attributes.
//!
//! Nothing here touches the file system, because each caller confines paths in its own way.

#![doc(hidden)]
#![forbid(unsafe_code)]

mod pack;
pub mod pax;
#[cfg(test)]
mod tests;
mod unpack;

pub use pack::{FileShrank, MemberMetadata, Packer};
pub use unpack::{Member, MemberKind, UnpackError, UnpackTotals, unpack};
