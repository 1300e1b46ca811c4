//! The sine, cosine and tangent, of arguments below [`Real::TRIG_LIMIT`].
//!
//! x = n π/2 + r, with r within about ±π/4 and held in two parts. Each function is then the sine or the
//! cosine of r, or their quotient. The float32 sine and cosine take a shorter way through float64.

use super::polynomial::Polynomial;
use crate::real::{Float, Pair, Real, two_to};
use std::f64::consts::{FRAC_1_PI, FRAC_2_PI, FRAC_PI_2};

/// sin r = r + r³ p(r²).
const SIN: Polynomial<3, 6> = Polynomial {
    single: [-0.166_666_5, 0.008_331_837, -1.947_315_3e-4],
    double: [
        -0.1666666666666663,
        0.008333333333321839,
        -0.00019841269829355666,
        2.755731353708104e-6,
        -2.5050734107641786e-8,
        1.589541424623323e-10,
    ],
};

/// cos r = 1 − r²/2 + r⁴ p(r²).
const COS: Polynomial<3, 6> = Polynomial {
    single: [0.041_666_638, -0.001_388_695, 2.439_202e-5],
    double: [
        0.041666666666666595,
        -0.001388888888887334,
        2.480158728899972e-5,
        -2.755731421602345e-7,
        2.0875705207022973e-9,
        -1.1358736699384317e-11,
    ],
};

/// sin r = r + r³ p(r²) up to π/2, to the precision of float32.
const WIDENED_SIN: [f64; 4] =
    [-0.1666665896025504, 0.008333049823456845, -0.00019808323861072045, 2.6028108741179224e-6];

/// The sine and the cosine of r, for x = n π/2 + r. Each low part is the smaller, but is not tiny.
struct Quadrant<T: Float, const FMA: bool> {
    /// Its low bits are those of n.
    n: T::Bits,
    sin: Pair<Real<T, FMA>>,
    cos: Pair<Real<T, FMA>>,
}

impl<T: Float, const FMA: bool> Quadrant<T, FMA> {
    /// sin(r + `turns` · π/2).
    #[inline(always)]
    fn sin_after(&self, turns: T::Bits) -> Real<T, FMA> {
        let sin = self.sin.high + self.sin.low;
        let cos = self.cos.high + self.cos.low;
        let value = if turns & T::word(1) == T::word(0) { sin } else { cos };
        value.negated_if_odd(turns >> 1)
    }
}

impl<T: Float, const FMA: bool> Real<T, FMA> {
    /// From this magnitude on, reducing an argument takes more bits of π than are here.
    pub(crate) const TRIG_LIMIT: f64 = Self::by_width(two_to(20), two_to(26));

    #[inline(always)]
    fn quadrant(self) -> Quadrant<T, FMA> {
        let half_pi = Self::pair_of(FRAC_PI_2, 6.123233995736766e-17);
        let half_pi_rest = Self::by_width(-1.7151245100058819e-15, -1.4973849048591698e-33);
        let shifted = self.precise_mad(FRAC_2_PI, Self::ROUNDER);
        let minus_n = Self::ROUNDER - shifted;
        let exact = minus_n.precise_mad(half_pi.high, self);
        let second = minus_n.exact_product(half_pi.low);
        // `exact` may be the smaller, but it is a multiple of the other's last place, which does as well.
        let Pair { high: r, low: lost } = exact.exact_sum(second.high);
        let r_low = minus_n.mad(half_pi_rest, second.low) + lost;

        let square = r * r;
        let sin_tail = (r * square).mad(square.polynomial(&SIN), r_low);
        let cos_tail = square.mad(-0.5, (square * square).mad(square.polynomial(&COS), -r * r_low));
        Quadrant {
            n: shifted.bits(),
            sin: Pair { high: r, low: sin_tail },
            cos: Pair { high: Self::of(1.0), low: cos_tail },
        }
    }

    /// sin(x + `phase` · π) of a float32, for a phase of 0 or ½.
    ///
    /// In float64, x is reduced by a multiple of π less the phase, to r within ±π/2. The first part of π
    /// has 33 bits, so its multiple is exact.
    #[inline(always)]
    fn widened_sin(self, phase: f64) -> Self {
        const PI: Pair<f64> = Pair { high: 3.1415926534682512, low: 1.2154201013012384e-10 };
        let rounder = Real::<f64, FMA>::ROUNDER;
        let wide = self.cast::<f64>();
        let shifted = if phase == 0.0 {
            wide.mad(FRAC_1_PI, rounder)
        } else {
            wide.mad(FRAC_1_PI, phase) + rounder
        };
        let n = shifted - rounder - phase;
        let r = n.mad(-PI.low, n.mad(-PI.high, wide));
        let square = r * r;
        let value = r * square.mad(square.horner(&WIDENED_SIN), 1.0);
        value.negated_if_odd(shifted.bits()).cast()
    }

    #[inline(always)]
    pub(crate) fn sin(self) -> Self {
        if !T::IS_DOUBLE {
            return self.widened_sin(0.0);
        }
        let quadrant = self.abs().quadrant();
        quadrant.sin_after(quadrant.n).times_sign_of(self)
    }

    #[inline(always)]
    pub(crate) fn cos(self) -> Self {
        if !T::IS_DOUBLE {
            return self.abs().widened_sin(0.5);
        }
        let quadrant = self.quadrant();
        quadrant.sin_after(quadrant.n + T::word(1))
    }

    #[inline(always)]
    pub(crate) fn tan(self) -> Self {
        let Quadrant { n, sin, cos } = self.abs().quadrant();
        let sin = sin.high.exact_sum(sin.low);
        let cos = cos.high.exact_sum(cos.low);
        let is_even = n & T::word(1) == T::word(0);
        let above = if is_even { sin } else { cos };
        let below = if is_even { cos } else { sin };
        let reciprocal = 1.0 / below.high;
        let quotient = above.high * reciprocal;
        let residual = (-quotient).precise_mad(below.high, above.high);
        let residual = (-quotient).mad(below.low, residual + above.low);
        residual.mad(reciprocal, quotient).negated_if_odd(n).times_sign_of(self)
    }
}
