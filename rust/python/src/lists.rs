//! A tensor's values as nested lists.

use crate::args::{Object, scalar_object};
use crate::error::Result;
use crate::tensor::PyTensor;
use ndrs::{DType, Device, Element, Scalar, Tensor};
use pyo3::prelude::*;
use pyo3::types::PyList;

/// A scalar that converts to a Python number.
struct Number(Scalar);

impl<'py> IntoPyObject<'py> for Number {
    type Target = PyAny;
    type Output = Object<'py>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Object<'py>> {
        scalar_object(py, self.0)
    }
}

/// One list for each of the `outer` axes, nested, around the rows that `next_row` makes.
fn nest<'py>(
    py: Python<'py>,
    outer: &[usize],
    next_row: &mut dyn FnMut() -> PyResult<Bound<'py, PyList>>,
) -> PyResult<Bound<'py, PyList>> {
    let Some((&extent, inner)) = outer.split_first() else { return next_row() };
    let list = PyList::empty(py);
    for _ in 0..extent {
        list.append(nest(py, inner, next_row)?)?;
    }
    Ok(list)
}

/// The row-major `values` of a shape that has an axis, each as the Python object for `convert` of it.
fn nested_lists<'py, T: Copy, N: IntoPyObject<'py>>(
    py: Python<'py>,
    shape: &[usize],
    mut values: &[T],
    convert: impl Fn(T) -> N,
) -> Result<Object<'py>> {
    let (&columns, outer) = shape.split_last().expect("the shape has an axis");
    let mut next_row = || {
        let row = values.split_off(..columns).expect("there is a value for each element");
        PyList::new(py, row.iter().map(|&value| convert(value)))
    };
    Ok(nest(py, outer, &mut next_row)?.into_any())
}

/// The values of a tensor of `T` that has an axis.
fn lists_of<'py, T: Element + IntoPyObject<'py>>(
    py: Python<'py>,
    tensor: &Tensor,
) -> Result<Object<'py>> {
    nested_lists(py, tensor.shape(), &tensor.to_vec::<T>()?, |value| value)
}

#[pymethods]
impl PyTensor {
    /// The values as nested lists of Python numbers.
    pub fn tolist<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        let tensor = &self.0;
        match tensor.dtype() {
            DType::Record(_) => {
                // NumPy takes no claim, so it reads a copy that no other thread can write.
                let array = PyTensor(tensor.copy()?.to(Device::Cpu)?).numpy(py)?;
                Ok(array.call_method0("tolist")?)
            }
            _ if tensor.ndim() == 0 => Ok(scalar_object(py, tensor.item()?)?),
            DType::Bool => lists_of::<bool>(py, tensor),
            DType::I8 => lists_of::<i8>(py, tensor),
            DType::I16 => lists_of::<i16>(py, tensor),
            DType::I32 => lists_of::<i32>(py, tensor),
            DType::I64 => lists_of::<i64>(py, tensor),
            DType::U8 => lists_of::<u8>(py, tensor),
            DType::U16 => lists_of::<u16>(py, tensor),
            DType::U32 => lists_of::<u32>(py, tensor),
            DType::U64 => lists_of::<u64>(py, tensor),
            DType::F32 => lists_of::<f32>(py, tensor),
            DType::F64 => lists_of::<f64>(py, tensor),
            _ => nested_lists(py, tensor.shape(), &tensor.to_scalars()?, Number),
        }
    }
}
