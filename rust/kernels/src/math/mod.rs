//! Transcendental functions, one family to a file.
//!
//! Each is a branch-free method of [`Real`], which serves both widths and which other kernels may call.
//! `tests/accuracy.rs` measures the errors.

mod activation;
mod erf;
mod exp;
mod hyperbolic;
mod inverse_trig;
mod log;
mod polynomial;
mod pow;
mod trig;

use crate::formula::Formula;
use crate::real::{Float, Real};
use crate::{Elem, Isa, Kernel};

/// Each row names a method of [`Real`] and its operands, and then has any other items of its [`Formula`].
macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident($first:ident $(, $second:ident)?) { $($item:tt)* })+) => {$(
        $(#[$doc])*
        pub fn $name(elem: Elem, isa: Isa) -> Option<Kernel> {
            struct Function<T>(T);

            impl<T: Float> Formula for Function<T> {
                type Number = T;
                const ARITY: usize = [stringify!($first) $(, stringify!($second))?].len();

                #[inline(always)]
                fn usual<const FMA: bool>($first: T, _other: T) -> T {
                    $(let $second = Real(_other);)?
                    Real::<T, FMA>($first).$name($($second)?).0
                }

                $($item)*
            }
            by_type!(elem, T: float => isa.map::<Function<T>>())
        }
    )+};
}

/// The items of a [`Formula`] that leave large angles to a function of the math library.
macro_rules! large_angles {
    ($library:expr) => {
        #[inline(always)]
        fn is_usual<const FMA: bool>(a: T, _: T) -> bool {
            let is_large = Real::<T, FMA>(a).abs() >= Real::<T, FMA>::TRIG_LIMIT;
            !is_large
        }

        fn unusual(a: T, _: T) -> T {
            T::from_f64($library(a.to_f64()))
        }
    };
}

functions! {
    /// `e` to the power `a`.
    exp(a) {}
    /// `exp(a) - 1`.
    expm1(a) {}
    /// The natural logarithm.
    log(a) {}
    /// `log(1 + a)`.
    log1p(a) {}
    /// The logarithm to base 2.
    log2(a) {}
    /// The logarithm to base 10.
    log10(a) {}
    /// `log(exp(a) + exp(b))`.
    logaddexp(a, b) {}
    /// `a` to the power `b`.
    pow(a, b) { const OFTEN_CONSTANT: Option<usize> = Some(0); }
    /// `sqrt(a * a + b * b)`.
    hypot(a, b) {}
    /// The sine.
    sin(a) { large_angles!(f64::sin); }
    /// The cosine.
    cos(a) { large_angles!(f64::cos); }
    /// The tangent.
    tan(a) { large_angles!(f64::tan); }
    /// The inverse sine.
    asin(a) {}
    /// The inverse cosine.
    acos(a) {}
    /// The inverse tangent.
    atan(a) {}
    /// The angle of the point with ordinate `a` and abscissa `b`.
    atan2(a, b) {}
    /// The hyperbolic sine.
    sinh(a) {}
    /// The hyperbolic cosine.
    cosh(a) {}
    /// The hyperbolic tangent.
    tanh(a) {}
    /// The inverse hyperbolic sine.
    asinh(a) {}
    /// The inverse hyperbolic cosine.
    acosh(a) {}
    /// The inverse hyperbolic tangent.
    atanh(a) {}
    /// The error function.
    erf(a) {}
    /// `1 / (1 + exp(-a))`.
    sigmoid(a) {}
    /// `a * sigmoid(a)`.
    silu(a) {}
    /// `a` times the normal distribution function of `a`.
    gelu(a) {}
    /// [`gelu`] by its tanh formula.
    gelu_tanh(a) {}
}
