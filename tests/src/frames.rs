//! Looks into a stored object without the product's own reader.

use std::io::Read;

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// The contents of each compressed frame in `object`, joined.
pub fn expand_frames(object: &[u8]) -> Vec<u8> {
    let mut contents = Vec::new();
    for at in (0..object.len()).filter(|&at| object[at..].starts_with(&ZSTD_MAGIC)) {
        let frame = zstd::Decoder::with_buffer(&object[at..]).expect("make a decoder");
        // The magic number also occurs by chance, so a frame may not decode.
        let _ = frame.single_frame().read_to_end(&mut contents);
    }
    contents
}
