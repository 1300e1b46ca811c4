//! The inverse trigonometric functions. Each is a multiple of π/2, plus q + q z p(z) for some small q.

use super::polynomial::Polynomial;
use crate::real::{Float, Real};
use std::f64::consts::FRAC_PI_2;

/// asin x = x + x³ p(x²), up to ½.
const ASIN: Polynomial<5, 12> = Polynomial {
    single: [0.166_667_52, 0.074_953_09, 0.045_469_29, 0.024_183_966, 0.042_159_833],
    double: [
        0.16666666666665408,
        0.07500000000337066,
        0.044642856828309006,
        0.03038195913737056,
        0.022371758045935528,
        0.017359704765594407,
        0.013885236120970458,
        0.012169202550735198,
        0.006528036247765994,
        0.01952803822053708,
        -0.016223803095219237,
        0.03191189900120022,
    ],
};

/// atan x = x + x³ p(x²), up to 1. It gives π/4 there, correctly rounded.
const ATAN: Polynomial<9, 20> = Polynomial {
    single: [
        -0.333_333,
        0.199_985_3,
        -0.142_640_14,
        0.109_508_604,
        -0.083_992_04,
        0.057_878_807,
        -0.031_093_493,
        0.010_866_268,
        -0.001_782_144_2,
    ],
    double: [
        -0.33333333333333065,
        0.1999999999995096,
        -0.14285714282545647,
        0.11111111006136283,
        -0.09090906986794474,
        0.07692279644615353,
        -0.06666402419458552,
        0.05880517776281517,
        -0.052534725144818425,
        0.04722161206979127,
        -0.04218744320855156,
        0.03663279536409173,
        -0.029888985351011383,
        0.021966053124761794,
        -0.013882347026385551,
        0.0071832442494927165,
        -0.002877903719025071,
        0.0008287769660204733,
        -0.00015159488357636305,
        1.31669081349207e-5,
    ],
};

impl<T: Float, const FMA: bool> Real<T, FMA> {
    /// `turns` · π/2 + q + q · `tail`, for 0, 1 or 2 turns.
    #[inline(always)]
    fn angle(turns: Self, q: Self, tail: Self) -> Self {
        let half_pi = Self::pair_of(FRAC_PI_2, 6.123233995736766e-17);
        turns.mad(half_pi.high, q + q.mad(tail, turns * half_pi.low))
    }

    /// q and its tail, for a magnitude a. They give asin a up to ½, and above that acos a, which is
    /// 2 asin √((1 − a) / 2).
    #[inline(always)]
    fn arcsine_terms(self) -> [Self; 2] {
        let is_near = self <= 0.5;
        let z = if is_near { self * self } else { self.mad(-0.5, 0.5) };
        let root = z.sqrt();
        [if is_near { self } else { root + root }, z * z.polynomial(&ASIN)]
    }

    #[inline(always)]
    pub(crate) fn asin(self) -> Self {
        let [q, tail] = self.abs().arcsine_terms();
        let is_near = self.abs() <= 0.5;
        let turns = if is_near { Self::of(0.0) } else { Self::of(1.0) };
        Self::angle(turns, if is_near { q } else { -q }, tail).copysign(self)
    }

    #[inline(always)]
    pub(crate) fn acos(self) -> Self {
        let [q, tail] = self.abs().arcsine_terms();
        let q = q.times_sign_of(self);
        let is_near = self.abs() <= 0.5;
        let far_turns = if self < 0.0 { Self::of(2.0) } else { Self::of(0.0) };
        let turns = if is_near { Self::of(1.0) } else { far_turns };
        Self::angle(turns, if is_near { -q } else { q }, tail)
    }

    /// `turns` · π/2 + atan q, for q within ±1.
    #[inline(always)]
    fn turned_atan(turns: Self, q: Self) -> Self {
        let square = q * q;
        Self::angle(turns, q, square * square.polynomial(&ATAN))
    }

    #[inline(always)]
    pub(crate) fn atan(self) -> Self {
        let a = self.abs();
        let is_steep = a > 1.0;
        let turns = if is_steep { Self::of(1.0) } else { Self::of(0.0) };
        let reciprocal = -1.0 / a;
        Self::turned_atan(turns, if is_steep { reciprocal } else { a }).copysign(self)
    }

    /// The angle of the point with ordinate `self` and abscissa `x`, with the special values of C99.
    #[inline(always)]
    pub(crate) fn atan2(self, x: Self) -> Self {
        let rise = self.abs();
        let run = x.abs();
        let is_steep = rise > run;
        let lesser = if is_steep { -run } else { rise };
        let greater = if is_steep { rise } else { run };
        let quotient = lesser / greater;
        // Two zeros or two infinities have no quotient.
        let of_equals = if run == 0.0 { Self::of(0.0) } else { Self::of(1.0) };
        let q = if rise == run { of_equals } else { quotient };
        let flat_turns = if x.is_sign_negative() { Self::of(2.0) } else { Self::of(0.0) };
        let turns = if is_steep { Self::of(1.0) } else { flat_turns };
        Self::turned_atan(turns, q.times_sign_of(x)).copysign(self)
    }
}
