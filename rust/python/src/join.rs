//! Joining, splitting, repeating and padding.

use crate::args::{Ints, Object, Shape, axes, count, tuple_of};
use crate::error::{Result, raise};
use crate::operand::{Input, Number, Operand, Tensors};
use crate::tensor::{PyTensor, wrap};
use ndrs::{DType, Order, Padding, Scalar, Tensor};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// Joins tensors end to end along an existing axis. With `axis=None` they are flattened first.
///
/// ```pycon
/// >>> ndrs.concat([ndrs.zeros((2, 3)), ndrs.ones((4, 3))]).shape
/// (6, 3)
/// ```
#[pyfunction]
#[pyo3(signature = (arrays, /, axis=Some(0)), text_signature = "(arrays, /, axis=0)")]
fn concat(arrays: Tensors, axis: Option<isize>) -> Result<PyTensor> {
    if let Some(axis) = axis {
        return wrap(Tensor::concat(&arrays.0, axis));
    }
    let mut flattened = Vec::with_capacity(arrays.0.len());
    for tensor in &arrays.0 {
        flattened.push(tensor.reshape(&[-1])?);
    }
    wrap(Tensor::concat(&flattened, 0))
}

/// Joins tensors of the same shape along a new axis.
///
/// ```pycon
/// >>> ndrs.stack([ndrs.zeros((2, 3)), ndrs.ones((2, 3))], axis=-1).shape
/// (2, 3, 2)
/// ```
#[pyfunction]
#[pyo3(signature = (arrays, /, axis=0))]
fn stack(arrays: Tensors, axis: isize) -> Result<PyTensor> {
    wrap(Tensor::stack(&arrays.0, axis))
}

/// Takes `x` apart along an axis, as a tuple of views. A vector gives a tuple of scalars.
#[pyfunction]
#[pyo3(signature = (x, /, *, axis=0))]
fn unstack<'py>(py: Python<'py>, x: Input, axis: isize) -> Result<Bound<'py, PyTuple>> {
    let mut parts = x.unstack(axis)?;
    if x.ndim() == 1 {
        for part in &mut parts {
            *part = part.frozen_copy()?;
        }
    }
    tuple_of(py, parts)
}

/// Splits `x` along an axis into a list of views.
///
/// An integer is the number of equal parts, and must divide the axis. A sequence gives the
/// positions at which to cut.
///
/// ```pycon
/// >>> [part.tolist() for part in ndrs.split(ndrs.arange(6), [1, 4])]
/// [[0], [1, 2, 3], [4, 5]]
/// ```
#[pyfunction]
#[pyo3(signature = (x, /, indices_or_sections, axis=0))]
fn split(x: Input, indices_or_sections: &Object, axis: isize) -> Result<Vec<PyTensor>> {
    let parts = if let Ok(items) = indices_or_sections.try_iter() {
        let mut cuts = vec![];
        for item in items {
            cuts.push(item?.extract()?);
        }
        x.split_at(&cuts, axis)?
    } else {
        x.split(count("split", indices_or_sections.extract()?)?, axis)?
    };
    Ok(parts.into_iter().map(PyTensor).collect())
}

/// The shape to which all the shapes broadcast.
#[pyfunction]
#[pyo3(signature = (*shapes))]
fn broadcast_shapes(py: Python<'_>, shapes: Vec<Shape>) -> Result<Bound<'_, PyTuple>> {
    let shape = ndrs::broadcast_shapes(shapes.iter().map(|shape| &shape.0[..]))?;
    Ok(PyTuple::new(py, shape)?)
}

/// Views of the tensors in the shape to which they all broadcast.
///
/// A view is read-only if its shape differs from that of its tensor.
#[pyfunction]
#[pyo3(signature = (*arrays))]
fn broadcast_arrays(py: Python<'_>, arrays: Tensors) -> Result<Bound<'_, PyTuple>> {
    let shape = ndrs::broadcast_shapes(arrays.0.iter().map(Tensor::shape))?;
    let mut views = Vec::with_capacity(arrays.0.len());
    for tensor in &arrays.0 {
        let is_stretched = tensor.shape() != shape;
        views.push(if is_stretched { tensor.broadcast_to(&shape)? } else { tensor.clone() });
    }
    tuple_of(py, views)
}

/// A view with the axes `source` moved to the positions `destination`. The others keep their order.
///
/// ```pycon
/// >>> ndrs.moveaxis(ndrs.zeros((32, 24, 3)), -1, 0).shape
/// (3, 32, 24)
/// ```
#[pyfunction]
#[pyo3(signature = (x, /, source, destination))]
fn moveaxis(x: Input, source: Ints, destination: Ints) -> Result<PyTensor> {
    wrap(x.move_axes(&source.0, &destination.0))
}

/// A view with the elements in reverse order along `axis`, by default along every axis.
#[pyfunction]
#[pyo3(signature = (x, /, axis=None))]
fn flip(x: Input, axis: Option<Ints>) -> Result<PyTensor> {
    wrap(x.flip(axes(&axis)))
}

/// Shifts the elements by `shift` places along `axis`. Those that leave one end enter at the other.
///
/// Both may be tuples. With no `axis`, the elements shift in row-major order and the shape is kept.
///
/// ```pycon
/// >>> ndrs.roll(ndrs.arange(5), 2)
/// Tensor([3, 4, 0, 1, 2], dtype=int64)
/// ```
#[pyfunction]
#[pyo3(signature = (x, /, shift, axis=None))]
fn roll(x: Input, shift: Ints, axis: Option<Ints>) -> Result<PyTensor> {
    if let Some(axis) = axis {
        return wrap(x.roll(&shift.0, &axis.0));
    }
    let shape: Vec<isize> = x.shape().iter().map(|&extent| extent as isize).collect();
    wrap(x.reshape(&[-1])?.roll(&shift.0, &[0])?.reshape(&shape))
}

/// Repeats the whole of `x`. `reps` has a count for each axis, and is matched from the last.
///
/// ```pycon
/// >>> ndrs.tile(ndrs.arange(2), (2, 3))
/// Tensor([[0, 1, 0, 1, 0, 1],
///         [0, 1, 0, 1, 0, 1]], dtype=int64)
/// ```
#[pyfunction]
#[pyo3(signature = (x, /, reps))]
fn tile(x: Input, reps: Shape) -> Result<PyTensor> {
    wrap(x.tile(&reps.0))
}

/// Repeats each element along an axis, by default in the flattened tensor.
///
/// `repeats` is one count for all the elements, or a count for each.
///
/// ```pycon
/// >>> ndrs.repeat(ndrs.asarray([7, 8, 9]), [2, 0, 1])
/// Tensor([7, 7, 9], dtype=int64)
/// ```
#[pyfunction]
#[pyo3(signature = (x, /, repeats, axis=None))]
fn repeat(x: Input, repeats: Operand, axis: Option<isize>) -> Result<PyTensor> {
    // A Python number becomes an int64 tensor on the device of `x`.
    let like = Tensor::full_in(&[0], 0, DType::I64, Order::RowMajor, x.device())?;
    let repeats = repeats.to_tensor_like(&like)?;
    match axis {
        Some(axis) => wrap(x.repeat(&repeats, axis)),
        None => wrap(x.reshape(&[-1])?.repeat(&repeats, 0)),
    }
}

/// Adds elements at both ends of each axis, as `numpy.pad` does.
///
/// `pad_width` is one width, a (before, after) pair, or a pair for each axis. `mode` is "constant",
/// which fills with `constant_values`, or "edge", "reflect", "symmetric" or "wrap".
///
/// ```pycon
/// >>> ndrs.pad(ndrs.asarray([1, 2, 3]), (2, 1), mode="reflect")
/// Tensor([3, 2, 1, 2, 3, 2], dtype=int64)
/// ```
#[pyfunction]
#[pyo3(signature = (x, /, pad_width, mode="constant", *, constant_values=Number(Scalar::Int(0))))]
#[pyo3(text_signature = "(x, /, pad_width, mode='constant', *, constant_values=0)")]
fn pad(x: Input, pad_width: Input, mode: &str, constant_values: Number) -> Result<PyTensor> {
    let padding = match mode {
        "constant" => Padding::Constant(constant_values.0),
        "edge" => Padding::Edge,
        "reflect" => Padding::Reflect,
        "symmetric" => Padding::Symmetric,
        "wrap" => Padding::Wrap,
        _ => raise!(PyValueError, "pad: {mode:?} is not a mode"),
    };
    if !pad_width.dtype().is_integer() {
        raise!(PyTypeError, "pad: widths must be integers, not {}", pad_width.dtype());
    }
    let pairs = pad_width.astype(DType::I64)?.broadcast_to(&[x.ndim(), 2])?;
    let mut widths = Vec::with_capacity(x.ndim());
    for &[before, after] in pairs.to_vec::<i64>()?.as_chunks().0 {
        widths.push([count("pad", before as isize)?, count("pad", after as isize)?]);
    }
    wrap(x.pad(&widths, padding))
}

#[pymethods]
impl PyTensor {
    /// Each element repeated. See `ndrs.repeat`.
    #[pyo3(signature = (repeats, axis=None))]
    fn repeat(this: Bound<Self>, repeats: Operand, axis: Option<isize>) -> Result<PyTensor> {
        repeat(Input::Tensor(this), repeats, axis)
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(
        module,
        concat,
        stack,
        unstack,
        split,
        broadcast_shapes,
        broadcast_arrays,
        moveaxis,
        flip,
        roll,
        tile,
        repeat,
        pad
    );
    Ok(())
}
