//! Multiply-adds and polynomials, in float32 and float64.

macro_rules! polynomials {
    ($($T:ty: $mad:ident $horner:ident),+) => {$(
        /// `a * b + c`: fused where that is one instruction. The error bounds hold either way.
        #[inline(always)]
        pub(super) fn $mad<const FMA: bool>(a: $T, b: $T, c: $T) -> $T {
            if FMA { a.mul_add(b, c) } else { a * b + c }
        }

        /// The polynomial with these coefficients, lowest power first.
        #[inline(always)]
        pub(super) fn $horner<const FMA: bool, const N: usize>(x: $T, coefficients: [$T; N]) -> $T {
            let mut sum = coefficients[N - 1];
            for i in 1..N {
                sum = $mad::<FMA>(sum, x, coefficients[N - 1 - i]);
            }
            sum
        }
    )+};
}
polynomials!(f32: mad32 horner32, f64: mad64 horner64);
