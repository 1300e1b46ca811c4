//! Powers, and the hypotenuse.
//!
//! xʸ = exp(y ln x) magnifies the error of the logarithm by up to 745, so that is taken in two parts.
//! The error before the last rounding is under half a unit, so a power that is a float, such as 10³,
//! comes out exactly.

use super::log::Split;
use super::polynomial::Polynomial;
use crate::real::{Float, Pair, Real, two_to};

/// With s = f / (2 + f), ln(1 + f) = 2s + ⅔ s³ + s⁵ p(s²).
const LOG_TAIL: Polynomial<3, 7> = Polynomial {
    single: [0.400_001_53, 0.285_470_9, 0.234_196_44],
    double: [
        0.4000000000000226,
        0.285714285700968,
        0.22222222520450272,
        0.18181784318138008,
        0.15386759710714962,
        0.1325675971910635,
        0.13196889226252803,
    ],
};

impl<T: Float, const FMA: bool> Real<T, FMA> {
    /// The logarithm of a positive, finite number, with a dozen bits more than one float holds.
    #[inline(always)]
    fn log_as_pair(self) -> Pair<Self> {
        let Split { n, f } = self.split();
        let reciprocal = 1.0 / (f + 2.0);
        let s = f * reciprocal;
        let s_low = (-s).precise_mad(f, s.mad(-2.0, f)) * reciprocal;

        let square = s.exact_product(s);
        let z = square.high;
        let cube = z.exact_product(s);
        let two_thirds = Self::pair_of(2.0 / 3.0, 3.700743415417188e-17);
        let cubic = cube.high.exact_product(two_thirds.high);
        let cubic_low = square.low.mad(s, cube.low).mad(two_thirds.high, cubic.low);

        let linear = (n * Self::LN_2.high).exact_sum(s + s);
        let large = linear.high.exact_sum(cubic.high);
        // The derivative of the series in s is 2 / (1 − s²).
        let from_s_low = s_low.mad(z.mad(z, z), s_low);
        let lost = from_s_low.mad(2.0, cubic_low) + (linear.low + large.low);
        let tail = z.mad(z.polynomial(&LOG_TAIL), two_thirds.low);
        large.high.exact_sum(cube.high.mad(tail, n.mad(Self::LN_2.low, lost)))
    }

    /// The power, with the special values of C99.
    #[inline(always)]
    pub(crate) fn pow(self, exponent: Self) -> Self {
        let size = self.abs();
        let log = size.log_as_pair();
        let product = size.log_or_special(log.high).exact_product(exponent);
        let is_in_range = product.high.abs() < -Self::EXP_MIN;
        let low = if is_in_range { log.low.mad(exponent, product.low) } else { Self::of(0.0) };
        // 0 times an infinity or a NaN counts as 0 here.
        let is_one = (exponent == 0.0) | (size == 1.0);
        let high = if is_one { Self::of(0.0) } else { product.high };

        let reduced = high.at_least(Self::EXP_MIN).at_most(Self::EXP_MAX).reduce_sum_by_ln_2(low);
        let linear = Self::of(1.0).exact_sum(reduced.r.high);
        let magnitude = reduced.scale(linear.high + (linear.low + reduced.beyond_linear()));

        let is_integer = exponent.floor() == exponent;
        let half = exponent * 0.5;
        let is_odd = is_integer & (half.floor() != half);
        let is_complex = (self < 0.0) & (self > f64::NEG_INFINITY) & !is_integer;
        let signed = if is_odd { magnitude.copysign(self) } else { magnitude };
        if is_complex { Self::of(f64::NAN) } else { signed }
    }

    /// √(a² + b²). Operands whose squares would leave the range are scaled by a power of two.
    #[inline(always)]
    pub(crate) fn hypot(self, other: Self) -> Self {
        let limit = Self::by_width(two_to(45), two_to(450));
        let step = Self::by_width(two_to(90), two_to(700));
        let a = self.abs();
        let b = other.abs();
        let greater = a.at_least(b);
        let raise = if greater < 1.0 / limit { Self::of(step) } else { Self::of(1.0) };
        let scale = if greater > limit { Self::of(1.0 / step) } else { raise };
        let inverse = Self::from_bits((Self::of(1.0).bits() << 1) - scale.bits());
        let x = a * scale;
        let y = b * scale;
        let length = x.mad(x, y * y).sqrt() * inverse;
        // An infinity wins even over NaN.
        if (a == f64::INFINITY) | (b == f64::INFINITY) { Self::of(f64::INFINITY) } else { length }
    }
}
