//! Functions and methods that rearrange axes.

use crate::args::{CopyMode, Ints, OrderArg, ROW_MAJOR, Shape, axes};
use crate::dtype::{DTypeArg, dtype_or};
use crate::error::{Result, raise};
use crate::operand::Input;
use crate::tensor::{PyTensor, wrap};
use ndrs::{Order, Tensor};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// The same elements in another shape. One length may be -1, and is then worked out.
///
/// The result is a view where the strides allow. `copy=True` always copies, and `copy=False` raises
/// ValueError where a copy would be needed. With `order="F"`, the elements are read and placed with
/// the first axis changing fastest.
#[pyfunction]
#[pyo3(signature = (x, /, shape, order=ROW_MAJOR, *, copy=None))]
#[pyo3(text_signature = "(x, /, shape, order='C', *, copy=None)")]
fn reshape(x: Input, mut shape: Ints, order: OrderArg, copy: Option<bool>) -> Result<PyTensor> {
    if order.0 == Order::RowMajor {
        return wrap(reshape_row_major(&x, &shape.0, copy.into()));
    }
    shape.0.reverse();
    wrap(Ok(reshape_row_major(&x.t(), &shape.0, copy.into())?.t()))
}

#[inline]
fn reshape_row_major(x: &Tensor, shape: &[isize], copy: CopyMode) -> ndrs::Result<Tensor> {
    match copy {
        CopyMode::IfNeeded => x.reshape(shape),
        CopyMode::Always => x.copy()?.reshape(shape),
        CopyMode::Never => x.reshape_no_copy(shape),
    }
}

/// A view with the axes in the given order: axis `i` of the result is axis `axes[i]` of `x`.
///
/// ```pycon
/// >>> ndrs.permute_dims(ndrs.zeros((8, 32, 24, 3)), (0, 3, 1, 2)).shape
/// (8, 3, 32, 24)
/// ```
#[pyfunction]
#[pyo3(signature = (x, /, axes))]
fn permute_dims(x: Input, axes: Ints) -> Result<PyTensor> {
    wrap(x.permute(&axes.0))
}

/// A view with the last two axes exchanged.
#[pyfunction]
#[pyo3(signature = (x, /))]
fn matrix_transpose(x: Input) -> Result<PyTensor> {
    if x.ndim() < 2 {
        raise!(PyValueError, "matrix_transpose: a tensor of rank {} is not a matrix", x.ndim());
    }
    wrap(x.swap_axes(-1, -2))
}

/// A read-only view of `x` in a larger shape, repeated along new leading axes and axes of length 1.
#[pyfunction]
#[pyo3(signature = (x, /, shape))]
fn broadcast_to(x: Input, shape: Shape) -> Result<PyTensor> {
    wrap(x.broadcast_to(&shape.0))
}

/// A view with new axes of length 1. `axis` gives their positions in the result.
///
/// ```pycon
/// >>> ndrs.expand_dims(ndrs.zeros((2, 3)), (0, -1)).shape
/// (1, 2, 3, 1)
/// ```
#[pyfunction]
#[pyo3(signature = (x, /, axis=None), text_signature = "(x, /, axis=0)")]
fn expand_dims(x: Input, axis: Option<Ints>) -> Result<PyTensor> {
    wrap(x.expand_dims(axes(&axis).unwrap_or(&[0])))
}

/// A view without the axes in `axis`, which must have length 1. By default all such axes go.
#[pyfunction]
#[pyo3(signature = (x, /, axis=None))]
fn squeeze(x: Input, axis: Option<Ints>) -> Result<PyTensor> {
    wrap(x.squeeze(axes(&axis)))
}

/// A view with any shape and strides. The strides and `offset` are in bytes.
///
/// The view starts `offset` bytes after the first element of `x`, and must lie inside the memory
/// that `x` is a view of. It is read-only if it overlaps itself.
///
/// ```pycon
/// >>> ndrs.as_strided(ndrs.arange(4), shape=(3, 2), strides=(8, 8)).tolist()
/// [[0, 1], [1, 2], [2, 3]]
/// ```
#[pyfunction]
#[pyo3(signature = (x, /, shape, strides, *, offset=0))]
fn as_strided(x: Input, shape: Shape, strides: Ints, offset: isize) -> Result<PyTensor> {
    wrap(x.as_strided(&shape.0, &strides.0, offset))
}

/// Whether the address ranges of two tensors overlap.
///
/// Two views can overlap in this way with no element in common, as `x[::2]` and `x[1::2]` do.
#[pyfunction]
#[pyo3(signature = (a, b, /))]
fn may_share_memory(a: Input, b: Input) -> Result<bool> {
    Ok(a.may_share_memory(&b)?)
}

#[pymethods]
impl PyTensor {
    /// A view with the axes in reverse order.
    #[getter(T)]
    fn reversed(&self) -> Result<PyTensor> {
        wrap(Ok(self.0.t()))
    }

    /// A view with the last two axes exchanged.
    #[getter(mT)]
    fn matrix_transposed(this: Bound<Self>) -> Result<PyTensor> {
        matrix_transpose(Input::Tensor(this))
    }

    /// The same elements in another shape. See `ndrs.reshape`.
    #[pyo3(signature = (*shape, order=ROW_MAJOR, copy=None))]
    #[pyo3(text_signature = "($self, *shape, order='C', copy=None)")]
    fn reshape(
        this: Bound<Self>,
        shape: &Bound<PyTuple>,
        order: OrderArg,
        copy: Option<bool>,
    ) -> Result<PyTensor> {
        reshape(Input::Tensor(this), Ints::from_varargs(shape)?, order, copy)
    }

    /// A view with the axes in the given order, or reversed.
    #[pyo3(signature = (*axes))]
    fn transpose(&self, axes: &Bound<PyTuple>) -> Result<PyTensor> {
        if axes.is_empty() || axes.len() == 1 && axes.get_item(0)?.is_none() {
            return self.reversed();
        }
        wrap(self.0.permute(&Ints::from_varargs(axes)?.0))
    }

    /// A view with two axes exchanged.
    #[pyo3(signature = (axis1, axis2, /))]
    fn swapaxes(&self, axis1: isize, axis2: isize) -> Result<PyTensor> {
        wrap(self.0.swap_axes(axis1, axis2))
    }

    /// A view without the given axes of length 1, or without all of them.
    #[pyo3(signature = (axis=None))]
    fn squeeze(&self, axis: Option<Ints>) -> Result<PyTensor> {
        wrap(self.0.squeeze(axes(&axis)))
    }

    /// The elements as a vector, in row-major ("C") or column-major ("F") order. It is a view where
    /// the strides allow.
    #[pyo3(signature = (order=ROW_MAJOR), text_signature = "($self, order='C')")]
    fn ravel(&self, order: OrderArg) -> Result<PyTensor> {
        match order.0 {
            Order::RowMajor => wrap(self.0.ravel()),
            Order::ColumnMajor => wrap(self.0.t().ravel()),
        }
    }

    /// A copy of the elements as a vector, in row-major ("C") or column-major ("F") order.
    #[pyo3(signature = (order=ROW_MAJOR), text_signature = "($self, order='C')")]
    fn flatten(&self, order: OrderArg) -> Result<PyTensor> {
        PyTensor(self.0.copy_in(order.0)?).ravel(order)
    }

    /// A view of the same bytes as another dtype. If the item sizes differ, the last axis changes
    /// length.
    ///
    /// To change the shape, which is what PyTorch's `view` usually does, use `reshape`.
    ///
    /// ```pycon
    /// >>> hex(ndrs.asarray([1.0], ndrs.float32).view(ndrs.uint32).item())
    /// '0x3f800000'
    /// ```
    #[pyo3(signature = (dtype=None))]
    fn view(&self, dtype: Option<DTypeArg>) -> Result<PyTensor> {
        wrap(self.0.view(dtype_or(dtype, self.0.dtype())))
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(
        module,
        reshape,
        permute_dims,
        matrix_transpose,
        broadcast_to,
        expand_dims,
        squeeze,
        as_strided,
        may_share_memory
    );
    Ok(())
}
