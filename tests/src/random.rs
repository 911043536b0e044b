//! A seeded random number generator, so that a failing test can be repeated.

use std::time::Duration;

/// Gives the same numbers whenever it has the same seed.
pub struct SeededRng {
    stream: blake3::OutputReader,
}

impl SeededRng {
    /// Makes a generator from a seed.
    pub fn new(seed: u64) -> Self {
        Self { stream: blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof() }
    }

    /// A number from 0 to `limit - 1`.
    pub fn below(&mut self, limit: u32) -> u32 {
        let mut bytes = [0; 4];
        self.stream.fill(&mut bytes);
        u32::from_le_bytes(bytes) % limit
    }

    /// Bytes that neither compress nor repeat.
    pub fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.stream.fill(&mut bytes);
        bytes
    }

    /// A time from the start of an operation that takes about `length`. It may fall just after the
    /// operation's end.
    pub fn moment_in(&mut self, length: Duration) -> Duration {
        length * self.below(1100) / 1000
    }
}
