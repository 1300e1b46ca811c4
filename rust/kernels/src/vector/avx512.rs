//! Vectors of AVX-512.

use super::interface::{Shuffle, vector};
use std::arch::x86_64::*;

#[derive(Clone, Copy)]
pub(crate) struct F32x16(__m512);

const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;

macro_rules! put {
    ($to:expr, $v:expr, $stream:expr) => {
        if $stream {
            _mm256_stream_si256($to.cast(), $v)
        } else {
            _mm256_storeu_si256($to.cast(), $v)
        }
    };
}

macro_rules! put_bytes {
    ($to:expr, $v:expr, $low:literal, $high:literal) => {{
        let raised = _mm512_max_ps($v, _mm512_set1_ps($low));
        let clamped = _mm512_min_ps(raised, _mm512_set1_ps($high));
        let ints = _mm512_maskz_cvttps_epi32(_mm512_cmp_ps_mask::<_CMP_ORD_Q>($v, $v), clamped);
        _mm_storeu_si128($to.cast(), _mm512_cvtepi32_epi8(ints))
    }};
}

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count) - 1) as __mmask16
}

vector! {
    F32x16: 16;
    splat(value) = _mm512_set1_ps(value);
    mul_add(a, b, c) = _mm512_fmadd_ps(a, b, c);
    if_less(a, b, then, otherwise) = _mm512_mask_mov_ps(otherwise, _mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b), then);
    look_up(table, indices) = super::avx2::F32x8::look_up(table, indices);
    load_i4(from, scale) = {
        let words = _mm512_set1_epi64(from.cast::<i64>().read_unaligned());
        let shifts = _mm512_setr_epi32(0, 0, 4, 4, 8, 8, 12, 12, 16, 16, 20, 20, 24, 24, 28, 28);
        let levels = _mm512_setr_ps(-8., -7., -6., -5., -4., -3., -2., -1., 0., 1., 2., 3., 4., 5., 6., 7.);
        _mm512_permutexvar_ps(_mm512_srlv_epi32(words, shifts), _mm512_mul_ps(levels, scale))
    };
    loads(from) {
        load_f32 = _mm512_loadu_ps(from.cast());
        load_f16 = _mm512_cvtph_ps(_mm256_loadu_si256(from.cast()));
        load_bf16 = {
            let wide = _mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast()));
            _mm512_castsi512_ps(_mm512_slli_epi32::<16>(wide))
        };
        load_u8 = _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128(from.cast())));
        load_i8 = _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(from.cast())));
        load_u16 = _mm512_cvtepi32_ps(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast())));
        load_i16 = _mm512_cvtepi32_ps(_mm512_cvtepi16_epi32(_mm256_loadu_si256(from.cast())));
        // Moved into a float16, a code has its value over 256. Only NaN carries into the top exponent bit.
        load_e4m3 = {
            let moved = _mm256_slli_epi16::<7>(_mm256_cvtepi8_epi16(_mm_loadu_si128(from.cast())));
            let top = _mm256_and_si256(_mm256_add_epi16(moved, _mm256_set1_epi16(0x80)), _mm256_set1_epi16(0x4000));
            _mm512_mul_ps(_mm512_cvtph_ps(_mm256_xor_si256(moved, top)), _mm512_set1_ps(256.0))
        };
        load_e5m2 = _mm512_cvtph_ps(_mm256_slli_epi16::<8>(_mm256_cvtepu8_epi16(_mm_loadu_si128(from.cast()))));
    }
    stores(v, to, STREAM) {
        store_f32 = if STREAM { _mm512_stream_ps(to.cast(), v) } else { _mm512_storeu_ps(to.cast(), v) };
        store_f16 = put!(to, _mm512_cvtps_ph::<NEAREST>(v), STREAM);
        store_bf16 = {
            let bits = _mm512_castps_si512(v);
            let odd = _mm512_and_si512(_mm512_srli_epi32::<16>(bits), _mm512_set1_epi32(1));
            let rounded = _mm512_add_epi32(_mm512_add_epi32(bits, _mm512_set1_epi32(0x7fff)), odd);
            let nan = _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(v, v);
            let chosen = _mm512_mask_or_epi32(rounded, nan, bits, _mm512_set1_epi32(0x0040_0000));
            put!(to, _mm512_cvtepi32_epi16(_mm512_srli_epi32::<16>(chosen)), STREAM)
        };
        store_u8 = put_bytes!(to, v, 0.0, 255.0);
        store_i8 = put_bytes!(to, v, -128.0, 127.0);
        store_e4m3 = {
            let size = _mm512_min_ps(_mm512_abs_ps(v), _mm512_set1_ps(448.0));
            let power = _mm512_max_ps(_mm512_and_ps(size, _mm512_set1_ps(f32::INFINITY)), _mm512_set1_ps(1.0 / 64.0));
            let magic = _mm512_add_epi32(_mm512_castps_si512(power), _mm512_set1_epi32(20 << 23));
            let steps = _mm512_castps_si512(_mm512_add_ps(size, _mm512_castsi512_ps(magic)));
            let base = _mm512_sub_epi32(_mm512_srli_epi32::<20>(magic), _mm512_set1_epi32(141 << 3));
            let codes = _mm512_mask_add_epi32(_mm512_set1_epi32(0x7f), _mm512_cmp_ps_mask::<_CMP_ORD_Q>(v, v), steps, base);
            let sign = _mm512_and_si512(_mm512_srli_epi32::<24>(_mm512_castps_si512(v)), _mm512_set1_epi32(0x80));
            _mm_storeu_si128(to.cast(), _mm512_cvtepi32_epi8(_mm512_or_si512(codes, sign)))
        };
    }
    binary(a, b) {
        add = _mm512_add_ps(a, b);
        sub = _mm512_sub_ps(a, b);
        mul = _mm512_mul_ps(a, b);
        div = _mm512_div_ps(a, b);
        at_most = _mm512_min_ps(b, a);
        at_least = _mm512_max_ps(b, a);
        or_nan = _mm512_mask_mov_ps(a, _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(b, b), b);
    }
    unary(x) {
        in_i4_order = _mm512_permutexvar_ps(_mm512_setr_epi32(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15), x);
        neg = _mm512_xor_ps(x, _mm512_set1_ps(-0.0));
        abs = _mm512_abs_ps(x);
        sqrt = _mm512_sqrt_ps(x);
        round = _mm512_roundscale_ps::<NEAREST>(x);
    }
    overrides {
        unsafe fn load_words(from: *const u8, count: usize) -> Self {
            Self(_mm512_maskz_loadu_ps(first_lanes(count), from.cast()))
        }
        unsafe fn store_words(self, to: *mut u8, count: usize) {
            _mm512_mask_storeu_ps(to.cast(), first_lanes(count), self.0)
        }
    }
}

// The trait's contract is the safety argument of every body.
#[allow(unsafe_op_in_unsafe_fn)]
impl Shuffle for F32x16 {
    #[inline(always)]
    unsafe fn shuffle_windows(from: *const u8, windows: &[isize], Self(picks): Self) -> Self {
        let mut bytes = _mm512_castsi128_si512(_mm_loadu_si128(from.offset(windows[0]).cast()));
        bytes = _mm512_inserti32x4::<1>(bytes, _mm_loadu_si128(from.offset(windows[1]).cast()));
        bytes = _mm512_inserti32x4::<2>(bytes, _mm_loadu_si128(from.offset(windows[2]).cast()));
        bytes = _mm512_inserti32x4::<3>(bytes, _mm_loadu_si128(from.offset(windows[3]).cast()));
        Self(_mm512_castsi512_ps(_mm512_shuffle_epi8(bytes, _mm512_castps_si512(picks))))
    }

    #[inline(always)]
    unsafe fn or_bits(self, other: Self) -> Self {
        Self(_mm512_or_ps(self.0, other.0))
    }

    #[inline(always)]
    unsafe fn widen_integer_bits(self) -> Self {
        Self(_mm512_cvtepi32_ps(_mm512_castps_si512(self.0)))
    }

    #[inline(always)]
    unsafe fn widen_f16_bits(self) -> Self {
        Self(_mm512_cvtph_ps(_mm512_cvtepi32_epi16(_mm512_castps_si512(self.0))))
    }

    #[inline(always)]
    unsafe fn store_bf16_ties_away<const STREAM: bool>(self, to: *mut u8) {
        let rounded = _mm512_add_epi32(_mm512_castps_si512(self.0), _mm512_set1_epi32(0x8000));
        put!(to, _mm512_cvtepi32_epi16(_mm512_srli_epi32::<16>(rounded)), STREAM)
    }
}
