//! The greatest or the least of a run, and its position.

use std::hint::black_box;

/// An element that may lie at any address.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(crate) struct Unaligned<T>(pub T);

/// A real number, as a type whose runs can be searched.
pub(crate) trait Real: Copy + PartialOrd {
    /// The best of a run that is not empty. NaN wins, and either zero may stand for both.
    fn best<const GREATEST: bool>(values: &[Unaligned<Self>]) -> Self;
}

/// Floats ordered so that NaN wins and −0 is below 0. The order of a fold then cannot matter.
pub(crate) trait Float: Real {
    fn lesser(self, other: Self) -> Self;
    fn greater(self, other: Self) -> Self;
    /// The fold of a run by one of the two. It has the signature of any fold.
    fn extreme<const GREATEST: bool>(values: &[Unaligned<Self>], _: Self, _: impl Sized) -> Self;
}

macro_rules! integers {
    ($($T:ty),+) => {$(
        impl Real for $T {
            #[inline(always)]
            fn best<const GREATEST: bool>(values: &[Unaligned<Self>]) -> Self {
                let pick = |a: Self, b: Self| if GREATEST { a.max(b) } else { a.min(b) };
                // Both halves are read side by side, and share the middle element if there is one.
                let (mut best, half) = (values[0].0, values.len().div_ceil(2));
                for (a, b) in values[..half].iter().zip(&values[values.len() - half..]) {
                    best = pick(best, pick(a.0, b.0));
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
                let pick = |a: Self, b: Self| if if GREATEST { a > b } else { a < b } { a } else { b };
                let (blocks, first) = (values.as_chunks::<$lanes>().0, values[0].0);
                // A sum is the cheapest way to notice a NaN.
                let (mut best, mut sum) = (first, 0.0);
                if let Some(last) = values.last_chunk::<$lanes>() {
                    let mut lanes = last.map(|x| x.0);
                    let (mut sums, part) = (lanes, blocks.len() / 4);
                    // Four parts are read side by side, since memory serves several streams faster than one.
                    for at in 0..part {
                        // SAFETY: each of the parts lies within the blocks.
                        let get = |k: usize, i: usize| unsafe { blocks.get_unchecked(k * part + at)[i].0 };
                        for i in 0..$lanes {
                            let [a, b, c, d] = [get(0, i), get(1, i), get(2, i), get(3, i)];
                            lanes[i] = pick(lanes[i], pick(pick(a, b), pick(c, d)));
                            sums[i] += (a + b) + (c + d);
                        }
                    }
                    for block in &blocks[4 * part..] {
                        for i in 0..$lanes {
                            (lanes[i], sums[i]) = (pick(lanes[i], block[i].0), sums[i] + block[i].0);
                        }
                    }
                    // Seeing each merge, LLVM would shape what comes before around it, in narrow vectors.
                    let (lanes, sums) = (black_box(lanes), black_box(sums));
                    let quarter = |all: &[Self; $lanes], k: usize, i: usize| all[k * $lanes / 4 + i];
                    let (mut few, mut totals) = ([0.0; $lanes / 4], [0.0; $lanes / 4]);
                    for i in 0..$lanes / 4 {
                        few[i] = pick(pick(quarter(&lanes, 0, i), quarter(&lanes, 1, i)), pick(quarter(&lanes, 2, i), quarter(&lanes, 3, i)));
                        totals[i] = (quarter(&sums, 0, i) + quarter(&sums, 1, i)) + (quarter(&sums, 2, i) + quarter(&sums, 3, i));
                    }
                    for (x, total) in black_box(few).into_iter().zip(black_box(totals)) {
                        (best, sum) = (pick(best, x), sum + total);
                    }
                } else {
                    for x in values {
                        (best, sum) = (pick(best, x.0), sum + x.0);
                    }
                }
                if Self::is_nan(sum) && any(values, Self::is_nan) { Self::NAN } else { best }
            }
        }

        impl Float for $F {
            #[inline(always)]
            fn lesser(self, b: Self) -> Self {
                // The picks differ only for NaN or zeros, where the union of their bits is right.
                let (one, other) = (if self < b { self } else { b }, if b < self { b } else { self });
                Self::from_bits(one.to_bits() | other.to_bits())
            }

            #[inline(always)]
            fn greater(self, b: Self) -> Self {
                -(-self).lesser(-b)
            }

            #[inline(always)]
            fn extreme<const GREATEST: bool>(values: &[Unaligned<Self>], _: Self, _: impl Sized) -> Self {
                let (best, zero): (Self, Self) = (Self::best::<GREATEST>(values), if GREATEST { 0.0 } else { -0.0 });
                match best == 0.0 {
                    true if any(values, |x| x.to_bits() == zero.to_bits()) => zero,
                    _ => best,
                }
            }
        }
    )+};
}
floats!(f32: 16, f64: 8);

#[inline(always)]
fn any<T: Copy>(values: &[Unaligned<T>], test: impl Fn(T) -> bool) -> bool {
    let mut found = false;
    for x in values {
        found |= test(x.0);
    }
    found
}

/// Whether `x` comes before `best`. A NaN comes before any number.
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
    let (mut start, mut top) = (0, values[0].0);
    if values.len() < LANES.min(32) {
        for (at, x) in values.iter().enumerate() {
            (start, top) = std::hint::select_unpredictable(
                beats::<T, GREATEST>(x.0, top),
                (at, x.0),
                (start, top),
            );
        }
        return start;
    }
    for (at, part) in values.chunks(64 * LANES).enumerate() {
        let own = T::best::<GREATEST>(part);
        if beats::<T, GREATEST>(own, top) {
            (start, top) = (at * 64 * LANES, own);
        }
    }
    // The last block overlaps the one before, which has no match.
    let Some(last) = values.len().checked_sub(LANES) else {
        return values.iter().position(|x| { x.0 } == top).unwrap_or(0);
    };
    while start < values.len() {
        let (first, mut flags) = (start.min(last), [0u8; LANES]);
        for (flag, x) in flags.iter_mut().zip(&values[first..first + LANES]) {
            *flag = u8::from(({ x.0 } == top) | ({ x.0 } != { x.0 }));
        }
        for (word, &flags) in black_box(&flags).as_chunks::<8>().0.iter().enumerate() {
            if flags != [0; 8] {
                return first + 8 * word + u64::from_le_bytes(flags).trailing_zeros() as usize / 8;
            }
        }
        start += LANES;
    }
    0
}
