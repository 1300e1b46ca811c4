//! [`Lanes`] for the vectors of AVX2 and AVX-512.
// The trait's contract is the safety argument of every body, and each cast is between vectors of one size.
#![allow(unsafe_op_in_unsafe_fn)]

use super::avx2::F32x8;
use super::avx512::F32x16;
use super::interface::Vector;
use super::lanes::LaneType::{F32, F64, I32, I64};
use super::lanes::{Comparison, LaneOp, LaneType, Lanes, cast};
use std::arch::x86_64::*;

const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;

/// Calls an intrinsic on the bits of some vectors.
macro_rules! call {
    ($intrinsic:expr, $($operand:expr),+) => { cast($intrinsic($(cast($operand)),+)) };
}

#[inline(always)]
unsafe fn apply_f32<V: Vector>(op: LaneOp, x: V, y: V) -> V {
    match op {
        LaneOp::Add => x.add(y),
        LaneOp::Sub => x.sub(y),
        LaneOp::Mul => x.mul(y),
        LaneOp::AtMost => x.at_most(y),
        LaneOp::AtLeast => x.at_least(y),
        LaneOp::OrNan => x.or_nan(y),
        LaneOp::Neg => x.neg(),
        LaneOp::Abs => x.abs(),
        LaneOp::Div => x.div(y),
        LaneOp::Sqrt => x.sqrt(),
        LaneOp::Round => x.round(),
        _ => unreachable!(),
    }
}

impl Lanes for F32x8 {
    #[inline(always)]
    unsafe fn broadcast(lane: LaneType, from: *const u8) -> Self {
        match lane.width() {
            4 => Self::splat(from.cast::<f32>().read_unaligned()),
            _ => cast(_mm256_set1_pd(from.cast::<f64>().read_unaligned())),
        }
    }

    #[inline(always)]
    unsafe fn apply(lane: LaneType, op: LaneOp, x: Self, y: Self) -> Self {
        use LaneOp::*;
        let zero = _mm256_setzero_si256();
        let sign_bit = _mm256_set1_pd(-0.0);
        match (lane, op) {
            (F32, _) => apply_f32(op, x, y),
            (F64, Add) => call!(_mm256_add_pd, x, y),
            (F64, Sub) => call!(_mm256_sub_pd, x, y),
            (F64, Mul) => call!(_mm256_mul_pd, x, y),
            (F64, AtMost) => call!(_mm256_min_pd, y, x),
            (F64, AtLeast) => call!(_mm256_max_pd, y, x),
            (F64, OrNan) => {
                call!(_mm256_blendv_pd, x, y, _mm256_cmp_pd::<_CMP_UNORD_Q>(cast(y), cast(y)))
            }
            (F64, Neg) => call!(_mm256_xor_pd, x, sign_bit),
            (F64, Abs) => call!(_mm256_andnot_pd, sign_bit, x),
            (F64, Div) => call!(_mm256_div_pd, x, y),
            (F64, Sqrt) => call!(_mm256_sqrt_pd, x),
            (F64, Round) => call!(_mm256_round_pd::<NEAREST>, x),
            (_, OrNan) => x,
            (_, And) => call!(_mm256_and_si256, x, y),
            (_, Or) => call!(_mm256_or_si256, x, y),
            (_, Xor) => call!(_mm256_xor_si256, x, y),
            (I32, Add) => call!(_mm256_add_epi32, x, y),
            (I32, Sub) => call!(_mm256_sub_epi32, x, y),
            (I32, Mul) => call!(_mm256_mullo_epi32, x, y),
            (I32, AtMost) => call!(_mm256_min_epi32, x, y),
            (I32, AtLeast) => call!(_mm256_max_epi32, x, y),
            (I32, Neg) => call!(_mm256_sub_epi32, zero, x),
            (I32, Abs) => call!(_mm256_abs_epi32, x),
            (I32, Shl) => call!(_mm256_sllv_epi32, x, y),
            (I32, Shr) => call!(_mm256_srav_epi32, x, y),
            (I32, ShrUnsigned) => call!(_mm256_srlv_epi32, x, y),
            (I64, Add) => call!(_mm256_add_epi64, x, y),
            (I64, Sub) => call!(_mm256_sub_epi64, x, y),
            (I64, Mul) => call!(multiply_i64, x, y),
            (I64, AtMost) => Self::choose(I64, Comparison::Less, [y, x], y, x),
            (I64, AtLeast) => Self::choose(I64, Comparison::Less, [x, y], y, x),
            (I64, Neg) => call!(_mm256_sub_epi64, zero, x),
            (I64, Abs) => call!(_mm256_blendv_pd, x, _mm256_sub_epi64(zero, cast(x)), x),
            (I64, Shl) => call!(_mm256_sllv_epi64, x, y),
            (I64, Shr) => call!(shift_right_i64, x, y),
            (I64, ShrUnsigned) => call!(_mm256_srlv_epi64, x, y),
            _ => unreachable!(),
        }
    }

    #[inline(always)]
    unsafe fn choose(
        lane: LaneType,
        comparison: Comparison,
        [left, right]: [Self; 2],
        then: Self,
        otherwise: Self,
    ) -> Self {
        use Comparison::*;
        let invert = _mm256_set1_epi32(-1);
        let holds: Self = match (lane, comparison) {
            (F32, Less) => call!(_mm256_cmp_ps::<_CMP_LT_OQ>, left, right),
            (F32, LessEqual) => call!(_mm256_cmp_ps::<_CMP_LE_OQ>, left, right),
            (F32, Equal) => call!(_mm256_cmp_ps::<_CMP_EQ_OQ>, left, right),
            (F64, Less) => call!(_mm256_cmp_pd::<_CMP_LT_OQ>, left, right),
            (F64, LessEqual) => call!(_mm256_cmp_pd::<_CMP_LE_OQ>, left, right),
            (F64, Equal) => call!(_mm256_cmp_pd::<_CMP_EQ_OQ>, left, right),
            (I32, Less) => call!(_mm256_cmpgt_epi32, right, left),
            (I32, LessEqual) => {
                call!(_mm256_xor_si256, _mm256_cmpgt_epi32(cast(left), cast(right)), invert)
            }
            (I32, Equal) => call!(_mm256_cmpeq_epi32, left, right),
            (I64, Less) => call!(_mm256_cmpgt_epi64, right, left),
            (I64, LessEqual) => {
                call!(_mm256_xor_si256, _mm256_cmpgt_epi64(cast(left), cast(right)), invert)
            }
            (I64, Equal) => call!(_mm256_cmpeq_epi64, left, right),
        };
        match lane.width() {
            4 => call!(_mm256_blendv_ps, otherwise, then, holds),
            _ => call!(_mm256_blendv_pd, otherwise, then, holds),
        }
    }
}

/// The low 64 bits of each product, from those of the halves.
#[inline(always)]
unsafe fn multiply_i64(x: __m256i, y: __m256i) -> __m256i {
    let high_by_low = _mm256_mul_epu32(_mm256_srli_epi64::<32>(x), y);
    let low_by_high = _mm256_mul_epu32(x, _mm256_srli_epi64::<32>(y));
    let middle = _mm256_slli_epi64::<32>(_mm256_add_epi64(high_by_low, low_by_high));
    _mm256_add_epi64(_mm256_mul_epu32(x, y), middle)
}

/// A negative lane is inverted before and after a shift that brings in zeros.
#[inline(always)]
unsafe fn shift_right_i64(x: __m256i, shift: __m256i) -> __m256i {
    let is_negative = _mm256_cmpgt_epi64(_mm256_setzero_si256(), x);
    _mm256_xor_si256(_mm256_srlv_epi64(_mm256_xor_si256(x, is_negative), shift), is_negative)
}

impl Lanes for F32x16 {
    #[inline(always)]
    unsafe fn broadcast(lane: LaneType, from: *const u8) -> Self {
        match lane.width() {
            4 => Self::splat(from.cast::<f32>().read_unaligned()),
            _ => cast(_mm512_set1_pd(from.cast::<f64>().read_unaligned())),
        }
    }

    #[inline(always)]
    unsafe fn apply(lane: LaneType, op: LaneOp, x: Self, y: Self) -> Self {
        use LaneOp::*;
        let zero = _mm512_setzero_si512();
        match (lane, op) {
            (F32, _) => apply_f32(op, x, y),
            (F64, Add) => call!(_mm512_add_pd, x, y),
            (F64, Sub) => call!(_mm512_sub_pd, x, y),
            (F64, Mul) => call!(_mm512_mul_pd, x, y),
            (F64, AtMost) => call!(_mm512_min_pd, y, x),
            (F64, AtLeast) => call!(_mm512_max_pd, y, x),
            (F64, OrNan) => {
                let is_nan = _mm512_cmp_pd_mask::<_CMP_UNORD_Q>(cast(y), cast(y));
                call!(_mm512_mask_blend_pd, is_nan, x, y)
            }
            (F64, Neg) => call!(_mm512_xor_pd, x, _mm512_set1_pd(-0.0)),
            (F64, Abs) => call!(_mm512_abs_pd, x),
            (F64, Div) => call!(_mm512_div_pd, x, y),
            (F64, Sqrt) => call!(_mm512_sqrt_pd, x),
            (F64, Round) => call!(_mm512_roundscale_pd::<NEAREST>, x),
            (_, OrNan) => x,
            (_, And) => call!(_mm512_and_si512, x, y),
            (_, Or) => call!(_mm512_or_si512, x, y),
            (_, Xor) => call!(_mm512_xor_si512, x, y),
            (I32, Add) => call!(_mm512_add_epi32, x, y),
            (I32, Sub) => call!(_mm512_sub_epi32, x, y),
            (I32, Mul) => call!(_mm512_mullo_epi32, x, y),
            (I32, AtMost) => call!(_mm512_min_epi32, x, y),
            (I32, AtLeast) => call!(_mm512_max_epi32, x, y),
            (I32, Neg) => call!(_mm512_sub_epi32, zero, x),
            (I32, Abs) => call!(_mm512_abs_epi32, x),
            (I32, Shl) => call!(_mm512_sllv_epi32, x, y),
            (I32, Shr) => call!(_mm512_srav_epi32, x, y),
            (I32, ShrUnsigned) => call!(_mm512_srlv_epi32, x, y),
            (I64, Add) => call!(_mm512_add_epi64, x, y),
            (I64, Sub) => call!(_mm512_sub_epi64, x, y),
            (I64, Mul) => call!(_mm512_mullo_epi64, x, y),
            (I64, AtMost) => call!(_mm512_min_epi64, x, y),
            (I64, AtLeast) => call!(_mm512_max_epi64, x, y),
            (I64, Neg) => call!(_mm512_sub_epi64, zero, x),
            (I64, Abs) => call!(_mm512_abs_epi64, x),
            (I64, Shl) => call!(_mm512_sllv_epi64, x, y),
            (I64, Shr) => call!(_mm512_srav_epi64, x, y),
            (I64, ShrUnsigned) => call!(_mm512_srlv_epi64, x, y),
            _ => unreachable!(),
        }
    }

    #[inline(always)]
    unsafe fn choose(
        lane: LaneType,
        comparison: Comparison,
        [left, right]: [Self; 2],
        then: Self,
        otherwise: Self,
    ) -> Self {
        use Comparison::*;
        macro_rules! blend {
            ($blend:ident, $compare:expr) => {
                call!($blend, $compare(cast(left), cast(right)), otherwise, then)
            };
        }
        match (lane, comparison) {
            (F32, Less) => blend!(_mm512_mask_blend_ps, _mm512_cmp_ps_mask::<_CMP_LT_OQ>),
            (F32, LessEqual) => blend!(_mm512_mask_blend_ps, _mm512_cmp_ps_mask::<_CMP_LE_OQ>),
            (F32, Equal) => blend!(_mm512_mask_blend_ps, _mm512_cmp_ps_mask::<_CMP_EQ_OQ>),
            (F64, Less) => blend!(_mm512_mask_blend_pd, _mm512_cmp_pd_mask::<_CMP_LT_OQ>),
            (F64, LessEqual) => blend!(_mm512_mask_blend_pd, _mm512_cmp_pd_mask::<_CMP_LE_OQ>),
            (F64, Equal) => blend!(_mm512_mask_blend_pd, _mm512_cmp_pd_mask::<_CMP_EQ_OQ>),
            (I32, Less) => blend!(_mm512_mask_blend_epi32, _mm512_cmplt_epi32_mask),
            (I32, LessEqual) => blend!(_mm512_mask_blend_epi32, _mm512_cmple_epi32_mask),
            (I32, Equal) => blend!(_mm512_mask_blend_epi32, _mm512_cmpeq_epi32_mask),
            (I64, Less) => blend!(_mm512_mask_blend_epi64, _mm512_cmplt_epi64_mask),
            (I64, LessEqual) => blend!(_mm512_mask_blend_epi64, _mm512_cmple_epi64_mask),
            (I64, Equal) => blend!(_mm512_mask_blend_epi64, _mm512_cmpeq_epi64_mask),
        }
    }
}
