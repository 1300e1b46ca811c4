//! Shapes and byte strides.
//!
//! Every [`Layout`] in a tensor keeps these invariants, which `SAFETY` comments cite:
//!
//! - **L1.** The rank is at most [`MAX_RANK`], and the product of the item size and the non-zero
//!   extents fits an `isize`.
//! - **L2.** Every element lies wholly inside the storage, so no offset overflows.
//!
//! The stride of an axis of length 1 is arbitrary. So are the offset and the strides of a layout
//! with no elements.

mod shape;

pub use shape::MAX_RANK;
pub(crate) use shape::{
    AxisSet, Dims, broadcast_with, broadcasts_to, check_rank, checked_bytes, inline_copy,
    inline_zeros, is_same_shape, resolve_axis,
};

use crate::error::{Result, Tuple};
use smallvec::{SmallVec, smallvec};
use std::ops::Range;

/// Past this many elements, [`Layout::overlaps_itself`] does not compare offsets one by one.
const MAX_EXACT_OVERLAP_CHECK: usize = 1 << 20;

/// Byte strides, one per axis.
pub(crate) type Strides = SmallVec<[isize; 4]>;

/// Which end of the shape varies fastest in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// The last axis, as in C.
    #[default]
    RowMajor,
    /// The first axis, as in Fortran.
    ColumnMajor,
}

/// Where the elements of a view lie in its storage.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    /// Bytes from the start of the storage to element zero.
    pub offset: usize,
    pub shape: Dims,
    pub strides: Strides,
}

impl Clone for Layout {
    #[inline(always)]
    fn clone(&self) -> Layout {
        Layout {
            offset: self.offset,
            shape: inline_copy(&self.shape),
            strides: inline_copy(&self.strides),
        }
    }
}

/// The bytes that a strided tensor touches, relative to element zero; `None` if that overflows.
pub(crate) fn byte_bounds(
    shape: &[usize],
    strides: &[isize],
    itemsize: usize,
) -> Option<Range<isize>> {
    if shape.contains(&0) {
        return Some(0..0);
    }
    let mut bounds = 0..itemsize as isize;
    for (&extent, &stride) in shape.iter().zip(strides) {
        let to_last = stride.checked_mul(isize::try_from(extent - 1).ok()?)?;
        if to_last < 0 {
            bounds.start = bounds.start.checked_add(to_last)?;
        } else {
            bounds.end = bounds.end.checked_add(to_last)?;
        }
    }
    // The length of the range must fit an `isize` too.
    bounds.end.checked_sub(bounds.start)?;
    Some(bounds)
}

/// Whether each of some axes steps over all the bytes that those before it cover.
#[inline]
fn are_nested(axes: impl Iterator<Item = (usize, isize)>, itemsize: usize) -> bool {
    let mut inner_bytes = itemsize;
    for (extent, stride) in axes.filter(|&(extent, _)| extent > 1) {
        if stride.unsigned_abs() < inner_bytes {
            return false;
        }
        // This wraps only for a layout with no elements, whose strides are arbitrary.
        inner_bytes = inner_bytes.wrapping_add(stride.unsigned_abs().wrapping_mul(extent - 1));
    }
    true
}

#[inline(always)]
fn set_dense_strides(strides: &mut [isize], shape: &[usize], itemsize: usize, order: Order) {
    let mut stride = itemsize;
    for step in 0..shape.len() {
        let axis = if order == Order::RowMajor { shape.len() - 1 - step } else { step };
        strides[axis] = stride as isize;
        stride *= shape[axis].max(1);
    }
}

impl Layout {
    /// The layout of rank 0 whose element is at `offset`.
    #[inline]
    pub fn element(offset: usize) -> Layout {
        Layout { offset, shape: Dims::new(), strides: Strides::new() }
    }

    /// A dense layout of a shape that keeps L1.
    #[inline(always)]
    pub fn dense(shape: &[usize], itemsize: usize, order: Order) -> Layout {
        let rank = shape.len();
        if rank > 4 {
            let mut strides: Strides = smallvec![0; rank];
            set_dense_strides(&mut strides, shape, itemsize, order);
            return Layout { offset: 0, shape: Dims::from_slice(shape), strides };
        }
        // Arrays of a fixed length stay in registers.
        let extents: [usize; 4] = std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(1));
        let mut strides = [0; 4];
        set_dense_strides(&mut strides, &extents, itemsize, order);
        Layout {
            offset: 0,
            shape: Dims::from_buf_and_len(extents, rank),
            strides: Strides::from_buf_and_len(strides, rank),
        }
    }

    /// A layout with any strides, or an error unless it keeps L1 and L2 in a storage of `bytes`.
    pub fn checked(
        op: &str,
        offset: isize,
        shape: &[usize],
        strides: &[isize],
        itemsize: usize,
        bytes: usize,
    ) -> Result<Layout> {
        let describe = || format!("shape {} with strides {}", Tuple(shape), Tuple(strides));
        if shape.len() != strides.len() {
            bail!(Value, "{op}: {} differ in length", describe());
        }
        if checked_bytes(op, shape, itemsize)? == 0 {
            return Ok(Layout::dense(shape, itemsize, Order::RowMajor));
        }
        let inside = byte_bounds(shape, strides, itemsize).is_some_and(|bounds| {
            offset.checked_add(bounds.start).is_some_and(|start| start >= 0)
                && offset.checked_add(bounds.end).is_some_and(|end| end as usize <= bytes)
        });
        if !inside {
            let view = describe();
            bail!(Value, "{op}: {view} at offset {offset} leaves its storage of {bytes} bytes");
        }
        Ok(Layout {
            offset: offset as usize,
            shape: inline_copy(shape),
            strides: inline_copy(strides),
        })
    }

    /// The number of elements.
    #[inline]
    pub fn size(&self) -> usize {
        // The loop for any rank is unrolled, and takes longer to enter than these do to finish.
        match self.shape[..] {
            [] => 1,
            [len] => len,
            [rows, columns] => rows * columns,
            ref extents => extents.iter().product(),
        }
    }

    /// The extent and the stride of each axis.
    #[inline]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + use<'_> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// The bits that are set in some stride that matters. The elements share any alignment that those lack.
    pub fn stride_bits(&self) -> usize {
        let strides = self.axes().filter(|&(extent, _)| extent > 1);
        strides.fold(0, |bits, (_, stride)| bits | stride as usize)
    }

    /// Whether the elements fill a block of memory in the given order.
    #[inline(always)]
    pub fn is_dense(&self, itemsize: usize, order: Order) -> bool {
        let mut dense_stride = itemsize;
        let mut has_dense_stride = |(extent, stride): (usize, isize)| {
            let matches = extent == 1 || stride == dense_stride as isize;
            dense_stride *= extent;
            matches
        };
        let dense = match order {
            Order::RowMajor => self.axes().rev().all(&mut has_dense_stride),
            Order::ColumnMajor => self.axes().all(&mut has_dense_stride),
        };
        dense || self.shape.contains(&0)
    }

    /// Whether the elements fill a block of memory, with the axes in any order.
    pub fn is_compact(&self, itemsize: usize) -> bool {
        let mut axes: SmallVec<[_; 4]> = self.axes().collect();
        axes.sort_by_key(|&(_, stride)| stride);
        let (shape, strides) = axes.into_iter().unzip();
        Layout { offset: 0, shape, strides }.is_dense(itemsize, Order::ColumnMajor)
    }

    /// The bytes of the storage from the lowest element to the end of the highest.
    #[inline]
    pub fn span(&self, itemsize: usize) -> Range<usize> {
        let mut span = self.offset..self.offset.wrapping_add(itemsize);
        for (extent, stride) in self.axes() {
            if extent == 0 {
                return self.offset..self.offset;
            }
            // The arithmetic wraps because a later axis may be empty, and then strides are arbitrary.
            let to_last = stride.wrapping_mul(extent as isize - 1);
            let bound = if stride < 0 { &mut span.start } else { &mut span.end };
            *bound = bound.wrapping_add_signed(to_last);
        }
        span
    }

    /// The offset of the element at a row-major position.
    pub fn offset_of(&self, mut position: usize) -> usize {
        debug_assert!(position < self.size());
        let mut offset = self.offset;
        for (extent, stride) in self.axes().rev() {
            let index = position % extent;
            position /= extent;
            offset = offset.wrapping_add_signed(index as isize * stride);
        }
        offset
    }

    /// The offset of each element, in row-major order.
    pub fn offsets(&self) -> impl Iterator<Item = usize> + use<'_> {
        let mut indices: Dims = smallvec![0; self.shape.len()];
        let mut next = self.offset;
        (0..self.size()).map(move |_| {
            let offset = next;
            // Count up as an odometer does: an axis at its end rewinds, and carries into the next.
            for (index, (extent, stride)) in indices.iter_mut().rev().zip(self.axes().rev()) {
                if *index + 1 < extent {
                    *index += 1;
                    next = next.wrapping_add_signed(stride);
                    break;
                }
                next = next.wrapping_add_signed(-(*index as isize * stride));
                *index = 0;
            }
            offset
        })
    }

    /// Whether each axis steps over all the bytes that the axes with smaller strides cover. Elements
    /// of such a layout cannot overlap.
    fn has_nested_axes(&self, itemsize: usize) -> bool {
        let mut axes: SmallVec<[_; 4]> = self.axes().collect();
        axes.sort_unstable_by_key(|&(_, stride)| stride.unsigned_abs());
        are_nested(axes.into_iter(), itemsize)
    }

    /// Whether two elements share a byte. A layout of over a million elements whose axes interleave,
    /// which only `as_strided` can make, is assumed to overlap.
    #[inline]
    pub fn overlaps_itself(&self, itemsize: usize) -> bool {
        // Any slice of a row-major tensor passes the first test, which needs no sort.
        !are_nested(self.axes().rev(), itemsize) && self.overlaps_in_any_order(itemsize)
    }

    fn overlaps_in_any_order(&self, itemsize: usize) -> bool {
        if self.has_nested_axes(itemsize) || self.size() == 0 {
            return false;
        }
        let size = self.size();
        if size > MAX_EXACT_OVERLAP_CHECK || size * itemsize > self.span(itemsize).len() {
            return true;
        }
        let mut offsets: Vec<usize> = self.offsets().collect();
        offsets.sort_unstable();
        offsets.windows(2).any(|pair| pair[1] - pair[0] < itemsize)
    }

    /// This layout stretched to `shape`, with zero strides on new and stretched axes. The caller
    /// checks that `shape` keeps L1.
    pub fn broadcast_to(&self, op: &str, shape: &[usize]) -> Result<Layout> {
        if !broadcasts_to(&self.shape, shape) {
            bail!(
                Value,
                "{op}: shape {} does not broadcast to {}",
                Tuple(&self.shape),
                Tuple(shape)
            );
        }
        let mut strides: Strides = inline_zeros(shape.len());
        for (new_stride, (extent, stride)) in strides.iter_mut().rev().zip(self.axes().rev()) {
            *new_stride = if extent == 1 { 0 } else { stride };
        }
        Ok(Layout { offset: self.offset, shape: inline_copy(shape), strides })
    }

    /// This layout with each axis of zero stride cut to length 1.
    pub fn unbroadcast(&self) -> Layout {
        let cut =
            |(extent, stride): (usize, isize)| if stride == 0 { extent.min(1) } else { extent };
        Layout { shape: self.axes().map(cut).collect(), ..self.clone() }
    }

    /// The given axes, in the given order.
    #[inline]
    pub fn select(&self, axes: impl Iterator<Item = usize>) -> Layout {
        let mut selected = Layout::element(self.offset);
        for axis in axes {
            selected.shape.push(self.shape[axis]);
            selected.strides.push(self.strides[axis]);
        }
        selected
    }

    /// The same elements in the same order, over as few axes as will do.
    pub fn collapsed(&self) -> Layout {
        let mut merged = Layout::element(self.offset);
        for (extent, stride) in self.axes().filter(|&(extent, _)| extent != 1) {
            if let Some(outer) = merged.shape.len().checked_sub(1)
                && stride.checked_mul(extent as isize) == Some(merged.strides[outer])
            {
                merged.shape[outer] *= extent;
                merged.strides[outer] = stride;
            } else {
                merged.shape.push(extent);
                merged.strides.push(stride);
            }
        }
        merged
    }

    /// The same elements in the same order with another shape of the same size, if strides can
    /// describe that.
    pub fn reshaped(&self, shape: &[usize], itemsize: usize) -> Option<Layout> {
        let mut reshaped = Layout::dense(shape, itemsize, Order::RowMajor);
        reshaped.offset = self.offset;
        if self.is_dense(itemsize, Order::RowMajor) {
            return Some(reshaped);
        }
        // From the innermost out, each new axis must divide what remains of one collapsed axis.
        let collapsed = self.collapsed();
        let mut old_axes = collapsed.axes().rev();
        let mut remaining = 1;
        let mut stride = 0;
        for axis in (0..shape.len()).rev().filter(|&axis| shape[axis] != 1) {
            if remaining == 1 {
                (remaining, stride) = old_axes.next()?;
            }
            if !remaining.is_multiple_of(shape[axis]) {
                return None;
            }
            reshaped.strides[axis] = stride;
            remaining /= shape[axis];
            stride = stride.wrapping_mul(shape[axis] as isize);
        }
        Some(reshaped)
    }
}

#[cfg(test)]
mod tests;
