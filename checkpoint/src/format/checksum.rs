//! The unkeyed BLAKE3 hash that detects damage to stored bytes.

pub type Checksum = [u8; blake3::OUT_LEN];

pub fn checksum(bytes: &[u8]) -> Checksum {
    blake3::hash(bytes).into()
}
