//! The reductions and scans that skip NaN.

use crate::args::{Ints, Out, axes, copied_out};
use crate::dtype::DTypeArg;
use crate::error::Result;
use crate::operand::Input;
use crate::reduce::{correction_or_ddof, reduction_functions, requested, scan_along};
use crate::tensor::PyTensor;
use ndrs::{Axes, Reduction};
use pyo3::prelude::*;

reduction_functions! {
    /// The `sum` of the elements that are not NaN. A lane that has no others gives 0.
    fn nansum(x, axis: Ints, dtype: Option<DTypeArg> = None, keepdims: bool = false) {
        x.nan_reduce(Reduction::Sum, Axes::new(axes(&axis), keepdims), requested(dtype))
    }

    /// The `prod` of the elements that are not NaN. A lane that has no others gives 1.
    fn nanprod(x, axis: Ints, dtype: Option<DTypeArg> = None, keepdims: bool = false) {
        x.nan_reduce(Reduction::Prod, Axes::new(axes(&axis), keepdims), requested(dtype))
    }

    /// The `mean` of the elements that are not NaN. A lane that has no others gives NaN.
    fn nanmean(x, axis: Ints, dtype: Option<DTypeArg> = None, keepdims: bool = false) {
        x.nan_reduce(Reduction::Mean, Axes::new(axes(&axis), keepdims), requested(dtype))
    }

    /// The `min` of the elements that are not NaN. A lane that has no others gives NaN.
    fn nanmin(x, axis: Ints, keepdims: bool = false) {
        x.nanmin(Axes::new(axes(&axis), keepdims))
    }

    /// The `max` of the elements that are not NaN. A lane that has no others gives NaN.
    fn nanmax(x, axis: Ints, keepdims: bool = false) {
        x.nanmax(Axes::new(axes(&axis), keepdims))
    }

    /// The `var` of the elements that are not NaN.
    ///
    /// The divisor is their count less `correction`, which NumPy calls `ddof`. A lane for which that is
    /// not positive gives NaN.
    fn nanvar(
        x, axis: Ints, correction: Option<f64> = None, ddof: f64 = 0.0, keepdims: bool = false
    ) {
        x.nanvar(Axes::new(axes(&axis), keepdims), correction_or_ddof("nanvar", correction, ddof)?)
    }

    /// The standard deviation of the elements that are not NaN, which is the square root of `nanvar`.
    fn nanstd(
        x, axis: Ints, correction: Option<f64> = None, ddof: f64 = 0.0, keepdims: bool = false
    ) {
        x.nanstd(Axes::new(axes(&axis), keepdims), correction_or_ddof("nanstd", correction, ddof)?)
    }

    /// The `argmax` of the elements that are not NaN. A lane that has no others is a `ValueError`.
    fn nanargmax(x, axis: isize, keepdims: bool = false) {
        x.nanargmax(Axes::new(axis.as_ref().map(std::slice::from_ref), keepdims))
    }

    /// The `argmin` of the elements that are not NaN. A lane that has no others is a `ValueError`.
    fn nanargmin(x, axis: isize, keepdims: bool = false) {
        x.nanargmin(Axes::new(axis.as_ref().map(std::slice::from_ref), keepdims))
    }

    /// The running sum along an axis, or of the flattened tensor, with NaN counted as 0.
    fn nancumsum(x, axis: isize, dtype: Option<DTypeArg> = None) {
        scan_along(&x, axis, |x, axis| x.nancumsum(axis, requested(dtype)))
    }

    /// The running product along an axis, or of the flattened tensor, with NaN counted as 1.
    fn nancumprod(x, axis: isize, dtype: Option<DTypeArg> = None) {
        scan_along(&x, axis, |x, axis| x.nancumprod(axis, requested(dtype)))
    }
}

#[pymethods]
impl PyTensor {
    /// The sum of the elements that are not NaN. See `ndrs.nansum`.
    #[pyo3(signature = (axis=None, *, dtype=None, keepdims=false))]
    fn nansum<'py>(
        this: Bound<'py, Self>,
        axis: Option<Ints>,
        dtype: Option<DTypeArg>,
        keepdims: bool,
    ) -> Result<Bound<'py, PyTensor>> {
        nansum(this.py(), Input::Tensor(this), axis, dtype, keepdims, None)
    }

    /// The mean of the elements that are not NaN. See `ndrs.nanmean`.
    #[pyo3(signature = (axis=None, *, dtype=None, keepdims=false))]
    fn nanmean<'py>(
        this: Bound<'py, Self>,
        axis: Option<Ints>,
        dtype: Option<DTypeArg>,
        keepdims: bool,
    ) -> Result<Bound<'py, PyTensor>> {
        nanmean(this.py(), Input::Tensor(this), axis, dtype, keepdims, None)
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, nansum, nanprod, nanmean, nanvar, nanstd, nancumsum, nancumprod);
    add_functions!(module, nanmin, nanmax, nanargmin, nanargmax);
    Ok(())
}
