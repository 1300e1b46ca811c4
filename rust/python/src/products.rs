//! Products of matrices and vectors.

use crate::args::{Ints, Object, Out, copied_out, count};
use crate::error::Result;
use crate::operand::Input;
use crate::tensor::{PyTensor, wrap, wrap_value};
use pyo3::prelude::*;

/// The matrix product, `x1 @ x2`.
///
/// The matrices are the last two axes, and the leading axes broadcast. A vector counts as a row in
/// `x1` and as a column in `x2`. float16 and bfloat16 accumulate in float32, and integers wrap.
#[pyfunction]
#[pyo3(signature = (x1, x2, /, *, out=None))]
fn matmul<'py>(
    py: Python<'py>,
    x1: Input,
    x2: Input,
    out: Out<'py>,
) -> Result<Bound<'py, PyTensor>> {
    copied_out(py, "matmul", x1.matmul(&x2), out)
}

/// The dot product of the vectors along an axis: the sum of `conj(x1) * x2`. Other axes broadcast.
#[pyfunction]
#[pyo3(signature = (x1, x2, /, *, axis=-1), text_signature = "(x1, x2, /, *, axis=-1)")]
fn vecdot(x1: Input, x2: Input, axis: isize) -> Result<PyTensor> {
    wrap_value(x1.vecdot(&x2, axis))
}

/// Multiplies two tensors and sums over pairs of their axes.
///
/// An integer `axes` pairs that many last axes of `x1` with the first axes of `x2`. Two lists name
/// the axes of each. The result has the other axes of `x1`, and then those of `x2`.
///
/// ```pycon
/// >>> ndrs.tensordot(ndrs.ones((2, 3, 4)), ndrs.ones((5, 3)), axes=([1], [1])).shape
/// (2, 4, 5)
/// ```
#[pyfunction]
#[pyo3(signature = (x1, x2, /, axes=None), text_signature = "(x1, x2, /, axes=2)")]
fn tensordot(x1: Input, x2: Input, axes: Option<Object>) -> Result<PyTensor> {
    let summed = match axes {
        Some(lists) if lists.len().is_ok() => {
            let [Ints(x1_axes), Ints(x2_axes)] = lists.extract()?;
            return wrap(x1.tensordot(&x2, &x1_axes, &x2_axes));
        }
        Some(number) => count("tensordot", number.extract()?)?,
        None => 2,
    };
    // Any count past the greatest rank is refused, so the lists need be no longer than this.
    let summed = summed.min(ndrs::MAX_RANK + 1) as isize;
    let last_axes: Vec<isize> = (-summed..0).collect();
    let first_axes: Vec<isize> = (0..summed).collect();
    wrap(x1.tensordot(&x2, &last_axes, &first_axes))
}

/// NumPy's dot product: the inner product of two vectors, or the product of two matrices.
///
/// At any rank, it sums over the last axis of `a` and the last but one of `b`, or its only axis.
/// The result has the other axes of `a`, and then those of `b`: unlike in `matmul`, they do not
/// broadcast. A number just multiplies the other operand. Nothing is conjugated.
///
/// ```pycon
/// >>> ndrs.dot([1, 2, 3], [1, 0, 10]).item()
/// 31
/// >>> ndrs.dot(ndrs.ones((2, 3, 4)), ndrs.ones((5, 4, 6))).shape
/// (2, 3, 5, 6)
/// ```
#[pyfunction]
#[pyo3(signature = (a, b, out=None))]
fn dot<'py>(py: Python<'py>, a: Input, b: Input, out: Out<'py>) -> Result<Bound<'py, PyTensor>> {
    copied_out(py, "dot", a.dot(&b), out)
}

/// Sums the products over the last axes of `a` and `b`. For two matrices, that is `a @ b.T`.
///
/// The result has the other axes of `a`, and then those of `b`. Nothing is conjugated.
#[pyfunction]
#[pyo3(signature = (a, b, /))]
fn inner(a: Input, b: Input) -> Result<PyTensor> {
    wrap_value(a.inner(&b))
}

/// The matrix of each element of `a` times each element of `b`. Both are flattened first.
///
/// ```pycon
/// >>> ndrs.outer([1, 2], [1, 10, 100]).tolist()
/// [[1, 10, 100], [2, 20, 200]]
/// ```
#[pyfunction]
#[pyo3(signature = (a, b, out=None))]
fn outer<'py>(py: Python<'py>, a: Input, b: Input, out: Out<'py>) -> Result<Bound<'py, PyTensor>> {
    copied_out(py, "outer", a.outer(&b), out)
}

/// The sum of `conj(a) * b` over all the elements. Both are flattened first, and have one size.
#[pyfunction]
#[pyo3(signature = (a, b, /))]
fn vdot(a: Input, b: Input) -> Result<PyTensor> {
    wrap_value(a.vdot(&b))
}

#[pymethods]
impl PyTensor {
    /// The dot product with `other`. See `ndrs.dot`.
    #[pyo3(signature = (other, /, out=None))]
    fn dot<'py>(
        this: Bound<'py, Self>,
        other: Input,
        out: Out<'py>,
    ) -> Result<Bound<'py, PyTensor>> {
        dot(this.py(), Input::Tensor(this), other, out)
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, matmul, vecdot, tensordot, dot, inner, outer, vdot);
    Ok(())
}
