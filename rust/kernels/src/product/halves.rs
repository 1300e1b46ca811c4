//! Products of 64-bit integers on AVX2, which multiplies only 32 bits.
//!
//! A wrapped product is that of the low halves, plus the two products of a low and a high half, shifted up.
//! Summing each kind in a pass of its own leaves the shifts to the end, and halves the instructions.

use super::element::Arithmetic;
use crate::vector::Vector;
use std::arch::x86_64::*;
use std::mem::transmute_copy;

/// The products of the low halves.
pub(super) struct LowHalves;

impl Arithmetic for LowHalves {
    type Value = u64;

    #[inline(always)]
    fn runs_on<V: Vector>() -> bool {
        size_of::<V>() == size_of::<__m256i>()
    }

    #[inline(always)]
    unsafe fn accumulate<V: Vector>(a: V, b: V, sums: V) -> V {
        // SAFETY: the vectors are AVX2's, which the processor has.
        unsafe {
            let products = _mm256_mul_epu32(transmute_copy(&a), transmute_copy(&b));
            transmute_copy(&_mm256_add_epi64(products, transmute_copy(&sums)))
        }
    }
}

/// The products of a low half and a high half. Until the end, each half of a sum has one of the two.
pub(super) struct CrossedHalves;

impl Arithmetic for CrossedHalves {
    type Value = u64;

    #[inline(always)]
    fn runs_on<V: Vector>() -> bool {
        LowHalves::runs_on::<V>()
    }

    #[inline(always)]
    unsafe fn accumulate<V: Vector>(a: V, b: V, sums: V) -> V {
        // SAFETY: the vectors are AVX2's, which the processor has.
        unsafe {
            let exchanged = _mm256_shuffle_epi32::<0b10_11_00_01>(transmute_copy(&b));
            let products = _mm256_mullo_epi32(transmute_copy(&a), exchanged);
            transmute_copy(&_mm256_add_epi32(products, transmute_copy(&sums)))
        }
    }

    #[inline(always)]
    unsafe fn finish<V: Vector>(sums: V) -> V {
        // SAFETY: the vector is AVX2's, which the processor has.
        unsafe {
            let sums: __m256i = transmute_copy(&sums);
            let both = _mm256_add_epi32(sums, _mm256_srli_epi64::<32>(sums));
            transmute_copy(&_mm256_slli_epi64::<32>(both))
        }
    }
}
