//! Transcendental functions, one family to a file. Each is branch-free scalar code that the
//! compiler vectorises.

mod exp;

use crate::{Elem, Isa, Kernel};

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

/// `e` to the power `a`.
pub fn exp(elem: Elem, isa: Isa) -> Option<Kernel> {
    by_type!(elem, T:
        f32 => kernel!(isa, [FMA] |a: T| -> T { exp::exp32::<FMA>(a) }),
        f64 => kernel!(isa, [FMA] |a: T| -> T { exp::exp64::<FMA>(a) }),
    )
}
