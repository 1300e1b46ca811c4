//! Products of vectors, and the diagonals of a batch of matrices.

use crate::create::Diagonal;
use crate::dtype::DTypeArg;
use crate::error::{Result, raise};
use crate::operand::Input;
use crate::tensor::{PyTensor, wrap, wrap_value};
use ndrs::{Reduction, linalg};
use pyo3::prelude::*;

/// The cross products of the vectors along an axis of length 3. The other axes broadcast.
#[pyfunction]
#[pyo3(signature = (x1, x2, /, *, axis=-1), text_signature = "(x1, x2, /, *, axis=-1)")]
fn cross(x1: Input, mut x2: Input, axis: isize) -> Result<PyTensor> {
    x2.move_literal_to(x1.device())?;
    wrap(linalg::cross(&x1, &x2, axis))
}

/// The matrix of each element of the vector `x1` times each of the vector `x2`.
#[pyfunction]
#[pyo3(signature = (x1, x2, /))]
fn outer(x1: Input, x2: Input) -> Result<PyTensor> {
    if x1.ndim() != 1 || x2.ndim() != 1 {
        raise!(PyValueError, "outer: expected vectors, not ranks {} and {}", x1.ndim(), x2.ndim());
    }
    wrap(x1.outer(&x2))
}

/// A read-only view of a diagonal of each matrix. A positive `offset` is above the main one.
///
/// The matrices are in the last two axes, where those of `ndrs.diagonal` are in the first two.
#[pyfunction]
#[pyo3(signature = (x, /, *, offset=Diagonal(0)), text_signature = "(x, /, *, offset=0)")]
fn diagonal(x: Input, offset: Diagonal) -> Result<PyTensor> {
    wrap(x.diagonal(offset.0, -2, -1))
}

/// The sum along a diagonal of each matrix. `dtype` is as in `ndrs.sum`.
#[pyfunction]
#[pyo3(signature = (x, /, *, offset=Diagonal(0), dtype=None))]
#[pyo3(text_signature = "(x, /, *, offset=0, dtype=None)")]
fn trace(x: Input, offset: Diagonal, dtype: Option<DTypeArg>) -> Result<PyTensor> {
    let diagonal = x.diagonal(offset.0, -2, -1)?;
    wrap_value(diagonal.reduce(Reduction::Sum, Some(&[-1]), false, dtype.map(|dtype| dtype.0)))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, cross, outer, diagonal, trace);
    Ok(())
}
