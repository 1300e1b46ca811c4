//! Keys that carry their positions, so that ordering them gives those.

use super::keys::Key;
use super::range::KeyRange;

/// Whether a key and a position in a row of `len` each fit half of a pair.
pub(super) fn fits_halves<K: Key>(len: usize) -> bool {
    K::BITS <= 32 && len <= u32::MAX as usize
}

/// The bits that a position takes in the pairs of a row of `len`.
pub(super) fn position_bits<K: Key>(len: usize) -> u32 {
    if fits_halves::<K>(len) { 32 } else { len.max(1).ilog2() + 1 }
}

/// Packs each key of a row above its position, in a pair of 64 bits. The position breaks ties, which
/// makes any sort of the pairs stable.
#[derive(Clone, Copy)]
pub(super) struct Pairs<'a, K> {
    pub keys: &'a [K],
    pub range: KeyRange,
    pub position_bits: u32,
}

impl<K: Key> Pairs<'_, K> {
    pub fn position_mask(&self) -> u64 {
        (1 << self.position_bits) - 1
    }

    /// How many of the lowest `key_bits` bits of a key have no room in a pair.
    fn bits_to_drop(&self, key_bits: u32) -> u32 {
        key_bits.saturating_sub(u64::BITS - self.position_bits)
    }

    /// How many bits of a whole key have no room in a pair.
    pub fn bits_dropped_at_first(&self) -> u32 {
        self.bits_to_drop(u64::BITS - self.range.span.leading_zeros())
    }

    #[inline(always)]
    pub fn pair(&self, key: K, position: usize, dropped_bits: u32) -> u64 {
        self.range.offset(key) >> dropped_bits << self.position_bits | position as u64
    }

    #[inline(always)]
    pub fn pack(&self, position: usize, dropped_bits: u32) -> u64 {
        self.pair(self.keys[position], position, dropped_bits)
    }

    /// Orders each run of sorted pairs whose keys tie but for the bits that were dropped.
    pub fn break_ties(
        &self,
        pairs: &mut [u64],
        dropped_bits: u32,
        sort: &mut dyn FnMut(&mut [u64]),
    ) {
        if dropped_bits == 0 {
            return;
        }
        let mask = self.position_mask();
        let still_dropped = self.bits_to_drop(dropped_bits);
        for run in pairs.chunk_by_mut(|a, b| a ^ b <= mask).filter(|run| run.len() > 1) {
            for pair in run.iter_mut() {
                *pair = self.pack((*pair & mask) as usize, still_dropped);
            }
            if !run.is_sorted() {
                sort(run);
            }
            self.break_ties(run, still_dropped, sort);
        }
    }
}
