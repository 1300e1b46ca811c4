//! Finding positions.

use crate::extreme::{Real, beats, position};
use crate::isa::Body;
use crate::{Elem, Isa, Lanes};

/// Flags are skipped in blocks of this many, which vectorises.
const BLOCK: usize = 64;

struct Best<T, const GREATEST: bool, const LANES: usize>(T);

impl<T: Real, const GREATEST: bool, const LANES: usize> Body<Lanes> for Best<T, GREATEST, LANES> {
    #[inline(always)]
    unsafe fn run<const FMA: bool>(Lanes { out, input, len, count, pitch }: Lanes) {
        // SAFETY: the block is aligned and holds these rows, and the output has a position per lane.
        let (row, positions) = unsafe {
            let row =
                move |at: usize, len| std::slice::from_raw_parts(input.cast::<T>().add(at), len);
            *out.cast::<i64>() = 0;
            if count > 1 {
                out.cast::<i64>().write_bytes(0, count);
            }
            (row, std::slice::from_raw_parts_mut(out.cast::<i64>(), count))
        };
        if pitch == 1 {
            // SAFETY: this is the one lane.
            let lane = unsafe { std::slice::from_raw_parts(input.cast(), len) };
            return positions[0] = position::<T, GREATEST, LANES>(lane) as i64;
        }
        let mut bests = row(0, count).to_vec();
        for at in 1..len {
            for ((best, position), &x) in
                bests.iter_mut().zip(&mut *positions).zip(row(at * pitch, count))
            {
                (*best, *position) = if beats::<T, GREATEST>(x, *best) {
                    (x, at as i64)
                } else {
                    (*best, *position)
                };
            }
        }
    }
}

/// Writes the position, as an `i64`, of the first greatest or least element of each lane. The lanes
/// must not be empty, and both blocks must be aligned. `single` promises a `pitch` of 1.
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn extreme(elem: Elem, greatest: bool, single: bool, isa: Isa) -> Option<unsafe fn(Lanes)> {
    #[cfg(target_arch = "x86_64")]
    if let Some(kernel) = masked::extreme(elem, greatest).filter(|_| isa.lanes() == 16 && single) {
        return Some(kernel);
    }
    by_type!(elem, T: real => match greatest {
        true => isa.compile::<Lanes, Best<T, true, { 64 / size_of::<T>() }>>(),
        false => isa.compile::<Lanes, Best<T, false, { 64 / size_of::<T>() }>>(),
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

/// One lane in AVX-512, whose masks make light of its end and of finding a match.
#[cfg(target_arch = "x86_64")]
mod masked {
    use super::{Body, Elem, Lanes, beats};
    use std::arch::x86_64::*;

    macro_rules! search {
        ($T:ty, $greatest:literal, $splat:ident $load:ident $pick:ident $reduce:ident $equal:expr, $unordered:expr) => {{
            struct Search;
            impl Body<Lanes> for Search {
                #[inline(always)]
                unsafe fn run<const FMA: bool>(Lanes { out, input, len, .. }: Lanes) {
                    const LANES: usize = 64 / size_of::<$T>();
                    // SAFETY: the processor has AVX-512, and no load goes past `len`, which is not 0.
                    unsafe {
                        let input = input.cast::<$T>();
                        // Past the end stands the first element, which changes neither the best nor its place.
                        let (first, mut start, mut top) = ($splat(*input), 0, *input);
                        macro_rules! load {
                            ($at:expr) => { $load(first, ((1u32 << (len - $at).min(LANES)) - 1) as _, input.add($at).cast()) };
                        }
                        for part in (0..len).step_by(32 * LANES) {
                            let (mut at, end, mut best, mut nans) = (part, len.min(part + 32 * LANES), first, 0);
                            while at + 2 * LANES <= end {
                                let (a, b) = ($load(first, !0, input.add(at).cast()), $load(first, !0, input.add(at + LANES).cast()));
                                (best, nans, at) = ($pick(best, $pick(a, b)), nans | $unordered(a, b), at + 2 * LANES);
                            }
                            while at < end {
                                let a = load!(at);
                                (best, nans, at) = ($pick(best, a), nans | $unordered(a, a), at + LANES);
                            }
                            if nans != 0 {
                                #[allow(clippy::eq_op)]
                                return *out.cast::<i64>() = (part..end).find(|&at| *input.add(at) != *input.add(at)).unwrap_or(0) as i64;
                            }
                            let own = $reduce(best);
                            (start, top) = std::hint::select_unpredictable(beats::<$T, $greatest>(own, top), (part, own), (start, top));
                        }
                        // Four vectors are tested at once, as a branch for each could not be predicted.
                        let (wanted, mut found) = ($splat(top), 0u64);
                        while found == 0 && start < len {
                            for k in 0..4 {
                                let at = (start + k * LANES).min(len);
                                found |= u64::from($equal(load!(at), wanted)) << (k * LANES);
                            }
                            start += 4 * LANES;
                        }
                        *out.cast::<i64>() = (start - 4 * LANES + found.trailing_zeros() as usize).min(len - 1) as i64;
                    }
                }
            }
            crate::isa::avx512::<Lanes, Search>
        }};
        ($T:ty, $greatest:ident, $splat:ident $load:ident [$max:ident $all_max:ident $min:ident $all_min:ident] $($tests:tt)+) => {
            if $greatest { search!($T, true, $splat $load $max $all_max $($tests)+) } else { search!($T, false, $splat $load $min $all_min $($tests)+) }
        };
    }

    pub fn extreme(elem: Elem, greatest: bool) -> Option<unsafe fn(Lanes)> {
        Some(match elem {
            Elem::F32 => search!(f32, greatest, _mm512_set1_ps _mm512_mask_loadu_ps
                [_mm512_max_ps _mm512_reduce_max_ps _mm512_min_ps _mm512_reduce_min_ps]
                _mm512_cmpeq_ps_mask, _mm512_cmpunord_ps_mask),
            Elem::F64 => search!(f64, greatest, _mm512_set1_pd _mm512_mask_loadu_pd
                [_mm512_max_pd _mm512_reduce_max_pd _mm512_min_pd _mm512_reduce_min_pd]
                _mm512_cmpeq_pd_mask, _mm512_cmpunord_pd_mask),
            Elem::I32 => search!(i32, greatest, _mm512_set1_epi32 _mm512_mask_loadu_epi32
                [_mm512_max_epi32 _mm512_reduce_max_epi32 _mm512_min_epi32 _mm512_reduce_min_epi32]
                _mm512_cmpeq_epi32_mask, |_, _| 0),
            Elem::I64 => search!(i64, greatest, _mm512_set1_epi64 _mm512_mask_loadu_epi64
                [_mm512_max_epi64 _mm512_reduce_max_epi64 _mm512_min_epi64 _mm512_reduce_min_epi64]
                _mm512_cmpeq_epi64_mask, |_, _| 0),
            _ => return None,
        })
    }
}
