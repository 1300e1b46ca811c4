//! Stops the owner of imported memory from moving or freeing it.
//!
//! Holding an array is not enough. PyTorch replaces a live tensor's memory, NumPy's
//! `resize(refcheck=False)` ignores references, and `numpy.ndarray(buffer=…)` does not lock its buffer.

use super::buffer::is_buffer;
use crate::args::Object;
use crate::call::{call, import};
use crate::gil::ObjectHandle;
use crate::numpy;
use ndrs::Origin;
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyMemoryView, PyType, PyWeakrefReference};

/// The most views that are followed from an array towards the owner of its memory.
const MAX_BASES: usize = 64;

/// What an import must hold besides the array itself.
pub struct Anchor {
    pub handle: Option<ObjectHandle>,
    pub origin: Origin,
}

impl Anchor {
    /// For memory whose owner ndrs knows nothing of.
    pub const NONE: Anchor = Anchor { handle: None, origin: Origin::Unknown };

    fn holding(object: &Object, origin: Origin) -> Anchor {
        Anchor { handle: Some(ObjectHandle::new(object)), origin }
    }

    /// For a DLPack producer.
    pub fn of_producer(producer: &Object) -> PyResult<Anchor> {
        static ANCHOR: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = producer.py();
        if !is_torch_tensor(producer)? {
            return Ok(Anchor::NONE);
        }
        let anchor = ANCHOR.get_or_try_init(py, || {
            import(py, "ndrs._torch")?.getattr("anchor").map(Bound::unbind)
        })?;
        let (storage, is_own): (Object, bool) =
            call(anchor.bind(py), (producer,), None)?.extract()?;
        Ok(Anchor::holding(&storage, if is_own { Origin::Producer } else { Origin::Unknown }))
    }

    /// For a NumPy array.
    pub fn of_array(array: &Object) -> PyResult<Anchor> {
        let py = array.py();
        let ndarray = ndarray_class(py)?;
        let mut owner = array.clone();
        for _ in 0..MAX_BASES {
            if owner.get_type().is_subclass(ndarray)? {
                let base = owner.getattr(intern!(py, "base"))?;
                if base.is_none() {
                    // NumPy never resizes an array that has a weak reference.
                    let reference = PyWeakrefReference::new(&owner)?;
                    return Ok(Anchor::holding(&reference, Origin::Producer));
                }
                owner = base;
            } else if owner.is_instance_of::<PyMemoryView>() {
                let exporter = owner.getattr(intern!(py, "obj"))?;
                if !exporter.get_type().is_subclass(ndarray)? {
                    return Anchor::of_buffer(&owner);
                }
                owner = exporter;
            } else if is_buffer(&owner) {
                return Anchor::of_buffer(&owner);
            } else {
                return Anchor::of_producer(&owner);
            }
        }
        Ok(Anchor::NONE)
    }

    /// While a memoryview lives, a bytearray cannot be resized, nor an mmap closed.
    fn of_buffer(buffer: &Object) -> PyResult<Anchor> {
        match PyMemoryView::from(buffer) {
            Ok(view) => Ok(Anchor::holding(&view, Origin::Unknown)),
            // The buffer is closed already, so the array's memory is gone.
            Err(error) if error.is_instance_of::<PyValueError>(buffer.py()) => Err(error),
            // Some owners, such as a JAX array of bfloat16, give no buffer.
            Err(_) => Ok(Anchor::NONE),
        }
    }
}

/// `numpy.ndarray`.
pub fn ndarray_class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static NDARRAY: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let look_up = || numpy::module(py)?.getattr("ndarray")?.extract().map_err(PyErr::from);
    Ok(NDARRAY.get_or_try_init(py, look_up)?.bind(py))
}

/// Whether `object` is a PyTorch tensor. This never imports PyTorch.
pub fn is_torch_tensor(object: &Object) -> PyResult<bool> {
    static TENSOR: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = object.py();
    if TENSOR.get(py).is_none() && !object.hasattr(intern!(py, "__torch_dispatch__"))? {
        return Ok(false);
    }
    object.get_type().is_subclass(TENSOR.import(py, "torch", "Tensor")?)
}
