//! Transcendental functions, one family to a file. The float32 ones that matter for
//! speed are branch-free scalar code that the compiler vectorises. The rest call a math library in
//! float64. `tests/accuracy.rs` measures the errors.

mod activation;
mod erf;
pub(crate) mod exp;
mod log;
mod polynomial;
mod tanh;
mod trig;

use crate::{Elem, Isa, Kernel};
pub use trig::{cos, sin};

/// Each row is a name, and its functions for float32 and for float64.
macro_rules! vectorised {
    ($($(#[$doc:meta])* $name:ident: $single:expr, $double:expr;)+) => {$(
        $(#[$doc])*
        pub fn $name(elem: Elem, isa: Isa) -> Option<Kernel> {
            by_type!(elem, T:
                f32 => kernel!(isa, [FMA] |a: T| -> T { $single(a) }),
                f64 => kernel!(isa, [FMA] |a: T| -> T { $double(a) }),
            )
        }
    )+};
}

vectorised! {
    /// `e` to the power `a`.
    exp: exp::exp32::<FMA>, exp::exp64::<FMA>;
    /// The natural logarithm.
    log: log::log32::<FMA>, f64::ln;
    /// The hyperbolic tangent.
    tanh: tanh::tanh32::<FMA>, f64::tanh;
    /// The error function.
    erf: erf::erf32::<FMA>, libm::erf;
    /// `1 / (1 + exp(-a))`.
    sigmoid: activation::sigmoid32::<FMA>, activation::sigmoid64::<FMA>;
    /// `a * sigmoid(a)`.
    silu: activation::silu32::<FMA>, activation::silu64::<FMA>;
    /// `a` times the normal distribution function of `a`.
    gelu: activation::gelu32::<FMA>, activation::gelu64;
    /// [`gelu`] by its tanh formula.
    gelu_tanh: activation::gelu_tanh32::<FMA>, activation::gelu_tanh64::<FMA>;
}

/// Each row is a name with its arguments, and a scalar function on float64.
macro_rules! in_float64 {
    ($($name:ident($($arg:ident),+) $function:expr;)+) => {$(
        #[doc = concat!("`", stringify!($name), "`, computed in float64.")]
        #[allow(clippy::useless_conversion, clippy::unnecessary_cast)]
        pub fn $name(elem: Elem, _: Isa) -> Option<Kernel> {
            by_type!(elem, T: float => kernel!(Isa::BASELINE, |$($arg: T),+| -> T {
                $function($($arg.into()),+) as T
            }))
        }
    )+};
}

in_float64! {
    expm1(a) f64::exp_m1;
    log1p(a) f64::ln_1p;
    log2(a) f64::log2;
    log10(a) f64::log10;
    tan(a) f64::tan;
    asin(a) f64::asin;
    acos(a) f64::acos;
    atan(a) f64::atan;
    sinh(a) f64::sinh;
    cosh(a) f64::cosh;
    asinh(a) libm::asinh;
    acosh(a) acosh64;
    atanh(a) libm::atanh;
    atan2(a, b) f64::atan2;
    hypot(a, b) f64::hypot;
    logaddexp(a, b) logaddexp64;
}

fn acosh64(a: f64) -> f64 {
    if a < 1.0 { f64::NAN } else { libm::acosh(a) }
}

fn logaddexp64(a: f64, b: f64) -> f64 {
    // Equal infinities would otherwise give NaN.
    if a == b {
        return a + std::f64::consts::LN_2;
    }
    a.max(b) + (-(a - b).abs()).exp().ln_1p()
}
