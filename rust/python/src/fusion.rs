//! The scopes behind `fuse` and `explain`.

use crate::args::Object;
use crate::error::{Raised, Result};
use ndrs::{Class, Pass};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

#[pyfunction]
fn _call_fused<'py>(
    function: Object<'py>,
    args: Bound<'py, PyTuple>,
    kwargs: Bound<'py, PyDict>,
) -> Result<Object<'py>> {
    ndrs::fuse(|| function.call(args, Some(&kwargs)).map_err(Raised))
}

#[pyfunction]
fn _call_explained<'py>(
    function: Object<'py>,
    args: Bound<'py, PyTuple>,
    kwargs: Bound<'py, PyDict>,
) -> Result<Vec<PyPass>> {
    let passes = ndrs::explain(|| function.call(args, Some(&kwargs)).map_err(Raised))?;
    Ok(passes.into_iter().map(PyPass).collect())
}

/// One pass over memory, as `explain` reports it.
#[pyclass(frozen, name = "Pass", module = "ndrs")]
struct PyPass(Pass);

fn names(classes: &[Class]) -> Vec<&'static str> {
    classes.iter().map(|class| class.name()).collect()
}

#[pymethods]
impl PyPass {
    /// The loop's shape, once its axes are collapsed.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.0.shape)
    }

    /// The ops in order. A cast goes by the name of its dtype.
    #[getter]
    fn ops(&self) -> Vec<&'static str> {
        self.0.ops.clone()
    }

    /// The layout class of each input.
    #[getter]
    fn inputs(&self) -> Vec<&'static str> {
        names(&self.0.inputs)
    }

    /// The layout class of each output.
    #[getter]
    fn outputs(&self) -> Vec<&'static str> {
        names(&self.0.outputs)
    }

    /// How it ran, such as "registers" or "table".
    #[getter]
    fn method(&self) -> &'static str {
        self.0.method
    }

    /// The instruction set.
    #[getter]
    fn isa(&self) -> &'static str {
        self.0.isa
    }

    /// The number of threads.
    #[getter]
    fn threads(&self) -> usize {
        self.0.threads
    }

    /// Bytes read from memory.
    #[getter]
    fn bytes_read(&self) -> usize {
        self.0.bytes_read
    }

    /// Bytes written to memory.
    #[getter]
    fn bytes_written(&self) -> usize {
        self.0.bytes_written
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, _call_fused, _call_explained);
    module.add_class::<PyPass>()
}
