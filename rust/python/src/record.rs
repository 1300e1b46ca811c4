//! Record dtypes: to and from NumPy's structured ones, and their ops.

use crate::args::{Object, scalar_object};
use crate::dtype::{DTypeArg, PyDType};
use crate::error::{Result, raise};
use crate::gil::{ObjectHandle, call_python};
use crate::numpy;
use crate::operand::Input;
use crate::tensor::PyTensor;
use ndrs::{Arg, DType, Field, Op};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

/// The record for a structured dtype that is `depth` levels inside another.
pub fn from_numpy(dtype: &Object, depth: usize) -> Result<DType> {
    if depth > ndrs::MAX_RANK {
        raise!(PyValueError, "dtype: the records nest too deeply");
    }
    let field = |name: String| {
        let entry = dtype.getattr("fields")?.get_item(&name)?;
        let (own, offset) = (entry.get_item(0)?, entry.get_item(1)?.extract()?);
        let (base, shape) = (own.getattr("base")?, own.getattr("shape")?.extract()?);
        let dtype = if base.getattr("names")?.is_none() {
            numpy::dtype_from(&base)
        } else {
            from_numpy(&base, depth + 1)
        }?;
        Ok(Field { name, dtype, shape, offset })
    };
    let fields = dtype.getattr("names")?.extract::<Vec<String>>()?.into_iter().map(field);
    Ok(DType::record_with(fields.collect::<Result<_>>()?, dtype.getattr("itemsize")?.extract()?)?)
}

/// A list of fields in which each record of ndrs's asks for its alignment, if its layout has one.
pub fn with_alignment(spec: Object<'_>, depth: usize) -> PyResult<Object<'_>> {
    let py = spec.py();
    if let Ok(&PyDType(dtype)) = spec.cast_exact::<PyDType>().map(Bound::get)
        && let Some(fields) = dtype.fields()
    {
        return to_numpy(py, fields, dtype.itemsize(), true).or(Ok(spec));
    }
    if depth > ndrs::MAX_RANK
        || !spec.is_instance_of::<PyList>() && !spec.is_instance_of::<PyTuple>()
    {
        return Ok(spec);
    }
    let items = spec.try_iter()?.map(|item| with_alignment(item?, depth + 1));
    spec.get_type().call1((items.collect::<PyResult<Vec<_>>>()?,))
}

pub fn to_numpy<'py>(
    py: Python<'py>,
    fields: &[Field],
    itemsize: usize,
    aligned: bool,
) -> PyResult<Object<'py>> {
    let format = |Field { dtype, shape, .. }: &Field| {
        let own = dtype.fields().map_or_else(
            || numpy::dtype_to(py, *dtype),
            |inner| to_numpy(py, inner, dtype.itemsize(), aligned),
        )?;
        Ok((own, PyTuple::new(py, shape)?))
    };
    let spec = PyDict::new(py);
    spec.set_item("names", fields.iter().map(|field| &field.name).collect::<Vec<_>>())?;
    spec.set_item("formats", fields.iter().map(format).collect::<PyResult<Vec<_>>>()?)?;
    spec.set_item("offsets", fields.iter().map(|field| field.offset).collect::<Vec<_>>())?;
    spec.set_item("itemsize", itemsize)?;
    numpy::module(py)?.call_method1("dtype", (spec, aligned))
}

/// Has `function` compute an elementwise op, such as "add", and its operator, whenever an operand is
/// of a record dtype. It is called with the operands, and returns a tensor.
#[pyfunction]
#[pyo3(signature = (dtype, op, function, /))]
fn register_op(dtype: DTypeArg, op: &str, function: &Object) -> Result<()> {
    let Some(&op) = Op::ALL.iter().find(|known| known.name() == op) else {
        raise!(PyValueError, "register_op: {op:?} is not an elementwise op");
    };
    if !function.is_callable() {
        raise!(PyTypeError, "register_op: the function cannot be called");
    }
    let function = ObjectHandle::new(function);
    Ok(ndrs::register_op(dtype.0, op, move |args| {
        call_python(|py| {
            let object = |arg: &Arg| match *arg {
                Arg::Tensor(tensor) => PyTensor(tensor.clone()).into_bound_py_any(py),
                Arg::Scalar(scalar) => scalar_object(py, scalar),
            };
            let args = PyTuple::new(py, args.iter().map(object).collect::<PyResult<Vec<_>>>()?)?;
            Ok(function.bind(py).call1(args)?.extract::<Input>()?.clone())
        })
    })?)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, register_op);
    Ok(())
}
