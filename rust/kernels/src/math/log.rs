//! The natural logarithm.
//!
//! x = 2ⁿ · (1 + f), with 1 + f between √½ and √2. Then ln x = n ln 2 + f − f²/2 + f³ p(f), where p
//! is a minimax polynomial for relative error, and the small terms are added first.

use super::polynomial::{horner32, mad32};

#[inline(always)]
pub(super) fn log32<const FMA: bool>(x: f32) -> f32 {
    const P: [f32; 9] = [
        0.333_333_13,
        -0.250_000_1,
        0.200_021_13,
        -0.166_679_96,
        0.142_196_49,
        -0.124_056_37,
        0.118_875_69,
        -0.116_751_514,
        0.067_472_58,
    ];
    const ROOT_HALF: u32 = std::f32::consts::FRAC_1_SQRT_2.to_bits();
    // A subnormal is first scaled by 2²³.
    let (normal, bias) = if x < f32::MIN_POSITIVE { (x * 8_388_608.0, 23.0) } else { (x, 0.0) };
    let above = normal.to_bits().wrapping_sub(ROOT_HALF);
    let n = (above.cast_signed() >> 23) as f32 - bias;
    let f = f32::from_bits((above & 0x007f_ffff) + ROOT_HALF) - 1.0;
    let small =
        mad32::<FMA>(f * f, mad32::<FMA>(f, horner32::<FMA, _>(f, P), -0.5), n * -2.121_944_4e-4);
    let value = mad32::<FMA>(n, 355.0 / 512.0, f + small);
    let special = if x == 0.0 {
        f32::NEG_INFINITY
    } else if x < 0.0 {
        f32::NAN
    } else {
        x
    };
    if (x > 0.0) & (x < f32::INFINITY) { value } else { special }
}
