//! `Compose`, and the sources that it takes.

use super::steps::PyStep;
use crate::args::Object;
use crate::call::fspath;
use crate::dtype::DTypeArg;
use crate::error::{Result, raise};
use crate::tensor::{PyTensor, wrap};
use ndrs::image::{Compose, Layout, Normalize, SampleKey, Source};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

/// Converts a tensor, bytes or a path. `ndrs.image` has turned every other source into one of those.
pub fn to_source(object: &Object) -> Result<Source> {
    if let Ok(pixels) = object.cast::<PyTensor>() {
        Ok(Source::Pixels(pixels.get().0.clone()))
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        Ok(Source::Encoded(bytes.as_bytes().to_vec()))
    } else {
        Ok(Source::Path(fspath(object)?))
    }
}

pub fn to_sources(objects: &[Object]) -> Result<Vec<Source>> {
    objects.iter().map(to_source).collect()
}

#[pyclass(frozen, name = "_Compose", module = "ndrs._native")]
pub struct PyCompose(pub Compose);

#[pymethods]
impl PyCompose {
    #[new]
    fn new(
        steps: Vec<PyStep>,
        mean_and_std: Option<[[f32; 3]; 2]>,
        dtype: DTypeArg,
        layout: &str,
    ) -> Result<PyCompose> {
        let layout = match layout {
            "NCHW" => Layout::Nchw,
            "NHWC" => Layout::Nhwc,
            _ => raise!(PyValueError, "compose: layout must be 'NCHW' or 'NHWC', not {layout:?}"),
        };
        let normalize = mean_and_std.map(|[mean, std]| Normalize { mean, std, dtype: dtype.0 });
        let steps = steps.into_iter().map(|step| step.0).collect();
        Ok(PyCompose(Compose::new(steps, normalize, layout)?))
    }

    fn batch(&self, sources: Vec<Object>, seed: u64, epoch: u64, index: u64) -> Result<PyTensor> {
        wrap(self.0.batch(&to_sources(&sources)?, SampleKey { seed, epoch, index }))
    }
}
