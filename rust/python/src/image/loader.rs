//! `Loader`, and one epoch of it.

use super::compose::{PyCompose, to_sources};
use crate::args::Object;
use crate::call::fspath;
use crate::error::{Result, raise};
use crate::tensor::PyTensor;
use ndrs::Error;
use ndrs::image::{Batch, Epoch, ImageFolder, Loader, LoaderOptions, OnError};
use pyo3::prelude::*;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

/// A wait for a batch looks for Ctrl-C this often.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

#[pyclass(frozen, name = "_Loader", module = "ndrs._native")]
pub struct PyLoader(Loader);

#[pymethods]
impl PyLoader {
    #[new]
    #[pyo3(signature = (
        sources, labels, compose, *,
        batch_size, shuffle, seed, drop_last, on_error, cache_bytes, rank, world_size
    ))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        sources: Vec<Object>,
        labels: Vec<i64>,
        compose: &PyCompose,
        batch_size: usize,
        shuffle: bool,
        seed: u64,
        drop_last: bool,
        on_error: &str,
        cache_bytes: usize,
        rank: usize,
        world_size: usize,
    ) -> Result<PyLoader> {
        let on_error = match on_error {
            "raise" => OnError::Raise,
            "skip" => OnError::Skip,
            _ => {
                raise!(PyValueError, "loader: on_error must be 'raise' or 'skip', not {on_error:?}")
            }
        };
        let options = LoaderOptions {
            batch_size,
            shuffle,
            seed,
            drop_last,
            on_error,
            cache_bytes,
            rank,
            world_size,
        };
        Ok(PyLoader(Loader::new(to_sources(&sources)?, labels, compose.0.clone(), options)?))
    }

    /// The classes, paths and labels of a folder of class folders.
    #[staticmethod]
    fn list_folder(
        #[pyo3(from_py_with = fspath)] root: PathBuf,
    ) -> Result<(Vec<String>, Vec<OsString>, Vec<i64>)> {
        let ImageFolder { classes, paths, labels } = ImageFolder::open(root)?;
        Ok((classes, paths.into_iter().map(PathBuf::into_os_string).collect(), labels))
    }

    fn batches(&self) -> usize {
        self.0.batches()
    }

    fn skipped(&self) -> Vec<(usize, String)> {
        self.0.skipped()
    }

    fn epoch(&self, number: u64) -> Result<PyEpoch> {
        Ok(PyEpoch(Mutex::new(self.0.epoch(number)?)))
    }
}

// The mutex only makes it `Sync`: PyO3 lends it to one call at a time.
#[pyclass(name = "_Epoch", module = "ndrs._native")]
pub struct PyEpoch(Mutex<Epoch>);

#[pymethods]
impl PyEpoch {
    /// The next images and labels, or None after the last.
    fn next(&mut self, py: Python) -> Result<Option<(PyTensor, PyTensor)>> {
        let epoch = self.0.get_mut().expect("the mutex is never locked");
        let to_pair = |Batch { images, labels }| (PyTensor(images), PyTensor(labels));
        loop {
            match epoch.next_within(SIGNAL_INTERVAL) {
                Err(Error::Timeout(_)) => py.check_signals()?,
                batch => return Ok(batch?.map(to_pair)),
            }
        }
    }
}
