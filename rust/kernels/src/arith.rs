//! Elementwise arithmetic. Integers wrap, and dividing one by zero gives 0, as in NumPy.
//!
//! Each row gives an op's expression for the families of types that `by_type!` names. `bits` is one
//! kernel for both signed and unsigned integers. A `bool` is a byte, of which any value but 0 is true.

use crate::formula::Formula;
use crate::real::{Float, Real};
use crate::{Elem, Isa, Kernel, math};

pub use crate::division::{floor_divide, remainder};

elementwise! {
    /// `a + b`.
    add(a, b) { bool => ((a | b) != 0) as u8, bits => a.wrapping_add(b), float => a + b }
    /// `a - b`.
    subtract(a, b) { bits => a.wrapping_sub(b), float => a - b }
    /// `a * b`.
    multiply(a, b) { bool => (a.min(b) != 0) as u8, bits => a.wrapping_mul(b), float => a * b }
    /// `a / b`.
    divide(a, b) { float => a / b }
    /// `-a`.
    negative(a) { bits => a.wrapping_neg(), float => -a }
    /// `a * a`.
    square(a) { bits => a.wrapping_mul(a), float => a * a }
    /// `a * a * a`.
    cube(a) { bits => a.wrapping_mul(a).wrapping_mul(a), float => a * a * a }
    /// `1 / a`.
    reciprocal(a) { float => 1.0 / a }
    /// `a`.
    identity(a) { bool => a, bits => a, float => a }
    /// 0.
    zero(_a) { bool => 0, bits => 0, float => 0.0 }
    /// −1, 0 or 1, or NaN.
    sign(a) {
        signed => a.clamp(-1, 1),
        unsigned => a.min(1),
        // Adding 0 keeps a NaN, and turns −0 into 0.
        float => if a.abs() > 0.0 { T::copysign(1.0, a) } else { a + 0.0 },
    }
    /// `|a|` with the sign of `b`.
    copysign(a, b) { float => a.copysign(b) }
    /// The next value after `a` toward `b`.
    nextafter(a, b) { float => next_toward(a, b) }
    /// The integer at or below.
    floor(a) { bool => a, bits => a, float => a.floor() }
    /// The integer at or above.
    ceil(a) { bool => a, bits => a, float => a.ceil() }
    /// The integer toward zero.
    trunc(a) { bool => a, bits => a, float => a.trunc() }
    /// `|a|`.
    abs(a) { bool => (a != 0) as u8, signed => a.wrapping_abs(), unsigned => a, float => a.abs() }
    /// The square root.
    sqrt(a) { float => a.sqrt() }
    /// `a` to the power ½: the square root, but that −0 gives 0 and −∞ gives ∞.
    pow_half(a) { float => half_power(a) }
    /// `a` to the power −½.
    pow_minus_half(a) { float => 1.0 / half_power(a) }
    /// The nearest integer, ties to even.
    round(a) { bool => a, bits => a, float => a.round_ties_even() }
    /// `round(a * scale) / scale`, or `a` if the product is not finite.
    round_scaled(a, scale) {
        float => {
            let whole = (a * scale).round_ties_even();
            let rounded = whole / scale;
            if whole.is_finite() { rounded } else { a }
        },
    }
    /// The larger operand, or NaN if either is. A tie, such as −0 with 0, gives `a`.
    maximum(a, b) {
        bool => ((a | b) != 0) as u8,
        int => a.max(b),
        float => if b > a || b.is_nan() { b } else { a },
    }
    /// The smaller operand, or NaN if either is. A tie gives `a`.
    minimum(a, b) {
        bool => (a.min(b) != 0) as u8,
        int => a.min(b),
        float => if b < a || b.is_nan() { b } else { a },
    }
    /// `a & b`.
    bitwise_and(a, b) { bool => (a.min(b) != 0) as u8, bits => a & b }
    /// `a | b`.
    bitwise_or(a, b) { bool => ((a | b) != 0) as u8, bits => a | b }
    /// `a ^ b`.
    bitwise_xor(a, b) { bool => ((a != 0) != (b != 0)) as u8, bits => a ^ b }
    /// `!a`.
    bitwise_invert(a) { bool => (a == 0) as u8, bits => !a }
}

/// `a << b`, or 0 if `b` is negative or as large as the type's width.
pub fn bitwise_left_shift(elem: Elem, isa: Isa) -> Option<Kernel> {
    if matches!(elem, Elem::I8 | Elem::U8) {
        return Some(isa.map::<ShiftBytes<true>>());
    }
    by_type!(elem, T: bits => kernel!(isa, |a: T, b: T| -> T {
        if b < T::BITS as T { a << b } else { 0 }
    }))
}

/// `a >> b`, or only sign bits if `b` is negative or as large as the type's width.
pub fn bitwise_right_shift(elem: Elem, isa: Isa) -> Option<Kernel> {
    if elem == Elem::U8 {
        return Some(isa.map::<ShiftBytes<false>>());
    }
    by_type!(elem, T:
        signed => kernel!(isa, |a: T, b: T| -> T { a >> b.cast_unsigned().min((T::BITS - 1) as _) }),
        unsigned => kernel!(isa, |a: T, b: T| -> T { if b < T::BITS as T { a >> b } else { 0 } }),
    )
}

/// A shift of bytes. x86 takes a dozen instructions to shift each by its own count, and two for one count.
struct ShiftBytes<const LEFT: bool>;

impl<const LEFT: bool> Formula for ShiftBytes<LEFT> {
    type Number = u8;
    const ARITY: usize = 2;
    const OFTEN_CONSTANT: Option<usize> = Some(1);

    #[inline(always)]
    fn usual<const FMA: bool>(a: u8, count: u8) -> u8 {
        let shifted = if LEFT { a << (count % 8) } else { a >> (count % 8) };
        if count < 8 { shifted } else { 0 }
    }
}

#[inline(always)]
fn half_power<T: Float>(base: T) -> T {
    let root = base.sqrt();
    if base.to_f64() == f64::NEG_INFINITY { -base } else { root.abs() }
}

#[inline(always)]
fn next_toward<T: Float>(from: T, toward: T) -> T {
    let from = Real::<T, false>(from);
    let toward = Real::<T, false>(toward);
    // Consecutive magnitudes have consecutive bits.
    let grows = (toward > from) == (from > 0.0);
    let step = if grows { T::word(1) } else { T::word(u64::MAX) };
    let least = Real::from_bits(T::word(1)).copysign(toward);
    let next = if from == 0.0 { least } else { Real::from_bits(from.bits() + step) };
    let equal_or_nan = if from == toward { toward } else { from + toward };
    if (from < toward) | (from > toward) { next.0 } else { equal_or_nan.0 }
}

/// `a` to the power `b`. An integer exponent is read as unsigned.
pub fn pow(elem: Elem, isa: Isa) -> Option<Kernel> {
    // The loop of `power` does not vectorise, so one copy serves every instruction set.
    let of_integers = by_type!(elem, T:
        bits => kernel!(Isa::BASELINE, |a: T, b: T| -> T { power(a as _, b as _) as T }));
    of_integers.or_else(|| math::pow(elem, isa))
}

/// Exponentiation by squaring. It wraps, so its low bits are right for every integer type.
#[inline(always)]
fn power(mut base: u64, mut exponent: u64) -> u64 {
    let mut product = 1u64;
    while exponent != 0 {
        if exponent & 1 == 1 {
            product = product.wrapping_mul(base);
        }
        base = base.wrapping_mul(base);
        exponent >>= 1;
    }
    product
}

/// `if condition { a } else { b }`, for any element type.
pub fn select(elem: Elem, isa: Isa) -> Option<Kernel> {
    by_width!(elem.width(), T => kernel!(isa, |condition: u8, a: T, b: T| -> T {
        if condition != 0 { a } else { b }
    }))
}

/// The complex number with these real and imaginary parts.
pub fn complex(elem: Elem, isa: Isa) -> Option<Kernel> {
    by_type!(elem, T: float => kernel!(isa, |a: T, b: T| -> [T; 2] { [a, b] }))
}
