//! Transcendental functions, one family to a file. The float32 ones that matter for
//! speed are branch-free scalar code that the compiler vectorises. The rest call a math library in
//! float64. `tests/accuracy.rs` measures the errors.

mod activation;
mod erf;
pub(crate) mod exp;
mod log;
mod tanh;
mod trig;

use crate::{Elem, Isa, Kernel};
pub use trig::{cos, sin};

/// `a * b + c`: fused where that is one instruction. The error bounds hold either way.
macro_rules! polynomials {
    ($($T:ty: $mad:ident $horner:ident),+) => {$(
        #[inline(always)]
        fn $mad<const FMA: bool>(a: $T, b: $T, c: $T) -> $T {
            if FMA { a.mul_add(b, c) } else { a * b + c }
        }

        /// The polynomial with these coefficients, lowest power first.
        #[inline(always)]
        fn $horner<const FMA: bool, const N: usize>(x: $T, coefficients: [$T; N]) -> $T {
            let mut sum = coefficients[N - 1];
            for i in 1..N {
                sum = $mad::<FMA>(sum, x, coefficients[N - 1 - i]);
            }
            sum
        }
    )+};
}
polynomials!(f32: mad32 horner32, f64: mad64 horner64);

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

macro_rules! in_float64 {
    ($($name:ident($($arg:ident),+) $function:expr;)+) => {$(
        #[doc = concat!("`", stringify!($name), "`, computed in float64.")]
        #[allow(clippy::useless_conversion, clippy::unnecessary_cast)]
        pub fn $name(elem: Elem, _: Isa) -> Option<Kernel> {
            by_type!(elem, T: float => kernel!(Isa::BASELINE, |$($arg: T),+| -> T { $function($($arg.into()),+) as T }))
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
    acosh(a) |a: f64| if a < 1.0 { f64::NAN } else { libm::acosh(a) };
    atanh(a) libm::atanh;
    atan2(a, b) f64::atan2;
    hypot(a, b) f64::hypot;
    logaddexp(a, b) |a: f64, b: f64| if a == b { a + std::f64::consts::LN_2 } else { a.max(b) + (-(a - b).abs()).exp().ln_1p() };
}
