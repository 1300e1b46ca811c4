//! Counting and finding the bytes that are not 0.

use crate::output::Output;
use crate::plain::Plain;

/// Flags that are all 0 are skipped in blocks of this many, which vectorises.
const BLOCK: usize = 64;

/// The number of flags that are not 0.
#[inline]
pub fn count(flags: &[u8]) -> usize {
    let mut total = 0;
    // The count of a chunk fits a byte, so a whole vector of flags is added at once.
    for chunk in flags.chunks(224) {
        total += usize::from(chunk.iter().map(|&flag| flag.min(1)).sum::<u8>());
    }
    total
}

/// Calls `visit` with the position and the flags of each block that has one which is not 0.
#[inline(always)]
pub(crate) fn each_flagged_block(flags: &[u8], mut visit: impl FnMut(usize, &[u8])) {
    let (blocks, rest) = flags.as_chunks::<BLOCK>();
    for (number, block) in blocks.iter().enumerate() {
        if block.iter().fold(0, |any, flag| any | flag) != 0 {
            visit(number * BLOCK, block);
        }
    }
    visit(blocks.len() * BLOCK, rest);
}

/// Writes `value(i)` for each `flags[i]` that is not 0, until the flags or the room run out.
#[inline(always)]
pub(crate) fn compress<T: Plain>(flags: &[u8], out: &mut Output<T>, value: impl Fn(usize) -> T) {
    each_flagged_block(flags, |start, block| out.write_flagged(block, |at| value(start + at)));
}

/// An axis of a row-major array of flags.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    /// Its length.
    pub extent: usize,
    /// The flags from one of its positions to the next.
    pub stride: usize,
}

/// Fills `out` with the position along an axis of each flag that is not 0. The flags are those of the
/// array from number `first` on. If too few are set, as when another library has changed them since
/// they were counted, zeros follow.
pub fn positions(mut flags: &[u8], first: usize, axis: Axis, mut out: Output<i64>) {
    let mut position = first / axis.stride % axis.extent;
    if axis.stride == 1 {
        while !flags.is_empty() {
            let (row, rest) = flags.split_at(flags.len().min(axis.extent - position));
            compress(row, &mut out, |index| (position + index) as i64);
            flags = rest;
            position = 0;
        }
    } else {
        let mut run_len = axis.stride - first % axis.stride;
        while !flags.is_empty() {
            let (run, rest) = flags.split_at(flags.len().min(run_len));
            if run.len() < BLOCK {
                out.write_flagged(run, |_| position as i64);
            } else {
                out.write_with(count(run).min(out.remaining()), |_| position as i64);
            }
            flags = rest;
            run_len = axis.stride;
            position = if position + 1 == axis.extent { 0 } else { position + 1 };
        }
    }
    out.fill_remaining(0);
}
