//! The hyperbolic functions and their inverses.

use super::exp::Reduced;
use super::polynomial::Polynomial;
use crate::real::{Float, Real, two_to};
use std::f64::consts::LN_2;

/// sinh r = r + r³ p(r²), up to ln 2 / 2.
const SINH: Polynomial<3, 5> = Polynomial {
    single: [0.166_666_67, 0.008_333_175, 1.997_408_8e-4],
    double: [
        0.16666666666666677,
        0.00833333333332138,
        0.00019841269886855146,
        2.755724338941051e-6,
        2.510935065894106e-8,
    ],
};

/// cosh r = 1 + r² p(r²), up to ln 2 / 2.
const COSH: Polynomial<3, 5> = Polynomial {
    single: [0.5, 0.041_666_46, 0.001_393_545],
    double: [
        0.5000000000000013,
        0.041666666666510505,
        0.0013888888948344455,
        2.4801488517298932e-5,
        2.763180685270209e-7,
    ],
};

/// tanh x = x + x³ p(x²), up to 0.8.
const TANH: Polynomial<6, 13> = Polynomial {
    single: [
        -0.333_333_02,
        0.133_322_83,
        -0.053_856_663,
        0.021_316_327,
        -0.007_428_303,
        0.001_594_591_5,
    ],
    double: [
        -0.3333333333333305,
        0.13333333333297814,
        -0.05396825395276223,
        0.021869488195097528,
        -0.008863231087001653,
        0.003592090685405051,
        -0.0014556210128218495,
        0.0005891733307707691,
        -0.0002366941940829483,
        9.194766158509798e-5,
        -3.206194726579404e-5,
        8.551773747603601e-6,
        -1.2342019899682725e-6,
    ],
};

/// From here on, the inverse sine and cosine are ln 2x.
const LARGE: f64 = two_to(30);

impl<T: Float, const FMA: bool> Real<T, FMA> {
    /// (eˣ + sign · e⁻ˣ) / 2, for x = n ln 2 + r that is not negative.
    ///
    /// That is A cosh r + B sinh r for A, B = (2ⁿ ± sign · 2⁻ⁿ) / 2, which needs no division and does not
    /// cancel near 0. It is formed at half that size, since 2ⁿ may overflow.
    #[inline(always)]
    fn mean_of_exponentials(self, sign: f64) -> Self {
        let reduced = self.at_most(Self::EXP_MAX).reduce_by_ln_2();
        let Reduced { shifted, r, rounded } = reduced;
        let rising = reduced.power_of_two(2);
        // From n = 60 on, 2⁻ⁿ no longer counts.
        let limited = shifted.at_most(Self::EXP_SHIFT + 60.0);
        let falling = Self::from_exponent_field(T::word(3 * T::BIAS - 2) - limited.bits()) * sign;
        let of_cosh = rising.exact_sum(falling);
        let of_sinh = rising - falling;

        let square = rounded * rounded;
        let sinh_tail = (rounded * square).mad(square.polynomial(&SINH), r.low);
        let cosh_tail = square * square.polynomial(&COSH);
        let small = of_cosh.high.mad(cosh_tail, of_sinh.mad(sinh_tail, of_cosh.low));
        let half = of_sinh.mad(r.high, of_cosh.high) + small;
        half + half
    }

    #[inline(always)]
    pub(crate) fn sinh(self) -> Self {
        let magnitude = self.abs().mean_of_exponentials(-1.0);
        if self.abs() < Self::TINY { self } else { magnitude.copysign(self) }
    }

    #[inline(always)]
    pub(crate) fn cosh(self) -> Self {
        self.abs().mean_of_exponentials(1.0)
    }

    /// A polynomial near 0, and 1 − 2 / (e²ˣ + 1) where that no longer cancels.
    #[inline(always)]
    pub(crate) fn tanh(self) -> Self {
        // From 20 on, the result rounds to 1.
        let a = self.abs().at_most(20.0);
        let square = a * a;
        let near = a.mad(square * square.polynomial(&TANH), a);
        let far = 1.0 - 2.0 / ((a + a).exp_of_moderate() + 1.0);
        let magnitude = if a < 0.8 { near } else { far };
        magnitude.copysign(self)
    }

    /// ln(a + √q), given the rounded sum's error `lost`, the rounded `root`, and `residual` = q − root².
    #[inline(always)]
    fn log_of_sum_with_root(self, root: Self, lost: Self, residual: Self) -> Self {
        let sum = self + root;
        let twice = root + root;
        // The root is 0 for acosh(1).
        let correction = twice.mad(lost, residual) / (twice * sum).at_least(Self::TINY);
        let is_large = self > LARGE;
        let argument = if is_large { self } else { sum };
        let value = argument.log_plus(if is_large { Self::of(LN_2) } else { correction });
        if self < f64::INFINITY { value } else { self }
    }

    /// ln(x + √(x² + 1)).
    #[inline(always)]
    pub(crate) fn asinh(self) -> Self {
        let a = self.abs();
        let root = a.mad(a, 1.0).sqrt();
        let greater = a.at_least(1.0);
        let lesser = a.at_most(1.0);
        // The square of `greater` cancels in 1 + a² − (greater + excess)².
        let excess = root - greater;
        let residual = lesser.mad(lesser, -excess * (root + greater));
        let magnitude = a.log_of_sum_with_root(root, root.exact_sum(a).low, residual);
        if a < Self::TINY { self } else { magnitude.copysign(self) }
    }

    /// ln(x + √(x² − 1)).
    #[inline(always)]
    pub(crate) fn acosh(self) -> Self {
        let excess = self - 1.0;
        let square = excess.mad(excess, excess + excess);
        let root = square.sqrt();
        let residual = (-root).precise_mad(root, square);
        let value = self.log_of_sum_with_root(root, self.exact_sum(root).low, residual);
        if self < 1.0 { Self::of(f64::NAN) } else { value }
    }

    /// ln((1 + x) / (1 − x)) / 2, corrected for the roundings of the quotient and its two terms.
    #[inline(always)]
    pub(crate) fn atanh(self) -> Self {
        let a = self.abs();
        let above = Self::of(1.0).exact_sum(a);
        let below = Self::of(1.0).exact_sum(-a);
        let quotient = above.high / below.high;
        let residual = (-quotient).precise_mad(below.high, above.high);
        let residual = (-quotient).mad(below.low, residual + above.low);
        // The correction is tiny, so a rough 1 / (1 + a) will do.
        let reciprocal = a.mad(a.mad(0.5, -1.0), 1.0);
        let inside = quotient.log_plus(residual * reciprocal) * 0.5;
        let outside = Self::of(if a == 1.0 { f64::INFINITY } else { f64::NAN });
        let magnitude = if a < 1.0 { inside } else { outside };
        if a < Self::TINY { self } else { magnitude.copysign(self) }
    }
}
