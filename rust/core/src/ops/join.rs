//! Joining tensors, and rolling, which joins the two parts of one.

use super::builder::Builder;
use super::dense_join::{try_join, try_roll};
use super::fast_path;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::graph;
use crate::layout::{Dims, inline_copy, inline_zeros, is_same_shape, resolve_axis};
use crate::tensor::Tensor;
use smallvec::SmallVec;
use std::borrow::Borrow;

/// Tensors, or references to them, end to end along an axis, in their promoted dtype.
///
/// ```
/// let a = ndrs::tensor![[1, 2]];
/// let b = ndrs::tensor![[3, 4]];
/// assert_eq!(ndrs::concat(&[&a, &b], 1)?.shape(), [1, 4]);
/// assert_eq!(ndrs::stack(&[a, b], 0)?.shape(), [2, 1, 2]);
/// # Ok::<(), ndrs::Error>(())
/// ```
pub fn concat<T: Borrow<Tensor>>(tensors: &[T], axis: isize) -> Result<Tensor> {
    concat_references(&references(tensors), axis)
}

/// Tensors of one shape, or references to them, side by side along a new axis.
pub fn stack<T: Borrow<Tensor>>(tensors: &[T], axis: isize) -> Result<Tensor> {
    stack_references(&references(tensors), axis)
}

#[inline]
fn references<T: Borrow<Tensor>>(tensors: &[T]) -> SmallVec<[&Tensor; 8]> {
    tensors.iter().map(T::borrow).collect()
}

fn concat_references(tensors: &[&Tensor], axis: isize) -> Result<Tensor> {
    let Some(first) = tensors.first() else { bail!(Value, "concat: there are no tensors") };
    let axis = resolve_axis("concat", axis, first.ndim())?;
    let shape = joined_shape(tensors, axis)?;
    if let Some(joined) = try_join(tensors, axis, &shape)? {
        return Ok(joined);
    }
    if let Some(joined) = fast_path::try_concat(tensors, axis, &shape)? {
        return Ok(joined);
    }
    let dtype = DType::promote_all(tensors.iter().map(|tensor| tensor.dtype()));
    let joined = Tensor::uninit("concat", &shape, dtype, first.device())?;
    write_parts(&joined, tensors, axis)?;
    Ok(joined)
}

fn stack_references(tensors: &[&Tensor], axis: isize) -> Result<Tensor> {
    let Some(first) = tensors.first() else { bail!(Value, "stack: there are no tensors") };
    if let Some(other) = tensors.iter().find(|other| !is_same_shape(other.shape(), first.shape())) {
        let shape = Tuple(first.shape());
        bail!(Value, "stack: shapes {shape} and {} differ", Tuple(other.shape()));
    }
    let mut shape = inline_copy(first.expand_dims(&[axis])?.shape());
    let new_axis = resolve_axis("stack", axis, shape.len())?;
    shape[new_axis] = tensors.len();
    if let Some(joined) = try_join(tensors, new_axis, &shape)? {
        return Ok(joined);
    }
    let mut parts = Vec::with_capacity(tensors.len());
    for tensor in tensors {
        parts.push(tensor.expand_dims(&[axis])?);
    }
    concat(&parts, axis)
}

impl Tensor {
    /// The same as the function [`concat()`].
    pub fn concat<T: Borrow<Tensor>>(tensors: &[T], axis: isize) -> Result<Tensor> {
        concat(tensors, axis)
    }

    /// The same as the function [`stack`].
    pub fn stack<T: Borrow<Tensor>>(tensors: &[T], axis: isize) -> Result<Tensor> {
        stack(tensors, axis)
    }

    /// The elements moved along each of `axes` by its shift, wrapping around. A lone shift or axis goes
    /// with each of the others, and the shifts of one axis add up.
    pub fn roll(&self, shifts: &[isize], axes: &[isize]) -> Result<Tensor> {
        let pairs = match (shifts.len(), axes.len()) {
            (1, count) | (count, 1) => count,
            (count, axis_count) if count == axis_count => count,
            _ => bail!(Value, "roll: shifts {} do not match axes {}", Tuple(shifts), Tuple(axes)),
        };
        let mut shift_of_axis: Dims = inline_zeros(self.ndim());
        for (shift, &axis) in shifts.iter().cycle().zip(axes.iter().cycle()).take(pairs) {
            let axis = resolve_axis("roll", axis, self.ndim())?;
            let extent = self.shape()[axis].max(1);
            let forwards = shift.rem_euclid(extent as isize) as usize;
            shift_of_axis[axis] = (shift_of_axis[axis] + forwards) % extent;
        }
        if shift_of_axis.iter().all(|&shift| shift == 0) {
            return self.copy();
        }
        let mut rolled = self.clone();
        for (axis, &shift) in shift_of_axis.iter().enumerate().filter(|&(_, &shift)| shift != 0) {
            let cut = self.shape()[axis] - shift;
            if let Some(moved) = try_roll(&rolled, axis, cut)? {
                rolled = moved;
                continue;
            }
            let mut parts = rolled.split_at(&[cut as isize], axis as isize)?;
            parts.reverse();
            rolled = Tensor::concat(&parts, axis as isize)?;
        }
        Ok(rolled)
    }
}

/// The shape of some tensors, of which there is at least one, end to end along `axis`.
#[inline]
fn joined_shape(tensors: &[&Tensor], axis: usize) -> Result<Dims> {
    let first = tensors[0].shape();
    let mut length: usize = 0;
    for shape in tensors.iter().map(|tensor| tensor.shape()) {
        let fits = shape.len() == first.len()
            && (0..first.len()).all(|other| other == axis || shape[other] == first[other]);
        if !fits {
            let first = Tuple(first);
            bail!(Value, "concat: shapes {first} and {} differ outside axis {axis}", Tuple(shape));
        }
        let Some(longer) = length.checked_add(shape[axis]) else {
            bail!(Value, "concat: the result is too big to address");
        };
        length = longer;
    }
    let mut joined = inline_copy(first);
    joined[axis] = length;
    Ok(joined)
}

/// Writes `parts` end to end along an axis of `joined`, a new tensor that they fill.
fn write_parts(joined: &Tensor, parts: &[&Tensor], axis: usize) -> Result<()> {
    let device = joined.device();
    let mut tasks = Vec::with_capacity(parts.len());
    let mut start = 0;
    for &part in parts {
        part.dtype().check_cast("concat", joined.dtype())?;
        device.check_same("concat", part.device())?;
        let place = joined.narrow(axis, start, part.shape()[axis])?;
        start += part.shape()[axis];
        if part.size() > 0 {
            let (builder, value) = Builder::over("concat", &as_numbers(part.clone())?);
            tasks.push(builder.into_task(value, as_numbers(place)?.0));
        }
    }
    graph::write("concat", tasks)
}

/// A tensor with any records as rows of integers, which a program can copy.
fn as_numbers(tensor: Tensor) -> Result<Tensor> {
    if tensor.dtype().is_record() { tensor.as_words() } else { Ok(tensor) }
}
