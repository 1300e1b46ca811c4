//! The random numbers of one sample.

use ndrs_kernels::random::block;

/// Names a stream of random numbers. A sample's choices depend on this alone, and so not on the
/// thread or the process that prepares it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct SampleKey {
    pub seed: u64,
    pub epoch: u64,
    pub index: u64,
}

pub(super) struct Draws {
    key: u64,
    drawn: u64,
}

/// 64 bits of the Philox stream for a key.
fn word(key: u64, counter: u64) -> u64 {
    let [low, high, ..] = block(key, counter);
    u64::from(low) | u64::from(high) << 32
}

impl Draws {
    pub fn new(SampleKey { seed, epoch, index }: SampleKey) -> Draws {
        Draws { key: word(word(seed, epoch), index), drawn: 0 }
    }

    fn next(&mut self) -> u64 {
        self.drawn += 1;
        word(self.key, self.drawn)
    }

    /// A number from `low` up to `high`.
    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        let unit = (self.next() >> 11) as f64 / (1u64 << 53) as f64;
        low + (high - low) * unit
    }

    /// A whole number from 0 to `last`, inclusive.
    pub fn up_to(&mut self, last: usize) -> usize {
        ((u128::from(self.next()) * (last as u128 + 1)) >> 64) as usize
    }
}
