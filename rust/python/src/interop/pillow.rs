//! What Pillow's `Image.fromarray` reads of an array.

use crate::error::{Result, raise};
use crate::numpy;
use crate::tensor::PyTensor;
use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{ffi, intern};

/// Whether the Python code that is running belongs to Pillow's `Image` module.
fn is_called_by_pillow(py: Python) -> PyResult<bool> {
    // SAFETY: this thread holds the GIL. The call gives null, or the globals of the running frame,
    // which keeps them alive until this function has returned.
    let globals = unsafe { Borrowed::from_ptr_or_opt(py, ffi::PyEval_GetGlobals()) };
    let Some(globals) = globals else { return Ok(false) };
    match globals.cast::<PyDict>()?.get_item(intern!(py, "__name__"))? {
        Some(module) => module.eq(intern!(py, "PIL.Image")),
        None => Ok(false),
    }
}

#[pymethods]
impl PyTensor {
    /// The part of NumPy's array interface that Pillow needs, which only Pillow is shown.
    ///
    /// NumPy would prefer the interface to `__array__`. `numpy.array(x)` would then copy while another
    /// thread writes, and would leave the tensor marked as shared.
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyDict>> {
        if !is_called_by_pillow(py)? {
            let message =
                "a tensor shows __array_interface__ only to Pillow; use that of x.numpy()";
            return Err(PyAttributeError::new_err(message).into());
        }
        let dtype = self.0.dtype();
        if !numpy::is_builtin(dtype) {
            raise!(PyTypeError, "Pillow has no images of {dtype}; call astype first");
        }
        let fields = PyDict::new(py);
        fields.set_item("version", 3)?;
        fields.set_item("shape", self.shape(py)?)?;
        fields.set_item("typestr", numpy::typestr(dtype))?;
        // Given strides, Pillow calls `tobytes`. Otherwise it would ask the tensor for a buffer.
        fields.set_item("strides", PyTuple::new(py, self.0.strides())?)?;
        Ok(fields)
    }
}
