//! Tensors from Python's numbers, and nested sequences of them.

use crate::args::{Object, simple_scalar, weak_scalar};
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
    let writer = ScalarWriter::new(&shape, guess)?;
    let mut guessing = Guessing { writer, all_fit: true, promoted: None, is_past_int64: false };
    if !read_numbers(object, &shape, &mut guessing)? {
        return Ok(None);
    }
    let dtype = guessing.inferred_dtype();
    if guessing.all_fit && dtype == guess {
        return Ok(Some(guessing.writer.finish()?));
    }
    drop(guessing);
    write_all(object, &shape, dtype)
}

/// As [`from_numbers`], once the shape and the dtype are known.
fn write_all(object: &Object, shape: &[usize], dtype: DType) -> Result<Option<Tensor>> {
    let mut writer = ScalarWriter::new(shape, dtype)?;
    if !read_numbers(object, shape, &mut writer)? {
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
/// [`read_numbers`] checks that the other items agree.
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

/// Gives `sink` the numbers of nested sequences. Returns false on meeting anything but a Python number.
fn read_numbers(object: &Object, shape: &[usize], sink: &mut impl Sink) -> Result<bool> {
    let ragged = || raise!(PyValueError, "asarray: the nested sequences differ in length or depth");
    if !is_sequence(object) {
        let Some(number) = weak_scalar(object)? else { return Ok(false) };
        if !shape.is_empty() {
            return ragged();
        }
        sink.add(number)?;
        return Ok(true);
    }
    let Some((&extent, inner)) = shape.split_first() else { return ragged() };
    if object.len()? != extent {
        return ragged();
    }
    if inner.is_empty()
        && let Ok(list) = object.cast_exact::<PyList>()
    {
        return read_innermost_list(list, sink);
    }
    for item in object.try_iter()?.take(extent) {
        if !read_numbers(&item?, inner, sink)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// As [`read_numbers`], with no call for each of the commonest numbers.
fn read_innermost_list(list: &Bound<PyList>, sink: &mut impl Sink) -> Result<bool> {
    for item in list {
        if let Some(number) = simple_scalar(&item) {
            sink.add(number)?;
        } else if !read_numbers(&item, &[], sink)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Takes numbers in row-major order.
trait Sink {
    fn add(&mut self, number: Scalar) -> Result<()>;
}

impl Sink for ScalarWriter {
    #[inline(always)]
    fn add(&mut self, number: Scalar) -> Result<()> {
        Ok(self.push(number)?)
    }
}

/// Writes numbers as a dtype that was guessed, while it works out the one that NumPy would give them.
struct Guessing {
    writer: ScalarWriter,
    /// Whether the writer has taken every number.
    all_fit: bool,
    promoted: Option<DType>,
    is_past_int64: bool,
}

impl Guessing {
    fn inferred_dtype(&self) -> DType {
        match self.promoted {
            Some(DType::I64) if self.is_past_int64 => DType::U64,
            promoted => promoted.unwrap_or(DType::F64),
        }
    }
}

impl Sink for Guessing {
    #[inline(always)]
    fn add(&mut self, number: Scalar) -> Result<()> {
        self.promoted = Some(number.promote(self.promoted.unwrap_or(DType::Bool)));
        self.is_past_int64 |= matches!(number, Scalar::Int(int) if int > i64::MAX.into());
        self.all_fit = self.all_fit && self.writer.push(number).is_ok();
        Ok(())
    }
}
