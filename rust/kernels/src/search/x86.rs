//! Searching rows in AVX2 and AVX-512, where a comparison gives a bit for each lane.

use crate::extreme::beats;
use crate::isa::{self, Body, Isa};
use crate::kernel::Elem;
use crate::output::Output;
use crate::plain::{Plain, cast};
use std::arch::x86_64::*;
use std::hint::select_unpredictable;
use std::marker::PhantomData;
use std::mem::transmute_copy;

/// The best of this many vectors is found before it is compared with the best so far.
const VECTORS_PER_PART: usize = 32;

/// Searches each row of `len` elements, if the instruction set, the type and the length allow, and
/// says whether.
pub(super) fn try_rows<const GREATEST: bool>(
    isa: Isa,
    elem: Elem,
    input: &[u8],
    len: usize,
    out: &mut Output<i64>,
) -> bool {
    let vector_bytes = isa.lanes() * size_of::<f32>();
    if vector_bytes < size_of::<__m256>() || len * elem.width() < vector_bytes {
        return false;
    }
    let searched = by_type!(@each [F32 f32, F64 f64, I32 i32, I64 i64] elem, T, {
        let rows = Rows::<T> { input: cast(input), len, out };
        // SAFETY: only AVX2 has vectors of 32 bytes and only AVX-512 has 64, and holding the `Isa`
        // proves that the processor has it. A row fills a vector.
        unsafe {
            if vector_bytes == size_of::<__m512>() {
                isa::avx512::<_, Search<Avx512, GREATEST>>(rows)
            } else {
                isa::avx2::<_, Search<Avx2, GREATEST>>(rows)
            }
        }
    });
    searched.is_some()
}

struct Avx2;
struct Avx512;

/// An element that has vectors in the instruction set `S`. Every method needs that instruction set.
trait Lane<S>: Plain + PartialOrd {
    type Vector: Copy;
    const LANES: usize = size_of::<Self::Vector>() / size_of::<Self>();
    unsafe fn splat(self) -> Self::Vector;
    /// The better of each pair of lanes.
    unsafe fn pick<const GREATEST: bool>(a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// The best of the lanes.
    unsafe fn reduce<const GREATEST: bool>(vector: Self::Vector) -> Self;
    /// A bit for each lane in which the two are equal.
    unsafe fn equal(a: Self::Vector, b: Self::Vector) -> u64;
    /// A bit for each lane in which either is NaN.
    unsafe fn unordered(a: Self::Vector, b: Self::Vector) -> u64;
}

macro_rules! lane {
    (
        $Set:ty, $T:ty, $Vector:ty, splat: $splat:ident, max: $max:expr, min: $min:expr,
        reduce: $reduce_max:expr, $reduce_min:expr, equal: $equal:expr, unordered: $unordered:expr
    ) => {
        // Each body is intrinsics alone, which need only what the trait's methods demand.
        #[allow(unsafe_op_in_unsafe_fn)]
        impl Lane<$Set> for $T {
            type Vector = $Vector;

            #[inline(always)]
            unsafe fn splat(self) -> $Vector {
                $splat(self)
            }

            #[inline(always)]
            unsafe fn pick<const GREATEST: bool>(a: $Vector, b: $Vector) -> $Vector {
                if GREATEST { $max(a, b) } else { $min(a, b) }
            }

            #[inline(always)]
            unsafe fn reduce<const GREATEST: bool>(vector: $Vector) -> Self {
                if GREATEST { $reduce_max(vector) } else { $reduce_min(vector) }
            }

            #[inline(always)]
            unsafe fn equal(a: $Vector, b: $Vector) -> u64 {
                $equal(a, b) as u64
            }

            #[inline(always)]
            unsafe fn unordered(a: $Vector, b: $Vector) -> u64 {
                $unordered(a, b) as u64
            }
        }
    };
}

lane!(
    Avx512, f32, __m512, splat: _mm512_set1_ps, max: _mm512_max_ps, min: _mm512_min_ps,
    reduce: _mm512_reduce_max_ps, _mm512_reduce_min_ps,
    equal: _mm512_cmpeq_ps_mask, unordered: _mm512_cmpunord_ps_mask
);
lane!(
    Avx512, f64, __m512d, splat: _mm512_set1_pd, max: _mm512_max_pd, min: _mm512_min_pd,
    reduce: _mm512_reduce_max_pd, _mm512_reduce_min_pd,
    equal: _mm512_cmpeq_pd_mask, unordered: _mm512_cmpunord_pd_mask
);
lane!(
    Avx512, i32, __m512i, splat: _mm512_set1_epi32, max: _mm512_max_epi32, min: _mm512_min_epi32,
    reduce: _mm512_reduce_max_epi32, _mm512_reduce_min_epi32,
    equal: _mm512_cmpeq_epi32_mask, unordered: no_lanes
);
lane!(
    Avx512, i64, __m512i, splat: _mm512_set1_epi64, max: _mm512_max_epi64, min: _mm512_min_epi64,
    reduce: _mm512_reduce_max_epi64, _mm512_reduce_min_epi64,
    equal: _mm512_cmpeq_epi64_mask, unordered: no_lanes
);
lane!(
    Avx2, f32, __m256, splat: _mm256_set1_ps, max: _mm256_max_ps, min: _mm256_min_ps,
    reduce: by_halving::<f32, true>, by_halving::<f32, false>,
    equal: compare_f32::<_CMP_EQ_OQ>, unordered: compare_f32::<_CMP_UNORD_Q>
);
lane!(
    Avx2, f64, __m256d, splat: _mm256_set1_pd, max: _mm256_max_pd, min: _mm256_min_pd,
    reduce: by_halving::<f64, true>, by_halving::<f64, false>,
    equal: compare_f64::<_CMP_EQ_OQ>, unordered: compare_f64::<_CMP_UNORD_Q>
);
lane!(
    Avx2, i32, __m256i, splat: _mm256_set1_epi32, max: _mm256_max_epi32, min: _mm256_min_epi32,
    reduce: by_halving::<i32, true>, by_halving::<i32, false>,
    equal: equal_i32, unordered: no_lanes
);
lane!(
    Avx2, i64, __m256i, splat: _mm256_set1_epi64x, max: max_i64, min: min_i64,
    reduce: by_halving::<i64, true>, by_halving::<i64, false>,
    equal: equal_i64, unordered: no_lanes
);

#[inline(always)]
fn no_lanes<V>(_: V, _: V) -> u64 {
    0
}

#[inline]
#[target_feature(enable = "avx2")]
fn compare_f32<const PREDICATE: i32>(a: __m256, b: __m256) -> i32 {
    _mm256_movemask_ps(_mm256_cmp_ps::<PREDICATE>(a, b))
}

#[inline]
#[target_feature(enable = "avx2")]
fn compare_f64<const PREDICATE: i32>(a: __m256d, b: __m256d) -> i32 {
    _mm256_movemask_pd(_mm256_cmp_pd::<PREDICATE>(a, b))
}

#[inline]
#[target_feature(enable = "avx2")]
fn equal_i32(a: __m256i, b: __m256i) -> i32 {
    _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(a, b)))
}

#[inline]
#[target_feature(enable = "avx2")]
fn equal_i64(a: __m256i, b: __m256i) -> i32 {
    _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpeq_epi64(a, b)))
}

#[inline]
#[target_feature(enable = "avx2")]
fn max_i64(a: __m256i, b: __m256i) -> __m256i {
    _mm256_blendv_epi8(b, a, _mm256_cmpgt_epi64(a, b))
}

#[inline]
#[target_feature(enable = "avx2")]
fn min_i64(a: __m256i, b: __m256i) -> __m256i {
    _mm256_blendv_epi8(a, b, _mm256_cmpgt_epi64(a, b))
}

/// The best of the lanes, from comparing the vector's halves, then those of a half, and so on.
///
/// # Safety
///
/// The processor has AVX2.
#[inline(always)]
unsafe fn by_halving<T: Lane<Avx2>, const GREATEST: bool>(mut best: T::Vector) -> T {
    // SAFETY: the processor has AVX2. Its vectors of every type are 32 bytes, any bits are a value of
    // each, and one starts with its first lane.
    unsafe {
        let swapped = _mm256_permute4x64_epi64::<0b01_00_11_10>(transmute_copy(&best));
        best = T::pick::<GREATEST>(best, transmute_copy(&swapped));
        let swapped = _mm256_shuffle_epi32::<0b01_00_11_10>(transmute_copy(&best));
        best = T::pick::<GREATEST>(best, transmute_copy(&swapped));
        if T::LANES == 8 {
            let swapped = _mm256_shuffle_epi32::<0b10_11_00_01>(transmute_copy(&best));
            best = T::pick::<GREATEST>(best, transmute_copy(&swapped));
        }
        transmute_copy(&best)
    }
}

struct Rows<'a, 'o, T> {
    input: &'a [T],
    len: usize,
    out: &'a mut Output<'o, i64>,
}

struct Search<S, const GREATEST: bool>(PhantomData<S>);

impl<S, T: Lane<S>, const GREATEST: bool> Body<Rows<'_, '_, T>> for Search<S, GREATEST> {
    #[inline(always)]
    unsafe fn run<const FMA: bool>(Rows { input, len, out }: Rows<T>) {
        for row in input.chunks_exact(len) {
            // SAFETY: `try_rows` calls this body only for `S`, and with rows that fill a vector.
            out.push(unsafe { position::<S, T, GREATEST>(row) } as i64);
        }
    }
}

/// The position of the first best element of a row. Its last vector overlaps the one before it, which
/// changes neither the best element nor its first place.
///
/// # Safety
///
/// The processor has the instruction set `S`, and the row fills at least one vector.
#[inline(always)]
#[allow(clippy::eq_op)]
unsafe fn position<S, T: Lane<S>, const GREATEST: bool>(row: &[T]) -> usize {
    let len = row.len();
    debug_assert!(len >= T::LANES);
    let last = len - T::LANES;
    let vector_at = |first: usize| row[first..].as_ptr().cast::<T::Vector>();
    // The best element so far, and the start of the first part that has it.
    let mut best = row[0];
    let mut start = 0;
    // SAFETY: the processor has `S`, and each load starts at `last` or before.
    unsafe {
        for part_start in (0..len).step_by(VECTORS_PER_PART * T::LANES) {
            let part_end = len.min(part_start + VECTORS_PER_PART * T::LANES);
            let mut bests = vector_at(part_end - T::LANES).read_unaligned();
            let mut nans = T::unordered(bests, bests);
            let mut next = part_start;
            while next + 2 * T::LANES <= part_end {
                let [a, b] = vector_at(next).cast::<[T::Vector; 2]>().read_unaligned();
                bests = T::pick::<GREATEST>(bests, T::pick::<GREATEST>(a, b));
                nans |= T::unordered(a, b);
                next += 2 * T::LANES;
            }
            if next + T::LANES < part_end {
                let a = vector_at(next).read_unaligned();
                bests = T::pick::<GREATEST>(bests, a);
                nans |= T::unordered(a, a);
            }
            if nans != 0 {
                return (part_start..part_end).find(|&index| row[index] != row[index]).unwrap_or(0);
            }
            let part_best = T::reduce::<GREATEST>(bests);
            let wins = beats::<T, GREATEST>(part_best, best);
            (start, best) = select_unpredictable(wins, (part_start, part_best), (start, best));
        }
        // Four vectors are tested at once, since a branch for each could not be predicted.
        let wanted = best.splat();
        while start < len {
            let group = start.min(last);
            let mut matches = 0;
            for vector in 0..4 {
                let first = (group + vector * T::LANES).min(last);
                matches |= T::equal(vector_at(first).read_unaligned(), wanted) << (first - group);
            }
            if matches != 0 {
                return group + matches.trailing_zeros() as usize;
            }
            start += 4 * T::LANES;
        }
        0
    }
}
