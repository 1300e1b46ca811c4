//! Discrete Fourier transforms, as in NumPy and the Array API standard.
//!
//! float32, complex64 and the narrow floats are transformed in single precision, and every other dtype in
//! double. A length `n`, or the lengths `s`, cut the input or pad it with zeros. A GPU's tensors are
//! copied to main memory, and back.
//!
//! ```
//! use ndrs::fft::{self, Norm};
//! use ndrs::tensor;
//!
//! let signal = tensor![1.0, 0.0, -1.0, 0.0];
//! let spectrum = fft::rfft(&signal, None, -1, Norm::Backward)?;
//! assert_eq!(spectrum.abs()?.to_vec::<f64>()?, [0.0, 2.0, 0.0]);
//! let restored = fft::irfft(&spectrum, Some(4), -1, Norm::Backward)?;
//! assert_eq!(restored.to_vec::<f64>()?, [1.0, 0.0, -1.0, 0.0]);
//! # Ok::<(), ndrs::Error>(())
//! ```

mod frequencies;
mod pass;
mod plans;
mod request;

pub use frequencies::{fftfreq, fftshift, ifftshift, rfftfreq};
pub use request::Norm;

use crate::error::Result;
use crate::tensor::Tensor;
use ndrs_fft::Direction::{Forward, Inverse};
use ndrs_fft::Kind::{ComplexToComplex, HalfSpectrumToReal, RealToHalfSpectrum};
use request::Request;

const LAST_TWO_AXES: Option<&[isize]> = Some(&[-2, -1]);

/// The transform along one axis, of `n` points or of as many as the axis has.
pub fn fft(x: &Tensor, n: Option<usize>, axis: isize, norm: Norm) -> Result<Tensor> {
    Request::new("fft", ComplexToComplex, Forward, norm).along(x, n, axis)
}

/// The inverse of [`fft`].
pub fn ifft(x: &Tensor, n: Option<usize>, axis: isize, norm: Norm) -> Result<Tensor> {
    Request::new("ifft", ComplexToComplex, Inverse, norm).along(x, n, axis)
}

/// The first `n / 2 + 1` terms of the [`fft`] of real numbers. The rest would be their conjugates.
pub fn rfft(x: &Tensor, n: Option<usize>, axis: isize, norm: Norm) -> Result<Tensor> {
    Request::new("rfft", RealToHalfSpectrum, Forward, norm).along(x, n, axis)
}

/// The inverse of [`rfft`]: `n` real numbers, or `2 * (m - 1)` from `m` terms.
///
/// It ignores the imaginary part of term 0, and for an even `n` that of term `n / 2`.
pub fn irfft(x: &Tensor, n: Option<usize>, axis: isize, norm: Norm) -> Result<Tensor> {
    Request::new("irfft", HalfSpectrumToReal, Inverse, norm).along(x, n, axis)
}

/// The real transform of a signal with Hermitian symmetry, from its first half. `n` is as in [`irfft`].
pub fn hfft(x: &Tensor, n: Option<usize>, axis: isize, norm: Norm) -> Result<Tensor> {
    Request::new("hfft", HalfSpectrumToReal, Forward, norm).along(x, n, axis)
}

/// The inverse of [`hfft`].
pub fn ihfft(x: &Tensor, n: Option<usize>, axis: isize, norm: Norm) -> Result<Tensor> {
    Request::new("ihfft", RealToHalfSpectrum, Inverse, norm).along(x, n, axis)
}

/// [`fft`] along each of `axes`, with a length in `s` for each. A length of −1 is the axis's own.
///
/// Without `axes`, they are the last ones, one for each length; or without `s` too, every axis.
pub fn fftn(x: &Tensor, s: Option<&[isize]>, axes: Option<&[isize]>, norm: Norm) -> Result<Tensor> {
    Request::new("fftn", ComplexToComplex, Forward, norm).over(x, s, axes)
}

/// The inverse of [`fftn`].
pub fn ifftn(
    x: &Tensor,
    s: Option<&[isize]>,
    axes: Option<&[isize]>,
    norm: Norm,
) -> Result<Tensor> {
    Request::new("ifftn", ComplexToComplex, Inverse, norm).over(x, s, axes)
}

/// As [`fftn`] for real numbers, with [`rfft`] along the last of `axes`.
pub fn rfftn(
    x: &Tensor,
    s: Option<&[isize]>,
    axes: Option<&[isize]>,
    norm: Norm,
) -> Result<Tensor> {
    Request::new("rfftn", RealToHalfSpectrum, Forward, norm).over(x, s, axes)
}

/// The inverse of [`rfftn`]. `s` holds the lengths of the result.
pub fn irfftn(
    x: &Tensor,
    s: Option<&[isize]>,
    axes: Option<&[isize]>,
    norm: Norm,
) -> Result<Tensor> {
    Request::new("irfftn", HalfSpectrumToReal, Inverse, norm).over(x, s, axes)
}

/// [`fftn`] over the last two axes.
pub fn fft2(x: &Tensor, s: Option<&[isize]>, norm: Norm) -> Result<Tensor> {
    fftn(x, s, LAST_TWO_AXES, norm)
}

/// [`ifftn`] over the last two axes.
pub fn ifft2(x: &Tensor, s: Option<&[isize]>, norm: Norm) -> Result<Tensor> {
    ifftn(x, s, LAST_TWO_AXES, norm)
}

/// [`rfftn`] over the last two axes.
pub fn rfft2(x: &Tensor, s: Option<&[isize]>, norm: Norm) -> Result<Tensor> {
    rfftn(x, s, LAST_TWO_AXES, norm)
}

/// [`irfftn`] over the last two axes.
pub fn irfft2(x: &Tensor, s: Option<&[isize]>, norm: Norm) -> Result<Tensor> {
    irfftn(x, s, LAST_TWO_AXES, norm)
}
