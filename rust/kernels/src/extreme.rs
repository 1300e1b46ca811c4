//! The position of the greatest or the least of a run.

use crate::fold::floats::FloatFolds;
pub(crate) use crate::fold::rule::Unaligned;
use std::hint::{black_box, select_unpredictable};

/// A real number, as a type whose runs can be searched.
pub(crate) trait Real: Copy + PartialOrd {
    /// The best of a run that is not empty. NaN wins.
    fn best<const GREATEST: bool>(values: &[Unaligned<Self>]) -> Self;
}

macro_rules! integers {
    ($($T:ty),+) => {$(
        impl Real for $T {
            #[inline(always)]
            fn best<const GREATEST: bool>(values: &[Unaligned<Self>]) -> Self {
                let pick = |a: Self, b: Self| if GREATEST { a.max(b) } else { a.min(b) };
                // Both halves are read side by side, and share the middle element if there is one.
                let half = values.len().div_ceil(2);
                let mut best = values[0].get();
                for (a, b) in values[..half].iter().zip(&values[values.len() - half..]) {
                    best = pick(best, pick(a.get(), b.get()));
                }
                best
            }
        }
    )+};
}
integers!(i8, i16, i32, i64, u8, u16, u32, u64);

macro_rules! floats {
    ($($F:ty),+) => {$(
        impl Real for $F {
            #[inline(always)]
            fn best<const GREATEST: bool>(values: &[Unaligned<Self>]) -> Self {
                <$F>::extreme::<GREATEST>(values)
            }
        }
    )+};
}
floats!(f32, f64);

/// Whether `x` is strictly better than `best`. A NaN is better than any number.
#[inline(always)]
#[allow(clippy::eq_op)]
pub(crate) fn beats<T: PartialOrd, const GREATEST: bool>(x: T, best: T) -> bool {
    (best == best) & ((x != x) | if GREATEST { x > best } else { x < best })
}

/// The position of the first best element of a run that is not empty. `LANES` fill 64 bytes.
#[inline(always)]
#[allow(clippy::eq_op)]
pub(crate) fn position<T: Real, const GREATEST: bool, const LANES: usize>(
    values: &[Unaligned<T>],
) -> usize {
    let mut best = values[0].get();
    let mut start = 0;
    if values.len() < LANES.min(32) {
        for (index, x) in values.iter().enumerate() {
            let wins = beats::<T, GREATEST>(x.get(), best);
            (start, best) = select_unpredictable(wins, (index, x.get()), (start, best));
        }
        return start;
    }
    // First the best element is found, and the start of the first part that has it.
    let part_len = 64 * LANES;
    for (number, part) in values.chunks(part_len).enumerate() {
        let part_best = T::best::<GREATEST>(part);
        if beats::<T, GREATEST>(part_best, best) {
            start = number * part_len;
            best = part_best;
        }
    }
    // Then it is sought from there, a vector at a time.
    let Some(last_start) = values.len().checked_sub(LANES) else {
        return values.iter().position(|x| x.get() == best).unwrap_or(0);
    };
    while start < values.len() {
        // The last vector overlaps the one before it, which is known to have no match.
        let first = start.min(last_start);
        let mut matches = [0u8; LANES];
        for (flag, x) in matches.iter_mut().zip(&values[first..first + LANES]) {
            *flag = u8::from((x.get() == best) | (x.get() != x.get()));
        }
        for (word, &flags) in black_box(&matches).as_chunks::<8>().0.iter().enumerate() {
            if flags != [0; 8] {
                return first + 8 * word + u64::from_le_bytes(flags).trailing_zeros() as usize / 8;
            }
        }
        start += LANES;
    }
    0
}
