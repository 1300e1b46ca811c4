//! The exponential.
//!
//! With n the integer nearest to x / ln 2, eˣ = 2ⁿ · eʳ for r = x − n ln 2, so |r| ≤ ln 2 / 2. ln 2
//! is split in two so that n times the first part is exact. Then eʳ = 1 + r + r² q(r), where q is a
//! minimax polynomial for relative error. 2ⁿ is applied in two halves, so that results that are
//! subnormal or near overflow round once.

use super::polynomial::{horner32, horner64, mad32, mad64};

/// The factors of eˣ: eʳ, and two powers of two whose product is 2ⁿ.
pub(super) struct ExpParts<T> {
    pub near_one: T,
    pub first: T,
    pub second: T,
}

#[inline(always)]
pub(crate) fn exp32<const FMA: bool>(x: f32) -> f32 {
    let ExpParts { near_one, first, second } = exp32_parts::<FMA>(x);
    near_one * first * second
}

#[inline(always)]
pub(super) fn exp32_parts<const FMA: bool>(x: f32) -> ExpParts<f32> {
    // Adding this leaves the nearest integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    const Q: [f32; 5] = [0.499_999_94, 0.166_665_21, 0.041_668_38, 0.008_368_71, 0.001_381_483_5];
    let x = if x < -115.0 { -115.0 } else { x };
    let x = if x > 90.0 { 90.0 } else { x };
    let shifted = mad32::<FMA>(x, std::f32::consts::LOG2_E, ROUNDER);
    let n = shifted - ROUNDER;
    let r = mad32::<FMA>(n, 2.121_944_4e-4, mad32::<FMA>(n, -355.0 / 512.0, x));
    let near_one = mad32::<FMA>(r * r, horner32::<FMA, _>(r, Q), r) + 1.0;
    let biased = shifted.to_bits().wrapping_sub(ROUNDER.to_bits() - 254);
    let half = biased >> 1;
    ExpParts {
        near_one,
        first: f32::from_bits(half << 23),
        second: f32::from_bits((biased - half) << 23),
    }
}

#[inline(always)]
pub(crate) fn exp64<const FMA: bool>(x: f64) -> f64 {
    let ExpParts { near_one, first, second } = exp64_parts::<FMA>(x);
    near_one * first * second
}

#[inline(always)]
pub(super) fn exp64_parts<const FMA: bool>(x: f64) -> ExpParts<f64> {
    const ROUNDER: f64 = 6_755_399_441_055_744.0;
    const Q: [f64; 10] = [
        0.500000000000001,
        0.16666666666666416,
        0.04166666666653456,
        0.008333333333494253,
        0.0013888888942689475,
        0.0001984126950487146,
        2.480149390869067e-5,
        2.7557589080597535e-6,
        2.763000564613269e-7,
        2.499898073374293e-8,
    ];
    let x = if x < -770.0 { -770.0 } else { x };
    let x = if x > 710.0 { 710.0 } else { x };
    let shifted = mad64::<FMA>(x, std::f64::consts::LOG2_E, ROUNDER);
    let n = shifted - ROUNDER;
    let r = mad64::<FMA>(n, -1.9082149292705877e-10, mad64::<FMA>(n, -0.6931471803691238, x));
    let near_one = mad64::<FMA>(r * r, horner64::<FMA, _>(r, Q), r) + 1.0;
    let biased = shifted.to_bits().wrapping_sub(ROUNDER.to_bits() - 2046);
    let half = biased >> 1;
    ExpParts {
        near_one,
        first: f64::from_bits(half << 52),
        second: f64::from_bits((biased - half) << 52),
    }
}
