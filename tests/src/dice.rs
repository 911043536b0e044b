//! Choices that follow from a seed.

use std::time::Duration;

/// The same seed gives the same choices.
pub struct Dice(blake3::OutputReader);

impl Dice {
    /// Dice for one seed.
    pub fn new(seed: u64) -> Self {
        Self(blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof())
    }

    /// A number from 0 to `limit - 1`.
    pub fn below(&mut self, limit: u32) -> u32 {
        let mut bytes = [0; 4];
        self.0.fill(&mut bytes);
        u32::from_le_bytes(bytes) % limit
    }

    /// Bytes that neither compress nor repeat.
    pub fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.0.fill(&mut bytes);
        bytes
    }

    /// A moment in an operation that takes about `length`, or just after its end.
    pub fn moment_in(&mut self, length: Duration) -> Duration {
        length * self.below(1100) / 1000
    }
}
