//! Indexing, assignment and iteration.

use crate::args::{Object, type_name, weak_scalar};
use crate::asarray::to_tensor_beside;
use crate::error::{Result, raise};
use crate::tensor::{PyTensor, wrap};
use ndrs::{Index, Slice};
use pyo3::exceptions::PyOverflowError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PySlice, PyTuple};
use smallvec::SmallVec;

fn entry(key: &Object) -> Result<Index> {
    if key.is_exact_instance_of::<PySlice>() {
        let (mut start, mut stop, mut step) = (0, 0, 0);
        // SAFETY: `key` is a live slice. Missing ends come back as extremes, which clamp alike.
        if unsafe { ffi::PySlice_Unpack(key.as_ptr(), &mut start, &mut stop, &mut step) } < 0 {
            return Err(PyErr::fetch(key.py()).into());
        }
        return Ok(Slice { start: Some(start), stop: Some(stop), step }.into());
    }
    if key.is_none() {
        return Ok(Index::NewAxis);
    }
    if key.is_exact_instance_of::<PyEllipsis>() {
        return Ok(Index::Ellipsis);
    }
    match key.extract::<isize>() {
        Ok(at) if !key.is_exact_instance_of::<PyBool>() => Ok(Index::At(at)),
        Err(error) if error.is_instance_of::<PyOverflowError>(key.py()) => {
            raise!(PyIndexError, "index: {key} is out of bounds")
        }
        _ => raise!(
            PyIndexError,
            "index: expected an integer, a slice, None or an ellipsis, not {}",
            type_name(key)
        ),
    }
}

fn entries(key: &Object) -> Result<SmallVec<[Index; 4]>> {
    let mut entries = SmallVec::new();
    match key.cast::<PyTuple>() {
        Ok(tuple) => tuple
            .iter_borrowed()
            .try_for_each(|key| entry(&key).map(|entry| entries.push(entry)))?,
        Err(_) => entries.push(entry(key)?),
    }
    Ok(entries)
}

#[pymethods]
impl PyTensor {
    fn __getitem__(&self, key: &Object) -> Result<PyTensor> {
        wrap(self.0.index(&entries(key)?))
    }

    fn __setitem__(&self, key: &Object, value: &Object) -> Result<()> {
        let target = self.0.index(&entries(key)?)?;
        Ok(match weak_scalar(value)? {
            Some(scalar) => target.assign(scalar),
            None => target.assign(to_tensor_beside(value, Some(target.dtype()), target.device())?),
        }?)
    }

    fn __len__(&self) -> Result<usize> {
        let Some(&extent) = self.0.shape().first() else {
            raise!(PyTypeError, "a tensor with no axes has no length")
        };
        Ok(extent)
    }

    fn __iter__<'py>(this: &Bound<'py, Self>) -> Result<Object<'py>> {
        this.get().__len__()?;
        // SAFETY: the object is a live sequence, and the call returns a new reference or raises.
        Ok(unsafe { Bound::from_owned_ptr_or_err(this.py(), ffi::PySeqIter_New(this.as_ptr())) }?)
    }

    fn __contains__(&self, value: crate::args::Operand) -> Result<bool> {
        Ok(self.0.equal(value.arg())?.sum(None, false)?.item()?.to_f64() > 0.0)
    }

    /// Sets every element to `value`.
    #[pyo3(signature = (value, /))]
    fn fill(&self, value: &Object) -> Result<()> {
        self.__setitem__(&value.py().Ellipsis().into_bound(value.py()), value)
    }
}
