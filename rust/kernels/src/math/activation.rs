//! Activations, which keep their relative accuracy in the negative tail.
//!
//! There each is a multiple of a tiny exponential, so the exponent is carried in two parts, and the
//! product is formed before the power of two is applied, which is what may make it subnormal.

use super::exp::{ExpParts, exp32, exp32_parts, exp64, exp64_parts};
use super::polynomial::{horner64, mad32, mad64};
use std::f64::consts::FRAC_1_SQRT_2;

#[inline(always)]
pub(super) fn sigmoid32<const FMA: bool>(x: f32) -> f32 {
    let e = exp32::<FMA>(-x.abs());
    (if x < 0.0 { e } else { 1.0 }) / (1.0 + e)
}

#[inline(always)]
pub(super) fn sigmoid64<const FMA: bool>(x: f64) -> f64 {
    let e = exp64::<FMA>(-x.abs());
    (if x < 0.0 { e } else { 1.0 }) / (1.0 + e)
}

/// `x * sigmoid(u + rest)`, for `u` of the sign of `x` and a tiny `rest`.
#[inline(always)]
fn gated32<const FMA: bool>(x: f32, u: f32, rest: f32) -> f32 {
    let ExpParts { near_one, first, second } = exp32_parts::<FMA>(-u.abs());
    let near_one = mad32::<FMA>(near_one, if u < 0.0 { rest } else { -rest }, near_one);
    let quotient = x / (1.0 + near_one * first * second);
    if u < -112.0 {
        -0.0
    } else if u < 0.0 {
        quotient * near_one * first * second
    } else {
        quotient
    }
}

/// As [`gated32`].
#[inline(always)]
fn gated64<const FMA: bool>(x: f64, u: f64, rest: f64) -> f64 {
    let ExpParts { near_one, first, second } = exp64_parts::<FMA>(-u.abs());
    let near_one = mad64::<FMA>(near_one, if u < 0.0 { rest } else { -rest }, near_one);
    let quotient = x / (1.0 + near_one * first * second);
    if u < -760.0 {
        -0.0
    } else if u < 0.0 {
        quotient * near_one * first * second
    } else {
        quotient
    }
}

#[inline(always)]
pub(super) fn silu32<const FMA: bool>(x: f32) -> f32 {
    gated32::<FMA>(x, x, -0.0)
}

#[inline(always)]
pub(super) fn silu64<const FMA: bool>(x: f64) -> f64 {
    gated64::<FMA>(x, x, -0.0)
}

// (1 + tanh u) / 2 is sigmoid(2u), and 2u is x (A + B x²). The low parts are what float64 cannot hold.
const A: f64 = 1.5957691216057308;
const A_LOW: f64 = -9.96930880911092e-17;
const B: f64 = 0.07135481627260025;
const B_LOW: f64 = -6.175149918155315e-19;

#[inline(always)]
pub(super) fn gelu_tanh32<const FMA: bool>(x: f32) -> f32 {
    let t = f64::from(if x.abs() > 20.0 { 20f32.copysign(x) } else { x });
    let u = t * (A + B * t * t);
    gated32::<FMA>(x, u as f32, (u - f64::from(u as f32)) as f32)
}

#[inline(always)]
pub(super) fn gelu_tanh64<const FMA: bool>(x: f64) -> f64 {
    let t = if x.abs() > 40.0 { 40f64.copysign(x) } else { x };
    let square = t * t;
    let term = B * square;
    let sum = A + term;
    // What the roundings of the square, the term and the sum lost.
    let lost =
        B * t.mul_add(t, -square) + B.mul_add(square, -term) + (A.min(term) - (sum - A.max(term)));
    let rest = t.mul_add(sum, -(t * sum)) + t * (lost + A_LOW + B_LOW * square);
    gated64::<FMA>(x, t * sum, rest)
}

/// t Φ(−t) = exp(−t²/2) · v · (3/2 + v p(v)) for v = t / (3 + t), with p minimax.
#[inline(always)]
pub(super) fn gelu32<const FMA: bool>(x: f32) -> f32 {
    const P: [f64; 10] = [
        -2.090480791388646,
        1.0690548571877403,
        0.20678832389616308,
        -0.2568130473190491,
        -0.13787806119403695,
        0.11332006269184092,
        -0.10933308745322927,
        0.2586767850255821,
        -0.20972664779774947,
        0.055338103252759716,
    ];
    // Float32 would lose two bits between the quotient, the polynomial and the square.
    let t = f64::from(if x.abs() > 15.0 { 15.0 } else { x.abs() });
    let v = t / (3.0 + t);
    let exponent = -0.5 * t * t;
    let ExpParts { near_one, first, second } = exp32_parts::<FMA>(exponent as f32);
    let lost = 1.0 + (exponent - f64::from(exponent as f32));
    let factor = (v * mad64::<FMA>(v, horner64::<FMA, _>(v, P), 1.5) * lost) as f32;
    let tail = factor * near_one * first * second;
    if x > 0.0 { x - tail } else { tail.copysign(x) }
}

pub(super) fn gelu64(x: f64) -> f64 {
    if x < -40.0 {
        return -0.0;
    }
    let z = -x * FRAC_1_SQRT_2;
    // erfc magnifies the rounding of z by about 2z, which `correction` undoes.
    let lost = (-x).mul_add(FRAC_1_SQRT_2, -z) + x * 4.833646656726457e-17;
    let correction = if z > 0.5 { 1.0 - lost * (z + (z * z + 1.6).sqrt()) } else { 1.0 };
    0.5 * x * libm::erfc(z) * correction
}
