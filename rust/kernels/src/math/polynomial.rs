//! Polynomials. Each is minimax for the error that it causes in its function's result.

use crate::real::{Float, Real};

/// From this many coefficients on, one chain of multiply-adds would leave the processor waiting.
const MIN_SPLIT_LEN: usize = 10;

/// The coefficients for each width, lowest power first.
pub(super) struct Polynomial<const SINGLE: usize, const DOUBLE: usize> {
    pub single: [f32; SINGLE],
    pub double: [f64; DOUBLE],
}

impl<T: Float, const FMA: bool> Real<T, FMA> {
    /// The value here of the polynomial for this width.
    #[inline(always)]
    pub(super) fn polynomial<const SINGLE: usize, const DOUBLE: usize>(
        self,
        polynomial: &Polynomial<SINGLE, DOUBLE>,
    ) -> Self {
        if T::IS_DOUBLE { self.horner(&polynomial.double) } else { self.horner(&polynomial.single) }
    }

    /// The value here of the polynomial with these coefficients, lowest power first.
    #[inline(always)]
    pub(super) fn horner<C: Float, const N: usize>(self, coefficients: &[C; N]) -> Self {
        let from_top = |index: usize| Self::of(coefficients[N - 1 - index].to_f64());
        let mut sum = from_top(0);
        let mut taken = 1;
        if N >= MIN_SPLIT_LEN {
            // The even and the odd powers are summed side by side, but for the lowest, which count most.
            let pairs = (N - 2) / 2;
            let square = self * self;
            let mut other = from_top(1);
            for pair in 1..pairs {
                sum = sum.mad(square, from_top(2 * pair));
                other = other.mad(square, from_top(2 * pair + 1));
            }
            sum = sum.mad(self, other);
            taken = 2 * pairs;
        }
        for index in taken..N {
            sum = sum.mad(self, from_top(index));
        }
        sum
    }
}
