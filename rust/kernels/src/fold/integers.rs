//! Folds across a run of integers or bools. Their order does not matter, so plain loops vectorise.

use super::rule::{MIN_SPLIT_BYTES, Rule, STREAMS, Unaligned, in_order};

/// The bytes in the widest vector.
const VECTOR_BYTES: usize = 64;
/// Bools are checked for one that decides the result after each this many.
const BOOLS_PER_CHECK: usize = 4096;

#[inline(always)]
pub(super) fn across<R: Rule>(values: &[Unaligned<R::Value>]) -> R::Total {
    let is_long = size_of_val(values) >= MIN_SPLIT_BYTES;
    let part = if is_long { values.len() / STREAMS / VECTOR_BYTES * VECTOR_BYTES } else { 0 };
    let mut total = R::IDENTITY;
    for at in 0..part {
        for stream in 0..STREAMS {
            // SAFETY: `at` is under `part`, and that many parts fit within the values.
            let value = unsafe { values.get_unchecked(stream * part + at).0 };
            total = R::merge(total, R::term(value));
        }
    }
    in_order::<R>(&values[STREAMS * part..], total)
}

/// As [`across`], for a rule to which a value may be given twice. The last vector then overlaps the
/// one before, and no scalar loop is left.
#[inline(always)]
pub(super) fn extreme<R: Rule>(values: &[Unaligned<R::Value>]) -> R::Total {
    let lanes = VECTOR_BYTES / size_of::<R::Value>();
    let Some(last_start) = values.len().checked_sub(lanes) else {
        return in_order::<R>(values, R::IDENTITY);
    };
    let last = in_order::<R>(&values[last_start..][..lanes], R::IDENTITY);
    R::merge(across::<R>(&values[..values.len() / lanes * lanes]), last)
}

/// Whether any or all of some bools are true, as 0 or 1. It stops once that is known.
#[inline(always)]
pub(super) fn until_decided<R: Rule<Value = u8, Total = u8>>(values: &[Unaligned<u8>]) -> u8 {
    for chunk in values.chunks(BOOLS_PER_CHECK) {
        if extreme::<R>(chunk) != R::IDENTITY {
            return 1 - R::IDENTITY;
        }
    }
    R::IDENTITY
}

/// A type that holds the sum of a few narrow terms.
pub(super) trait Partial: Copy + Into<i64> + std::ops::Add<Output = Self> {
    /// The low bits of a term.
    fn truncate(term: u64) -> Self;
}

macro_rules! partials {
    ($($T:ty),+) => {$(
        impl Partial for $T {
            #[inline(always)]
            fn truncate(term: u64) -> $T {
                term as $T
            }
        }
    )+};
}
partials!(u8, u16, i16);

/// The sum of narrow terms, which are first added `CHUNK` at a time as `P`. More of those fit a vector
/// than of the 64-bit total.
#[inline(always)]
pub(super) fn sum_in_chunks<R: Rule<Total = u64>, P: Partial, const CHUNK: usize>(
    values: &[Unaligned<R::Value>],
) -> u64 {
    let (chunks, rest) = values.as_chunks::<CHUNK>();
    let mut total = partial_sum::<R, P>(rest);
    for chunk in chunks {
        total = total.wrapping_add(partial_sum::<R, P>(chunk));
    }
    total
}

#[inline(always)]
fn partial_sum<R: Rule<Total = u64>, P: Partial>(values: &[Unaligned<R::Value>]) -> u64 {
    let mut sum = P::truncate(0);
    for value in values {
        sum = sum + P::truncate(R::term(value.0));
    }
    sum.into().cast_unsigned()
}
