//! Searching rows in AVX-512, whose masks make it cheap to load the end of a row and to find a match.

use crate::extreme::beats;
use crate::isa::{self, Body, Isa};
use crate::kernel::Elem;
use crate::output::Output;
use crate::plain::{Plain, cast};
use std::arch::x86_64::*;
use std::hint::select_unpredictable;

/// The best of this many vectors is found before it is compared with the best so far.
const VECTORS_PER_PART: usize = 32;

/// Searches each row of `len` elements, if the instruction set and the type allow, and says whether.
pub(super) fn try_rows<const GREATEST: bool>(
    isa: Isa,
    elem: Elem,
    input: &[u8],
    len: usize,
    out: &mut Output<i64>,
) -> bool {
    if isa.lanes() != 16 {
        return false;
    }
    let searched = by_type!(@each [F32 f32, F64 f64, I32 i32, I64 i64] elem, T, {
        let rows = Rows::<T> { input: cast(input), len, out };
        // SAFETY: only AVX-512 has 16 lanes, and holding the `Isa` proves that the processor has it.
        unsafe { isa::avx512::<_, Search<GREATEST>>(rows) }
    });
    searched.is_some()
}

/// An element that has AVX-512 instructions. Every method needs that instruction set.
trait Lane: Plain + PartialOrd {
    type Vector: Copy;
    const LANES: usize = 64 / size_of::<Self>();
    unsafe fn splat(self) -> Self::Vector;
    /// The first `count` lanes from memory, which must have that many, and the rest from `padding`.
    unsafe fn load(from: *const Self, count: usize, padding: Self::Vector) -> Self::Vector;
    /// The better of each pair of lanes.
    unsafe fn pick<const GREATEST: bool>(a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// The best of the lanes.
    unsafe fn reduce<const GREATEST: bool>(vector: Self::Vector) -> Self;
    /// A bit for each lane in which the two are equal.
    unsafe fn equal(a: Self::Vector, b: Self::Vector) -> u16;
    /// A bit for each lane in which either is NaN.
    unsafe fn unordered(a: Self::Vector, b: Self::Vector) -> u16;
}

macro_rules! lane {
    (
        $T:ty, $Vector:ty, splat: $splat:ident, load: $load:ident,
        max: $max:ident $reduce_max:ident, min: $min:ident $reduce_min:ident,
        equal: $equal:ident, unordered: |$a:pat_param, $b:pat_param| $unordered:expr
    ) => {
        // Each body is one intrinsic, which needs only what the trait's methods demand.
        #[allow(unsafe_op_in_unsafe_fn)]
        impl Lane for $T {
            type Vector = $Vector;

            #[inline(always)]
            unsafe fn splat(self) -> $Vector {
                $splat(self)
            }

            #[inline(always)]
            unsafe fn load(from: *const Self, count: usize, padding: $Vector) -> $Vector {
                $load(padding, ((1u32 << count) - 1) as _, from)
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
            unsafe fn equal(a: $Vector, b: $Vector) -> u16 {
                $equal(a, b).into()
            }

            #[inline(always)]
            unsafe fn unordered($a: $Vector, $b: $Vector) -> u16 {
                $unordered
            }
        }
    };
}

lane!(
    f32, __m512, splat: _mm512_set1_ps, load: _mm512_mask_loadu_ps,
    max: _mm512_max_ps _mm512_reduce_max_ps, min: _mm512_min_ps _mm512_reduce_min_ps,
    equal: _mm512_cmpeq_ps_mask, unordered: |a, b| _mm512_cmpunord_ps_mask(a, b)
);
lane!(
    f64, __m512d, splat: _mm512_set1_pd, load: _mm512_mask_loadu_pd,
    max: _mm512_max_pd _mm512_reduce_max_pd, min: _mm512_min_pd _mm512_reduce_min_pd,
    equal: _mm512_cmpeq_pd_mask, unordered: |a, b| _mm512_cmpunord_pd_mask(a, b).into()
);
lane!(
    i32, __m512i, splat: _mm512_set1_epi32, load: _mm512_mask_loadu_epi32,
    max: _mm512_max_epi32 _mm512_reduce_max_epi32, min: _mm512_min_epi32 _mm512_reduce_min_epi32,
    equal: _mm512_cmpeq_epi32_mask, unordered: |_, _| 0
);
lane!(
    i64, __m512i, splat: _mm512_set1_epi64, load: _mm512_mask_loadu_epi64,
    max: _mm512_max_epi64 _mm512_reduce_max_epi64, min: _mm512_min_epi64 _mm512_reduce_min_epi64,
    equal: _mm512_cmpeq_epi64_mask, unordered: |_, _| 0
);

struct Rows<'a, 'o, T> {
    input: &'a [T],
    len: usize,
    out: &'a mut Output<'o, i64>,
}

struct Search<const GREATEST: bool>;

impl<T: Lane, const GREATEST: bool> Body<Rows<'_, '_, T>> for Search<GREATEST> {
    #[inline(always)]
    unsafe fn run<const FMA: bool>(Rows { input, len, out }: Rows<T>) {
        for row in input.chunks_exact(len) {
            // SAFETY: this body is compiled and called only for AVX-512.
            out.push(unsafe { position::<T, GREATEST>(row) } as i64);
        }
    }
}

/// The position of the first best element of a row that is not empty.
///
/// # Safety
///
/// The processor has AVX-512.
#[inline(always)]
#[allow(clippy::eq_op)]
unsafe fn position<T: Lane, const GREATEST: bool>(row: &[T]) -> usize {
    let len = row.len();
    let values = row.as_ptr();
    // The best element so far, and the start of the first part that has it.
    let mut best = row[0];
    let mut start = 0;
    // SAFETY: each load starts at `len` or before, and is masked to the lanes that are below `len`.
    unsafe {
        // The first element stands in past the end, where it changes neither the best nor its place.
        let padding = best.splat();
        for part_start in (0..len).step_by(VECTORS_PER_PART * T::LANES) {
            let part_end = len.min(part_start + VECTORS_PER_PART * T::LANES);
            let mut bests = padding;
            let mut nans = 0;
            let mut next = part_start;
            while next + 2 * T::LANES <= part_end {
                let a = T::load(values.add(next), T::LANES, padding);
                let b = T::load(values.add(next + T::LANES), T::LANES, padding);
                bests = T::pick::<GREATEST>(bests, T::pick::<GREATEST>(a, b));
                nans |= T::unordered(a, b);
                next += 2 * T::LANES;
            }
            while next < part_end {
                let a = T::load(values.add(next), (len - next).min(T::LANES), padding);
                bests = T::pick::<GREATEST>(bests, a);
                nans |= T::unordered(a, a);
                next += T::LANES;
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
        let mut matches = 0u64;
        while matches == 0 && start < len {
            for vector in 0..4 {
                let first = (start + vector * T::LANES).min(len);
                let lanes = T::load(values.add(first), (len - first).min(T::LANES), padding);
                matches |= u64::from(T::equal(lanes, wanted)) << (vector * T::LANES);
            }
            start += 4 * T::LANES;
        }
        (start - 4 * T::LANES + matches.trailing_zeros() as usize).min(len - 1)
    }
}
