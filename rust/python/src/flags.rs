//! `Tensor.flags`.

use crate::error::{Result, raise};
use crate::tensor::PyTensor;
use ndrs::{Order, Tensor};
use pyo3::prelude::*;

/// What a tensor's layout allows, under NumPy's names.
#[pyclass(frozen, name = "_Flags", module = "ndrs._native")]
struct Flags(Py<PyTensor>);

impl Flags {
    fn tensor(&self) -> &Tensor {
        &self.0.get().0
    }
}

#[pymethods]
impl Flags {
    /// Whether the elements are dense and in row-major order.
    #[getter]
    fn c_contiguous(&self) -> bool {
        self.tensor().is_contiguous()
    }

    /// Whether the elements are dense and in column-major order.
    #[getter]
    fn f_contiguous(&self) -> bool {
        self.tensor().is_dense(Order::ColumnMajor)
    }

    /// The same as `c_contiguous`.
    #[getter]
    fn contiguous(&self) -> bool {
        self.c_contiguous()
    }

    /// Whether the tensor may be written.
    #[getter]
    fn writeable(&self) -> bool {
        self.tensor().is_writable()
    }

    #[setter]
    fn set_writeable(&self, writeable: bool) -> Result<()> {
        if writeable == self.writeable() {
            return Ok(());
        }
        if writeable {
            raise!(PyValueError, "flags: a read-only tensor stays so; copy() gives a writable one");
        }
        raise!(
            PyValueError,
            "flags: a writable tensor stays so; broadcast_to(x, x.shape) gives a read-only view"
        )
    }

    fn __getitem__(&self, name: &str) -> Result<bool> {
        match name {
            "C" | "C_CONTIGUOUS" | "CONTIGUOUS" => Ok(self.c_contiguous()),
            "F" | "F_CONTIGUOUS" | "FORTRAN" => Ok(self.f_contiguous()),
            "W" | "WRITEABLE" => Ok(self.writeable()),
            _ => raise!(PyKeyError, "{name}"),
        }
    }

    fn __repr__(&self) -> String {
        let spell = |flag: bool| if flag { "True" } else { "False" };
        format!(
            "flags(c_contiguous={}, f_contiguous={}, writeable={})",
            spell(self.c_contiguous()),
            spell(self.f_contiguous()),
            spell(self.writeable())
        )
    }
}

#[pymethods]
impl PyTensor {
    /// NumPy's `c_contiguous`, `f_contiguous` and `writeable` flags. They cannot be changed.
    #[getter]
    fn flags(this: Bound<Self>) -> Flags {
        Flags(this.unbind())
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Flags>()
}
