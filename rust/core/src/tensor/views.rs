//! Views that rearrange axes. None copies.

use super::Tensor;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::layout::{AxisSet, Dims, Layout, check_rank, checked_bytes, inline_copy, resolve_axis};
use crate::storage::Protection;

impl Tensor {
    /// The axes in the given order.
    pub fn permute(&self, axes: &[isize]) -> Result<Tensor> {
        let rank = self.ndim();
        if axes.len() != rank {
            bail!(
                Value,
                "permute_dims: axes {} do not match shape {}",
                Tuple(axes),
                Tuple(self.shape())
            );
        }
        // This refuses an axis that is out of range or repeated.
        AxisSet::new("permute_dims", Some(axes), rank)?;
        let order =
            axes.iter().map(|&axis| if axis < 0 { axis + rank as isize } else { axis } as usize);
        Ok(self.with(self.layout().select(order)))
    }

    /// The axes in reverse order.
    #[inline]
    pub fn t(&self) -> Tensor {
        // Changing a clone in place and then moving it would stall the processor.
        if let ([rows, columns], [row_stride, column_stride]) = (self.shape(), self.strides()) {
            let shape = inline_copy(&[*columns, *rows]);
            let strides = inline_copy(&[*column_stride, *row_stride]);
            return self.with(Layout { offset: self.offset(), shape, strides });
        }
        let mut transposed = self.clone();
        transposed.0.layout.shape.reverse();
        transposed.0.layout.strides.reverse();
        transposed
    }

    /// Two axes exchanged.
    #[inline]
    pub fn swap_axes(&self, a: isize, b: isize) -> Result<Tensor> {
        let a = resolve_axis("swapaxes", a, self.ndim())?;
        let b = resolve_axis("swapaxes", b, self.ndim())?;
        let mut layout = self.layout().clone();
        layout.shape.swap(a, b);
        layout.strides.swap(a, b);
        Ok(self.with(layout))
    }

    /// Diagonal `k` of the matrices in two axes, which is above the main one if positive. It takes the
    /// place of both as the last axis. The view is read-only.
    ///
    /// ```
    /// let x = ndrs::tensor![[1, 2, 3], [4, 5, 6]];
    /// assert_eq!(x.diagonal(1, 0, 1)?.to_vec::<i32>()?, [2, 6]);
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn diagonal(&self, k: isize, row_axis: isize, column_axis: isize) -> Result<Tensor> {
        let rank = self.ndim();
        if rank < 2 {
            bail!(Value, "diagonal: shape {} is not a matrix's", Tuple(self.shape()));
        }
        let row_axis = resolve_axis("diagonal", row_axis, rank)?;
        let column_axis = resolve_axis("diagonal", column_axis, rank)?;
        if row_axis == column_axis {
            bail!(Value, "diagonal: the rows and the columns are both axis {row_axis}");
        }
        let first_row = k.min(0).unsigned_abs();
        let first_column = k.max(0).unsigned_abs();
        let rows = self.shape()[row_axis].saturating_sub(first_row);
        let columns = self.shape()[column_axis].saturating_sub(first_column);
        let len = rows.min(columns);
        let row_stride = self.strides()[row_axis];
        let column_stride = self.strides()[column_axis];

        let other_axes = (0..rank).filter(|&axis| axis != row_axis && axis != column_axis);
        let mut layout = self.layout().select(other_axes);
        layout.shape.push(len);
        layout.strides.push(if len > 1 { row_stride.wrapping_add(column_stride) } else { 0 });
        if layout.size() > 0 {
            let shift = first_row as isize * row_stride + first_column as isize * column_stride;
            layout.offset = layout.offset.wrapping_add_signed(shift);
        }
        Ok(self.with(layout).into_read_only())
    }

    /// This view, made read-only. Every view of it is read-only too.
    #[inline]
    pub fn into_read_only(mut self) -> Tensor {
        self.0.protection = Protection::ReadOnly;
        self
    }

    /// This view, made read-only if two of its elements share a byte. Otherwise a part of it could be
    /// written, which would change other parts.
    pub(super) fn read_only_if_overlapping(self) -> Tensor {
        if self.layout().overlaps_itself(self.dtype().itemsize()) {
            self.into_read_only()
        } else {
            self
        }
    }

    /// The tensor repeated along new leading axes and those of length 1. The view is read-only.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Tensor> {
        checked_bytes("broadcast_to", shape, self.dtype().itemsize())?;
        Ok(self.with(self.layout().broadcast_to("broadcast_to", shape)?).into_read_only())
    }

    /// The tensor with new axes of length 1 at these positions of the result.
    pub fn expand_dims(&self, axes: &[isize]) -> Result<Tensor> {
        let rank = self.ndim() + axes.len();
        check_rank("expand_dims", rank)?;
        let new_axes = AxisSet::new("expand_dims", Some(axes), rank)?;
        let mut layout = self.layout().clone();
        for axis in (0..rank).filter(|&axis| new_axes.has(axis)) {
            layout.shape.insert(axis, 1);
            layout.strides.insert(axis, 0);
        }
        Ok(self.with(layout))
    }

    /// The tensor without the given axes, which must have length 1; or without all such axes.
    pub fn squeeze(&self, axes: Option<&[isize]>) -> Result<Tensor> {
        let chosen = AxisSet::new("squeeze", axes, self.ndim())?;
        let shape = self.shape();
        let mut kept = Dims::new();
        for (axis, &extent) in shape.iter().enumerate() {
            if chosen.has(axis) && extent == 1 {
                continue;
            }
            if chosen.has(axis) && axes.is_some() {
                bail!(
                    Value,
                    "squeeze: axis {axis} of shape {} does not have length 1",
                    Tuple(shape)
                );
            }
            kept.push(axis);
        }
        Ok(self.with(self.layout().select(kept.into_iter())))
    }

    /// The same bytes as another dtype. If the widths differ, the last axis must be dense, and its
    /// length changes.
    pub fn view(&self, dtype: DType) -> Result<Tensor> {
        let old_width = self.dtype().itemsize();
        let new_width = dtype.itemsize();
        let mut layout = self.layout().clone();
        if old_width != new_width {
            let can_resize = |&axis: &usize| {
                let extent = layout.shape[axis];
                let is_dense = extent <= 1 || layout.strides[axis] == old_width as isize;
                (is_dense || self.size() == 0) && (extent * old_width).is_multiple_of(new_width)
            };
            let Some(last) = self.ndim().checked_sub(1).filter(can_resize) else {
                bail!(
                    Value,
                    "view: {} to {dtype} needs a dense last axis of a multiple of {new_width} bytes, not shape {} with strides {}",
                    self.dtype(),
                    Tuple(self.shape()),
                    Tuple(self.strides())
                );
            };
            layout.shape[last] = layout.shape[last] * old_width / new_width;
            layout.strides[last] = new_width as isize;
            checked_bytes("view", &layout.shape, new_width)?;
        }
        Ok(Tensor(self.0.retyped(layout, dtype)))
    }

    /// A view of the real parts of a complex tensor, or of the imaginary ones.
    pub fn part(&self, imaginary: bool) -> Result<Tensor> {
        if !self.dtype().is_complex() {
            bail!(Type, "part: {} is not complex", self.dtype());
        }
        let dtype = self.dtype().real();
        let mut layout = self.layout().clone();
        if imaginary && self.size() > 0 {
            layout.offset += dtype.itemsize();
        }
        Ok(Tensor(self.0.retyped(layout, dtype)))
    }

    /// A view with any shape and byte strides, starting `offset` bytes from element zero. It must
    /// lie inside the memory that this tensor is a view of. It is read-only if it overlaps itself.
    pub fn as_strided(&self, shape: &[usize], strides: &[isize], offset: isize) -> Result<Tensor> {
        let offset = offset.saturating_add_unsigned(self.offset());
        let width = self.dtype().itemsize();
        let bytes = self.0.storage.bytes;
        let layout = Layout::checked("as_strided", offset, shape, strides, width, bytes)?;
        Ok(self.with(layout).read_only_if_overlapping())
    }
}
