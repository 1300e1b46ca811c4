//! Tensors from Python's numbers, and nested sequences of them.

use crate::args::{Object, weak_scalar};
use crate::error::{Result, raise};
use crate::tensor::PyTensor;
use ndrs::{DType, MAX_RANK, Scalar, ScalarWriter, Tensor};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyRange, PyTuple};

pub fn is_sequence(object: &Object) -> bool {
    object.is_instance_of::<PyList>()
        || object.is_instance_of::<PyTuple>()
        || object.is_instance_of::<PyRange>()
}

/// A tensor of a number or of nested sequences of numbers. `None` if they hold anything else.
pub fn from_numbers(object: &Object, dtype: Option<DType>) -> Result<Option<Tensor>> {
    let (shape, first) = follow_first_items(object)?;
    if let Some(dtype) = dtype {
        return write_all(object, &shape, dtype);
    }

    // Most sequences have the dtype of their first number, and so are read only once.
    let guess = weak_scalar(&first)?.map_or(DType::F64, Scalar::default_dtype);
    let mut writer = ScalarWriter::new(&shape, guess)?;
    let mut inference = Inference::default();
    let mut all_fit = true;
    let are_numbers = for_each_number(object, &shape, &mut |number| {
        inference.add(number);
        all_fit = all_fit && writer.push(number).is_ok();
        Ok(())
    })?;
    if !are_numbers {
        return Ok(None);
    }
    if all_fit && inference.dtype() == guess {
        return Ok(Some(writer.finish()?));
    }
    drop(writer);
    write_all(object, &shape, inference.dtype())
}

/// As [`from_numbers`], once the shape and the dtype are known.
fn write_all(object: &Object, shape: &[usize], dtype: DType) -> Result<Option<Tensor>> {
    let mut writer = ScalarWriter::new(shape, dtype)?;
    if !for_each_number(object, shape, &mut |number| Ok(writer.push(number)?))? {
        return Ok(None);
    }
    Ok(Some(writer.finish()?))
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

/// The lengths along the first item at each depth, and the object where that path ends.
/// [`for_each_number`] checks that the other items agree.
fn follow_first_items<'py>(object: &Object<'py>) -> Result<(Vec<usize>, Object<'py>)> {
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
    Ok((shape, item))
}

fn ragged() -> Result<bool> {
    raise!(PyValueError, "asarray: the nested sequences differ in length or depth")
}

/// Calls `visit` on the numbers of nested sequences. Returns false on meeting anything but a Python
/// number.
#[inline(always)]
fn for_each_number(
    object: &Object,
    shape: &[usize],
    visit: &mut impl FnMut(Scalar) -> Result<()>,
) -> Result<bool> {
    match weak_scalar(object)? {
        Some(number) if shape.is_empty() => visit(number).map(|()| true),
        Some(_) => ragged(),
        None => for_each_item(object, shape, visit),
    }
}

/// As [`for_each_number`], for an object that is not a number itself.
fn for_each_item(
    object: &Object,
    shape: &[usize],
    visit: &mut impl FnMut(Scalar) -> Result<()>,
) -> Result<bool> {
    if !is_sequence(object) {
        return Ok(false);
    }
    let Some((&extent, inner)) = shape.split_first() else { return ragged() };
    if object.len()? != extent {
        return ragged();
    }
    for item in object.try_iter()?.take(extent) {
        if !for_each_number(&item?, inner, visit)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Works out the dtype that NumPy gives a list of numbers.
#[derive(Default)]
struct Inference {
    promoted: Option<DType>,
    is_past_int64: bool,
}

impl Inference {
    #[inline(always)]
    fn add(&mut self, number: Scalar) {
        self.promoted = Some(number.promote(self.promoted.unwrap_or(DType::Bool)));
        self.is_past_int64 |= matches!(number, Scalar::Int(int) if int > i64::MAX.into());
    }

    fn dtype(&self) -> DType {
        match self.promoted {
            Some(DType::I64) if self.is_past_int64 => DType::U64,
            promoted => promoted.unwrap_or(DType::F64),
        }
    }
}
