//! Reductions and scans, as functions and as methods.

use crate::args::{Ints, Out, axes, copied_out, count};
use crate::dtype::DTypeArg;
use crate::error::{Result, raise};
use crate::operand::{Input, Operand};
use crate::tensor::{PyTensor, wrap};
use ndrs::{DType, Reduction, Tensor};
use pyo3::prelude::*;

/// Defines each as `name(x, /, axis=None, *, options, out=None)`, and as a method.
macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident($x:ident, $axis:ident: $Axis:ty $(, $option:ident: $Type:ty = $default:tt)*) $body:expr;)+) => {
        $(#[pyfunction]
        $(#[$doc])*
        #[pyo3(signature = ($x, /, $axis=None, *, $($option=$default,)* out=None))]
        fn $name<'py>(py: Python<'py>, $x: Input, $axis: Option<$Axis>, $($option: $Type,)* out: Out<'py>) -> Result<Bound<'py, PyTensor>> {
            copied_out(py, stringify!($name), $body, out)
        })+

        #[pymethods]
        impl PyTensor {$(
            $(#[$doc])*
            #[pyo3(signature = ($axis=None, *, $($option=$default,)* out=None))]
            fn $name<'py>(this: Bound<'py, Self>, $axis: Option<$Axis>, $($option: $Type,)* out: Out<'py>) -> Result<Bound<'py, PyTensor>> {
                $name(this.py(), Input::Tensor(this), $axis, $($option,)* out)
            }
        )+}

        pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
            add_functions!(module, count_nonzero, cumulative_sum, cumulative_prod, diff, $($name),+);
            Ok(())
        }
    };
}

fn given(dtype: Option<DTypeArg>) -> Option<DType> {
    dtype.map(|dtype| dtype.0)
}

fn along(
    x: &Tensor,
    axis: Option<isize>,
    scan: impl FnOnce(&Tensor, isize) -> ndrs::Result<Tensor>,
) -> ndrs::Result<Tensor> {
    axis.map_or_else(|| x.reshape(&[-1]), |_| Ok(x.clone()))
        .and_then(|x| scan(&x, axis.unwrap_or(0)))
}

reductions! {
    /// The sum over some axes, or all. Integers give 64 bits; floats are added pairwise, in float32
    /// at least.
    sum(x, axis: Ints, dtype: Option<DTypeArg> = None, keepdims: bool = false) x.reduce(Reduction::Sum, axes(&axis), keepdims, given(dtype));
    /// The product over some axes, or all. Integers give 64 bits.
    prod(x, axis: Ints, dtype: Option<DTypeArg> = None, keepdims: bool = false) x.reduce(Reduction::Prod, axes(&axis), keepdims, given(dtype));
    /// The mean over some axes, or all. Integers give float64.
    mean(x, axis: Ints, dtype: Option<DTypeArg> = None, keepdims: bool = false) x.reduce(Reduction::Mean, axes(&axis), keepdims, given(dtype));
    /// The least element over some axes, or all. NaN propagates.
    min(x, axis: Ints, keepdims: bool = false) x.min(axes(&axis), keepdims);
    /// The greatest element over some axes, or all. NaN propagates.
    max(x, axis: Ints, keepdims: bool = false) x.max(axes(&axis), keepdims);
    /// Whether every element over some axes, or all, is true.
    all(x, axis: Ints, keepdims: bool = false) x.all(axes(&axis), keepdims);
    /// Whether any element over some axes, or all, is true.
    any(x, axis: Ints, keepdims: bool = false) x.any(axes(&axis), keepdims);
    /// The variance about the mean. Its divisor is the count less `correction`, which NumPy calls `ddof`.
    var(x, axis: Ints, correction: f64 = 0.0, ddof: f64 = 0.0, keepdims: bool = false) x.var(axes(&axis), correction + ddof, keepdims);
    /// The square root of `var`.
    #[pyo3(name = "std")]
    std_dev(x, axis: Ints, correction: f64 = 0.0, ddof: f64 = 0.0, keepdims: bool = false) x.std(axes(&axis), correction + ddof, keepdims);
    /// The position of the first greatest element along an axis, or in the flattened tensor. NaN wins.
    argmax(x, axis: isize, keepdims: bool = false) x.argmax(axis, keepdims);
    /// The position of the first least element along an axis, or in the flattened tensor. NaN wins.
    argmin(x, axis: isize, keepdims: bool = false) x.argmin(axis, keepdims);
    /// The running sum along an axis, or of the flattened tensor.
    cumsum(x, axis: isize, dtype: Option<DTypeArg> = None) along(&x, axis, |x, axis| x.cumulative_sum(axis, given(dtype), false));
    /// The running product along an axis, or of the flattened tensor.
    cumprod(x, axis: isize, dtype: Option<DTypeArg> = None) along(&x, axis, |x, axis| x.cumulative_prod(axis, given(dtype), false));
}

/// The number of elements that are not zero, over some axes or all.
#[pyfunction]
#[pyo3(signature = (x, /, axis=None, *, keepdims=false))]
fn count_nonzero(x: Input, axis: Option<Ints>, keepdims: bool) -> Result<PyTensor> {
    wrap(x.count_nonzero(axes(&axis), keepdims))
}

macro_rules! cumulative {
    ($($(#[$doc:meta])* $name:ident;)+) => {$(
        $(#[$doc])*
        #[pyfunction]
        #[pyo3(signature = (x, /, *, axis=None, dtype=None, include_initial=false))]
        fn $name(x: Input, axis: Option<isize>, dtype: Option<DTypeArg>, include_initial: bool) -> Result<PyTensor> {
            if axis.is_none() && x.ndim() > 1 {
                raise!(PyValueError, "{}: a tensor of rank {} needs an axis", stringify!($name), x.ndim());
            }
            wrap(along(&x, axis, |x, axis| x.$name(axis, given(dtype), include_initial)))
        }
    )+};
}

cumulative! {
    /// The running sum along an axis. Floats accumulate in float64. `include_initial` starts it with 0.
    cumulative_sum;
    /// The running product along an axis. `include_initial` starts it with 1.
    cumulative_prod;
}

/// The differences of neighbours along an axis, taken `n` times, after adding to its two ends.
#[pyfunction]
#[pyo3(signature = (x, /, n=1, axis=-1, *, prepend=None, append=None), text_signature = "(x, /, n=1, axis=-1, *, prepend=None, append=None)")]
fn diff(
    x: Input,
    n: isize,
    axis: isize,
    prepend: Option<Operand>,
    append: Option<Operand>,
) -> Result<PyTensor> {
    let end = |end: Operand| -> Result<Tensor> {
        let (end, mut shape) = (end.to_tensor_like(&x)?, x.shape().to_vec());
        shape
            .get_mut(axis.rem_euclid(x.ndim().max(1) as isize) as usize)
            .into_iter()
            .for_each(|extent| *extent = 1);
        Ok(if end.ndim() == 0 { end.broadcast_to(&shape)? } else { end })
    };
    let parts: Vec<Tensor> = [prepend.map(end), Some(Ok(x.clone())), append.map(end)]
        .into_iter()
        .flatten()
        .collect::<Result<_>>()?;
    wrap(
        if parts.len() > 1 { Tensor::concat(&parts, axis)? } else { x.clone() }
            .diff(count("diff", n)?, axis),
    )
}
