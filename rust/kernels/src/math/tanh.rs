//! The hyperbolic tangent: x + x³ p(x²) below 0.8, with p minimax for relative error, and
//! 1 − 2 / (e²ˣ + 1) above, where that no longer cancels.

use super::exp::exp32;
use super::polynomial::{horner32, mad32};

#[inline(always)]
pub(super) fn tanh32<const FMA: bool>(x: f32) -> f32 {
    const P: [f32; 6] = [
        -0.333_333_02,
        0.133_322_83,
        -0.053_856_663,
        0.021_316_327,
        -0.007_428_303,
        0.001_594_591_5,
    ];
    let a = x.abs();
    let square = x * x;
    let near = mad32::<FMA>(a, square * horner32::<FMA, _>(square, P), a);
    let far = 1.0 - 2.0 / (exp32::<FMA>(a + a) + 1.0);
    let magnitude = if a < 0.8 { near } else { far };
    magnitude.copysign(x)
}
