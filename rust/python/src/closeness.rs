//! `isclose` and `allclose`.

use crate::error::Result;
use crate::operand::Operand;
use crate::tensor::{PyTensor, wrap_value};
use ndrs::{DType, Tensor, Tolerance};
use pyo3::prelude::*;

/// Both operands as tensors. A Python number takes its dtype from the other, as it would in an op.
fn to_tensors(a: &Operand, b: &Operand) -> Result<[Tensor; 2]> {
    let like = match (a, b) {
        (Operand::Array(tensor), _) | (_, Operand::Array(tensor)) => Tensor::clone(tensor),
        _ => Tensor::zeros(&[], DType::F64)?,
    };
    Ok([a.to_tensor_like(&like)?, b.to_tensor_like(&like)?])
}

/// Whether each element of `a` is within a tolerance of its counterpart in `b`.
///
/// The test is `abs(a - b) <= atol + rtol * abs(b)`, so `b` is the reference. An infinity is close
/// only to itself, and a NaN to nothing unless `equal_nan=True`.
#[pyfunction]
#[pyo3(signature = (a, b, rtol=1e-5, atol=1e-8, equal_nan=false))]
fn isclose(a: Operand, b: Operand, rtol: f64, atol: f64, equal_nan: bool) -> Result<PyTensor> {
    let [a, b] = to_tensors(&a, &b)?;
    wrap_value(a.isclose(&b, Tolerance { relative: rtol, absolute: atol, equal_nan }))
}

/// Whether every element of `a` is within a tolerance of its counterpart in `b`. See `isclose`.
#[pyfunction]
#[pyo3(signature = (a, b, rtol=1e-5, atol=1e-8, equal_nan=false))]
fn allclose(a: Operand, b: Operand, rtol: f64, atol: f64, equal_nan: bool) -> Result<bool> {
    let [a, b] = to_tensors(&a, &b)?;
    Ok(a.allclose(&b, Tolerance { relative: rtol, absolute: atol, equal_nan })?)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, isclose, allclose);
    Ok(())
}
