//! Counting and finding the bytes that are not 0.

use crate::output::Output;

/// Flags that are all 0 are skipped in blocks of this many, which vectorises.
const BLOCK: usize = 64;

/// The number of flags that are not 0.
pub fn count(flags: &[u8]) -> usize {
    let mut total = 0;
    // The count of a chunk fits a byte, so a whole vector of flags is added at once.
    for chunk in flags.chunks(128) {
        total += usize::from(chunk.iter().map(|&flag| flag.min(1)).sum::<u8>());
    }
    total
}

/// Fills `out` with the positions of the flags that are not 0, counted from `first`. If those are too
/// few, as when another library has changed them since they were counted, zeros follow.
pub fn positions(flags: &[u8], first: usize, mut out: Output<i64>) {
    for (number, block) in flags.chunks(BLOCK).enumerate() {
        if block.iter().fold(0, |any, flag| any | flag) != 0 {
            let start = first + number * BLOCK;
            out.write_flagged(block, |index| (start + index) as i64);
        }
    }
    out.fill_remaining(0);
}
