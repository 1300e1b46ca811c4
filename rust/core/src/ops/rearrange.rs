//! Views that cut a tensor into parts, or that move or reverse its axes.

use super::index::{Index, Slice};
use crate::error::{Result, Tuple};
use crate::layout::{AxisSet, Dims, broadcast_with, inline_zeros, resolve_axis};
use crate::tensor::Tensor;

/// The shape to which all of `shapes` broadcast.
pub fn broadcast_shapes<'a>(shapes: impl IntoIterator<Item = &'a [usize]>) -> Result<Vec<usize>> {
    let mut all = Dims::new();
    for shape in shapes {
        broadcast_with("broadcast", &mut all, shape)?;
    }
    Ok(all.into_vec())
}

impl Tensor {
    /// `len` positions of an axis, from `start` on. They must exist.
    pub(crate) fn narrow(&self, axis: usize, start: usize, len: usize) -> Result<Tensor> {
        let stop = start + len;
        self.slice_axis(
            axis,
            Slice { start: Some(start as isize), stop: Some(stop as isize), step: 1 },
        )
    }

    /// A view for each position along an axis.
    pub fn unstack(&self, axis: isize) -> Result<Vec<Tensor>> {
        let moved = self.move_axes(&[axis], &[0])?;
        let count = moved.shape()[0];
        let mut views = Vec::new();
        if views.try_reserve_exact(count).is_err() {
            bail!(Memory, "unstack: cannot allocate {count} views");
        }
        for at in 0..count {
            views.push(moved.index(&[Index::from(at)])?);
        }
        Ok(views)
    }

    /// Views of the parts of an axis before, between and after `cuts`.
    pub fn split_at(&self, cuts: &[isize], axis: isize) -> Result<Vec<Tensor>> {
        let axis = resolve_axis("split", axis, self.ndim())?;
        let mut parts = Vec::with_capacity(cuts.len() + 1);
        let mut start = None;
        for stop in cuts.iter().copied().map(Some).chain([None]) {
            parts.push(self.slice_axis(axis, Slice { start, stop, step: 1 })?);
            start = stop;
        }
        Ok(parts)
    }

    /// Views of `count` equal parts of an axis.
    pub fn split(&self, count: usize, axis: isize) -> Result<Vec<Tensor>> {
        let resolved = resolve_axis("split", axis, self.ndim())?;
        let mut shape = Dims::from_slice(self.shape());
        if count == 0 || !shape[resolved].is_multiple_of(count) {
            let shape = Tuple(self.shape());
            bail!(Value, "split: axis {axis} of shape {shape} does not have {count} equal parts");
        }
        shape[resolved] /= count;
        shape.insert(resolved, count);
        self.shaped(&shape)?.unstack(resolved as isize)
    }

    /// A view with the axes `from` at the positions `to`.
    pub fn move_axes(&self, from: &[isize], to: &[isize]) -> Result<Tensor> {
        let rank = self.ndim();
        let moved = AxisSet::new("moveaxis", Some(from), rank)?;
        let taken = AxisSet::new("moveaxis", Some(to), rank)?;
        if from.len() != to.len() {
            bail!(Value, "moveaxis: {} and {} differ in length", Tuple(from), Tuple(to));
        }
        // The axis that each position of the result comes from.
        let mut order: Dims = inline_zeros(rank);
        for (&axis, &position) in from.iter().zip(to) {
            order[resolve_axis("moveaxis", position, rank)?] =
                resolve_axis("moveaxis", axis, rank)?;
        }
        let other_axes = (0..rank).filter(|&axis| !moved.has(axis));
        let free_positions = (0..rank).filter(|&position| !taken.has(position));
        for (axis, position) in other_axes.zip(free_positions) {
            order[position] = axis;
        }
        Ok(self.with(self.layout().select(order.iter().copied())))
    }

    /// A view with `axes` after the others. Both groups keep their order.
    pub(super) fn with_axes_last(&self, axes: AxisSet) -> Tensor {
        let others = (0..self.ndim()).filter(|&axis| !axes.has(axis));
        let chosen = (0..self.ndim()).filter(|&axis| axes.has(axis));
        self.with(self.layout().select(others.chain(chosen)))
    }

    /// A view with the given axes, or all of them, reversed.
    pub fn flip(&self, axes: Option<&[isize]>) -> Result<Tensor> {
        let flipped = AxisSet::new("flip", axes, self.ndim())?;
        let mut index = Vec::with_capacity(self.ndim());
        for axis in 0..self.ndim() {
            let step = if flipped.has(axis) { -1 } else { 1 };
            index.push(Index::Slice(Slice { start: None, stop: None, step }));
        }
        self.index(&index)
    }
}
