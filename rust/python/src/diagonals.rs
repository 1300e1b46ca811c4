//! The diagonals of matrices, and their sums.

use crate::args::{Out, copied_out};
use crate::create::Diagonal;
use crate::dtype::DTypeArg;
use crate::error::Result;
use crate::operand::Input;
use crate::tensor::{PyTensor, wrap};
use ndrs::Reduction;
use pyo3::prelude::*;

/// A read-only view of a diagonal of the matrices in `axis1` and `axis2`.
///
/// A positive `offset` is above the main diagonal. The diagonal becomes the last axis. To write to
/// the diagonal of an n × n matrix, assign to `x.flat[:: n + 1]`.
#[pyfunction]
#[pyo3(signature = (a, offset=Diagonal(0), axis1=0, axis2=1))]
#[pyo3(text_signature = "(a, offset=0, axis1=0, axis2=1)")]
fn diagonal(a: Input, offset: Diagonal, axis1: isize, axis2: isize) -> Result<PyTensor> {
    wrap(a.diagonal(offset.0, axis1, axis2))
}

/// The sum along a diagonal of the matrices in `axis1` and `axis2`. See `diagonal`.
#[pyfunction]
#[pyo3(signature = (a, offset=Diagonal(0), axis1=0, axis2=1, dtype=None, out=None))]
#[pyo3(text_signature = "(a, offset=0, axis1=0, axis2=1, dtype=None, out=None)")]
fn trace<'py>(
    py: Python<'py>,
    a: Input,
    offset: Diagonal,
    axis1: isize,
    axis2: isize,
    dtype: Option<DTypeArg>,
    out: Out<'py>,
) -> Result<Bound<'py, PyTensor>> {
    let diagonal = a.diagonal(offset.0, axis1, axis2)?;
    let sums = diagonal.reduce(Reduction::Sum, Some(&[-1]), false, dtype.map(|dtype| dtype.0));
    copied_out(py, "trace", sums, out)
}

#[pymethods]
impl PyTensor {
    /// A read-only view of a diagonal. See `ndrs.diagonal`.
    #[pyo3(signature = (offset=Diagonal(0), axis1=0, axis2=1))]
    #[pyo3(text_signature = "($self, offset=0, axis1=0, axis2=1)")]
    fn diagonal(&self, offset: Diagonal, axis1: isize, axis2: isize) -> Result<PyTensor> {
        wrap(self.0.diagonal(offset.0, axis1, axis2))
    }

    /// The sum along a diagonal. See `ndrs.trace`.
    #[pyo3(signature = (offset=Diagonal(0), axis1=0, axis2=1, dtype=None, out=None))]
    #[pyo3(text_signature = "($self, offset=0, axis1=0, axis2=1, dtype=None, out=None)")]
    fn trace<'py>(
        this: Bound<'py, Self>,
        offset: Diagonal,
        axis1: isize,
        axis2: isize,
        dtype: Option<DTypeArg>,
        out: Out<'py>,
    ) -> Result<Bound<'py, PyTensor>> {
        trace(this.py(), Input::Tensor(this), offset, axis1, axis2, dtype, out)
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, diagonal, trace);
    Ok(())
}
