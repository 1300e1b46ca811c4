//! The error function: x + x p(x²) below 1, and 1 − exp(q(x − 1)) above, with p and q minimax for the
//! error of the result. From 4 on it rounds to 1.

use super::exp::exp32;
use super::polynomial::{horner32, mad32};

#[inline(always)]
pub(super) fn erf32<const FMA: bool>(x: f32) -> f32 {
    const P: [f32; 7] = [
        0.128_379_17,
        -0.376_126_26,
        0.112_836,
        -0.026_854_444,
        0.005_189_535,
        -8.020_842e-4,
        7.889_123e-5,
    ];
    const Q: [f32; 7] = [
        -1.849_605_6,
        -2.638_966_8,
        -0.843_117_6,
        -0.041_503_496,
        0.009_895_459,
        -0.001_829_382_1,
        1.863_789_1e-4,
    ];
    let a = if x.abs() > 4.0 { 4.0 } else { x.abs() };
    let near = mad32::<FMA>(a, horner32::<FMA, _>(a * a, P), a);
    let far = 1.0 - exp32::<FMA>(horner32::<FMA, _>(a - 1.0, Q));
    let magnitude = if a < 1.0 { near } else { far };
    magnitude.copysign(x)
}
