//! The stored format: pure conversions between values and bytes. Decoders do not trust their input.
//!
//! A journal record holds the checksum of a manifest. The manifest holds the checksum of each
//! pack's index, and an index holds the checksum of each frame. Every byte that is read is
//! therefore checked against the record.

pub mod checksum;
pub mod chunk;
pub mod cipher;
pub mod codec;
pub mod directory;
pub mod envelope;
pub mod error;
mod features;
#[cfg(test)]
mod fuzz;
pub mod id;
pub mod layers;
pub mod limit;
pub mod manifest;
pub mod pack;
pub mod record;
pub mod tree;
