//! Logarithms.
//!
//! x = 2ⁿ · (1 + f), with 1 + f between √½ and √2. Then ln x = n ln 2 + f + (ln(1 + f) − f), and the
//! small terms are added first.

use crate::real::{Float, Pair, Real, two_to};
use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, LOG10_E};

/// For float32, ln(1 + f) = f − f²/2 + f³ p(f).
const DIRECT: [f32; 9] = [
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

/// For float64 that would take three times the terms of 2s + s³ p(s²), with s = f / (2 + f).
const BY_QUOTIENT: [f64; 7] = [
    0.6666666666666734,
    0.39999999999416225,
    0.2857142874218913,
    0.22222198582845154,
    0.18183564262448063,
    0.15314042844480028,
    0.14796107294621585,
];

/// The same p, for f from 0 to 1.
const UP_TO_ONE: [f64; 10] = [
    0.6666666666666631,
    0.4000000000015625,
    0.2857142854795074,
    0.22222223964834967,
    0.1818174406971908,
    0.15386557280665103,
    0.13301003722010407,
    0.12105877156042731,
    0.08340908361041119,
    0.17017248445015198,
];

/// A number as 2ⁿ · (1 + f).
#[derive(Clone, Copy)]
pub(super) struct Split<R> {
    pub n: R,
    pub f: R,
}

impl<T: Float, const FMA: bool> Real<T, FMA> {
    const UNIT_SHIFT: f64 = two_to(T::FRACTION_BITS as i64);

    /// Splits a positive, normal number, and takes `less` from its n.
    #[inline(always)]
    fn split_normal(self, less: Self) -> Split<Self> {
        let root_half = Self::of(FRAC_1_SQRT_2).bits();
        // From √2 on, this carries into the exponent.
        let raised = self.bits() + (Self::of(1.0).bits() - root_half);
        let fraction = raised & T::word((1 << T::FRACTION_BITS) - 1);
        // AVX2 cannot convert 64-bit integers, so the exponent is put in the low bits of a float.
        let field = (raised >> T::FRACTION_BITS) | Self::of(Self::UNIT_SHIFT).bits();
        let n = Self::from_bits(field) - (less + (Self::UNIT_SHIFT + T::BIAS as f64));
        Split { n, f: Self::from_bits(fraction + root_half) - 1.0 }
    }

    /// Splits a positive, finite number.
    #[inline(always)]
    pub(super) fn split(self) -> Split<Self> {
        let is_subnormal = self < two_to(1 - T::BIAS as i64);
        let normal = if is_subnormal { self * Self::UNIT_SHIFT } else { self };
        normal.split_normal(Self::of(if is_subnormal { T::FRACTION_BITS as f64 } else { 0.0 }))
    }

    /// ln(1 + f) − f + `term`, given p in ln(1 + f) = 2s + s³ p(s²), where s = f / (2 + f).
    #[inline(always)]
    fn log1p_beyond_linear<const N: usize>(self, p: &[f64; N], term: Self) -> Self {
        // 2s is f − s f.
        let s = self / (self + 2.0);
        let square = s * s;
        s.mad(square.mad(square.horner(p), -self), term)
    }

    /// A logarithm of `self`, given what it is if `self` is positive and finite.
    #[inline(always)]
    pub(super) fn log_or_special(self, value: Self) -> Self {
        let of_nonpositive = Self::of(if self == 0.0 { f64::NEG_INFINITY } else { f64::NAN });
        let of_positive = if self < f64::INFINITY { value } else { self };
        if self > 0.0 { of_positive } else { of_nonpositive }
    }

    #[inline(always)]
    pub(crate) fn log(self) -> Self {
        let split = self.split();
        let small = split.beyond_linear(split.n * Self::LN_2.low);
        self.log_or_special(split.n.mad(Self::LN_2.high, split.f + small))
    }

    /// The logarithm of a positive, normal number, plus a small `correction`.
    #[inline(always)]
    pub(super) fn log_plus(self, correction: Self) -> Self {
        let split = self.split_normal(Self::of(0.0));
        let small = split.beyond_linear(split.n.mad(Self::LN_2.low, correction));
        split.n.mad(Self::LN_2.high, split.f) + small
    }

    #[inline(always)]
    pub(crate) fn log2(self) -> Self {
        let split = self.split();
        let of_e = Self::pair_of(LOG2_E, 2.0355273740931033e-17);
        let small = split.beyond_linear(Self::of(-0.0)).mad(of_e.high, split.f * of_e.low);
        self.log_or_special(split.f.precise_mad(of_e.high, small) + split.n)
    }

    #[inline(always)]
    pub(crate) fn log10(self) -> Self {
        /// n times the high part is exact.
        const OF_2: Pair<f64> = Pair { high: 1233.0 / 4096.0, low: 4.605038981195214e-6 };
        let split = self.split();
        let of_e = Self::pair_of(LOG10_E, 1.098319650216765e-17);
        let smallest = split.n.mad(OF_2.low, split.f * of_e.low);
        let small = split.beyond_linear(Self::of(-0.0)).mad(of_e.high, smallest);
        self.log_or_special(split.n.mad(OF_2.high, split.f.precise_mad(of_e.high, small)))
    }

    /// The logarithm of the rounded sum, corrected for that rounding.
    #[inline(always)]
    pub(crate) fn log1p(self) -> Self {
        let sum = Self::of(1.0).exact_sum(self);
        sum.high.log_or_special(sum.high.log_plus(sum.low / sum.high).copysign(self))
    }

    /// The sum may cancel, so float32 is computed in float64.
    #[inline(always)]
    pub(crate) fn logaddexp(self, other: Self) -> Self {
        let a = self.cast::<f64>();
        let b = other.cast::<f64>();
        let ratio = (-(a - b).abs()).exp_of_nonpositive();
        let excess = ratio + ratio.log1p_beyond_linear(&UP_TO_ONE, Real::of(-0.0));
        // Equal infinities would otherwise give NaN.
        let excess = if a == b { Real::of(LN_2) } else { excess };
        (a.at_least(b) + excess).cast()
    }
}

impl<T: Float, const FMA: bool> Split<Real<T, FMA>> {
    /// ln(1 + f) − f + `term`.
    #[inline(always)]
    fn beyond_linear(self, term: Real<T, FMA>) -> Real<T, FMA> {
        let f = self.f;
        if !T::IS_DOUBLE {
            return (f * f).mad(f.mad(f.horner(&DIRECT), -0.5), term);
        }
        f.log1p_beyond_linear(&BY_QUOTIENT, term)
    }
}
