//! Users' ops on record dtypes.

use crate::args::{Object, scalar_object};
use crate::call::call;
use crate::dtype::DTypeArg;
use crate::error::{Result, raise};
use crate::gil::{ObjectHandle, call_python};
use crate::operand::Input;
use crate::tensor::PyTensor;
use ndrs::{Arg, Op, Tensor};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

fn call_op(function: &Object, args: &[Arg]) -> Result<Tensor> {
    let py = function.py();
    let mut operands = vec![];
    for &arg in args {
        operands.push(match arg {
            Arg::Tensor(tensor) => PyTensor(tensor.clone()).into_bound_py_any(py)?,
            Arg::Scalar(scalar) => scalar_object(py, scalar)?,
        });
    }
    let result = call(function, PyTuple::new(py, operands)?, None)?;
    Ok(result.extract::<Input>()?.clone())
}

/// Defines an elementwise op, such as "add", and its operator for a record dtype.
///
/// Whenever an operand of the op has that dtype, `function` is called with the operands and must
/// return a tensor.
///
/// ```pycon
/// >>> money = ndrs.dtype([("cents", ndrs.int64)])
/// >>> ndrs.register_op(money, "less", lambda a, b: a["cents"] < b["cents"])
/// >>> ndrs.asarray([(5,), (20,)], money) < ndrs.asarray([(10,)], money)
/// Tensor([ True, False], dtype=bool)
/// ```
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
    ndrs::register_op(dtype.0, op, move |args| call_python(|py| call_op(function.bind(py), args)))?;
    Ok(())
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, register_op);
    Ok(())
}
