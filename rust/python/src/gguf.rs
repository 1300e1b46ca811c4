//! The writer with which `ndrs.convert` builds a GGUF file.

use crate::args::Object;
use crate::checkpoint::still_open;
use crate::error::Result;
use crate::files::item_from;
use crate::metadata::metadata_from;
use ndrs::io::{GgufTensorSpec, GgufType, GgufWriter};
use ndrs::quant::Format;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use std::path::PathBuf;

/// What a `GgufTensor` of `ndrs._convert` writes.
fn tensor_spec(tensor: &Object) -> Result<GgufTensorSpec> {
    let type_name: String = tensor.getattr("type")?.extract()?;
    let stored_as = match type_name.parse::<Format>() {
        Ok(format) => GgufType::Blocks(format),
        Err(_) => GgufType::Plain(type_name.parse()?),
    };
    let name = tensor.getattr("name")?.extract()?;
    let shape = tensor.getattr("shape")?.extract()?;
    Ok(GgufTensorSpec { name, stored_as, shape })
}

/// The number of values in a block of a GGUF format, or None for any other name.
#[pyfunction]
fn _gguf_block_values(type_name: &str) -> Option<usize> {
    Some(type_name.parse::<Format>().ok()?.gguf_block()?.values)
}

/// Writes a GGUF file in pieces. Leaving its `with` block before `finish` deletes the file.
#[pyclass(name = "_GgufWriter", module = "ndrs._native")]
struct PyGgufWriter(Option<GgufWriter>);

#[pymethods]
impl PyGgufWriter {
    #[new]
    fn new(path: PathBuf, tensors: Vec<Object>, metadata: &Object) -> Result<PyGgufWriter> {
        let specs = tensors.iter().map(tensor_spec).collect::<Result<Vec<_>>>()?;
        Ok(PyGgufWriter(Some(GgufWriter::create(path, &specs, &metadata_from(metadata)?)?)))
    }

    fn append(&mut self, name: &str, piece: &Object) -> Result<()> {
        Ok(still_open(self.0.as_mut())?.append(name, &item_from(piece)?)?)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(still_open(self.0.take())?.finish()?)
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&mut self, _exception: &Bound<PyTuple>) {
        self.0 = None;
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, _gguf_block_values);
    module.add_class::<PyGgufWriter>()
}
