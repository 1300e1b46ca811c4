//! Counting sorts, for rows whose keys lie close together.

use super::keys::Key;
use super::range::KeyRange;

/// A shorter row does not repay finding its range.
const MIN_LEN: usize = 256;
/// A wider range would not keep its counts, and the places that they point to, in the cache.
const MAX_SPAN: u64 = 4096;

/// Whether a row is of a length to be counted, if its range is narrow.
pub(super) fn suits_len(len: usize) -> bool {
    (MIN_LEN..=u32::MAX as usize).contains(&len)
}

/// How often each key of the range occurs, if counting is quicker than a sort.
pub(super) fn try_count<K: Key>(keys: &[K], range: KeyRange) -> Option<Vec<u32>> {
    if !suits_len(keys.len()) || range.span >= MAX_SPAN.min(keys.len() as u64 / 4) {
        return None;
    }
    let mut counts = vec![0; range.span as usize + 1];
    range.count(keys, &mut counts);
    Some(counts)
}

/// Writes the keys that were counted, in order.
pub(super) fn write_keys<K: Key>(range: KeyRange, counts: &[u32], keys: &mut [K]) {
    let mut start = 0;
    for (offset, &count) in counts.iter().enumerate() {
        keys[start..][..count as usize].fill(range.at(offset));
        start += count as usize;
    }
}

/// Writes the positions of the keys that were counted, in the order of the keys.
pub(super) fn write_positions<K: Key>(
    keys: &[K],
    range: KeyRange,
    mut counts: Vec<u32>,
    positions: &mut [u64],
) {
    // Each count becomes the slot for the next position with that key.
    let slots = &mut counts[..];
    let mut start = 0;
    for slot in slots.iter_mut() {
        start += std::mem::replace(slot, start);
    }
    for (position, &key) in keys.iter().enumerate() {
        let slot = &mut slots[range.offset(key) as usize];
        positions[*slot as usize] = position as u64;
        *slot += 1;
    }
}
