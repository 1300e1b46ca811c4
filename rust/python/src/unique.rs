//! NumPy's `unique`. The standard's `unique_*` functions are in `search`.

use crate::args::{Object, tuple_of};
use crate::error::Result;
use crate::operand::Input;
use crate::tensor::PyTensor;
use ndrs::{UniqueOptions, UniqueParts};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

/// The distinct elements in ascending order, or with `axis`, the distinct slices along that axis.
///
/// If any of these is asked for, the result is a tuple in which they follow the values:
/// `return_index`, the first position of each value; `return_inverse`, the position of each
/// element's value; and `return_counts`, how often each value occurs.
///
/// All NaNs count as one value, unless `equal_nan=False`. Slices that hold NaN are always distinct.
/// The values are in order whatever `sorted` is.
///
/// ```pycon
/// >>> values, counts = ndrs.unique([2, ndrs.nan, 1, 2, ndrs.nan], return_counts=True)
/// >>> values.tolist(), counts.tolist()
/// ([1.0, 2.0, nan], [1, 2, 2])
/// >>> ndrs.unique([[2, 1], [1, 5], [2, 1]], axis=0).tolist()
/// [[1, 5], [2, 1]]
/// ```
#[pyfunction]
#[pyo3(signature = (
    ar, return_index=false, return_inverse=false, return_counts=false, axis=None,
    *, equal_nan=true, sorted=true
))]
#[allow(unused_variables)] // Sorted values serve either choice of `sorted`.
#[allow(clippy::too_many_arguments)]
fn unique<'py>(
    py: Python<'py>,
    ar: Input,
    return_index: bool,
    return_inverse: bool,
    return_counts: bool,
    axis: Option<isize>,
    equal_nan: bool,
    sorted: bool,
) -> Result<Object<'py>> {
    let UniqueParts { values, indices, inverse_indices, counts } =
        ar.unique_with(UniqueOptions {
            indices: return_index,
            inverse_indices: return_inverse,
            counts: return_counts,
            axis,
            distinct_nans: !equal_nan,
        })?;
    if !(return_index || return_inverse || return_counts) {
        return Ok(PyTensor(values).into_bound_py_any(py)?);
    }
    let parts = [Some(values), indices, inverse_indices, counts];
    Ok(tuple_of(py, parts.into_iter().flatten().collect())?.into_any())
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, unique);
    Ok(())
}
