//! Tensors from Python's numbers, and nested sequences of them.

use crate::args::{Object, weak_scalar};
use crate::error::{Result, raise};
use crate::tensor::PyTensor;
use ndrs::{DType, MAX_RANK, Scalar, Tensor};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyRange, PyTuple};

pub fn is_sequence(object: &Object) -> bool {
    object.is_instance_of::<PyList>()
        || object.is_instance_of::<PyTuple>()
        || object.is_instance_of::<PyRange>()
}

/// A tensor of a number or of nested sequences of numbers. `None` if they hold anything else.
pub fn from_numbers(object: &Object, dtype: Option<DType>) -> Result<Option<Tensor>> {
    let shape = shape_of(object)?;
    let size = shape.iter().copied().fold(1, usize::saturating_mul);
    let mut values = vec![];
    if values.try_reserve_exact(size).is_err() {
        raise!(PyMemoryError, "asarray: cannot allocate for shape {shape:?}");
    }
    if !flatten(object, &shape, &mut values)? {
        return Ok(None);
    }
    let dtype = dtype.unwrap_or_else(|| infer_dtype(&values));
    Ok(Some(Tensor::from_scalars(&values, &shape, dtype)?))
}

/// Nested sequences with NumPy's arrays in place of their tensors, for NumPy to read. It cannot read
/// a bfloat16 or fp8 tensor of rank 0 there. `object` is inside `depth` sequences.
pub fn with_arrays<'py>(object: &Object<'py>, depth: usize) -> Result<Object<'py>> {
    if let Ok(tensor) = object.cast_exact::<PyTensor>() {
        return tensor.get().numpy(object.py());
    }
    if !is_sequence(object) || object.is_instance_of::<PyRange>() {
        return Ok(object.clone());
    }
    if depth == MAX_RANK {
        raise!(PyValueError, "asarray: the sequences nest deeper than the limit of {MAX_RANK}");
    }
    let list = PyList::empty(object.py());
    for item in object.try_iter()? {
        list.append(with_arrays(&item?, depth + 1)?)?;
    }
    Ok(list.into_any())
}

/// The lengths along the first item at each depth. [`flatten`] checks that the other items agree.
fn shape_of(object: &Object) -> Result<Vec<usize>> {
    let mut shape = vec![];
    let mut item = object.clone();
    while is_sequence(&item) {
        if shape.len() == MAX_RANK {
            raise!(PyValueError, "asarray: the sequences nest deeper than the limit of {MAX_RANK}");
        }
        shape.push(item.len()?);
        let Ok(first) = item.get_item(0) else { break };
        item = first;
    }
    Ok(shape)
}

/// Appends the numbers of nested sequences. Returns false on meeting anything but a Python number.
fn flatten(object: &Object, shape: &[usize], values: &mut Vec<Scalar>) -> Result<bool> {
    let ragged = || raise!(PyValueError, "asarray: the nested sequences differ in length or depth");
    if !is_sequence(object) {
        let Some(scalar) = weak_scalar(object)? else { return Ok(false) };
        if !shape.is_empty() {
            return ragged();
        }
        values.push(scalar);
        return Ok(true);
    }
    let Some((&extent, inner)) = shape.split_first() else { return ragged() };
    if object.len()? != extent {
        return ragged();
    }
    for item in object.try_iter()?.take(extent) {
        if !flatten(&item?, inner, values)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The dtype that NumPy gives a list of these numbers.
fn infer_dtype(values: &[Scalar]) -> DType {
    if values.is_empty() {
        return DType::F64;
    }
    let promoted = values.iter().fold(DType::Bool, |dtype, value| value.promote(dtype));
    let is_past_int64 =
        |value: &Scalar| matches!(*value, Scalar::Int(int) if int > i64::MAX.into());
    if promoted == DType::I64 && values.iter().any(is_past_int64) { DType::U64 } else { promoted }
}
