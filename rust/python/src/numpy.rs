//! Sharing memory with NumPy, both ways. NumPy is imported only when it is needed.

use crate::args::Object;
use crate::dtype::DTypeArg;
use crate::error::{Result, raise};
use crate::gil::ObjectHandle;
use crate::tensor::PyTensor;
use ndrs::{Access, DType, Device, Foreign, Kind, Tensor};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCapsule, PyMemoryView};
use pyo3::{ffi, intern};
use smallvec::SmallVec;
use std::borrow::Cow;
use std::ffi::{CStr, CString, c_int, c_void};

pub fn module(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static NUMPY: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(NUMPY.get_or_try_init(py, || py.import("numpy").map(Bound::unbind))?.bind(py))
}

/// Whether NumPy itself has this dtype, as opposed to ml_dtypes.
pub fn is_builtin(dtype: DType) -> bool {
    DType::of(dtype.kind(), dtype.itemsize()) == Some(dtype)
}

pub fn dtype_to(py: Python<'_>, dtype: DType) -> PyResult<Object<'_>> {
    if let Some(fields) = dtype.fields() {
        return crate::record::to_numpy(py, fields, dtype.itemsize(), false);
    }
    let home = if is_builtin(dtype) { module(py)?.clone() } else { py.import("ml_dtypes")? };
    module(py)?.call_method1(intern!(py, "dtype"), (home.getattr(dtype.name())?,))
}

pub fn dtype_from(dtype: &Object) -> Result<DType> {
    let py = dtype.py();
    if !dtype.getattr(intern!(py, "names"))?.is_none() {
        return crate::record::from_numpy(dtype, 0);
    }
    let kind = kind_of(dtype.getattr(intern!(py, "kind"))?.extract::<char>()? as u8);
    let itemsize = dtype.getattr(intern!(py, "itemsize"))?.extract()?;
    let builtin = dtype.getattr(intern!(py, "isbuiltin"))?.extract::<u8>()? == 1;
    match kind.filter(|_| builtin).and_then(|kind| DType::of(kind, itemsize)) {
        Some(dtype) => Ok(dtype),
        None => Ok(dtype.getattr(intern!(py, "name"))?.extract::<&str>()?.parse()?),
    }
}

fn kind_of(letter: u8) -> Option<Kind> {
    match letter {
        b'b' => Some(Kind::Bool),
        b'i' => Some(Kind::Signed),
        b'u' => Some(Kind::Unsigned),
        b'f' => Some(Kind::Float),
        b'c' => Some(Kind::Complex),
        _ => None,
    }
}

/// NumPy's `PyArrayInterface`.
#[repr(C)]
struct Interface {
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

/// Whether `object` is a NumPy array or scalar. That cannot be if NumPy has not been imported.
pub fn is_array(object: &Object) -> PyResult<bool> {
    static TYPES: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = object.py();
    if TYPES.get(py).is_none() && !py.import("sys")?.getattr("modules")?.contains("numpy")? {
        return Ok(false);
    }
    let types =
        || (module(py)?.getattr("ndarray")?, module(py)?.getattr("generic")?).into_pyobject(py);
    object.is_instance(
        TYPES.get_or_try_init(py, || types().map(|types| types.into_any().unbind()))?.bind(py),
    )
}

/// Anything that `numpy.asarray` takes, as a tensor on the same memory. Only a foreign byte order is
/// copied, and that only if `may_copy`.
pub fn import(object: &Object, may_copy: bool) -> Result<Tensor> {
    let py = object.py();
    let array = module(py)?.call_method1(intern!(py, "asarray"), (object,))?;
    let capsule = array
        .getattr(intern!(py, "__array_struct__"))?
        .cast_into::<PyCapsule>()
        .map_err(PyErr::from)?;
    // SAFETY: an exact `ndarray` puts this struct in the capsule, which outlives the reference.
    let interface = unsafe { capsule.pointer_checked(None)?.cast::<Interface>().as_ref() };
    let own_dtype = || array.getattr(intern!(py, "dtype"));
    let dtype = match kind_of(interface.kind)
        .and_then(|kind| DType::of(kind, interface.itemsize as usize))
    {
        Some(dtype) => dtype,
        None => dtype_from(&own_dtype()?)?,
    };
    // NumPy leaves these flags unset for a structured array.
    let (native, writable) = match dtype.is_record() {
        true => {
            (is_native(&own_dtype()?)?, array.getattr("flags")?.getattr("writeable")?.is_truthy()?)
        }
        false => (interface.flags & NOT_SWAPPED != 0, interface.flags & WRITEABLE != 0),
    };
    if !native {
        if !may_copy {
            raise!(
                PyValueError,
                "asarray: the array's byte order is not the machine's, so it needs a copy"
            );
        }
        return import(&array.call_method1("astype", (dtype_to(py, dtype)?,))?, false);
    }
    let entries = |from: *const isize| {
        // SAFETY: both pointers have `rank` entries.
        (0..interface.rank as usize).map(move |axis| unsafe { *from.add(axis) })
    };
    let shape: SmallVec<[usize; 4]> =
        entries(interface.shape).map(|extent| extent as usize).collect();
    let strides: SmallVec<[isize; 4]> = entries(interface.strides).collect();
    let access = if writable { Access::Writable } else { Access::ReadOnly };
    let address = interface.data.expose_provenance();
    let foreign = Foreign {
        address,
        dtype,
        shape: &shape,
        strides: Some(&strides),
        device: Device::Cpu,
        access,
    };
    // SAFETY: the array keeps its memory while it is referred to. As between any two Python libraries,
    // not writing to it from two threads at once is the program's duty.
    Ok(unsafe { Tensor::from_foreign("asarray", foreign, || ObjectHandle::new(&array)) }?)
}

/// Whether every field of a dtype, at any depth, is in the machine's byte order.
fn is_native(dtype: &Object) -> PyResult<bool> {
    dtype.eq(dtype.call_method1("newbyteorder", ("=",))?)
}

/// Exposes a tensor through the buffer protocol. `Tensor` itself does not, because `torch.asarray`
/// would then read its bytes as float32.
#[pyclass(frozen, module = "ndrs")]
struct Exported {
    tensor: Tensor,
    address: usize,
    format: Cow<'static, CStr>,
}

/// The `struct` format. A number that has none appears as an unsigned integer, and a record as bytes.
fn format(dtype: DType) -> Cow<'static, CStr> {
    let long = size_of::<std::ffi::c_long>() == 8;
    Cow::Borrowed(
        match (
            if is_builtin(dtype) || dtype.is_record() { dtype.kind() } else { Kind::Unsigned },
            dtype.itemsize(),
        ) {
            (Kind::Record, width) => {
                return CString::new(format!("{width}s")).unwrap_or_default().into();
            }
            (Kind::Bool, _) => c"?",
            (Kind::Complex, width) => {
                if width == 8 {
                    c"Zf"
                } else {
                    c"Zd"
                }
            }
            (Kind::Float, width) => [c"e", c"f", c"d"][width.ilog2() as usize - 1],
            (Kind::Signed, width) => {
                [c"b", c"h", c"i", if long { c"l" } else { c"q" }][width.ilog2() as usize]
            }
            (Kind::Unsigned, width) => {
                [c"B", c"H", c"I", if long { c"L" } else { c"Q" }][width.ilog2() as usize]
            }
        },
    )
}

#[pymethods]
impl Exported {
    unsafe fn __getbuffer__(
        this: Bound<Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> Result<()> {
        let (Exported { tensor, address, format }, asks) =
            (this.get(), |flag: c_int| flags & flag == flag);
        let (readonly, fortran) =
            (!tensor.is_writable(), tensor.is_dense(ndrs::Order::ColumnMajor));
        let needs_rows = !asks(ffi::PyBUF_STRIDES)
            || asks(ffi::PyBUF_C_CONTIGUOUS)
            || asks(ffi::PyBUF_ANY_CONTIGUOUS) && !fortran;
        if readonly && asks(ffi::PyBUF_WRITABLE)
            || needs_rows && !tensor.is_contiguous()
            || asks(ffi::PyBUF_F_CONTIGUOUS) && !fortran
        {
            raise!(
                PyBufferError,
                "the tensor is not as writable or as contiguous as the consumer needs"
            );
        }
        let given = |flag: c_int, pointer: *const u8| {
            if asks(flag) { pointer.cast_mut() } else { std::ptr::null_mut() }
        };
        // SAFETY: Python passes a view to fill. It refers to this frozen object, which keeps the
        // memory, shape and strides alive and in place. Extents fit an `isize`.
        unsafe {
            *view = ffi::Py_buffer::new();
            (*view).buf = std::ptr::with_exposed_provenance_mut(*address);
            (*view).len = tensor.nbytes() as isize;
            (*view).itemsize = tensor.dtype().itemsize() as isize;
            (*view).readonly = readonly.into();
            (*view).ndim = if asks(ffi::PyBUF_ND) { tensor.ndim() as c_int } else { 1 };
            (*view).format = given(ffi::PyBUF_FORMAT, format.as_ptr().cast()).cast();
            (*view).shape = given(ffi::PyBUF_ND, tensor.shape().as_ptr().cast()).cast();
            (*view).strides = given(ffi::PyBUF_STRIDES, tensor.strides().as_ptr().cast()).cast();
            (*view).obj = this.into_ptr();
        }
        Ok(())
    }
}

#[pymethods]
impl PyTensor {
    /// A memoryview of the elements. bfloat16 and fp8 appear as unsigned integers of their width.
    #[getter]
    pub fn data<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyMemoryView>> {
        if self.0.device() != Device::Cpu {
            raise!(PyTypeError, "the tensor is on {}; call to('cpu') first", self.0.device());
        }
        let address = self.0.to_foreign()?.address;
        // A null address, as an empty import has, would make NumPy allocate.
        let exported = Exported {
            tensor: self.0.clone(),
            address: address.max(1),
            format: format(self.0.dtype()),
        };
        Ok(PyMemoryView::from(Bound::new(py, exported)?.as_any())?)
    }

    /// A NumPy array on the same memory. bfloat16 and fp8 use the dtypes of ml_dtypes.
    pub fn numpy<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        let array = module(py)?.call_method1(intern!(py, "asarray"), (self.data(py)?,))?;
        let dtype = self.0.dtype();
        Ok(if is_builtin(dtype) {
            array
        } else {
            array.call_method1(intern!(py, "view"), (dtype_to(py, dtype)?,))?
        })
    }

    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Object<'py>>,
        copy: Option<bool>,
    ) -> Result<Object<'py>> {
        // NumPy casts to a dtype that ndrs lacks itself, afterwards.
        match dtype
            .and_then(|dtype| dtype.extract::<DTypeArg>().ok())
            .filter(|dtype| dtype.0 != self.0.dtype())
        {
            Some(dtype) if copy == Some(false) => {
                raise!(PyValueError, "converting {} to {} needs a copy", self.0.dtype(), dtype.0)
            }
            Some(dtype) => PyTensor(self.0.astype(dtype.0)?).numpy(py),
            None if copy == Some(true) => PyTensor(self.0.copy()?).numpy(py),
            None => self.numpy(py),
        }
    }

    #[pyo3(signature = (ufunc, method, /, *inputs, **kwargs))]
    fn __array_ufunc__<'py>(
        &self,
        ufunc: Object<'py>,
        method: Object<'py>,
        inputs: Object<'py>,
        kwargs: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        ufunc
            .py()
            .import("ndrs._numpy")?
            .call_method1("array_ufunc", (&ufunc, method, inputs, kwargs))
    }

    #[pyo3(signature = (func, types, args, kwargs, /))]
    fn __array_function__<'py>(
        &self,
        func: Object<'py>,
        types: Object<'py>,
        args: Object<'py>,
        kwargs: Object<'py>,
    ) -> PyResult<Object<'py>> {
        func.py()
            .import("ndrs._numpy")?
            .call_method1("array_function", (&func, types, args, kwargs))
    }
}
