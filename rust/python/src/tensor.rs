//! The `Tensor` class. Each module adds the methods of its own family.

use crate::error::Result;
use ndrs::Tensor;
use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;
use pyo3::{PyTypeInfo, ffi};
use std::mem::offset_of;

/// A strided array of one dtype on one device.
///
/// Make one with `asarray`, `load` or a creation function. Indexing and operators follow NumPy.
/// One element or a full reduction is a scalar: a tensor of rank 0 that cannot be changed.
#[pyclass(frozen, weakref, name = "Tensor", module = "ndrs")]
pub struct PyTensor(pub Tensor);

/// An instance of the class, as PyO3 lays it out. [`register`] checks that it does.
#[repr(C)]
struct Instance {
    header: ffi::PyObject,
    tensor: PyTensor,
    weak_references: *mut ffi::PyObject,
}

impl PyTensor {
    /// As `Bound::new`, which goes through `object.__new__` and has the garbage collector track the
    /// object. That is a tenth of the cost of a scalar or a view, and the collector could find no cycle
    /// through a tensor anyway.
    #[inline(always)]
    pub fn into_object(self, py: Python<'_>) -> Result<Bound<'_, PyTensor>> {
        // SAFETY: this thread holds the GIL, and `register` has checked that the class supports the
        // collector, and that its instances are `Instance`s. The call fills the header or raises. The
        // other fields are written before anything can see the object, which may be freed untracked.
        unsafe {
            let instance = ffi::PyObject_GC_New::<Instance>(PyTensor::type_object_raw(py));
            if instance.is_null() {
                return Err(PyErr::fetch(py).into());
            }
            (&raw mut (*instance).tensor).write(self);
            (&raw mut (*instance).weak_references).write(std::ptr::null_mut());
            Ok(Bound::from_owned_ptr(py, instance.cast()).cast_into_unchecked())
        }
    }

    /// Whether this is a value like NumPy's scalars, as opposed to an array, which may have rank 0 too.
    #[inline]
    pub fn is_scalar(&self) -> bool {
        self.0.is_frozen() && self.0.ndim() == 0
    }

    /// Wraps a new tensor of the same shape that was made from this one. A scalar gives a scalar.
    #[inline(always)]
    pub fn wrap_alike(&self, result: ndrs::Result<Tensor>) -> Result<PyTensor> {
        if self.is_scalar() { wrap_value(result) } else { wrap(result) }
    }
}

/// Wraps a view or a new tensor. A view of a scalar becomes a copy, as in NumPy: another scalar, or
/// a writable array if it has axes.
#[inline(always)]
pub fn wrap(result: ndrs::Result<Tensor>) -> Result<PyTensor> {
    let tensor = result?;
    if !tensor.is_frozen() {
        return Ok(PyTensor(tensor));
    }
    Ok(PyTensor(if tensor.ndim() == 0 { tensor.into_frozen()? } else { tensor.copy()? }))
}

/// Wraps the result of an op that gives a scalar in place of an array of rank 0.
#[inline(always)]
pub fn wrap_value(result: ndrs::Result<Tensor>) -> Result<PyTensor> {
    let tensor = result?;
    if tensor.ndim() == 0 {
        return Ok(PyTensor(tensor.into_frozen()?));
    }
    Ok(PyTensor(tensor))
}

/// Adds the class, unless another version of PyO3 has laid it out differently from [`Instance`].
pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    let class = module.py().get_type::<PyTensor>();
    let size: usize = class.getattr("__basicsize__")?.extract()?;
    let weak_references: isize = class.getattr("__weakrefoffset__")?.extract()?;
    let flags: std::ffi::c_ulong = class.getattr("__flags__")?.extract()?;
    if size != size_of::<Instance>()
        || weak_references != offset_of!(Instance, weak_references) as isize
        || flags & ffi::Py_TPFLAGS_HAVE_GC == 0
    {
        return Err(PyImportError::new_err("ndrs was built with a PyO3 that it does not support"));
    }
    module.add_class::<PyTensor>()
}
