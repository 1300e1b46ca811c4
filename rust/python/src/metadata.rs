//! A file's metadata as Python objects. NumPy's scalars and arrays carry the dtypes of its numbers.

use crate::args::{Object, scalar_object};
use crate::call::call_in;
use crate::error::{Result, raise};
use crate::numpy;
use ndrs::DType;
use ndrs::io::{Metadata, Numbers, Value};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyDict, PyList, PyString, PyTuple};

/// Lists that nest deeper than this are refused before they can use up the stack. No file holds them.
const MAX_DEPTH: usize = 64;

pub fn metadata_object<'py>(py: Python<'py>, metadata: &Metadata) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (key, value) in metadata {
        dict.set_item(key, value_object(py, value)?)?;
    }
    Ok(dict)
}

fn value_object<'py>(py: Python<'py>, value: &Value) -> PyResult<Object<'py>> {
    match value {
        Value::Text(text) => Ok(PyString::new(py, text).into_any()),
        Value::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        Value::Number { dtype: DType::Bool, value } => scalar_object(py, *value),
        Value::Number { dtype, value } => {
            numpy::dtype_to(py, *dtype)?.call_method1("type", (scalar_object(py, *value)?,))
        }
        Value::Numbers(numbers) => {
            let bytes = PyByteArray::new(py, numbers.as_bytes());
            call_in(py, "numpy", "frombuffer", (bytes, numpy::dtype_to(py, numbers.dtype())?))
        }
        Value::List(values) => {
            let list = PyList::empty(py);
            for value in values {
                list.append(value_object(py, value)?)?;
            }
            Ok(list.into_any())
        }
    }
}

pub fn metadata_from(object: &Object) -> Result<Metadata> {
    let Ok(dict) = object.cast::<PyDict>() else {
        raise!(PyTypeError, "save: metadata must be a dict of text to text, or to numbers in .gguf")
    };
    let mut metadata = Metadata::new();
    // Converting a value runs Python, which could change the dict, so its items are copied first.
    for item in dict.items() {
        let Ok((key, value)) = item.extract::<(String, Object)>() else {
            raise!(PyTypeError, "save: the keys of metadata must be text")
        };
        let value = value_from(&key, &value, 0)?;
        metadata.insert(key, value);
    }
    Ok(metadata)
}

fn value_from(key: &str, object: &Object, depth: usize) -> Result<Value> {
    if object.is_instance_of::<PyString>() {
        return Ok(Value::Text(object.extract()?));
    }
    if let Ok(bytes) = object.cast::<PyBytes>() {
        return Ok(Value::Bytes(bytes.as_bytes().into()));
    }
    if is_list_of_strings_or_arrays(object)? {
        if depth >= MAX_DEPTH {
            raise!(PyValueError, "save: the lists of the metadata {key:?} nest too deep");
        }
        let mut values = Vec::new();
        for element in object.try_iter()? {
            values.push(value_from(key, &element?, depth + 1)?);
        }
        return Ok(Value::List(values));
    }

    let array = call_in(object.py(), "ndrs._metadata", "typed_numbers", (key, object))?;
    let dtype = numpy::dtype_from(&array.getattr("dtype")?)?;
    let numbers = Numbers::from_bytes(dtype, array.call_method0("tobytes")?.extract()?)?;
    let is_scalar = array.getattr("ndim")?.extract::<usize>()? == 0;
    let first = numbers.iter().next();
    match first {
        Some(value) if is_scalar => Ok(Value::Number { dtype, value }),
        _ => Ok(Value::Numbers(numbers)),
    }
}

/// An empty list counts as one of strings.
fn is_list_of_strings_or_arrays(object: &Object) -> PyResult<bool> {
    let is_list =
        |object: &Object| object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>();
    if !is_list(object) {
        return Ok(false);
    }
    let Some(first) = object.try_iter()?.next().transpose()? else { return Ok(true) };
    let is_string = first.is_instance_of::<PyString>() || first.is_instance_of::<PyBytes>();
    Ok(is_string || is_list(&first) || numpy::is_array(&first)?)
}
