//! Tensors from Python's own objects, and from other libraries'.

use crate::args::{Object, type_name, weak_scalar};
use crate::error::{Result, raise};
use crate::tensor::PyTensor;
use crate::{dlpack, numpy};
use ndrs::{DType, MAX_RANK, Scalar, Tensor};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyMemoryView, PyRange, PyTuple};
use pyo3::{ffi, intern};

fn is_sequence(object: &Object) -> bool {
    object.is_instance_of::<PyList>()
        || object.is_instance_of::<PyTuple>()
        || object.is_instance_of::<PyRange>()
}

fn is_buffer(object: &Object) -> bool {
    // SAFETY: the object is alive, and the thread is attached.
    unsafe { ffi::PyObject_CheckBuffer(object.as_ptr()) != 0 }
}

fn has_array_protocol(object: &Object) -> PyResult<bool> {
    let py = object.py();
    Ok(object.get_type().hasattr(intern!(py, "__array__"))?
        || object.get_type().hasattr(intern!(py, "__array_interface__"))?)
}

/// Whether `object` is of a kind that `asarray` takes, other than a number.
pub fn is_array_like(object: &Object) -> PyResult<bool> {
    Ok(is_sequence(object)
        || is_buffer(object)
        || dlpack::is_producer(object)?
        || has_array_protocol(object)?)
}

/// Appends the numbers of nested sequences. Returns false on meeting anything but a Python number.
fn flatten(object: &Object, shape: &[usize], values: &mut Vec<Scalar>) -> Result<bool> {
    let ragged = || raise!(PyValueError, "asarray: the nested sequences differ in length or depth");
    match (shape.split_first(), is_sequence(object)) {
        (Some((&extent, inner)), true) if object.len()? == extent => {
            for item in object.try_iter()?.take(extent) {
                if !flatten(&item?, inner, values)? {
                    return Ok(false);
                }
            }
            Ok(true)
        }
        (_, true) => ragged(),
        (first, false) => match weak_scalar(object)? {
            Some(_) if first.is_some() => ragged(),
            scalar => Ok(scalar.map(|scalar| values.push(scalar)).is_some()),
        },
    }
}

/// A number or nested sequences of numbers. `None` if they hold anything else.
fn from_python(object: &Object, dtype: Option<DType>) -> Result<Option<Tensor>> {
    let (mut shape, mut first) = (vec![], Some(object.clone()));
    while let Some(sequence) = first.take_if(|first| is_sequence(first)) {
        if shape.len() == MAX_RANK {
            raise!(PyValueError, "asarray: the sequences nest deeper than the limit of {MAX_RANK}");
        }
        shape.push(sequence.len()?);
        first = sequence.get_item(0).ok();
    }
    let mut values = vec![];
    if values
        .try_reserve_exact(shape.iter().fold(1, |size, &extent| extent.saturating_mul(size)))
        .is_err()
    {
        raise!(PyMemoryError, "asarray: cannot allocate for shape {shape:?}");
    }
    if !flatten(object, &shape, &mut values)? {
        return Ok(None);
    }
    let dtype = dtype.unwrap_or_else(|| {
        let promoted = values.iter().fold(DType::Bool, |dtype, value| value.promote(dtype));
        match promoted {
            _ if values.is_empty() => DType::F64,
            DType::I64
                if values.iter().any(
                    |value| matches!(*value, Scalar::Int(value) if value > i64::MAX.into()),
                ) =>
            {
                DType::U64
            }
            _ => promoted,
        }
    });
    Ok(Some(Tensor::from_scalars(&values, &shape, dtype)?))
}

/// The tensor for `object`, and whether it is a new copy. Python's numbers are made as `dtype`.
pub fn convert(object: &Object, dtype: Option<DType>, may_copy: bool) -> Result<(Tensor, bool)> {
    if let Ok(tensor) = object.cast_exact::<PyTensor>() {
        return Ok((tensor.get().0.clone(), false));
    }
    if is_sequence(object) || weak_scalar(object)?.is_some() {
        if !may_copy {
            raise!(
                PyValueError,
                "asarray: a {} cannot be converted without a copy",
                type_name(object)
            );
        }
        if let Some(record) = dtype.filter(|dtype| dtype.is_record()) {
            let py = object.py();
            return Ok((
                numpy::import(
                    &numpy::module(py)?
                        .call_method1("array", (object, numpy::dtype_to(py, record)?))?,
                    true,
                )?,
                true,
            ));
        }
        return Ok((
            from_python(object, dtype)?.map_or_else(|| numpy::import(object, true), Ok)?,
            true,
        ));
    }
    let tensor = match () {
        _ if numpy::is_array(object)? => numpy::import(object, may_copy),
        _ if dlpack::is_producer(object)? => dlpack::import(object, may_copy),
        _ if crate::cuda::has_interface(object)? => crate::cuda::import(object),
        _ if is_buffer(object) => numpy::import(PyMemoryView::from(object)?.as_any(), may_copy),
        _ if has_array_protocol(object)? || object.hasattr("__array_interface__")? => {
            numpy::import(object, may_copy)
        }
        _ => raise!(PyTypeError, "asarray: cannot make a tensor from {}", type_name(object)),
    };
    Ok((tensor?, false))
}

/// Whether `object` is numbers that are on no device yet: a sequence, or a NumPy scalar.
pub fn is_host_literal(object: &Object) -> PyResult<bool> {
    Ok(is_sequence(object)
        || numpy::is_array(object)?
            && object.is_instance(&numpy::module(object.py())?.getattr("generic")?)?)
}

/// As [`to_tensor`], but numbers that are on no device yet go to `device`.
pub fn to_tensor_on(object: &Object, dtype: Option<DType>, device: ndrs::Device) -> Result<Tensor> {
    let tensor = to_tensor(object, dtype)?;
    Ok(if tensor.device() != device && is_host_literal(object)? {
        tensor.to(device)?
    } else {
        tensor
    })
}

/// `object` as a tensor, on its own memory where it has any. Python's numbers are made as `dtype`.
pub fn to_tensor(object: &Object, dtype: Option<DType>) -> Result<Tensor> {
    Ok(convert(object, dtype, true)?.0)
}
