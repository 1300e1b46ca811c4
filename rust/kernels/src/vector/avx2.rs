//! Vectors of AVX2 with F16C.

use super::interface::{Shuffle, vector};
use std::arch::asm;
use std::arch::x86_64::*;

#[derive(Clone, Copy)]
pub(crate) struct F32x8(__m256);

const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;

macro_rules! halves {
    ($pack:ident, $v:expr) => {{
        let v = $v;
        $pack(_mm256_castsi256_si128(v), _mm256_extracti128_si256::<1>(v))
    }};
}

macro_rules! put {
    ($to:expr, $v:expr, $stream:expr) => {
        if $stream { _mm_stream_si128($to.cast(), $v) } else { _mm_storeu_si128($to.cast(), $v) }
    };
}

macro_rules! first_lanes {
    ($count:expr) => {
        _mm256_cmpgt_epi32(
            _mm256_set1_epi32($count as i32),
            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
        )
    };
}

/// Keeps the compiler from merging a conversion with its store, a form that is slower on AMD.
#[inline(always)]
fn in_register(mut bits: __m128i) -> __m128i {
    // SAFETY: the assembly is only a comment.
    unsafe {
        asm!("/* {} */", inout(xmm_reg) bits, options(pure, nomem, nostack, preserves_flags))
    };
    bits
}

vector! {
    F32x8: 8;
    splat(value) = _mm256_set1_ps(value);
    mul_add(a, b, c) = _mm256_fmadd_ps(a, b, c);
    if_less(a, b, then, otherwise) = _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps::<_CMP_LT_OQ>(a, b));
    look_up(table, indices) = {
        let mut found = [0; 16];
        let shuffled = _mm_shuffle_epi8(_mm_loadu_si128(table.as_ptr().cast()), _mm_loadu_si128(indices.as_ptr().cast()));
        _mm_storeu_si128(found.as_mut_ptr().cast(), shuffled);
        found
    };
    load_i4(from, scale) = {
        let word = _mm256_set1_epi32(from.cast::<i32>().read_unaligned());
        let moved = _mm256_srlv_epi32(word, _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
        let codes = _mm256_cvtepi32_ps(_mm256_and_si256(moved, _mm256_set1_epi32(15)));
        _mm256_fmadd_ps(codes, scale, _mm256_mul_ps(scale, _mm256_set1_ps(-8.0)))
    };
    loads(from) {
        load_f32 = _mm256_loadu_ps(from.cast());
        load_f16 = _mm256_cvtph_ps(_mm_loadu_si128(from.cast()));
        load_bf16 = {
            let wide = _mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast()));
            _mm256_castsi256_ps(_mm256_slli_epi32::<16>(wide))
        };
        load_u8 = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
        load_i8 = _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
        load_u16 = _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast())));
        load_i16 = _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(_mm_loadu_si128(from.cast())));
        // Moved into a float16, a code has its value over 256. Only NaN carries into the top exponent bit.
        load_e4m3 = {
            let moved = _mm_slli_epi16::<7>(_mm_cvtepi8_epi16(_mm_loadu_si64(from)));
            let top = _mm_and_si128(_mm_add_epi16(moved, _mm_set1_epi16(0x80)), _mm_set1_epi16(0x4000));
            _mm256_mul_ps(_mm256_cvtph_ps(_mm_xor_si128(moved, top)), _mm256_set1_ps(256.0))
        };
        load_e5m2 = _mm256_cvtph_ps(_mm_unpacklo_epi8(_mm_setzero_si128(), _mm_loadu_si64(from)));
    }
    stores(v, to, STREAM) {
        store_f32 = if STREAM { _mm256_stream_ps(to.cast(), v) } else { _mm256_storeu_ps(to.cast(), v) };
        store_f16 = put!(to, in_register(_mm256_cvtps_ph::<NEAREST>(v)), STREAM);
        store_bf16 = {
            let bits = _mm256_castps_si256(v);
            let odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
            let rounded = _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7fff)), odd);
            let quiet = _mm256_or_ps(v, _mm256_castsi256_ps(_mm256_set1_epi32(0x0040_0000)));
            let nan = _mm256_cmp_ps::<_CMP_UNORD_Q>(v, v);
            let chosen = _mm256_blendv_ps(_mm256_castsi256_ps(rounded), quiet, nan);
            let top = _mm256_srli_epi32::<16>(_mm256_castps_si256(chosen));
            put!(to, halves!(_mm_packus_epi32, top), STREAM)
        };
        // Only the top needs a clamp: NaN and all that is too low convert to i32::MIN.
        store_u8 = {
            let ints = _mm256_cvttps_epi32(_mm256_min_ps(_mm256_set1_ps(255.0), v));
            let words = halves!(_mm_packs_epi32, ints);
            _mm_storeu_si64(to, _mm_packus_epi16(words, words))
        };
        store_i8 = {
            let numbers = _mm256_and_ps(v, _mm256_cmp_ps::<_CMP_ORD_Q>(v, v));
            let ints = _mm256_cvttps_epi32(_mm256_min_ps(_mm256_set1_ps(127.0), numbers));
            let words = halves!(_mm_packs_epi32, ints);
            _mm_storeu_si64(to, _mm_packs_epi16(words, words))
        };
        store_e4m3 = {
            let size = _mm256_min_ps(_mm256_andnot_ps(_mm256_set1_ps(-0.0), v), _mm256_set1_ps(448.0));
            let power = _mm256_max_ps(_mm256_and_ps(size, _mm256_set1_ps(f32::INFINITY)), _mm256_set1_ps(1.0 / 64.0));
            let magic = _mm256_add_epi32(_mm256_castps_si256(power), _mm256_set1_epi32(20 << 23));
            let steps = _mm256_sub_epi32(_mm256_castps_si256(_mm256_add_ps(size, _mm256_castsi256_ps(magic))), magic);
            let base = _mm256_sub_epi32(_mm256_srli_epi32::<20>(magic), _mm256_set1_epi32(141 << 3));
            let nan = _mm256_castps_si256(_mm256_cmp_ps::<_CMP_UNORD_Q>(v, v));
            let sign = _mm256_slli_epi32::<7>(_mm256_srli_epi32::<31>(_mm256_castps_si256(v)));
            let codes = _mm256_sub_epi32(_mm256_add_epi32(_mm256_add_epi32(steps, base), sign), nan);
            let words = halves!(_mm_packs_epi32, codes);
            _mm_storeu_si64(to, _mm_packus_epi16(words, words))
        };
    }
    binary(a, b) {
        add = _mm256_add_ps(a, b);
        sub = _mm256_sub_ps(a, b);
        mul = _mm256_mul_ps(a, b);
        div = _mm256_div_ps(a, b);
        at_most = _mm256_min_ps(b, a);
        at_least = _mm256_max_ps(b, a);
        or_nan = _mm256_blendv_ps(a, b, _mm256_cmp_ps::<_CMP_UNORD_Q>(b, b));
    }
    unary(x) {
        in_i4_order = x;
        neg = _mm256_xor_ps(x, _mm256_set1_ps(-0.0));
        abs = _mm256_andnot_ps(_mm256_set1_ps(-0.0), x);
        sqrt = _mm256_sqrt_ps(x);
        round = _mm256_round_ps::<{ NEAREST | _MM_FROUND_NO_EXC }>(x);
    }
    overrides {
        unsafe fn load_words(from: *const u8, count: usize) -> Self {
            Self(_mm256_maskload_ps(from.cast(), first_lanes!(count)))
        }
        unsafe fn store_words(self, to: *mut u8, count: usize) {
            _mm256_maskstore_ps(to.cast(), first_lanes!(count), self.0)
        }
    }
}

// The trait's contract is the safety argument of every body.
#[allow(unsafe_op_in_unsafe_fn)]
impl Shuffle for F32x8 {
    #[inline(always)]
    unsafe fn shuffle_windows(from: *const u8, windows: &[isize], Self(picks): Self) -> Self {
        let bytes =
            _mm256_loadu2_m128i(from.offset(windows[1]).cast(), from.offset(windows[0]).cast());
        Self(_mm256_castsi256_ps(_mm256_shuffle_epi8(bytes, _mm256_castps_si256(picks))))
    }

    #[inline(always)]
    unsafe fn or_bits(self, other: Self) -> Self {
        Self(_mm256_or_ps(self.0, other.0))
    }

    #[inline(always)]
    unsafe fn widen_integer_bits(self) -> Self {
        Self(_mm256_cvtepi32_ps(_mm256_castps_si256(self.0)))
    }

    #[inline(always)]
    unsafe fn widen_f16_bits(self) -> Self {
        Self(_mm256_cvtph_ps(halves!(_mm_packus_epi32, _mm256_castps_si256(self.0))))
    }

    #[inline(always)]
    unsafe fn store_bf16_ties_away<const STREAM: bool>(self, to: *mut u8) {
        let rounded = _mm256_add_epi32(_mm256_castps_si256(self.0), _mm256_set1_epi32(0x8000));
        put!(to, halves!(_mm_packus_epi32, _mm256_srli_epi32::<16>(rounded)), STREAM)
    }
}
