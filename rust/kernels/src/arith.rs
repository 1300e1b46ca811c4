//! Elementwise arithmetic. Integers wrap, and dividing one by zero gives 0, as in NumPy.
//!
//! Each row gives an op's expression for the families of types that `by_type!` names. `bits` is one
//! kernel for both signed and unsigned integers. A `bool` is a byte, of which any value but 0 is true.

use crate::{Elem, Isa, Kernel};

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
    /// `1 / a`.
    reciprocal(a) { float => 1.0 / a }
    /// `a`.
    identity(a) { bool => a, bits => a, float => a }
    /// 0.
    zero(_a) { bool => 0, bits => 0, float => 0.0 }
    /// −1, 0 or 1, or NaN.
    sign(a) {
        signed => a.signum(),
        unsigned => a.min(1),
        float => if a.is_nan() { a } else { T::from(a > 0.0) - T::from(a < 0.0) },
    }
    /// `|a|` with the sign of `b`.
    copysign(a, b) { float => a.copysign(b) }
    /// The next value after `a` toward `b`.
    nextafter(a, b) { f32 => libm::nextafterf(a, b), f64 => libm::nextafter(a, b) }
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
    /// The nearest integer, ties to even.
    round(a) { bool => a, bits => a, float => a.round_ties_even() }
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
    /// `a / b`, rounded toward −∞.
    floor_divide(a, b) {
        signed => match a.checked_rem(b) {
            Some(rest) => a / b - T::from(rest != 0 && (rest < 0) != (b < 0)),
            // `b` is 0, which gives 0; or this is `MIN / -1`, which wraps to `MIN`.
            None => a.wrapping_mul(b),
        },
        unsigned => a.checked_div(b).unwrap_or(0),
        float => {
            if b == 0.0 || !a.is_finite() || !b.is_finite() {
                a / b
            } else {
                // `a - rest` is a multiple of `b`, so this quotient is an integer but for rounding.
                let rest = a % b;
                let near = (a - rest) / b - T::from(rest != 0.0 && (rest < 0.0) != (b < 0.0));
                let floor = near.floor() + T::from(near - near.floor() > 0.5);
                if near == 0.0 { near.copysign(a / b) } else { floor }
            }
        },
    }
    /// What `floor_divide` leaves, with the sign of `b`.
    remainder(a, b) {
        signed => {
            let rest = a.checked_rem(b).unwrap_or(0);
            if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest }
        },
        unsigned => a.checked_rem(b).unwrap_or(0),
        float => {
            let rest = a % b;
            if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest.copysign(b) }
        },
    }
    /// `a` to the power `b`. An integer exponent is read as unsigned.
    pow(a, b) { bits => power(a as _, b as _) as T, float => a.powf(b) }
    /// `a & b`.
    bitwise_and(a, b) { bool => (a.min(b) != 0) as u8, bits => a & b }
    /// `a | b`.
    bitwise_or(a, b) { bool => ((a | b) != 0) as u8, bits => a | b }
    /// `a ^ b`.
    bitwise_xor(a, b) { bool => ((a != 0) != (b != 0)) as u8, bits => a ^ b }
    /// `!a`.
    bitwise_invert(a) { bool => (a == 0) as u8, bits => !a }
    /// `a << b`, or 0 if `b` is negative or as large as the type's width.
    bitwise_left_shift(a, b) { bits => if b < T::BITS as T { a << b } else { 0 } }
    /// `a >> b`, or only sign bits if `b` is negative or as large as the type's width.
    bitwise_right_shift(a, b) {
        signed => a >> b.cast_unsigned().min((T::BITS - 1) as _),
        unsigned => if b < T::BITS as T { a >> b } else { 0 },
    }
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
