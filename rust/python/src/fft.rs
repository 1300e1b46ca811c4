//! The `ndrs.fft` module.

use crate::args::{self, DeviceArg, Ints, device_or, extract};
use crate::dtype::{DTypeArg, dtype_or};
use crate::error::{Result, raise};
use crate::operand::{Input, Number};
use crate::submodule;
use crate::tensor::{PyTensor, wrap};
use ndrs::fft::{self as transforms, Norm};
use ndrs::{DType, Device, Scalar};
use pyo3::prelude::*;
use smallvec::smallvec;

/// "backward", "ortho" or "forward". `None` is the first.
struct NormArg(Norm);

const BACKWARD: NormArg = NormArg(Norm::Backward);

extract!(NormArg, |object| match object.extract::<Option<&str>>() {
    Ok(None | Some("backward")) => Ok(BACKWARD),
    Ok(Some("ortho")) => Ok(NormArg(Norm::Ortho)),
    Ok(Some("forward")) => Ok(NormArg(Norm::Forward)),
    _ => raise!(PyValueError, "norm must be 'backward', 'ortho' or 'forward', not {:?}", &*object),
});

/// The number of points of a transform.
struct Points(usize);

extract!(Points, |object| {
    let points = args::size_or_axis(&object)?;
    if points < 1 {
        raise!(PyValueError, "a transform needs at least 1 point, not {points}");
    }
    Ok(Points(points as usize))
});

fn last_two_axes() -> Option<Ints> {
    Some(Ints(smallvec![-2, -1]))
}

/// Defines the transforms along one axis.
macro_rules! along_one_axis {
    ($($(#[doc = $doc:tt])+ $name:ident;)+) => {$(
        $(#[doc = $doc])+
        #[pyfunction]
        #[pyo3(signature = (x, /, n=None, axis=-1, norm=BACKWARD))]
        #[pyo3(text_signature = "(x, /, n=None, axis=-1, norm='backward')")]
        fn $name(x: Input, n: Option<Points>, axis: isize, norm: NormArg) -> Result<PyTensor> {
            wrap(transforms::$name(&x, n.map(|points| points.0), axis, norm.0))
        }
    )+};
}

along_one_axis! {
    /// The discrete Fourier transform along one axis.
    ///
    /// The axis is cut, or padded with zeros, to `n` points. `norm` says which direction is scaled:
    /// "backward" divides the inverse by `n`, "forward" divides this transform by `n`, and "ortho"
    /// divides both by its square root. The result is complex64 for floats of up to 32 bits and for
    /// complex64, and otherwise complex128.
    ///
    /// ```pycon
    /// >>> ndrs.fft.fft([0, 1, 0, 0]).imag.tolist() == [0, -1, 0, 1]
    /// True
    /// ```
    fft;
    /// The inverse of `fft`, with the same parameters.
    ifft;
    /// The transform of real numbers along one axis, without its negative frequencies.
    ///
    /// It gives the first `n // 2 + 1` terms of `fft`, whose parameters it has. The other terms would be
    /// their conjugates.
    rfft;
    /// The inverse of `rfft`, which gives `n` real numbers.
    ///
    /// From `m` terms, `n` is `2 * (m - 1)` by default, so give it to get an odd length back. It ignores
    /// the imaginary part of term 0, and for an even `n` that of term `n // 2`.
    irfft;
    /// The transform of a signal with Hermitian symmetry, from its first half.
    ///
    /// The result is `n` real numbers, where `n` is as in `irfft`.
    hfft;
    /// The inverse of `hfft`, which takes real numbers and gives `n // 2 + 1` terms.
    ihfft;
}

/// Defines the transforms along several axes, and their forms for two.
macro_rules! along_several_axes {
    ($($(#[doc = $doc:tt])+ $name:ident, #[doc = $doc_2d:tt] $name_2d:ident;)+) => {$(
        $(#[doc = $doc])+
        #[pyfunction]
        #[pyo3(signature = (x, /, s=None, axes=None, norm=BACKWARD))]
        #[pyo3(text_signature = "(x, /, s=None, axes=None, norm='backward')")]
        fn $name(x: Input, s: Option<Ints>, axes: Option<Ints>, norm: NormArg) -> Result<PyTensor> {
            wrap(transforms::$name(&x, args::axes(&s), args::axes(&axes), norm.0))
        }

        #[doc = $doc_2d]
        #[pyfunction]
        #[pyo3(signature = (x, /, s=None, axes=last_two_axes(), norm=BACKWARD))]
        #[pyo3(text_signature = "(x, /, s=None, axes=(-2, -1), norm='backward')")]
        fn $name_2d(x: Input, s: Option<Ints>, axes: Option<Ints>, norm: NormArg) -> Result<PyTensor> {
            $name(x, s, axes, norm)
        }
    )+};
}

along_several_axes! {
    /// The discrete Fourier transform along each of `axes`, or along every axis.
    ///
    /// `s` has the number of points for each of them, where -1 keeps an axis whole. Without `axes`, it
    /// is for the last ones. `norm` is as in `fft`.
    fftn,
    /// `fftn` along the last two axes, unless `axes` names others.
    fft2;
    /// The inverse of `fftn`, with the same parameters.
    ifftn,
    /// `ifftn` along the last two axes, unless `axes` names others.
    ifft2;
    /// The transform of real numbers along several axes: `rfft` along the last of `axes`, and `fft` along
    /// the others.
    ///
    /// The parameters are those of `fftn`.
    rfftn,
    /// `rfftn` along the last two axes, unless `axes` names others.
    rfft2;
    /// The inverse of `rfftn`, which gives real numbers.
    ///
    /// `s` has the lengths of the result. The last is even by default, as in `irfft`.
    irfftn,
    /// `irfftn` along the last two axes, unless `axes` names others.
    irfft2;
}

const UNIT_SPACING: Number = Number(Scalar::Float(1.0));

fn real_spacing(Number(spacing): Number) -> Result<f64> {
    if let Scalar::Complex(..) = spacing {
        raise!(PyTypeError, "the spacing d must be real, not {spacing}");
    }
    Ok(spacing.to_f64())
}

/// The frequency of each term of an `fft` of `n` samples that are `d` apart.
///
/// They are in cycles for each unit of `d`, and are float64 by default.
///
/// ```pycon
/// >>> ndrs.fft.fftfreq(4, d=0.5).tolist()
/// [0.0, 0.5, -1.0, -0.5]
/// ```
#[pyfunction]
#[pyo3(signature = (n, d=UNIT_SPACING, *, dtype=None, device=None))]
#[pyo3(text_signature = "(n, d=1.0, *, dtype=None, device=None)")]
fn fftfreq(
    n: Points,
    d: Number,
    dtype: Option<DTypeArg>,
    device: Option<DeviceArg>,
) -> Result<PyTensor> {
    let frequencies = transforms::fftfreq(n.0, real_spacing(d)?, dtype_or(dtype, DType::F64))?;
    wrap(frequencies.to(device_or(device, Device::Cpu)))
}

/// The frequency of each of the `n // 2 + 1` terms of an `rfft` of `n` samples that are `d` apart.
#[pyfunction]
#[pyo3(signature = (n, d=UNIT_SPACING, *, dtype=None, device=None))]
#[pyo3(text_signature = "(n, d=1.0, *, dtype=None, device=None)")]
fn rfftfreq(
    n: Points,
    d: Number,
    dtype: Option<DTypeArg>,
    device: Option<DeviceArg>,
) -> Result<PyTensor> {
    let frequencies = transforms::rfftfreq(n.0, real_spacing(d)?, dtype_or(dtype, DType::F64))?;
    wrap(frequencies.to(device_or(device, Device::Cpu)))
}

/// A spectrum with frequency 0 moved to the middle of each of `axes`, or of every axis.
#[pyfunction]
#[pyo3(signature = (x, /, axes=None))]
fn fftshift(x: Input, axes: Option<Ints>) -> Result<PyTensor> {
    wrap(transforms::fftshift(&x, args::axes(&axes)))
}

/// The inverse of `fftshift`. The two differ along an axis of odd length.
#[pyfunction]
#[pyo3(signature = (x, /, axes=None))]
fn ifftshift(x: Input, axes: Option<Ints>) -> Result<PyTensor> {
    wrap(transforms::ifftshift(&x, args::axes(&axes)))
}

pub fn register(parent: &Bound<PyModule>) -> PyResult<()> {
    let module = &PyModule::new(parent.py(), "ndrs.fft")?;
    add_functions!(module, fft, ifft, rfft, irfft, hfft, ihfft);
    add_functions!(module, fftn, ifftn, rfftn, irfftn, fft2, ifft2, rfft2, irfft2);
    add_functions!(module, fftfreq, rfftfreq, fftshift, ifftshift);
    submodule::add(parent, module, "Discrete Fourier transforms.")
}
