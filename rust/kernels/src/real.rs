//! Arithmetic for formulas that are written once, for both widths of float and every instruction set.
//!
//! A [`Real`] is one lane of a loop that the compiler vectorises, so all here is branch-free and
//! inlined. A plain number beside a `Real` is rounded to its width.

use crate::plain::Plain;
use std::cmp::Ordering;
use std::num::Wrapping;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Shl, Shr, Sub};

/// `f32` or `f64`.
#[allow(missing_docs)]
pub trait Float:
    Plain
    + PartialOrd
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    /// The unsigned integer of the same width.
    type Bits: Copy
        + PartialEq
        + Add<Output = Self::Bits>
        + Sub<Output = Self::Bits>
        + BitAnd<Output = Self::Bits>
        + BitOr<Output = Self::Bits>
        + BitXor<Output = Self::Bits>
        + Shl<usize, Output = Self::Bits>
        + Shr<usize, Output = Self::Bits>;

    const IS_DOUBLE: bool;
    /// The bits of the significand that are stored.
    const FRACTION_BITS: usize;
    /// The exponent field of 1.
    const BIAS: u64;

    fn from_f64(value: f64) -> Self;
    fn to_f64(self) -> f64;
    fn from_bits(bits: Self::Bits) -> Self;
    fn to_bits(self) -> Self::Bits;
    /// The low bits of `value`.
    fn word(value: u64) -> Self::Bits;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    fn mul_add(self, factor: Self, term: Self) -> Self;
}

macro_rules! floats {
    ($($T:ident $Bits:ident),+) => {$(
        #[allow(clippy::unnecessary_cast)]
        impl Float for $T {
            type Bits = Wrapping<$Bits>;
            const IS_DOUBLE: bool = size_of::<$T>() == 8;
            const FRACTION_BITS: usize = $T::MANTISSA_DIGITS as usize - 1;
            const BIAS: u64 = $T::MAX_EXP as u64 - 1;

            #[inline(always)]
            fn from_f64(value: f64) -> Self { value as $T }
            #[inline(always)]
            fn to_f64(self) -> f64 { self as f64 }
            #[inline(always)]
            fn from_bits(bits: Self::Bits) -> Self { $T::from_bits(bits.0) }
            #[inline(always)]
            fn to_bits(self) -> Self::Bits { Wrapping($T::to_bits(self)) }
            #[inline(always)]
            fn word(value: u64) -> Self::Bits { Wrapping(value as $Bits) }
            #[inline(always)]
            fn abs(self) -> Self { $T::abs(self) }
            #[inline(always)]
            fn sqrt(self) -> Self { $T::sqrt(self) }
            #[inline(always)]
            fn floor(self) -> Self { $T::floor(self) }
            #[inline(always)]
            fn copysign(self, sign: Self) -> Self { $T::copysign(self, sign) }
            #[inline(always)]
            fn mul_add(self, factor: Self, term: Self) -> Self { $T::mul_add(self, factor, term) }
        }
    )+};
}
floats!(f32 u32, f64 u64);

/// 2 to the power `exponent`, which is in the range of normal float64.
#[inline(always)]
pub(crate) const fn two_to(exponent: i64) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// A float, in code for a processor on which `mul_add` is one instruction if `FMA`.
#[derive(Clone, Copy)]
pub(crate) struct Real<T, const FMA: bool>(pub T);

/// A number that is held to more than the precision of its type, as an unevaluated sum.
#[derive(Clone, Copy)]
pub(crate) struct Pair<R> {
    pub high: R,
    pub low: R,
}

impl<T: Float, const FMA: bool> Real<T, FMA> {
    /// Adding this to a number of less than a third of its size leaves the nearest integer in the low bits.
    pub const ROUNDER: f64 = 1.5 * two_to(T::FRACTION_BITS as i64);
    /// Below this, a number's square is lost when it is added to 1.
    pub const TINY: f64 = Self::by_width(two_to(-12), two_to(-27));

    /// The one of two constants that is for this width.
    #[inline(always)]
    pub const fn by_width(single: f64, double: f64) -> f64 {
        if T::IS_DOUBLE { double } else { single }
    }

    #[inline(always)]
    pub fn of(value: f64) -> Self {
        Real(T::from_f64(value))
    }

    /// The constant `high + low`, to twice the precision of this width.
    #[inline(always)]
    pub fn pair_of(high: f64, low: f64) -> Pair<Self> {
        let rounded = Self::of(high);
        Pair { high: rounded, low: Self::of(high - rounded.0.to_f64() + low) }
    }

    #[inline(always)]
    pub fn bits(self) -> T::Bits {
        self.0.to_bits()
    }

    #[inline(always)]
    pub fn from_bits(bits: T::Bits) -> Self {
        Real(T::from_bits(bits))
    }

    /// The power of two whose exponent field is the low bits of `field`.
    #[inline(always)]
    pub fn from_exponent_field(field: T::Bits) -> Self {
        Self::from_bits(field << T::FRACTION_BITS)
    }

    #[inline(always)]
    pub fn cast<U: Float>(self) -> Real<U, FMA> {
        Real::of(self.0.to_f64())
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        Real(self.0.abs())
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Real(self.0.sqrt())
    }

    #[inline(always)]
    pub fn floor(self) -> Self {
        Real(self.0.floor())
    }

    #[inline(always)]
    pub fn copysign(self, sign: Self) -> Self {
        Real(self.0.copysign(sign.0))
    }

    #[inline(always)]
    pub fn is_sign_negative(self) -> bool {
        self.bits() & Self::of(-0.0).bits() != T::word(0)
    }

    /// Negated if the sign bit of `other` is set.
    #[inline(always)]
    pub fn times_sign_of(self, other: Self) -> Self {
        Self::from_bits(self.bits() ^ (other.bits() & Self::of(-0.0).bits()))
    }

    /// Negated if `count` is odd.
    #[inline(always)]
    pub fn negated_if_odd(self, count: T::Bits) -> Self {
        Self::from_bits(self.bits() ^ (count << (8 * size_of::<T>() - 1)))
    }

    /// The lesser of the two, or NaN if `self` is.
    #[inline(always)]
    pub fn at_most(self, limit: impl Into<Self>) -> Self {
        let limit = limit.into();
        if limit < self { limit } else { self }
    }

    /// The greater of the two, or NaN if `self` is.
    #[inline(always)]
    pub fn at_least(self, limit: impl Into<Self>) -> Self {
        let limit = limit.into();
        if limit > self { limit } else { self }
    }

    /// `self * factor + term`: fused where that is one instruction. The error bounds hold either way.
    #[inline(always)]
    pub fn mad(self, factor: impl Into<Self>, term: impl Into<Self>) -> Self {
        let factor = factor.into();
        let term = term.into();
        if FMA { Real(self.0.mul_add(factor.0, term.0)) } else { self * factor + term }
    }

    /// As [`mad`](Self::mad), for a finite product whose rounding must not be lost, as when `term`
    /// cancels it.
    #[inline(always)]
    pub fn precise_mad(self, factor: impl Into<Self>, term: impl Into<Self>) -> Self {
        let factor = factor.into();
        let term = term.into();
        if FMA {
            return self.mad(factor, term);
        }
        if !T::IS_DOUBLE {
            return self.cast::<f64>().mad(factor.cast(), term.cast()).cast();
        }
        // Dekker's product: those of the halves are exact.
        let product = self * factor;
        let a = self.halves();
        let b = factor.halves();
        let lost = (a.high * b.high - product) + a.high * b.low + a.low * b.high + a.low * b.low;
        (product + term) + lost
    }

    /// The top 26 bits of a float64, and the rest.
    #[inline(always)]
    fn halves(self) -> Pair<Self> {
        let high = Self::from_bits(self.bits() & T::word(u64::MAX << 27));
        Pair { high, low: self - high }
    }

    /// The product, and what rounding it lost.
    #[inline(always)]
    pub fn exact_product(self, factor: impl Into<Self>) -> Pair<Self> {
        let factor = factor.into();
        let high = self * factor;
        Pair { high, low: self.precise_mad(factor, -high) }
    }

    /// The sum, and what rounding it lost. `self` is 0, or has an exponent as large as that of `smaller`.
    #[inline(always)]
    pub fn exact_sum(self, smaller: Self) -> Pair<Self> {
        let high = self + smaller;
        Pair { high, low: (self - high) + smaller }
    }
}

impl<T: Float, const FMA: bool> From<f64> for Real<T, FMA> {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Self::of(value)
    }
}

impl<T: Float, const FMA: bool> Neg for Real<T, FMA> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Real(-self.0)
    }
}

macro_rules! operators {
    ($($Trait:ident::$method:ident),+) => {$(
        impl<T: Float, const FMA: bool, R: Into<Self>> $Trait<R> for Real<T, FMA> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: R) -> Self {
                Real(self.0.$method(other.into().0))
            }
        }

        impl<T: Float, const FMA: bool> $Trait<Real<T, FMA>> for f64 {
            type Output = Real<T, FMA>;

            #[inline(always)]
            fn $method(self, other: Real<T, FMA>) -> Real<T, FMA> {
                Real(T::from_f64(self).$method(other.0))
            }
        }
    )+};
}
operators!(Add::add, Sub::sub, Mul::mul, Div::div);

impl<T: Float, const FMA: bool, R: Into<Self> + Copy> PartialEq<R> for Real<T, FMA> {
    #[inline(always)]
    fn eq(&self, other: &R) -> bool {
        self.0 == (*other).into().0
    }
}

macro_rules! comparisons {
    ($($method:ident -> $Result:ty),+) => {
        impl<T: Float, const FMA: bool, R: Into<Self> + Copy> PartialOrd<R> for Real<T, FMA> {
            $(#[inline(always)]
            fn $method(&self, other: &R) -> $Result {
                self.0.$method(&(*other).into().0)
            })+
        }
    };
}
comparisons!(partial_cmp -> Option<Ordering>, lt -> bool, le -> bool, gt -> bool, ge -> bool);
