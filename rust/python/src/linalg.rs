//! Products of matrices and vectors.

use crate::args::{Ints, Object, Out, copied_out, count};
use crate::error::Result;
use crate::operand::Input;
use crate::tensor::{PyTensor, wrap};
use pyo3::prelude::*;

/// The matrix product. Leading axes broadcast, and narrow floats accumulate in float32.
#[pyfunction]
#[pyo3(signature = (x1, x2, /, *, out=None))]
fn matmul<'py>(
    py: Python<'py>,
    x1: Input,
    x2: Input,
    out: Out<'py>,
) -> Result<Bound<'py, PyTensor>> {
    copied_out(py, "matmul", x1.matmul(&x2), out)
}

/// The sum along an axis of the conjugate of `x1` times `x2`.
#[pyfunction]
#[pyo3(signature = (x1, x2, /, *, axis=-1), text_signature = "(x1, x2, /, *, axis=-1)")]
fn vecdot(x1: Input, x2: Input, axis: isize) -> Result<PyTensor> {
    wrap(x1.vecdot(&x2, axis))
}

/// Sums of products over the last `axes` axes of `x1` and the first of `x2`, or over two lists of axes.
#[pyfunction]
#[pyo3(signature = (x1, x2, /, axes=None), text_signature = "(x1, x2, /, axes=2)")]
fn tensordot(x1: Input, x2: Input, axes: Option<Object>) -> Result<PyTensor> {
    if let Some(lists) = axes.as_ref().filter(|axes| axes.len().is_ok()) {
        let [own, other]: [Ints; 2] = lists.extract()?;
        return wrap(x1.tensordot(&x2, &own.0, &other.0));
    }
    let number = count("tensordot", axes.map_or(Ok(2), |axes| axes.extract())?)?
        .min(ndrs::MAX_RANK + 1) as isize;
    wrap(x1.tensordot(&x2, &(-number..0).collect::<Vec<_>>(), &(0..number).collect::<Vec<_>>()))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, matmul, vecdot, tensordot);
    Ok(())
}
