//! Ops on complex numbers, each a pair of a real and an imaginary part.
//!
//! Infinities, NaN and branch cuts follow C99. Quotients and functions are computed in float64. The
//! arithmetic has no fused multiply-add, so its bits are those of the programs that a GPU runs.

use crate::formula::Formula;
use crate::real::{Float, Real, two_to};
use crate::{Elem, Isa, Kernel};
use std::f64::consts::LN_2;

/// Past this, eˣ is close to overflowing.
const LARGE_EXPONENT: f64 = 700.0;
/// Where |z|² lies within this factor of 1, neither part's square has overflowed or lost digits that count.
const SQUARE_RANGE: f64 = 1e290;

/// Each row is a name, its operands, and the type and the expression of its result. `T` is a part's type.
macro_rules! plain_ops {
    ($($(#[$doc:meta])* $name:ident($($arg:ident),+) -> $Result:ty $body:block)+) => {$(
        $(#[$doc])*
        pub fn $name(elem: Elem, isa: Isa) -> Option<Kernel> {
            by_type!(@each [C64 f32, C128 f64] elem, T, {
                kernel!(isa, |$($arg: [T; 2]),+| -> $Result $body)
            })
        }
    )+};
}

plain_ops! {
    /// `a + b`.
    add(a, b) -> [T; 2] { [a[0] + b[0], a[1] + b[1]] }
    /// `a - b`.
    subtract(a, b) -> [T; 2] { [a[0] - b[0], a[1] - b[1]] }
    /// `a * b`.
    multiply(a, b) -> [T; 2] { [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]] }
    /// `-a`.
    negative(a) -> [T; 2] { [-a[0], -a[1]] }
    /// The conjugate.
    conj(a) -> [T; 2] { [a[0], -a[1]] }
}

/// The modulus.
pub fn abs(elem: Elem, isa: Isa) -> Option<Kernel> {
    by_type!(@each [C64 f32, C128 f64] elem, T, {
        kernel!(isa, [FMA] |a: [T; 2]| -> T { Real::<T, FMA>(a[0]).hypot(Real(a[1])).0 })
    })
}

/// A complex number in float64.
#[derive(Clone, Copy)]
struct Z {
    x: f64,
    y: f64,
}

impl Z {
    #[inline(always)]
    fn widen<T: Float>(parts: [T; 2]) -> Z {
        Z { x: parts[0].to_f64(), y: parts[1].to_f64() }
    }

    #[inline(always)]
    fn narrow<T: Float>(self) -> [T; 2] {
        [T::from_f64(self.x), T::from_f64(self.y)]
    }

    #[inline(always)]
    fn squared_modulus(self) -> f64 {
        self.x * self.x + self.y * self.y
    }

    #[inline(always)]
    fn is_moderate(self) -> bool {
        (self.squared_modulus() > 1.0 / SQUARE_RANGE) & (self.squared_modulus() < SQUARE_RANGE)
    }

    #[inline(always)]
    fn has_moderate_exp(self) -> bool {
        (self.x.abs() <= LARGE_EXPONENT) & (self.y.abs() < Real::<f64, false>::TRIG_LIMIT)
    }
}

/// Each row is a name, the test for usual operands, the branch-free formula for those, and the one for
/// the rest.
macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident: $is_usual:path, $usual:ident, $unusual:ident;)+) => {$(
        $(#[$doc])*
        pub fn $name(elem: Elem, isa: Isa) -> Option<Kernel> {
            struct Function<T>(T);

            impl<T: Float> Formula for Function<T> {
                type Number = [T; 2];
                const ARITY: usize = 1;

                #[inline(always)]
                fn usual<const FMA: bool>(a: [T; 2], _: [T; 2]) -> [T; 2] {
                    $usual::<FMA>(Z::widen(a)).narrow()
                }

                #[inline(always)]
                fn is_usual<const FMA: bool>(a: [T; 2], _: [T; 2]) -> bool {
                    $is_usual(Z::widen(a))
                }

                #[inline(always)]
                fn unusual(a: [T; 2], _: [T; 2]) -> [T; 2] {
                    $unusual(Z::widen(a)).narrow()
                }
            }
            by_type!(@each [C64 f32, C128 f64] elem, T, isa.map::<Function<T>>())
        }
    )+};
}

functions! {
    /// `e` to the power `a`.
    exp: Z::has_moderate_exp, usual_exp, unusual_exp;
    /// The natural logarithm.
    log: Z::is_moderate, usual_log, unusual_log;
    /// The square root.
    sqrt: Z::is_moderate, usual_sqrt, unusual_sqrt;
}

/// `a / b`, by Smith's method, which divides through by the divisor's larger part so as not to overflow.
pub fn divide(elem: Elem, isa: Isa) -> Option<Kernel> {
    struct Quotient<T>(T);

    impl<T: Float> Formula for Quotient<T> {
        type Number = [T; 2];
        const ARITY: usize = 2;

        #[inline(always)]
        fn usual<const FMA: bool>(a: [T; 2], b: [T; 2]) -> [T; 2] {
            let a = Z::widen(a);
            let b = Z::widen(b);
            let is_steep = b.x.abs() < b.y.abs();
            let large = if is_steep { b.y } else { b.x };
            let small = if is_steep { b.x } else { b.y };
            let ratio = if large == 0.0 { 0.0 } else { small / large };
            let scale = if large == 0.0 { 0.0 } else { large + small * ratio };
            let x = if is_steep { a.x * ratio + a.y } else { a.x + a.y * ratio };
            let y = if is_steep { a.y * ratio - a.x } else { a.y - a.x * ratio };
            Z { x: x / scale, y: y / scale }.narrow()
        }
    }
    by_type!(@each [C64 f32, C128 f64] elem, T, isa.map::<Quotient<T>>())
}

/// eˣ (cos y + i sin y).
#[inline(always)]
fn usual_exp<const FMA: bool>(z: Z) -> Z {
    let modulus = Real::<f64, FMA>(z.x).exp();
    let angle = Real::<f64, FMA>(z.y);
    // The sine reduces the angle's magnitude, so the cosine of that shares its work.
    Z { x: (modulus * angle.abs().cos()).0, y: (modulus * angle.sin()).0 }
}

#[inline(never)]
fn unusual_exp(Z { x, y }: Z) -> Z {
    // The modulus is then 0 or infinite, whatever the angle is.
    if x.is_infinite() && !y.is_finite() {
        return if x < 0.0 { Z { x: 0.0, y: 0.0 } } else { Z { x, y: f64::NAN } };
    }
    let root = (x * 0.5).exp();
    // This overflows only if the product does.
    let times_exp =
        |factor: f64| if x > LARGE_EXPONENT { factor * root * root } else { factor * x.exp() };
    Z { x: times_exp(y.cos()), y: if y == 0.0 { y } else { times_exp(y.sin()) } }
}

/// log(|z|²) / 2 + i arg z. Near the unit circle, |z|² is formed as 1 plus an excess, and what rounding
/// that sum loses is added to its logarithm.
#[inline(always)]
fn usual_log<const FMA: bool>(z: Z) -> Z {
    let is_steep = z.x.abs() < z.y.abs();
    let large = if is_steep { z.y.abs() } else { z.x.abs() };
    let small = if is_steep { z.x } else { z.y };
    let excess = (large - 1.0) * (large + 1.0) + small * small;
    let is_near_one = (excess > -0.5) & (excess < 1.0);
    let square = if is_near_one { 1.0 + excess } else { z.squared_modulus() };
    let lost = if is_near_one { excess - (square - 1.0) } else { 0.0 };
    let log_of_square = Real::<f64, FMA>(square).log().0 + lost / square;
    Z { x: 0.5 * log_of_square, y: Real::<f64, FMA>(z.y).atan2(Real(z.x)).0 }
}

#[inline(never)]
fn unusual_log(z: Z) -> Z {
    // Scaled, the modulus neither overflows nor is subnormal.
    let exponent = if z.squared_modulus() < 1.0 { 54 } else { -1 };
    let scale = two_to(exponent);
    let log = (z.x * scale).hypot(z.y * scale).ln() - exponent as f64 * LN_2;
    Z { x: log, y: z.y.atan2(z.x) }
}

#[inline(always)]
fn usual_sqrt<const FMA: bool>(z: Z) -> Z {
    root_with_larger_part(z, larger_part_of_root(z))
}

#[inline(never)]
fn unusual_sqrt(z: Z) -> Z {
    if z.y.is_infinite() {
        return Z { x: f64::INFINITY, y: z.y };
    }
    if z.x == 0.0 && z.y == 0.0 {
        return Z { x: 0.0, y: z.y };
    }
    if z.x.is_infinite() {
        return root_with_larger_part(z, f64::INFINITY);
    }
    // Multiplied by the square of this, any other number is moderate.
    let scale = if z.squared_modulus() > 1.0 { two_to(-300) } else { two_to(300) };
    let scaled = Z { x: z.x * scale * scale, y: z.y * scale * scale };
    root_with_larger_part(z, larger_part_of_root(scaled) / scale)
}

/// √((|x| + |z|) / 2) of a moderate number, which has no cancellation.
#[inline(always)]
fn larger_part_of_root(z: Z) -> f64 {
    ((z.x.abs() + z.squared_modulus().sqrt()) * 0.5).sqrt()
}

/// The square root, whose other part is |y| over twice the larger.
#[inline(always)]
fn root_with_larger_part(z: Z, larger: f64) -> Z {
    let smaller = z.y.abs() / (larger * 2.0);
    let is_left = z.x < 0.0;
    let y = if is_left { larger } else { smaller };
    Z { x: if is_left { smaller } else { larger }, y: y.copysign(z.y) }
}
