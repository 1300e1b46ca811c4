//! The four types of element, and the powers of two that keep them in range.

use bytemuck::Pod;
use ndrs_faer::{RealRoutines, Routines, c32, c64};

/// A real or complex float. Steps that are not worth writing for each type go through `c64`.
pub(crate) trait Element: Pod + Routines + Send + Sync {
    type Real: Element + RealRoutines;
    type Complex: Element;

    const IS_COMPLEX: bool;
    const EPSILON: f64;
    /// The least positive value that is normal.
    const LEAST: f64;

    fn widen(self) -> c64;

    /// The nearest value. A real type drops the imaginary part.
    fn narrow(value: c64) -> Self;

    #[inline(always)]
    fn from_real(value: f64) -> Self {
        Self::narrow(c64::new(value, 0.0))
    }

    #[inline(always)]
    fn scaled(self, scale: f64) -> Self {
        Self::narrow(self.widen() * scale)
    }

    #[inline(always)]
    fn conjugate(self) -> Self {
        Self::narrow(self.widen().conj())
    }
}

macro_rules! elements {
    ($($Real:ty, $Complex:ty;)+) => {$(
        impl Element for $Real {
            type Real = $Real;
            type Complex = $Complex;

            const IS_COMPLEX: bool = false;
            const EPSILON: f64 = <$Real>::EPSILON as f64;
            const LEAST: f64 = <$Real>::MIN_POSITIVE as f64;

            #[inline(always)]
            fn widen(self) -> c64 {
                c64::new(self.into(), 0.0)
            }

            #[inline(always)]
            fn narrow(value: c64) -> Self {
                value.re as $Real
            }
        }

        impl Element for $Complex {
            type Real = $Real;
            type Complex = $Complex;

            const IS_COMPLEX: bool = true;
            const EPSILON: f64 = <$Real as Element>::EPSILON;
            const LEAST: f64 = <$Real as Element>::LEAST;

            #[inline(always)]
            fn widen(self) -> c64 {
                c64::new(self.re.into(), self.im.into())
            }

            #[inline(always)]
            fn narrow(value: c64) -> Self {
                Self::new(value.re as $Real, value.im as $Real)
            }
        }
    )+};
}
elements!(f32, c32; f64, c64;);

/// Aligned bytes as elements. An empty slice may have any address.
pub(crate) fn cast<T: Pod>(bytes: &[u8]) -> &[T] {
    if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }
}

/// As [`cast`], to write.
pub(crate) fn cast_mut<T: Pod>(bytes: &mut [u8]) -> &mut [T] {
    if bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(bytes) }
}

#[inline]
pub(crate) fn magnitude(value: c64) -> f64 {
    if value.im == 0.0 { value.re.abs() } else { value.re.hypot(value.im) }
}

/// The value over its magnitude, or 1 for 0.
pub(crate) fn phase(value: c64) -> c64 {
    // A subnormal magnitude would have too few digits.
    let value = value * unit_scale(value.re.abs().max(value.im.abs()));
    let magnitude = magnitude(value);
    if magnitude == 0.0 { c64::new(1.0, 0.0) } else { value / magnitude }
}

/// The greatest magnitude of a real or an imaginary part, or NaN if one of them is not finite.
pub(crate) fn greatest_part<T: Element>(elements: &[T]) -> f64 {
    const STREAMS: usize = 8;
    let mut greatest = [0.0; STREAMS];
    // A product with 0 is NaN just if the other factor is not finite.
    let mut zeros = [0.0; STREAMS];
    let mut include = |parts: &[T::Real]| {
        for (stream, part) in parts.iter().enumerate() {
            let size = part.widen().re.abs();
            greatest[stream] = if size > greatest[stream] { size } else { greatest[stream] };
            zeros[stream] += size * 0.0;
        }
    };
    let (chunks, rest) = bytemuck::cast_slice::<T, T::Real>(elements).as_chunks::<STREAMS>();
    for chunk in chunks {
        include(chunk);
    }
    include(rest);
    greatest.into_iter().fold(0.0, f64::max) + zeros.into_iter().sum::<f64>()
}

/// The power of two that brings `greatest` near 1. Its reciprocal is exact too.
pub(crate) fn unit_scale(greatest: f64) -> f64 {
    if greatest == 0.0 || !greatest.is_finite() {
        return 1.0;
    }
    let exponent = (greatest.to_bits() >> 52).clamp(1, 2045);
    f64::from_bits((2046 - exponent) << 52)
}

/// The power of two that moves `greatest` away from the ends of `T`'s range. It scales down as
/// little as it can, since that may underflow the small elements.
pub(crate) fn safe_scale<T: Element>(greatest: f64) -> f64 {
    if greatest < T::LEAST.sqrt() {
        unit_scale(greatest)
    } else if greatest > T::EPSILON / T::LEAST {
        T::EPSILON
    } else {
        1.0
    }
}
