//! The greatest or the least of a run, and its position.

use crate::plain::Plain;
use std::hint::{black_box, select_unpredictable};

/// An element that may lie at any address.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(crate) struct Unaligned<T>(pub T);

// SAFETY: it has the bytes of its one field, which is plain, and no others.
unsafe impl<T: Plain> Plain for Unaligned<T> {}

impl<T: Copy> Unaligned<T> {
    #[inline(always)]
    fn get(self) -> T {
        self.0
    }
}

/// A real number, as a type whose runs can be searched.
pub(crate) trait Real: Copy + PartialOrd {
    /// The best of a run that is not empty. NaN wins, and either zero may stand for both.
    fn best<const GREATEST: bool>(values: &[Unaligned<Self>]) -> Self;
}

/// Floats ordered so that NaN wins and −0 is below 0. The order of a fold then cannot matter.
pub(crate) trait Float: Real {
    fn lesser(self, other: Self) -> Self;
    fn greater(self, other: Self) -> Self;
    /// The fold of a run by `greater` or by `lesser`. It ignores the identity and the merge that every
    /// fold across a run is given.
    fn extreme<const GREATEST: bool>(values: &[Unaligned<Self>], _: Self, _: impl Sized) -> Self;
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
    ($($F:ty: $lanes:literal),+) => {$(
        impl Real for $F {
            #[inline(always)]
            fn best<const GREATEST: bool>(values: &[Unaligned<Self>]) -> Self {
                const QUARTER: usize = $lanes / 4;
                let pick = |a: Self, b: Self| {
                    let a_wins = if GREATEST { a > b } else { a < b };
                    if a_wins { a } else { b }
                };
                let mut best = values[0].get();
                // A sum is the cheapest way to notice a NaN.
                let mut sum = 0.0;
                if let Some(last) = values.last_chunk::<$lanes>() {
                    // Starting from the last vector covers the elements that fill no whole block.
                    let mut bests = last.map(Unaligned::get);
                    let mut sums = bests;
                    let (blocks, _) = values.as_chunks::<$lanes>();
                    // Four streams are read side by side, since memory serves several faster than one.
                    let stream_len = blocks.len() / 4;
                    for step in 0..stream_len {
                        let read = |stream: usize, lane: usize| {
                            // SAFETY: four streams of `stream_len` blocks fit within the blocks.
                            unsafe { blocks.get_unchecked(stream * stream_len + step)[lane].get() }
                        };
                        for lane in 0..$lanes {
                            let [a, b, c, d] = [read(0, lane), read(1, lane), read(2, lane), read(3, lane)];
                            bests[lane] = pick(bests[lane], pick(pick(a, b), pick(c, d)));
                            sums[lane] += (a + b) + (c + d);
                        }
                    }
                    for block in &blocks[4 * stream_len..] {
                        for lane in 0..$lanes {
                            bests[lane] = pick(bests[lane], block[lane].get());
                            sums[lane] += block[lane].get();
                        }
                    }
                    // If LLVM saw each merge, it would narrow the vectors before it to suit it.
                    let bests = black_box(bests);
                    let sums = black_box(sums);
                    let quarters = |all: &[Self; $lanes], lane: usize| {
                        [all[lane], all[QUARTER + lane], all[2 * QUARTER + lane], all[3 * QUARTER + lane]]
                    };
                    let mut merged_bests = [0.0; QUARTER];
                    let mut merged_sums = [0.0; QUARTER];
                    for lane in 0..QUARTER {
                        let [a, b, c, d] = quarters(&bests, lane);
                        merged_bests[lane] = pick(pick(a, b), pick(c, d));
                        let [a, b, c, d] = quarters(&sums, lane);
                        merged_sums[lane] = (a + b) + (c + d);
                    }
                    for (x, total) in black_box(merged_bests).into_iter().zip(black_box(merged_sums)) {
                        best = pick(best, x);
                        sum += total;
                    }
                } else {
                    for x in values {
                        best = pick(best, x.get());
                        sum += x.get();
                    }
                }
                // Infinities of both signs also add up to NaN.
                if Self::is_nan(sum) && any(values, Self::is_nan) { Self::NAN } else { best }
            }
        }

        impl Float for $F {
            #[inline(always)]
            fn lesser(self, other: Self) -> Self {
                // The two picks differ only for NaN or zeros, where the union of their bits is right.
                let favouring_other = if self < other { self } else { other };
                let favouring_self = if other < self { other } else { self };
                Self::from_bits(favouring_other.to_bits() | favouring_self.to_bits())
            }

            #[inline(always)]
            fn greater(self, other: Self) -> Self {
                -(-self).lesser(-other)
            }

            #[inline(always)]
            fn extreme<const GREATEST: bool>(values: &[Unaligned<Self>], _: Self, _: impl Sized) -> Self {
                let best = Self::best::<GREATEST>(values);
                let better_zero: Self = if GREATEST { 0.0 } else { -0.0 };
                if best == 0.0 && any(values, |x| x.to_bits() == better_zero.to_bits()) {
                    return better_zero;
                }
                best
            }
        }
    )+};
}
floats!(f32: 16, f64: 8);

/// Whether any element passes a test. It never stops early, so that it vectorises.
#[inline(always)]
fn any<T: Copy>(values: &[Unaligned<T>], test: impl Fn(T) -> bool) -> bool {
    let mut found = false;
    for x in values {
        found |= test(x.get());
    }
    found
}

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
