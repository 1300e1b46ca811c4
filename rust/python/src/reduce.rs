//! Reductions and scans, as functions and as methods.

use crate::args::{Ints, Out, axes, copied_out, count};
use crate::dtype::DTypeArg;
use crate::error::{Result, raise};
use crate::operand::{Input, Operand};
use crate::tensor::{PyTensor, wrap, wrap_value};
use ndrs::{Axes, DType, Reduction, Tensor};
use pyo3::prelude::*;

/// Defines each as `name(x, /, axis=None, *, options, out=None)`. `as` gives a Python name that differs
/// from the Rust one.
macro_rules! reduction_functions {
    ($(
        $(#[$doc:meta])*
        fn $name:ident $(as $python_name:literal)? ($x:ident, $axis:ident: $Axis:ty $(, $option:ident: $Type:ty = $default:tt)*)
        $body:block
    )+) => {
        $(
            #[pyfunction]
            $(#[$doc])*
            $(#[pyo3(name = $python_name)])?
            #[pyo3(signature = ($x, /, $axis=None, *, $($option=$default,)* out=None))]
            fn $name<'py>(
                py: Python<'py>,
                $x: Input,
                $axis: Option<$Axis>,
                $($option: $Type,)*
                out: Out<'py>,
            ) -> Result<Bound<'py, PyTensor>> {
                let result = $body;
                let op = [$($python_name,)? stringify!($name)][0];
                copied_out(py, op, result, out)
            }
        )+
    };
}
pub(crate) use reduction_functions;

/// As [`reduction_functions`], and defines each as a method too.
macro_rules! reductions {
    ($(
        $(#[$doc:meta])*
        fn $name:ident $(as $python_name:literal)? ($x:ident, $axis:ident: $Axis:ty $(, $option:ident: $Type:ty = $default:tt)*)
        $body:block
    )+) => {
        reduction_functions! {$(
            $(#[$doc])*
            fn $name $(as $python_name)? ($x, $axis: $Axis $(, $option: $Type = $default)*) $body
        )+}

        #[pymethods]
        impl PyTensor {$(
            $(#[$doc])*
            $(#[pyo3(name = $python_name)])?
            #[pyo3(signature = ($axis=None, *, $($option=$default,)* out=None))]
            fn $name<'py>(
                this: Bound<'py, Self>,
                $axis: Option<$Axis>,
                $($option: $Type,)*
                out: Out<'py>,
            ) -> Result<Bound<'py, PyTensor>> {
                $name(this.py(), Input::Tensor(this), $axis, $($option,)* out)
            }
        )+}

        pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
            add_functions!(module, count_nonzero, cumulative_sum, cumulative_prod, diff, $($name),+);
            Ok(())
        }
    };
}

pub fn requested(dtype: Option<DTypeArg>) -> Option<DType> {
    dtype.map(|dtype| dtype.0)
}

/// The one of two names for a variance's correction that was given. As in NumPy, a `ddof` of 0 is none.
pub fn correction_or_ddof(op: &str, correction: Option<f64>, ddof: f64) -> Result<f64> {
    if correction.is_some() && ddof != 0.0 {
        raise!(PyValueError, "{op}: correction and ddof are the same option; give only one");
    }
    Ok(correction.unwrap_or(ddof))
}

/// Runs `scan` along an axis of `x`, or along the flattened tensor.
pub fn scan_along(
    x: &Tensor,
    axis: Option<isize>,
    scan: impl FnOnce(&Tensor, isize) -> ndrs::Result<Tensor>,
) -> ndrs::Result<Tensor> {
    match axis {
        Some(axis) => scan(x, axis),
        None => scan(&x.reshape(&[-1])?, 0),
    }
}

reductions! {
    /// The sum over `axis`, by default over all axes.
    ///
    /// Integers are added in 64 bits unless `dtype` is given. Floats are added pairwise, in float32
    /// at least.
    fn sum(x, axis: Ints, dtype: Option<DTypeArg> = None, keepdims: bool = false) {
        x.reduce(Reduction::Sum, axes(&axis), keepdims, requested(dtype))
    }

    /// The product over `axis`, by default over all axes. Integers are multiplied in 64 bits unless
    /// `dtype` is given.
    fn prod(x, axis: Ints, dtype: Option<DTypeArg> = None, keepdims: bool = false) {
        x.reduce(Reduction::Prod, axes(&axis), keepdims, requested(dtype))
    }

    /// The mean over `axis`, by default over all axes. Integers give float64.
    fn mean(x, axis: Ints, dtype: Option<DTypeArg> = None, keepdims: bool = false) {
        x.reduce(Reduction::Mean, axes(&axis), keepdims, requested(dtype))
    }

    /// The least element over `axis`, by default over all axes. NaN propagates.
    fn min(x, axis: Ints, keepdims: bool = false) {
        x.min(Axes::new(axes(&axis), keepdims))
    }

    /// The greatest element over `axis`, by default over all axes. NaN propagates.
    fn max(x, axis: Ints, keepdims: bool = false) {
        x.max(Axes::new(axes(&axis), keepdims))
    }

    /// Whether every element is true over `axis`, by default over all axes.
    fn all(x, axis: Ints, keepdims: bool = false) {
        x.all(Axes::new(axes(&axis), keepdims))
    }

    /// Whether any element is true over `axis`, by default over all axes.
    fn any(x, axis: Ints, keepdims: bool = false) {
        x.any(Axes::new(axes(&axis), keepdims))
    }

    /// The variance over `axis`, by default over all axes.
    ///
    /// The divisor is the number of elements minus `correction`, which NumPy calls `ddof`. The
    /// default is 0, as in NumPy; PyTorch's is 1.
    fn var(x, axis: Ints, correction: Option<f64> = None, ddof: f64 = 0.0, keepdims: bool = false) {
        x.var(Axes::new(axes(&axis), keepdims), correction_or_ddof("var", correction, ddof)?)
    }

    /// The standard deviation: the square root of `var`, with the same parameters.
    fn std_dev as "std" (
        x, axis: Ints, correction: Option<f64> = None, ddof: f64 = 0.0, keepdims: bool = false
    ) {
        x.std(Axes::new(axes(&axis), keepdims), correction_or_ddof("std", correction, ddof)?)
    }

    /// The index of the first greatest element along `axis`, by default in the flattened tensor.
    ///
    /// If there is a NaN, it is the index of the first NaN.
    fn argmax(x, axis: isize, keepdims: bool = false) {
        x.argmax(Axes::new(axis.as_ref().map(std::slice::from_ref), keepdims))
    }

    /// The index of the first least element along `axis`, by default in the flattened tensor.
    ///
    /// If there is a NaN, it is the index of the first NaN.
    fn argmin(x, axis: isize, keepdims: bool = false) {
        x.argmin(Axes::new(axis.as_ref().map(std::slice::from_ref), keepdims))
    }

    /// The running sum along an axis, or of the flattened tensor.
    fn cumsum(x, axis: isize, dtype: Option<DTypeArg> = None) {
        scan_along(&x, axis, |x, axis| x.cumulative_sum(axis, requested(dtype), false))
    }

    /// The running product along an axis, or of the flattened tensor.
    fn cumprod(x, axis: isize, dtype: Option<DTypeArg> = None) {
        scan_along(&x, axis, |x, axis| x.cumulative_prod(axis, requested(dtype), false))
    }
}

/// The number of elements that are not zero over `axis`, by default over all axes.
#[pyfunction]
#[pyo3(signature = (x, /, axis=None, *, keepdims=false))]
fn count_nonzero(x: Input, axis: Option<Ints>, keepdims: bool) -> Result<PyTensor> {
    wrap_value(x.count_nonzero(Axes::new(axes(&axis), keepdims)))
}

macro_rules! cumulative {
    ($($(#[$doc:meta])* $name:ident;)+) => {$(
        $(#[$doc])*
        #[pyfunction]
        #[pyo3(signature = (x, /, *, axis=None, dtype=None, include_initial=false))]
        fn $name(
            x: Input,
            axis: Option<isize>,
            dtype: Option<DTypeArg>,
            include_initial: bool,
        ) -> Result<PyTensor> {
            if axis.is_none() && x.ndim() > 1 {
                let op = stringify!($name);
                raise!(PyValueError, "{op}: a tensor of rank {} needs an axis", x.ndim());
            }
            wrap(scan_along(&x, axis, |x, axis| x.$name(axis, requested(dtype), include_initial)))
        }
    )+};
}

cumulative! {
    /// The running sum along `axis`, which only a vector may omit.
    ///
    /// Floats accumulate in float64. `include_initial` puts a 0 first.
    ///
    /// ```pycon
    /// >>> ndrs.cumulative_sum(ndrs.asarray([1, 2, 3]), include_initial=True)
    /// Tensor([0, 1, 3, 6], dtype=int64)
    /// ```
    cumulative_sum;
    /// The running product along `axis`, which only a vector may omit.
    ///
    /// `include_initial` puts a 1 first.
    cumulative_prod;
}

/// The differences of neighbouring elements along an axis, `x[i + 1] - x[i]`, taken `n` times.
///
/// `prepend` and `append` are joined to the two ends of the axis first.
///
/// ```pycon
/// >>> ndrs.diff(ndrs.asarray([1, 4, 9]), prepend=0)
/// Tensor([1, 3, 5], dtype=int64)
/// ```
#[pyfunction]
#[pyo3(signature = (x, /, n=1, axis=-1, *, prepend=None, append=None))]
#[pyo3(text_signature = "(x, /, n=1, axis=-1, *, prepend=None, append=None)")]
fn diff(
    x: Input,
    n: isize,
    axis: isize,
    prepend: Option<Operand>,
    append: Option<Operand>,
) -> Result<PyTensor> {
    if prepend.is_none() && append.is_none() {
        return wrap(x.diff(count("diff", n)?, axis));
    }
    let mut parts = vec![];
    if let Some(prepend) = prepend {
        parts.push(end_of(&x, &prepend, axis)?);
    }
    parts.push(x.clone());
    if let Some(append) = append {
        parts.push(end_of(&x, &append, axis)?);
    }
    wrap(Tensor::concat(&parts, axis)?.diff(count("diff", n)?, axis))
}

/// `values` as a tensor to join to `x` along an axis. A scalar becomes a slice of length 1.
fn end_of(x: &Tensor, values: &Operand, axis: isize) -> Result<Tensor> {
    let values = values.to_tensor_like(x)?;
    if values.ndim() > 0 || x.ndim() == 0 {
        return Ok(values);
    }
    // An axis that is out of range is left for `concat` to report.
    let mut shape = x.shape().to_vec();
    shape[axis.rem_euclid(x.ndim() as isize) as usize] = 1;
    Ok(values.broadcast_to(&shape)?)
}
