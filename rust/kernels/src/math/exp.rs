//! The exponential.
//!
//! With n the integer nearest to x / ln 2, eˣ = 2ⁿ · eʳ for r = x − n ln 2, so |r| ≤ ln 2 / 2. ln 2
//! is split in two so that n times the first part is exact. Then eʳ = 1 + r + r² q(r). 2ⁿ is applied in
//! two halves, so that results that are subnormal or near overflow round once.

use super::polynomial::Polynomial;
use crate::real::{Float, Pair, Real, two_to};
use std::f64::consts::LOG2_E;

/// q, for the relative error of eʳ.
const EXP: Polynomial<5, 10> = Polynomial {
    single: [0.499_999_94, 0.166_665_21, 0.041_668_38, 0.008_368_71, 0.001_381_483_5],
    double: [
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
    ],
};

/// q, for the relative error of eʳ − 1.
const EXPM1: Polynomial<6, 11> = Polynomial {
    single: [0.5, 0.166_666_66, 0.041_666_49, 0.008_333_527, 0.001_393_258_2, 1.977_069_5e-4],
    double: [
        0.5,
        0.16666666666666677,
        0.04166666666666665,
        0.0083333333333216,
        0.0013888888888912265,
        0.00019841269886350046,
        2.4801587251845956e-5,
        2.7557243667557603e-6,
        2.7557340444350093e-7,
        2.5109355838558992e-8,
        2.0894944398897297e-9,
    ],
};

/// An argument x as n ln 2 + r.
#[derive(Clone, Copy)]
pub(super) struct Reduced<R> {
    /// A large number whose low bits are n plus twice the exponent bias. It grows with n.
    pub shifted: R,
    /// The high part is exact.
    pub r: Pair<R>,
    /// r, rounded.
    pub rounded: R,
}

impl<T: Float, const FMA: bool> Real<T, FMA> {
    /// ln 2, in a part with few bits and the rest.
    pub(super) const LN_2: Pair<f64> = Pair {
        high: Self::by_width(355.0 / 512.0, 0.6931471803691238),
        low: Self::by_width(-2.1219444005469057e-4, 1.9082149292705877e-10),
    };
    /// What [`Reduced::shifted`] is for n = 0.
    pub(super) const EXP_SHIFT: f64 = Self::ROUNDER + 2.0 * T::BIAS as f64;
    /// The least argument that can be reduced. Even its product with its exponential rounds to 0.
    pub(super) const EXP_MIN: f64 = Self::by_width(-115.0, -770.0);
    /// The greatest argument that can be reduced. Even half its exponential overflows.
    pub(super) const EXP_MAX: f64 = Self::by_width(89.5, 710.6);

    /// A tiny exponential is formed this many binades higher, where it is a normal float.
    const RAISE: u64 = if T::IS_DOUBLE { 128 } else { 64 };
    /// The factor that brings it back down.
    pub(super) const UNRAISE: f64 = two_to(-(Self::RAISE as i64));

    /// Reduces an argument from [`EXP_MIN`](Self::EXP_MIN) to [`EXP_MAX`](Self::EXP_MAX).
    #[inline(always)]
    pub(super) fn reduce_by_ln_2(self) -> Reduced<Self> {
        let shifted = self.mad(LOG2_E, Self::EXP_SHIFT);
        let n = shifted - Self::EXP_SHIFT;
        let high = n.mad(-Self::LN_2.high, self);
        let r = Pair { high, low: n * -Self::LN_2.low };
        Reduced { shifted, r, rounded: n.mad(-Self::LN_2.low, high) }
    }

    /// Reduces `self + rest`, for a tiny `rest`.
    #[inline(always)]
    pub(super) fn reduce_sum_by_ln_2(self, rest: Self) -> Reduced<Self> {
        let Reduced { shifted, r, .. } = self.reduce_by_ln_2();
        let low = (shifted - Self::EXP_SHIFT).mad(-Self::LN_2.low, rest);
        Reduced { shifted, r: Pair { high: r.high, low }, rounded: r.high + low }
    }

    #[inline(always)]
    pub(crate) fn exp(self) -> Self {
        let reduced = self.at_least(Self::EXP_MIN).at_most(Self::EXP_MAX).reduce_by_ln_2();
        reduced.scale(reduced.expm1() + 1.0)
    }

    /// The exponential of a number that is not positive.
    #[inline(always)]
    pub(crate) fn exp_of_nonpositive(self) -> Self {
        let reduced = self.at_least(Self::EXP_MIN).reduce_by_ln_2();
        reduced.raised_exp() * Self::UNRAISE
    }

    /// The exponential of a number for which it is a normal float.
    #[inline(always)]
    pub(super) fn exp_of_moderate(self) -> Self {
        let reduced = self.reduce_by_ln_2();
        (reduced.expm1() + 1.0) * reduced.power_of_two(0)
    }

    /// eˣ − 1 = (2ⁿ − 1) + 2ⁿ r + 2ⁿ r² q(r). It is formed at half that size, since 2ⁿ may overflow.
    #[inline(always)]
    pub(crate) fn expm1(self) -> Self {
        // Below -40, the result rounds to -1.
        let reduced = self.at_least(-40.0).at_most(Self::by_width(89.0, 710.0)).reduce_by_ln_2();
        let power = reduced.power_of_two(1);
        let half = power.mad(reduced.beyond_linear(), power.mad(reduced.r.high, power - 0.5));
        if self.abs() < Self::TINY * Self::TINY { self } else { half + half }
    }
}

impl<T: Float, const FMA: bool> Reduced<Real<T, FMA>> {
    /// eʳ − 1, with an error that is small beside eʳ.
    #[inline(always)]
    pub fn expm1(self) -> Real<T, FMA> {
        let r = self.rounded;
        (r * r).mad(r.polynomial(&EXP), r)
    }

    /// eʳ less 1 and the high part of r.
    #[inline(always)]
    pub fn beyond_linear(self) -> Real<T, FMA> {
        let r = self.rounded;
        (r * r).mad(r.polynomial(&EXPM1), self.r.low)
    }

    /// 2 to the power n − `less`, which must be a normal float.
    #[inline(always)]
    pub fn power_of_two(self, less: u64) -> Real<T, FMA> {
        Real::from_exponent_field(self.shifted.bits() - T::word(T::BIAS + less))
    }

    /// 2ⁿ over [`Real::UNRAISE`], for an n that is not positive.
    #[inline(always)]
    pub fn raised_power_of_two(self) -> Real<T, FMA> {
        Real::from_exponent_field(self.shifted.bits() - T::word(T::BIAS - Real::<T, FMA>::RAISE))
    }

    /// eˣ over [`Real::UNRAISE`], for an x that is not positive.
    #[inline(always)]
    pub fn raised_exp(self) -> Real<T, FMA> {
        let power = self.raised_power_of_two();
        power.mad(self.expm1(), power)
    }

    /// `value` times 2ⁿ.
    #[inline(always)]
    pub fn scale(self, value: Real<T, FMA>) -> Real<T, FMA> {
        let both = self.shifted.bits();
        let first = both >> 1;
        value * Real::from_exponent_field(first) * Real::from_exponent_field(both - first)
    }
}
