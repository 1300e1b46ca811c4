//! Vectors of NEON.

use super::interface::{Shuffle, vector};
use std::arch::aarch64::*;
use std::arch::asm;

#[derive(Clone, Copy)]
pub(crate) struct F32x4(float32x4_t);

macro_rules! four_bytes {
    ($from:expr) => {
        vcreate_u8($from.cast::<u32>().read_unaligned().into())
    };
}

/// The float16 conversions are assembly because their intrinsics need a newer Rust.
#[inline(always)]
fn widen(half: uint16x4_t) -> float32x4_t {
    let wide;
    // SAFETY: every AArch64 processor has this instruction, and it touches no memory.
    unsafe {
        asm!("fcvtl {:v}.4s, {:v}.4h", lateout(vreg) wide, in(vreg) half, options(pure, nomem, nostack))
    };
    wide
}

impl super::lanes::Lanes for F32x4 {}

vector! {
    F32x4: 4;
    splat(value) = vdupq_n_f32(value);
    mul_add(a, b, c) = vfmaq_f32(c, a, b);
    if_less(a, b, then, otherwise) = vbslq_f32(vcltq_f32(a, b), then, otherwise);
    look_up(table, indices) = {
        let mut found = [0; 16];
        vst1q_s8(found.as_mut_ptr(), vqtbl1q_s8(vld1q_s8(table.as_ptr()), vld1q_u8(indices.as_ptr().cast())));
        found
    };
    load_i4(from, scale) = {
        let word = vdupq_n_u32(from.cast::<u16>().read_unaligned().into());
        let moved = vshlq_u32(word, vld1q_s32([0, -4, -8, -12].as_ptr()));
        vfmaq_f32(vmulq_n_f32(scale, -8.0), vcvtq_f32_u32(vandq_u32(moved, vdupq_n_u32(15))), scale)
    };
    loads(from) {
        load_f32 = from.cast::<float32x4_t>().read_unaligned();
        load_f16 = widen(from.cast::<uint16x4_t>().read_unaligned());
        load_bf16 = vreinterpretq_f32_u32(vshll_n_u16::<16>(from.cast::<uint16x4_t>().read_unaligned()));
        load_u8 = vcvtq_f32_u32(vmovl_u16(vget_low_u16(vmovl_u8(four_bytes!(from)))));
        load_i8 = vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_u8(four_bytes!(from))))));
        load_u16 = vcvtq_f32_u32(vmovl_u16(from.cast::<uint16x4_t>().read_unaligned()));
        load_i16 = vcvtq_f32_s32(vmovl_s16(from.cast::<int16x4_t>().read_unaligned()));
        // Moved into a float16, a code has its value over 256. Only NaN carries into the top exponent bit.
        load_e4m3 = {
            let moved = vreinterpret_u16_s16(vget_low_s16(vshll_n_s8::<7>(vreinterpret_s8_u8(four_bytes!(from)))));
            let top = vand_u16(vadd_u16(moved, vdup_n_u16(0x80)), vdup_n_u16(0x4000));
            vmulq_n_f32(widen(veor_u16(moved, top)), 256.0)
        };
        load_e5m2 = widen(vget_low_u16(vshll_n_u8::<8>(four_bytes!(from))));
    }
    stores(v, to, STREAM) {
        store_f32 = to.cast::<float32x4_t>().write_unaligned(v);
        store_f16 = {
            let half: uint16x4_t;
            asm!("fcvtn {:v}.4h, {:v}.4s", lateout(vreg) half, in(vreg) v, options(pure, nomem, nostack));
            to.cast::<uint16x4_t>().write_unaligned(half)
        };
        store_bf16 = {
            let bits = vreinterpretq_u32_f32(v);
            let odd = vandq_u32(vshrq_n_u32::<16>(bits), vdupq_n_u32(1));
            let rounded = vaddq_u32(vaddq_u32(bits, vdupq_n_u32(0x7fff)), odd);
            let quiet = vorrq_u32(bits, vdupq_n_u32(0x0040_0000));
            let top = vshrn_n_u32::<16>(vbslq_u32(vceqq_f32(v, v), rounded, quiet));
            to.cast::<uint16x4_t>().write_unaligned(top)
        };
        store_u8 = {
            let words = vqmovn_u32(vcvtq_u32_f32(v));
            let bytes = vqmovn_u16(vcombine_u16(words, words));
            to.cast::<u32>().write_unaligned(vget_lane_u32::<0>(vreinterpret_u32_u8(bytes)))
        };
        store_i8 = {
            let words = vqmovn_s32(vcvtq_s32_f32(v));
            let bytes = vqmovn_s16(vcombine_s16(words, words));
            to.cast::<u32>().write_unaligned(vget_lane_u32::<0>(vreinterpret_u32_s8(bytes)))
        };
        store_e4m3 = {
            let size = vminq_f32(vabsq_f32(v), vdupq_n_f32(448.0));
            let power = vmaxq_u32(vandq_u32(vreinterpretq_u32_f32(size), vdupq_n_u32(0xff << 23)), vdupq_n_u32(121 << 23));
            let magic = vaddq_u32(power, vdupq_n_u32(20 << 23));
            let steps = vreinterpretq_u32_f32(vaddq_f32(size, vreinterpretq_f32_u32(magic)));
            let base = vsubq_u32(vshrq_n_u32::<20>(magic), vdupq_n_u32(141 << 3));
            let codes = vbslq_u32(vceqq_f32(v, v), vaddq_u32(steps, base), vdupq_n_u32(0x7f));
            let words = vmovn_u32(vbslq_u32(vdupq_n_u32(0x80), vshrq_n_u32::<24>(vreinterpretq_u32_f32(v)), codes));
            let bytes = vmovn_u16(vcombine_u16(words, words));
            to.cast::<u32>().write_unaligned(vget_lane_u32::<0>(vreinterpret_u32_u8(bytes)))
        };
    }
    binary(a, b) {
        add = vaddq_f32(a, b);
        sub = vsubq_f32(a, b);
        mul = vmulq_f32(a, b);
        div = vdivq_f32(a, b);
        at_most = vbslq_f32(vcltq_f32(b, a), b, a);
        at_least = vbslq_f32(vcgtq_f32(b, a), b, a);
        or_nan = vbslq_f32(vceqq_f32(b, b), a, b);
    }
    unary(x) {
        in_i4_order = x;
        neg = vnegq_f32(x);
        abs = vabsq_f32(x);
        sqrt = vsqrtq_f32(x);
        round = vrndnq_f32(x);
    }
}

// The trait's contract is the safety argument of every body.
#[allow(unsafe_op_in_unsafe_fn)]
impl Shuffle for F32x4 {
    #[inline(always)]
    unsafe fn shuffle_windows(from: *const u8, windows: &[isize], Self(picks): Self) -> Self {
        Self(vreinterpretq_f32_u8(vqtbl1q_u8(
            vld1q_u8(from.offset(windows[0])),
            vreinterpretq_u8_f32(picks),
        )))
    }

    #[inline(always)]
    unsafe fn or_bits(self, other: Self) -> Self {
        Self(vreinterpretq_f32_u32(vorrq_u32(
            vreinterpretq_u32_f32(self.0),
            vreinterpretq_u32_f32(other.0),
        )))
    }

    #[inline(always)]
    unsafe fn widen_integer_bits(self) -> Self {
        Self(vcvtq_f32_u32(vreinterpretq_u32_f32(self.0)))
    }

    #[inline(always)]
    unsafe fn widen_f16_bits(self) -> Self {
        Self(widen(vmovn_u32(vreinterpretq_u32_f32(self.0))))
    }

    #[inline(always)]
    unsafe fn store_bf16_ties_away<const STREAM: bool>(self, to: *mut u8) {
        to.cast::<uint16x4_t>().write_unaligned(vrshrn_n_u32::<16>(vreinterpretq_u32_f32(self.0)))
    }
}
