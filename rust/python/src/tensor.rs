//! The `Tensor` class. Each module adds the methods of its own family.

use crate::error::Result;
use ndrs::Tensor;
use pyo3::prelude::*;

/// A strided array of one dtype on one device.
///
/// Make one with `asarray`, `load` or a creation function. Indexing and operators follow NumPy.
/// One element or a full reduction is a scalar: a tensor of rank 0 that cannot be changed.
#[pyclass(frozen, weakref, name = "Tensor", module = "ndrs")]
pub struct PyTensor(pub Tensor);

impl PyTensor {
    /// Whether this is a value like NumPy's scalars, as opposed to an array, which may have rank 0 too.
    #[inline]
    pub fn is_scalar(&self) -> bool {
        self.0.is_frozen() && self.0.ndim() == 0
    }

    /// Wraps a new tensor of the same shape that was made from this one. A scalar gives a scalar.
    #[inline(always)]
    pub fn wrap_alike(&self, result: ndrs::Result<Tensor>) -> Result<PyTensor> {
        if self.is_scalar() { wrap_value(result) } else { wrap(result) }
    }
}

/// Wraps a view or a new tensor. A view of a scalar becomes a copy, as in NumPy: another scalar, or
/// a writable array if it has axes.
#[inline(always)]
pub fn wrap(result: ndrs::Result<Tensor>) -> Result<PyTensor> {
    let tensor = result?;
    if !tensor.is_frozen() {
        return Ok(PyTensor(tensor));
    }
    Ok(PyTensor(if tensor.ndim() == 0 { tensor.into_frozen()? } else { tensor.copy()? }))
}

/// Wraps the result of an op that gives a scalar in place of an array of rank 0.
#[inline(always)]
pub fn wrap_value(result: ndrs::Result<Tensor>) -> Result<PyTensor> {
    let tensor = result?;
    if tensor.ndim() == 0 {
        return Ok(PyTensor(tensor.into_frozen()?));
    }
    Ok(PyTensor(tensor))
}
