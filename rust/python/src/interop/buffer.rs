//! Python's buffer protocol.

use crate::args::Object;
use crate::error::{Result, raise};
use crate::numpy;
use crate::tensor::PyTensor;
use ndrs::{DType, Device, Kind, Order, Tensor};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;
use std::borrow::Cow;
use std::ffi::{CStr, CString, c_int, c_long};

pub fn is_buffer(object: &Object) -> bool {
    // SAFETY: a `Bound` is a live object, and proves that this thread holds the GIL.
    unsafe { ffi::PyObject_CheckBuffer(object.as_ptr()) != 0 }
}

/// The `struct` format. A number that has none appears as an unsigned integer, and a record as bytes.
fn struct_format(dtype: DType) -> Cow<'static, CStr> {
    let width = dtype.itemsize();
    if dtype.is_record() {
        return CString::new(format!("{width}s")).unwrap_or_default().into();
    }
    // NumPy's int64 is C's `long` where that is wide enough, and `long long` is another type to it.
    let long_is_wide = size_of::<c_long>() == 8;
    let kind = if numpy::is_builtin(dtype) { dtype.kind() } else { Kind::Unsigned };
    Cow::Borrowed(match (kind, width) {
        (Kind::Bool, _) => c"?",
        (Kind::Float, 2) => c"e",
        (Kind::Float, 4) => c"f",
        (Kind::Float, _) => c"d",
        (Kind::Complex, 8) => c"Zf",
        (Kind::Complex, _) => c"Zd",
        (Kind::Signed, 1) => c"b",
        (Kind::Signed, 2) => c"h",
        (Kind::Signed, 4) => c"i",
        (Kind::Signed, _) if long_is_wide => c"l",
        (Kind::Signed, _) => c"q",
        (_, 1) => c"B",
        (_, 2) => c"H",
        (_, 4) => c"I",
        _ if long_is_wide => c"L",
        _ => c"Q",
    })
}

/// What a consumer asks of a buffer.
#[derive(Clone, Copy)]
struct Request(c_int);

impl Request {
    fn wants(self, flag: c_int) -> bool {
        self.0 & flag == flag
    }

    fn is_met_by(self, tensor: &Tensor) -> bool {
        if self.wants(ffi::PyBUF_WRITABLE) && !tensor.is_writable() {
            return false;
        }
        let is_column_major = tensor.is_dense(Order::ColumnMajor);
        if self.wants(ffi::PyBUF_F_CONTIGUOUS) && !is_column_major {
            return false;
        }
        let needs_row_major = !self.wants(ffi::PyBUF_STRIDES)
            || self.wants(ffi::PyBUF_C_CONTIGUOUS)
            || self.wants(ffi::PyBUF_ANY_CONTIGUOUS) && !is_column_major;
        !needs_row_major || tensor.is_contiguous()
    }

    /// `pointer` if the consumer asked for this field, and otherwise null.
    fn field<T>(self, flag: c_int, pointer: *const T) -> *mut T {
        if self.wants(flag) { pointer.cast_mut() } else { std::ptr::null_mut() }
    }
}

/// Exposes a tensor through the buffer protocol. `Tensor` itself does not, because `torch.asarray`
/// would then read its bytes as float32.
#[pyclass(frozen, module = "ndrs")]
struct Exported {
    tensor: Tensor,
    address: usize,
    format: Cow<'static, CStr>,
}

#[pymethods]
impl Exported {
    unsafe fn __getbuffer__(
        this: Bound<Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> Result<()> {
        let Exported { tensor, address, format } = this.get();
        let request = Request(flags);
        if !request.is_met_by(tensor) {
            raise!(
                PyBufferError,
                "the tensor is not as writable or as contiguous as the consumer needs"
            );
        }
        let mut buffer = ffi::Py_buffer::new();
        buffer.buf = std::ptr::with_exposed_provenance_mut(*address);
        buffer.len = tensor.nbytes() as isize;
        buffer.itemsize = tensor.dtype().itemsize() as isize;
        buffer.readonly = (!tensor.is_writable()).into();
        buffer.ndim = if request.wants(ffi::PyBUF_ND) { tensor.ndim() as c_int } else { 1 };
        buffer.format = request.field(ffi::PyBUF_FORMAT, format.as_ptr());
        buffer.shape = request.field(ffi::PyBUF_ND, tensor.shape().as_ptr()).cast();
        buffer.strides = request.field(ffi::PyBUF_STRIDES, tensor.strides().as_ptr());
        buffer.obj = this.into_ptr();
        // SAFETY: Python passes a view to fill. The view refers to this frozen object, which keeps
        // the memory, format, shape and strides alive and in place. Extents fit an `isize`.
        unsafe { view.write(buffer) };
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
        // A null address, as an empty import has, would make NumPy allocate.
        let address = self.0.to_foreign()?.address.max(1);
        let format = struct_format(self.0.dtype());
        let exported = Exported { tensor: self.0.clone(), address, format };
        Ok(PyMemoryView::from(Bound::new(py, exported)?.as_any())?)
    }
}
