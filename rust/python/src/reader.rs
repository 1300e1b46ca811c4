//! The open checkpoint through which `convert` and `ndrs inspect` list and read tensors.

use crate::args::Object;
use crate::call::fspath;
use crate::dtype::{PyDType, dtype_object};
use crate::error::Result;
use crate::files::{item_object, open};
use crate::metadata::metadata_object;
use ndrs::checkpoint;
use ndrs::io::{OpaqueKind, Reader};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use std::ffi::OsString;
use std::path::PathBuf;

/// A tensor of a `_Reader`, which has yet to be read.
#[pyclass(frozen, get_all, name = "_TensorInfo", module = "ndrs._native")]
struct PyTensorInfo {
    position: usize,
    name: String,
    shape: Vec<usize>,
    dtype: Py<PyDType>,
    format: Option<&'static str>,
    /// The file's name for its dtype, if no tensor can hold it.
    opaque: Option<String>,
    nbytes: usize,
    file: OsString,
    seekable: bool,
    /// Whether it is something in a PyTorch file that ndrs does not read.
    is_pickled: bool,
    is_weight_part: bool,
    is_activation_scale: bool,
}

/// An open checkpoint, whose tensors are read in parts by positioned reads, or mapped.
#[pyclass(frozen, name = "_Reader", module = "ndrs._native")]
struct PyReader(Reader);

#[pymethods]
impl PyReader {
    #[new]
    #[pyo3(signature = (path, mmap=false))]
    fn new(#[pyo3(from_py_with = fspath)] path: PathBuf, mmap: bool) -> Result<PyReader> {
        Ok(PyReader(open(path, mmap)?))
    }

    fn list(&self, py: Python) -> Result<Vec<PyTensorInfo>> {
        let mut tensors = Vec::new();
        for (position, info) in self.0.list().iter().enumerate() {
            tensors.push(PyTensorInfo {
                position,
                name: info.name.clone(),
                shape: info.shape.clone(),
                dtype: dtype_object(py, info.dtype())?.unbind(),
                format: info.format().map(|format| format.name()),
                opaque: info.opaque().map(|kind| kind.name().into()),
                nbytes: info.nbytes(),
                file: self.0.file(position)?.into(),
                seekable: info.is_seekable(),
                is_pickled: matches!(info.opaque(), Some(OpaqueKind::Pickled(_))),
                is_weight_part: checkpoint::is_weight_part(&info.name),
                is_activation_scale: checkpoint::is_activation_scale(&info.name),
            });
        }
        Ok(tensors)
    }

    #[getter]
    fn metadata<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        metadata_object(py, self.0.metadata())
    }

    #[getter]
    fn index(&self) -> Option<OsString> {
        self.0.index().map(Into::into)
    }

    #[getter]
    fn undecoded(&self) -> Option<&str> {
        self.0.undecoded()
    }

    fn find_bare_codes(&self) -> Option<&str> {
        self.0.find_bare_codes()
    }

    fn find_ties(&self) -> Vec<Vec<usize>> {
        self.0.find_ties()
    }

    /// The tensor at a position in the list, or its elements from a start to a stop.
    #[pyo3(signature = (position, elements=None))]
    fn read<'py>(
        &self,
        py: Python<'py>,
        position: usize,
        elements: Option<(usize, usize)>,
    ) -> Result<Object<'py>> {
        let item = match elements {
            Some((start, stop)) => self.0.read_part(position, start..stop)?,
            None => self.0.read(position)?,
        };
        Ok(item_object(py, &self.0.list()[position].name, item)?)
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyTensorInfo>()?;
    module.add_class::<PyReader>()
}
