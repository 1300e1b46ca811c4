//! The `ndrs.linalg` module.

mod decompose;
mod norm;
mod products;
mod solve;

use crate::args::Object;
use crate::call::import;
use crate::error::{Result, raise};
use crate::submodule;
use pyo3::prelude::*;

const DOC: &str = "Linear algebra, as in `numpy.linalg` and the Array API standard.

The last two axes of a tensor are a matrix, and any others are a batch. Integers give float64.
A matrix that has no answer raises `LinAlgError`, which is NumPy's class.";

/// Looks up `LinAlgError` when it is first used, so that importing ndrs does not import NumPy.
#[pyfunction]
fn __getattr__<'py>(py: Python<'py>, name: &str) -> Result<Object<'py>> {
    if name != "LinAlgError" {
        raise!(PyAttributeError, "module 'ndrs.linalg' has no attribute '{name}'");
    }
    Ok(import(py, "numpy.linalg")?.getattr(name)?)
}

pub fn register(parent: &Bound<PyModule>) -> PyResult<()> {
    let module = &PyModule::new(parent.py(), "ndrs.linalg")?;
    add_functions!(module, __getattr__);
    for register in [decompose::register, norm::register, products::register, solve::register] {
        register(module)?;
    }
    for name in ["matmul", "matrix_transpose", "tensordot", "vecdot"] {
        module.add(name, parent.getattr(name)?)?;
    }
    submodule::add(parent, module, DOC)
}
