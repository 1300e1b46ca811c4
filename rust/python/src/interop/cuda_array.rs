//! The CUDA array interface, which CuPy and Numba use.

use super::torch;
use crate::args::{Ints, Object, Shape};
use crate::dtype::DTypeArg;
use crate::error::{Result, raise};
use crate::gil::ObjectHandle;
use crate::numpy;
use crate::tensor::PyTensor;
use ndrs::{Access, Device, Foreign, Origin, Tensor, cuda};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

const INTERFACE: &str = "__cuda_array_interface__";
/// The interface's number for the legacy default stream.
const DEFAULT_STREAM: usize = 1;

pub fn has_interface(object: &Object) -> PyResult<bool> {
    object.hasattr(INTERFACE)
}

/// A tensor on the memory of an object with the CUDA array interface.
pub fn import(object: &Object) -> Result<Tensor> {
    let fields = object.getattr(INTERFACE)?;
    let optional = |key: &str| fields.call_method1("get", (key,));
    let is_masked = !optional("mask")?.is_none();
    let typestr = fields.get_item("typestr")?;
    if is_masked || typestr.extract::<&str>()?.starts_with('>') {
        raise!(PyTypeError, "asarray: masked and big-endian CUDA arrays are not supported");
    }
    let (address, is_read_only): (usize, bool) = fields.get_item("data")?.extract()?;
    let Shape(shape) = fields.get_item("shape")?.extract()?;
    let strides: Option<Ints> = optional("strides")?.extract()?;
    // An empty array may have a null address, which is on no device.
    let ordinal = if address == 0 { cuda::current_device() } else { cuda::device_at(address)? };
    let array = Foreign {
        address,
        dtype: typestr.extract::<DTypeArg>()?.0,
        shape: &shape,
        strides: strides.as_ref().map(|strides| strides.0.as_slice()),
        device: Device::Cuda(ordinal),
        access: if is_read_only { Access::ReadOnly } else { Access::Writable },
    };
    if let Some(stream) = optional("stream")?.extract()? {
        // SAFETY: the interface requires the producer to name a stream that is alive.
        unsafe { cuda::Stream::current(ordinal)?.wait_foreign(stream) }?;
    }
    let owner = || ObjectHandle::new(object);
    // SAFETY: the interface requires the memory to live as long as the object, which the tensor
    // holds; and the current stream has waited for the producer's.
    Ok(unsafe { Tensor::from_foreign_in("asarray", array, Origin::Unknown, owner) }?)
}

#[pymethods]
impl PyTensor {
    /// Version 3 of the CUDA array interface. Only a CUDA tensor of one of NumPy's dtypes has it.
    ///
    /// A misaligned tensor, such as a field of a packed record, raises BufferError.
    #[getter]
    fn __cuda_array_interface__<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyDict>> {
        let tensor = &self.0;
        let dtype = tensor.dtype();
        let ordinal = match tensor.device() {
            Device::Cuda(ordinal) if numpy::is_builtin(dtype) => ordinal,
            device => raise!(PyAttributeError, "a {dtype} tensor on {device} has no {INTERFACE}"),
        };
        // The interface has no owner, so nothing could keep a copy alive.
        if !tensor.is_aligned()? {
            raise!(
                PyBufferError,
                "{INTERFACE}: the tensor is not aligned, so a GPU's kernels would fault on it; pass its copy()"
            );
        }
        torch::watch_for_captures(py)?;
        let address = tensor.to_foreign()?.address;
        let address = if tensor.size() == 0 { 0 } else { address };
        let is_read_only = !tensor.is_writable();
        let strides =
            if tensor.is_contiguous() { None } else { Some(PyTuple::new(py, tensor.strides())?) };
        // Consumers may ignore the stream, so it is the default one, which most of them use.
        // SAFETY: the default stream is always alive.
        unsafe { cuda::Stream::current(ordinal)?.signal_foreign(DEFAULT_STREAM) }?;

        let fields = PyDict::new(py);
        fields.set_item("version", 3)?;
        fields.set_item("shape", self.shape(py)?)?;
        fields.set_item("typestr", numpy::typestr(dtype))?;
        fields.set_item("data", (address, is_read_only))?;
        fields.set_item("strides", strides)?;
        fields.set_item("stream", DEFAULT_STREAM)?;
        Ok(fields)
    }
}
