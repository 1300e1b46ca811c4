//! `Processor`.

use super::compose::to_sources;
use crate::args::Object;
use crate::call::fspath;
use crate::error::Result;
use crate::tensor::PyTensor;
use ndrs::image::{ModelInputs, Processor};
use pyo3::prelude::*;
use std::path::PathBuf;

#[pyclass(frozen, name = "_Processor", module = "ndrs._native")]
pub struct PyProcessor(Processor);

#[pymethods]
impl PyProcessor {
    #[new]
    fn new(#[pyo3(from_py_with = fspath)] folder: PathBuf) -> Result<PyProcessor> {
        Ok(PyProcessor(Processor::from_pretrained(folder)?))
    }

    /// The pixel values, and the pixel mask if there is one.
    fn prepare(&self, sources: Vec<Object>) -> Result<(PyTensor, Option<PyTensor>)> {
        let ModelInputs { pixel_values, pixel_mask } = self.0.prepare(&to_sources(&sources)?)?;
        Ok((PyTensor(pixel_values), pixel_mask.map(PyTensor)))
    }
}
