//! Finding positions.

use crate::isa::Body;
use crate::{Elem, Isa, Lanes};

/// Elements are compared against the best so far in blocks of this many, which vectorises.
const BLOCK: usize = 64;

struct Best<T, const GREATEST: bool>(T);

impl<T: Copy + PartialOrd, const GREATEST: bool> Body<Lanes> for Best<T, GREATEST> {
    #[inline(always)]
    #[allow(clippy::eq_op)]
    unsafe fn run<const FMA: bool>(Lanes { out, input, len, count, pitch }: Lanes) {
        // The first NaN wins, and otherwise the first extreme.
        let beats = |x: T, best: T| {
            (best == best) & ((x != x) | if GREATEST { x > best } else { x < best })
        };
        // SAFETY: the block is aligned and holds these rows, and the output has a position per lane.
        let (row, positions) = unsafe {
            let row =
                move |at: usize, len| std::slice::from_raw_parts(input.cast::<T>().add(at), len);
            out.cast::<i64>().write_bytes(0, count);
            (row, std::slice::from_raw_parts_mut(out.cast::<i64>(), count))
        };
        if pitch == 1 {
            let mut best = row(0, 1)[0];
            for (block, values) in row(0, len).chunks(BLOCK).enumerate() {
                if values.iter().fold(false, |any, &x| any | beats(x, best)) {
                    for (at, &x) in values.iter().enumerate() {
                        if beats(x, best) {
                            (best, positions[0]) = (x, (block * BLOCK + at) as i64);
                        }
                    }
                }
            }
            return;
        }
        let mut bests = row(0, count).to_vec();
        for at in 1..len {
            for ((best, position), &x) in
                bests.iter_mut().zip(&mut *positions).zip(row(at * pitch, count))
            {
                (*best, *position) =
                    if beats(x, *best) { (x, at as i64) } else { (*best, *position) };
            }
        }
    }
}

/// Writes the position, as an `i64`, of the first greatest or least element of each lane. The lanes
/// must not be empty, and both blocks must be aligned.
pub fn extreme(elem: Elem, greatest: bool, isa: Isa) -> Option<unsafe fn(Lanes)> {
    by_type!(elem, T: real => match greatest {
        true => isa.compile::<Lanes, Best<T, true>>(),
        false => isa.compile::<Lanes, Best<T, false>>(),
    })
}

/// The number of bytes that are not 0.
pub fn count(flags: &[u8]) -> usize {
    flags
        .chunks(128)
        .map(|chunk| usize::from(chunk.iter().map(|&flag| flag.min(1)).sum::<u8>()))
        .sum()
}

/// Fills `positions` with those of the bytes that are not 0, counted from `first`, as far as both go.
pub fn nonzero(flags: &[u8], first: usize, positions: &mut [i64]) {
    let mut found = 0;
    for (block, flags) in flags
        .chunks(BLOCK)
        .enumerate()
        .filter(|(_, flags)| flags.iter().fold(0, |any, flag| any | flag) != 0)
    {
        for (at, &flag) in flags.iter().enumerate() {
            // Writing before knowing whether to keep it avoids a branch that cannot be predicted.
            let Some(position) = positions.get_mut(found) else { return };
            *position = (first + block * BLOCK + at) as i64;
            found += usize::from(flag != 0);
        }
    }
}
