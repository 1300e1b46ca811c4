//! Division that rounds toward −∞, and what it leaves. Dividing an integer by zero gives 0, as in NumPy.
//!
//! No vector instruction divides integers or takes a remainder, so the usual operands are divided as
//! floats. That needs a vector floor and a fused multiply-add, without which all take the scalar way.

use crate::formula::Formula;
use crate::real::{Float, Real, two_to};
use crate::{Elem, Isa, Kernel};

/// `a / b`, rounded toward −∞.
pub fn floor_divide(elem: Elem, isa: Isa) -> Option<Kernel> {
    by_type!(elem, T: real => isa.map::<Divide<T, false>>())
}

/// What [`floor_divide`] leaves, with the sign of `b`.
pub fn remainder(elem: Elem, isa: Isa) -> Option<Kernel> {
    by_type!(elem, T: real => isa.map::<Divide<T, true>>())
}

struct Divided<T> {
    quotient: T,
    remainder: T,
}

impl<T> Divided<T> {
    #[inline(always)]
    fn part<const REMAINDER: bool>(self) -> T {
        if REMAINDER { self.remainder } else { self.quotient }
    }
}

trait Dividend: Copy {
    /// Whether [`by_constant`](Self::by_constant) is worth a loop of its own.
    const GAINS_FROM_CONSTANT: bool = false;

    /// The scalar way, for any operands.
    fn exactly(self, divisor: Self) -> Divided<Self>;

    /// Whether [`as_floats`](Self::as_floats) is right for these operands.
    fn fits_floats(self, divisor: Self) -> bool;

    fn as_floats(self, divisor: Self) -> Divided<Self>;

    /// As [`as_floats`](Self::as_floats), where work on the divisor alone costs nothing.
    fn by_constant(self, divisor: Self) -> Divided<Self>;
}

struct Divide<T, const REMAINDER: bool>(T);

impl<T: Dividend, const REMAINDER: bool> Formula for Divide<T, REMAINDER> {
    type Number = T;
    const ARITY: usize = 2;
    const OFTEN_CONSTANT: Option<usize> = if T::GAINS_FROM_CONSTANT { Some(1) } else { None };

    #[inline(always)]
    fn usual<const FMA: bool>(a: T, b: T) -> T {
        let divided = if FMA { a.as_floats(b) } else { a.exactly(b) };
        divided.part::<REMAINDER>()
    }

    #[inline(always)]
    fn is_usual<const FMA: bool>(a: T, b: T) -> bool {
        !FMA || a.fits_floats(b)
    }

    #[inline(always)]
    fn unusual(a: T, b: T) -> T {
        a.exactly(b).part::<REMAINDER>()
    }

    #[inline(always)]
    fn with_constant<const FMA: bool>(a: T, b: T) -> T {
        a.by_constant(b).part::<REMAINDER>()
    }
}

/// Each row is an integer type, and a float in which its usual values have two bits to spare.
macro_rules! integers {
    ($($T:ident in $F:ident),+) => {$(
        #[allow(clippy::unnecessary_cast)]
        impl Dividend for $T {
            const GAINS_FROM_CONSTANT: bool = $T::MIN == 0 && $T::BITS == 8;

            #[inline(always)]
            fn exactly(self, divisor: $T) -> Divided<$T> {
                let Some(rest) = self.checked_rem(divisor) else {
                    // The divisor is 0, which gives 0; or this is `MIN / -1`, which wraps to `MIN`.
                    return Divided { quotient: self.wrapping_mul(divisor), remainder: 0 };
                };
                if rest != 0 && (rest > 0) != (divisor > 0) {
                    Divided { quotient: self / divisor - 1, remainder: rest + divisor }
                } else {
                    Divided { quotient: self / divisor, remainder: rest }
                }
            }

            #[inline(always)]
            fn fits_floats(self, divisor: $T) -> bool {
                // A signed operand is raised so that those that fit are not negative.
                let offset: u64 = if $T::MIN == 0 { 0 } else { 1 << 49 };
                let both = (self as u64).wrapping_add(offset) | (divisor as u64).wrapping_add(offset);
                $T::BITS < 64 || both >> 50 == 0
            }

            /// A quotient that is no integer is at least 1 / `divisor` from one, which is more than its
            /// rounding. The conversions go through the low bits of a float, since AVX2 has none for
            /// 64-bit integers and the compiler does not vectorise `as`.
            #[inline(always)]
            fn as_floats(self, divisor: $T) -> Divided<$T> {
                let rounder = Real::<$F, true>::ROUNDER as $F;
                let to_float = |x: $T| $F::from_bits(rounder.to_bits().wrapping_add(x as _)) - rounder;
                let floor = (to_float(self) / to_float(divisor)).floor();
                let quotient = (floor + rounder).to_bits().wrapping_sub(rounder.to_bits()) as $T;
                let remainder = self.wrapping_sub(quotient.wrapping_mul(divisor));
                let mask = $T::from(divisor != 0).wrapping_neg();
                Divided { quotient: quotient & mask, remainder: remainder & mask }
            }

            /// For uint8 alone. The reciprocal is rounded down to 16 bits, which the added 1 makes up for.
            #[inline(always)]
            fn by_constant(self, divisor: $T) -> Divided<$T> {
                // A branch on the divisor would keep this division inside the loop.
                let reciprocal = u16::MAX / (divisor as u16).max(1);
                let mask = $T::from(divisor != 0).wrapping_neg();
                let quotient = ((u32::from(self as u16 + 1) * u32::from(reciprocal)) >> 16) as u16;
                let rest = (self as u16).wrapping_sub(quotient.wrapping_mul(divisor as u16));
                Divided { quotient: quotient as $T & mask, remainder: rest as $T & mask }
            }
        }
    )+};
}
integers!(i8 in f32, u8 in f32, i16 in f32, u16 in f32, i32 in f64, u32 in f64, i64 in f64, u64 in f64);

macro_rules! floats {
    ($($T:ident),+) => {$(
        impl Dividend for $T {
            #[inline(always)]
            fn exactly(self, divisor: $T) -> Divided<$T> {
                let rest = self % divisor;
                let is_opposed = rest != 0.0 && (rest < 0.0) != (divisor < 0.0);
                let remainder = if is_opposed { rest + divisor } else { rest.copysign(divisor) };
                if divisor == 0.0 || !self.is_finite() || !divisor.is_finite() {
                    return Divided { quotient: self / divisor, remainder };
                }
                // `self - rest` is a multiple of the divisor, so this is an integer but for rounding.
                let near = (self - rest) / divisor - $T::from(is_opposed);
                let floor = near.floor() + $T::from(near - near.floor() > 0.5);
                let quotient = if near == 0.0 { near.copysign(self / divisor) } else { floor };
                Divided { quotient, remainder }
            }

            #[inline(always)]
            fn fits_floats(self, divisor: $T) -> bool {
                const MAX_QUOTIENT: $T = two_to($T::FRACTION_BITS as i64 - 3) as $T;
                (self.abs() < divisor.abs() * MAX_QUOTIENT) & divisor.is_finite()
            }

            /// The floor of the rounded quotient is right, or 1 too large, which the sign of what it leaves
            /// shows.
            #[inline(always)]
            fn as_floats(self, divisor: $T) -> Divided<$T> {
                let floor = (self / divisor).floor();
                let rest = (-floor).mul_add(divisor, self);
                let is_opposed = Real::<$T, true>(rest).times_sign_of(Real(divisor)) < 0.0;
                let quotient = if is_opposed { floor - 1.0 } else { floor };
                Divided { quotient, remainder: (-quotient).mul_add(divisor, self).copysign(divisor) }
            }

            #[inline(always)]
            fn by_constant(self, divisor: $T) -> Divided<$T> {
                self.as_floats(divisor)
            }
        }
    )+};
}
floats!(f32, f64);
