//! Sharing memory with NumPy's arrays, both ways.

use super::anchor::{Anchor, ndarray_class};
use crate::args::{CopyMode, Object};
use crate::call::call_method;
use crate::dtype::DTypeArg;
use crate::error::{Result, raise};
use crate::gil::ObjectHandle;
use crate::numpy;
use crate::tensor::PyTensor;
use ndrs::{Access, Device, Foreign, Tensor};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use smallvec::SmallVec;
use std::ffi::{c_int, c_void};

/// NumPy's `PyArrayInterface`.
#[repr(C)]
struct Interface {
    /// Always 2.
    two: c_int,
    rank: c_int,
    kind: u8,
    itemsize: c_int,
    flags: c_int,
    shape: *const isize,
    strides: *const isize,
    data: *mut c_void,
}

const NOT_SWAPPED: c_int = 0x200;
const WRITEABLE: c_int = 0x400;

/// Anything that `numpy.asarray` takes, as a tensor on the same memory. Only a foreign byte order is
/// copied.
pub fn import(object: &Object, copy: CopyMode) -> Result<Tensor> {
    let py = object.py();
    let array = if object.is_exact_instance(ndarray_class(py)?) {
        object.clone()
    } else {
        call_method(numpy::module(py)?, intern!(py, "asarray"), (object,), None)?
    };
    let capsule = array.getattr(intern!(py, "__array_struct__"))?;
    let capsule = capsule.cast_into::<PyCapsule>().map_err(PyErr::from)?;
    // SAFETY: an exact `ndarray` puts this struct in the capsule, which outlives the reference.
    let interface = unsafe { capsule.pointer_checked(None)?.cast::<Interface>().as_ref() };
    debug_assert_eq!(interface.two, 2);

    let numpy_dtype = || array.getattr(intern!(py, "dtype"));
    let dtype = match numpy::builtin_dtype(interface.kind, interface.itemsize as usize) {
        Some(dtype) => dtype,
        None => numpy::dtype_from(&numpy_dtype()?)?,
    };
    let mut is_native = interface.flags & NOT_SWAPPED != 0;
    let mut is_writable = interface.flags & WRITEABLE != 0;
    if dtype.is_record() {
        // NumPy leaves the flags unset for a structured array.
        is_native = has_native_order(&numpy_dtype()?)?;
        is_writable = array.getattr("flags")?.getattr("writeable")?.is_truthy()?;
    }
    if !is_native {
        if copy == CopyMode::Never {
            raise!(
                PyValueError,
                "asarray: the array's byte order is not the machine's, so it needs a copy"
            );
        }
        let swapped = call_method(&array, "astype", (numpy::dtype_to(py, dtype)?,), None)?;
        return import(&swapped, CopyMode::Never);
    }

    let per_axis = |values: *const isize| {
        // SAFETY: the interface's shape and strides each have `rank` entries.
        (0..interface.rank as usize).map(move |axis| unsafe { *values.add(axis) })
    };
    let shape: SmallVec<[usize; 4]> =
        per_axis(interface.shape).map(|extent| extent as usize).collect();
    let strides: SmallVec<[isize; 4]> = per_axis(interface.strides).collect();
    let foreign = Foreign {
        address: interface.data.expose_provenance(),
        dtype,
        shape: &shape,
        strides: Some(&strides),
        device: Device::Cpu,
        access: if is_writable { Access::Writable } else { Access::ReadOnly },
    };
    let Anchor { handle, origin } = Anchor::of_array(&array)?;
    let owner = || (handle, ObjectHandle::new(&array));
    // SAFETY: the array and the anchor keep the memory in place. As between any two Python libraries,
    // not writing to it from two threads at once is the program's duty.
    Ok(unsafe { Tensor::from_foreign_in("asarray", foreign, origin, owner) }?)
}

/// Whether every field of a dtype, at any depth, is in the machine's byte order.
fn has_native_order(dtype: &Object) -> PyResult<bool> {
    dtype.eq(dtype.call_method1("newbyteorder", ("=",))?)
}

#[pymethods]
impl PyTensor {
    /// A NumPy array on the same memory. bfloat16 and fp8 use the dtypes of ml_dtypes.
    pub fn numpy<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        let array = numpy::module(py)?.call_method1(intern!(py, "asarray"), (self.data(py)?,))?;
        let dtype = self.0.dtype();
        if numpy::is_builtin(dtype) {
            return Ok(array);
        }
        Ok(array.call_method1(intern!(py, "view"), (numpy::dtype_to(py, dtype)?,))?)
    }

    /// The mark by which pandas knows a wrapper of a NumPy array, which it unwraps with `to_numpy`.
    /// It would take a tensor with no mark for one number, and so make `series & tensor` boolean.
    #[classattr]
    fn _typ() -> &'static str {
        "npy_extension"
    }

    /// The name under which pandas calls `numpy`.
    fn to_numpy<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        self.numpy(py)
    }

    #[pyo3(signature = (dtype=None, copy=None))]
    pub fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Object<'py>>,
        copy: Option<bool>,
    ) -> Result<Object<'py>> {
        let copy = CopyMode::from(copy);
        // If ndrs lacks the dtype or refuses the cast, NumPy casts the array itself afterwards.
        if let Some(dtype) = dtype
            && let Ok(DTypeArg(dtype)) = dtype.extract()
            && dtype != self.0.dtype()
            && self.0.dtype().converts_to(dtype)
        {
            if copy == CopyMode::Never {
                raise!(PyValueError, "converting {} to {dtype} needs a copy", self.0.dtype());
            }
            return PyTensor(self.0.astype(dtype)?).numpy(py);
        }
        // NumPy makes a new, writable array of a scalar.
        let copies = copy == CopyMode::Always || copy == CopyMode::IfNeeded && self.is_scalar();
        if copies { PyTensor(self.0.copy()?).numpy(py) } else { self.numpy(py) }
    }
}
