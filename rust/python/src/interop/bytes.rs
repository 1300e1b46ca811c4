//! Reading the bytes of a buffer as elements of any dtype.

use super::anchor::Anchor;
use crate::args::Object;
use crate::error::{Result, raise};
use crate::gil::ObjectHandle;
use crate::tensor::PyTensor;
use ndrs::{Access, DType, Device, Foreign, Tensor};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView};

/// A uint8 vector on the memory of a contiguous buffer or tensor.
pub fn import(object: &Object) -> Result<Tensor> {
    if let Ok(bytes) = object.cast_exact::<PyBytes>() {
        return import_bytes(bytes);
    }
    let view = match object.cast_exact::<PyTensor>() {
        Ok(tensor) => tensor.get().data(object.py())?,
        Err(_) => PyMemoryView::from(object)?,
    };
    let mut buffer = ffi::Py_buffer::new();
    // SAFETY: `view` is a live object, and `buffer` is a struct for the call to fill.
    if unsafe { ffi::PyObject_GetBuffer(view.as_ptr(), &mut buffer, ffi::PyBUF_SIMPLE) } < 0 {
        drop(PyErr::fetch(object.py()));
        raise!(PyValueError, "frombuffer: the buffer is not contiguous");
    }
    let bytes = Foreign {
        address: buffer.buf.expose_provenance(),
        dtype: DType::U8,
        shape: &[buffer.len as usize],
        strides: None,
        device: Device::Cpu,
        access: if buffer.readonly == 0 { Access::Writable } else { Access::ReadOnly },
    };
    // SAFETY: the call above filled `buffer`, which is released only here.
    unsafe { ffi::PyBuffer_Release(&mut buffer) };

    let Anchor { handle, origin } = Anchor::of_array(&view)?;
    let owner = || (handle, ObjectHandle::new(&view));
    // SAFETY: the memoryview, which no other code has, holds the exporter's buffer, and the anchor
    // keeps NumPy from resizing it. Not writing to it from two threads at once is the program's duty.
    Ok(unsafe { Tensor::from_foreign_in("frombuffer", bytes, origin, owner) }?)
}

/// As [`import`], for a `bytes`. It can neither move nor change, so it needs no memoryview or anchor.
fn import_bytes(object: &Bound<PyBytes>) -> Result<Tensor> {
    let content = object.as_bytes();
    let bytes = Foreign {
        address: content.as_ptr().expose_provenance(),
        dtype: DType::U8,
        shape: &[content.len()],
        strides: None,
        device: Device::Cpu,
        access: Access::ReadOnly,
    };
    // SAFETY: the owner holds the object, whose bytes are valid and unchanged for as long as it lives.
    Ok(unsafe { Tensor::from_foreign("frombuffer", bytes, || ObjectHandle::new(object)) }?)
}
