//! Tensors from Python's own objects, and sharing memory with other libraries in both directions.

mod anchor;
mod buffer;
pub mod bytes;
mod cuda_array;
mod dispatch;
pub mod dlpack;
pub mod ndarray;
mod pillow;
mod sequence;
mod torch;

use crate::args::{CopyMode, Object, type_name, weak_scalar};
use crate::call::call_method;
use crate::error::{Raised, Result, raise};
use crate::numpy;
use crate::tensor::PyTensor;
use ndrs::{DType, Device, Tensor};
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;
use sequence::is_sequence;

fn has_array_protocol(object: &Object) -> PyResult<bool> {
    let py = object.py();
    let class = object.get_type();
    Ok(class.hasattr(intern!(py, "__array__"))?
        || class.hasattr(intern!(py, "__array_interface__"))?)
}

/// Whether `object` is of a kind that `asarray` takes, other than a number.
pub fn is_array_like(object: &Object) -> PyResult<bool> {
    Ok(is_sequence(object)
        || buffer::is_buffer(object)
        || dlpack::is_producer(object)?
        || has_array_protocol(object)?)
}

/// Whether `object` is a sequence or a NumPy scalar. Such numbers belong to no device, so they may
/// be moved to that of the other operands.
pub fn is_host_literal(object: &Object) -> PyResult<bool> {
    Ok(is_sequence(object) || numpy::is_scalar(object)?)
}

/// The result of [`convert`].
pub struct Converted {
    pub tensor: Tensor,
    /// Whether the tensor was built from Python's numbers, and so shares its memory with nothing.
    pub is_fresh: bool,
}

/// The tensor for `object`. Only Python's numbers are made as `dtype`; an array keeps its own.
pub fn convert(object: &Object, dtype: Option<DType>, copy: CopyMode) -> Result<Converted> {
    if let Ok(tensor) = object.cast_exact::<PyTensor>() {
        return Ok(Converted { tensor: tensor.get().0.clone(), is_fresh: false });
    }
    if is_sequence(object) || weak_scalar(object)?.is_some() {
        if copy == CopyMode::Never {
            let name = type_name(object);
            raise!(PyValueError, "asarray: a {name} cannot be converted without a copy");
        }
        return Ok(Converted { tensor: build(object, dtype)?, is_fresh: true });
    }
    Ok(Converted { tensor: import(object, copy)?, is_fresh: false })
}

/// A new tensor from a number or nested sequences. NumPy reads records, sequences of arrays, and
/// strings that are to become numbers.
fn build(object: &Object, dtype: Option<DType>) -> Result<Tensor> {
    if let Some(record) = dtype.filter(|dtype| dtype.is_record()) {
        return build_in_numpy(object, record);
    }
    if let Some(tensor) = sequence::from_numbers(object, dtype)? {
        return Ok(tensor);
    }
    let items = sequence::with_arrays(object, 0)?;
    match (ndarray::import(&items, CopyMode::IfNeeded), dtype) {
        (Err(Raised(error)), Some(dtype)) if error.is_instance_of::<PyTypeError>(object.py()) => {
            build_in_numpy(&items, dtype)
        }
        (imported, _) => imported,
    }
}

/// `numpy.array(object, dtype)` as a tensor.
fn build_in_numpy(object: &Object, dtype: DType) -> Result<Tensor> {
    let py = object.py();
    let array =
        call_method(numpy::module(py)?, "array", (object, numpy::dtype_to(py, dtype)?), None)?;
    ndarray::import(&array, CopyMode::IfNeeded)
}

/// A tensor on the memory of another library's array, by the first protocol that the array has.
fn import(object: &Object, copy: CopyMode) -> Result<Tensor> {
    if numpy::is_array(object)? {
        ndarray::import(object, copy)
    } else if dlpack::is_producer(object)? {
        dlpack::import(object, copy)
    } else if cuda_array::has_interface(object)? {
        cuda_array::import(object)
    } else if buffer::is_buffer(object) {
        ndarray::import(PyMemoryView::from(object)?.as_any(), copy)
    } else if has_array_protocol(object)? || object.hasattr("__array_interface__")? {
        ndarray::import(object, copy)
    } else {
        raise!(PyTypeError, "asarray: cannot make a tensor from {}", type_name(object))
    }
}

/// `object` as a tensor, on its own memory where it has any. Python's numbers are made as `dtype`.
pub fn to_tensor(object: &Object, dtype: Option<DType>) -> Result<Tensor> {
    Ok(convert(object, dtype, CopyMode::IfNeeded)?.tensor)
}

/// As [`to_tensor`], but a Python number or a [host literal](is_host_literal) goes to `device`.
pub fn to_tensor_on(object: &Object, dtype: Option<DType>, device: Device) -> Result<Tensor> {
    let Converted { tensor, is_fresh } = convert(object, dtype, CopyMode::IfNeeded)?;
    if tensor.device() != device && (is_fresh || is_host_literal(object)?) {
        return Ok(tensor.to(device)?);
    }
    Ok(tensor)
}
