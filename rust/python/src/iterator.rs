//! Iteration along a tensor's first axis.

use crate::error::Result;
use crate::tensor::PyTensor;
use pyo3::prelude::*;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Gives `tensor[0]`, `tensor[1]`, and so on. Python's own iterator for sequences would make an
/// integer for each item, and an exception at the end.
#[pyclass(frozen, name = "_Iterator", module = "ndrs._native")]
pub struct TensorIterator {
    tensor: Py<PyTensor>,
    len: usize,
    /// The position of the next item. The GIL orders its updates.
    position: AtomicUsize,
}

impl TensorIterator {
    fn new(tensor: Bound<PyTensor>) -> Result<TensorIterator> {
        let len = tensor.get().__len__()?;
        Ok(TensorIterator { tensor: tensor.unbind(), len, position: AtomicUsize::new(0) })
    }
}

#[pymethods]
impl TensorIterator {
    fn __iter__(this: Bound<Self>) -> Bound<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> Result<Option<Bound<'py, PyTensor>>> {
        let position = self.position.load(Relaxed);
        if position == self.len {
            return Ok(None);
        }
        self.position.store(position + 1, Relaxed);
        self.tensor.get().select_position(py, position as isize).map(Some)
    }

    fn __length_hint__(&self) -> usize {
        self.len - self.position.load(Relaxed)
    }
}

#[pymethods]
impl PyTensor {
    fn __iter__(this: Bound<Self>) -> Result<TensorIterator> {
        TensorIterator::new(this)
    }

    fn __reversed__(&self, py: Python) -> Result<TensorIterator> {
        // A tensor with no axes raises here, as it does for `iter`.
        self.__len__()?;
        TensorIterator::new(Bound::new(py, PyTensor(self.0.flip(Some(&[0]))?))?)
    }
}
