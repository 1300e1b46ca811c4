//! The `Tensor` class. Each module adds the methods of its own family.

use crate::error::Result;
use ndrs::Tensor;
use pyo3::prelude::*;

/// A strided array of one dtype on one device.
///
/// Make one with `asarray`, `load` or a creation function. Indexing and operators follow NumPy.
#[pyclass(frozen, weakref, name = "Tensor", module = "ndrs")]
pub struct PyTensor(pub Tensor);

/// Wraps the result of an op.
pub fn wrap(result: ndrs::Result<Tensor>) -> Result<PyTensor> {
    Ok(PyTensor(result?))
}
