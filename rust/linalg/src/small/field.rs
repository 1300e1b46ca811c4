//! One element of each of eight matrices, which is real or complex.

use crate::lanes::Lanes;
use bytemuck::{Pod, Zeroable};
use std::ops::{Add, Mul, Sub};

pub(super) type Mask<F> = <<F as Field>::Real as Lanes>::Mask;

pub(super) trait Field:
    Pod + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    type Real: Lanes;

    fn from_real(real: Self::Real) -> Self;
    fn real(self) -> Self::Real;
    fn conj(self) -> Self;
    fn scaled(self, scale: Self::Real) -> Self;
    fn squared_magnitude(self) -> Self::Real;
    /// The greater magnitude of the two parts.
    fn size(self) -> Self::Real;
    /// The quotient. It is exactly 1 for equal operands, so that equal rows cancel exactly.
    fn over(self, divisor: Self) -> Self;
    fn choose(mask: Mask<Self>, then: Self, otherwise: Self) -> Self;

    #[inline(always)]
    fn constant(value: f64) -> Self {
        Self::from_real(Self::Real::splat(value))
    }
}

impl<L: Lanes> Field for L {
    type Real = L;

    #[inline(always)]
    fn from_real(real: L) -> L {
        real
    }

    #[inline(always)]
    fn real(self) -> L {
        self
    }

    #[inline(always)]
    fn conj(self) -> L {
        self
    }

    #[inline(always)]
    fn scaled(self, scale: L) -> L {
        self * scale
    }

    #[inline(always)]
    fn squared_magnitude(self) -> L {
        self * self
    }

    #[inline(always)]
    fn size(self) -> L {
        self.abs()
    }

    #[inline(always)]
    fn over(self, divisor: L) -> L {
        self / divisor
    }

    #[inline(always)]
    fn choose(mask: L::Mask, then: L, otherwise: L) -> L {
        L::select(mask, then, otherwise)
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Complex<L> {
    re: L,
    im: L,
}

// SAFETY: zero bytes are a value of each field.
unsafe impl<L: Lanes> Zeroable for Complex<L> {}
// SAFETY: two fields of one `Pod` type have no padding, and any bits are values of them.
unsafe impl<L: Lanes> Pod for Complex<L> {}

impl<L: Lanes> Add for Complex<L> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Complex { re: self.re + other.re, im: self.im + other.im }
    }
}

impl<L: Lanes> Sub for Complex<L> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Complex { re: self.re - other.re, im: self.im - other.im }
    }
}

impl<L: Lanes> Mul for Complex<L> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Complex {
            re: self.re * other.re - self.im * other.im,
            im: self.re * other.im + self.im * other.re,
        }
    }
}

impl<L: Lanes> Field for Complex<L> {
    type Real = L;

    #[inline(always)]
    fn from_real(real: L) -> Self {
        Complex { re: real, im: L::splat(0.0) }
    }

    #[inline(always)]
    fn real(self) -> L {
        self.re
    }

    #[inline(always)]
    fn conj(self) -> Self {
        Complex { re: self.re, im: -self.im }
    }

    #[inline(always)]
    fn scaled(self, scale: L) -> Self {
        Complex { re: self.re * scale, im: self.im * scale }
    }

    #[inline(always)]
    fn squared_magnitude(self) -> L {
        self.re * self.re + self.im * self.im
    }

    #[inline(always)]
    fn size(self) -> L {
        self.re.abs().max(self.im.abs())
    }

    #[inline(always)]
    fn over(self, divisor: Self) -> Self {
        let scale = L::splat(1.0) / divisor.size().power_of_two();
        let divisor = divisor.scaled(scale);
        let numerator = self.scaled(scale) * divisor.conj();
        let denominator = divisor.squared_magnitude();
        Complex { re: numerator.re / denominator, im: numerator.im / denominator }
    }

    #[inline(always)]
    fn choose(mask: L::Mask, then: Self, otherwise: Self) -> Self {
        Complex {
            re: L::select(mask, then.re, otherwise.re),
            im: L::select(mask, then.im, otherwise.im),
        }
    }
}

/// Two of the runs of `len` elements in a matrix: its rows or its columns. `first` is before `second`.
#[inline(always)]
pub(super) fn two_runs<F>(
    matrix: &mut [F],
    len: usize,
    first: usize,
    second: usize,
) -> (&mut [F], &mut [F]) {
    let (front, back) = matrix.split_at_mut(second * len);
    (&mut front[first * len..][..len], &mut back[..len])
}

/// Subtracts `factor` times `source` from `target`.
#[inline(always)]
pub(super) fn subtract_multiple<F: Field>(target: &mut [F], factor: F, source: &[F]) {
    for (target, &source) in target.iter_mut().zip(source) {
        *target = *target - factor * source;
    }
}

/// Exchanges two runs in the lanes of `mask`.
#[inline(always)]
pub(super) fn swap_where<F: Field>(mask: Mask<F>, first: &mut [F], second: &mut [F]) {
    for (first, second) in first.iter_mut().zip(second) {
        let old_first = *first;
        *first = F::choose(mask, *second, old_first);
        *second = F::choose(mask, old_first, *second);
    }
}

/// A power of two near the greatest element. Squares of the elements over it cannot overflow, and
/// underflow only if they are negligible.
#[inline(always)]
pub(super) fn unit_of<F: Field>(elements: &[F]) -> F::Real {
    let mut greatest = F::Real::splat(0.0);
    for element in elements {
        greatest = element.size().max(greatest);
    }
    greatest.power_of_two()
}

/// The sum of the squared magnitudes of the elements, each times `scale`.
#[inline(always)]
pub(super) fn sum_of_squares<F: Field>(elements: &[F], scale: F::Real) -> F::Real {
    let mut sum = F::Real::splat(0.0);
    for element in elements {
        sum = sum + element.scaled(scale).squared_magnitude();
    }
    sum
}

/// Sets a matrix whose runs have `len` elements, and that has no more than `len` runs, to the identity.
#[inline(always)]
pub(super) fn set_identity<F: Field>(matrix: &mut [F], len: usize) {
    matrix.fill(F::zeroed());
    let one = F::constant(1.0);
    for element in matrix.iter_mut().step_by(len + 1) {
        *element = one;
    }
}
