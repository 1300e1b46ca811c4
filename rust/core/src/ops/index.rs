//! Indices, and the views that basic ones give.

use crate::error::{Result, Tuple};
use crate::layout::{Layout, MAX_RANK, inline_copy, inline_zeros};
use crate::tensor::Tensor;
use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo};

/// Python's `start:stop:step`. Negative positions count from the end, and all are clamped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Slice {
    pub start: Option<isize>,
    pub stop: Option<isize>,
    pub step: isize,
}

impl Slice {
    /// The first position and the number of positions, on an axis of length `extent`.
    #[inline]
    fn resolve(self, extent: usize) -> Result<(isize, usize)> {
        let extent = extent as isize;
        let step = self.step;
        // Where a slice with no bounds starts and stops.
        let first = if step > 0 { 0 } else { extent - 1 };
        let end = if step > 0 { extent } else { -1 };
        let clamp = |at: isize| {
            let from_front = if at < 0 { at + extent } else { at };
            from_front.clamp(first.min(end), first.max(end))
        };
        let start = self.start.map_or(first, clamp);
        let stop = self.stop.map_or(end, clamp);
        let distance = ((stop - start) * step.signum()).max(0) as usize;
        let count = match step.unsigned_abs() {
            0 => bail!(Value, "index: a slice's step cannot be zero"),
            // A division would be a noticeable part of making a view.
            step if step.is_power_of_two() => (distance + (step - 1)) >> step.trailing_zeros(),
            step => distance.div_ceil(step),
        };
        Ok((start, count))
    }

    /// The stride of `count` of its positions, on an axis of `stride`. The step may be huge if there
    /// is only one.
    #[inline]
    fn stride(self, count: usize, stride: isize) -> isize {
        if count > 1 { stride.wrapping_mul(self.step) } else { stride }
    }
}

/// One entry of an index.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Index {
    /// One position, which removes the axis. A negative one counts from the end.
    At(isize),
    /// Evenly spaced positions.
    Slice(Slice),
    /// A new axis of length 1: Python's `None`.
    NewAxis,
    /// As many whole axes as the other entries leave: Python's `...`.
    Ellipsis,
    /// Integer positions, or a bool mask over as many axes as it has. The result is a copy.
    Tensor(Box<Tensor>),
}

impl From<Slice> for Index {
    #[inline]
    fn from(slice: Slice) -> Index {
        Index::Slice(slice)
    }
}

impl From<&Tensor> for Index {
    fn from(tensor: &Tensor) -> Index {
        tensor.clone().into()
    }
}

impl From<Tensor> for Index {
    fn from(tensor: Tensor) -> Index {
        Index::Tensor(Box::new(tensor))
    }
}

impl From<RangeFull> for Index {
    fn from(_: RangeFull) -> Index {
        Slice { start: None, stop: None, step: 1 }.into()
    }
}

macro_rules! indices_from {
    ($($int:ty),+) => {$(
        indices_from!(@ $int, |at| Index::At(position(at)));
        indices_from!(@ Range<$int>, |range| between(Some(position(range.start)), Some(position(range.end))));
        indices_from!(@ RangeFrom<$int>, |range| between(Some(position(range.start)), None));
        indices_from!(@ RangeTo<$int>, |range| between(None, Some(position(range.end))));
        indices_from!(@ RangeInclusive<$int>, |range| {
            // A range that ends with -1 runs to the end of the axis.
            let stop = position(*range.end()).saturating_add(1);
            between(Some(position(*range.start())), (stop != 0).then_some(stop))
        });
    )+};
    (@ $From:ty, |$value:ident| $index:expr) => {
        impl From<$From> for Index {
            fn from($value: $From) -> Index {
                $index
            }
        }
    };
}
indices_from!(i32, i64, isize, u32, usize);

/// An integer as a position. One that does not fit is beyond every axis anyway.
fn position(at: impl TryInto<isize>) -> isize {
    at.try_into().unwrap_or(isize::MAX)
}

fn between(start: Option<isize>, stop: Option<isize>) -> Index {
    Slice { start, stop, step: 1 }.into()
}

impl Tensor {
    /// A view with one axis sliced.
    pub(crate) fn slice_axis(&self, axis: usize, slice: Slice) -> Result<Tensor> {
        let mut layout = self.layout().clone();
        let stride = layout.strides[axis];
        let (start, count) = slice.resolve(layout.shape[axis])?;
        layout.shape[axis] = count;
        layout.strides[axis] = slice.stride(count, stride);
        if !layout.shape.contains(&0) {
            layout.offset = layout.offset.wrapping_add_signed(start.wrapping_mul(stride));
        }
        Ok(self.with(layout))
    }

    /// A short cut to [`index`](Self::index) with one position along the first axis. It gives `None` if
    /// that is out of bounds, or if the view would be empty.
    #[doc(hidden)]
    #[inline(always)]
    pub fn try_row(&self, at: isize) -> Option<Tensor> {
        let (&extent, shape) = self.shape().split_first()?;
        let (&stride, strides) = self.strides().split_first()?;
        let position = if at < 0 { at + extent as isize } else { at };
        if position as usize >= extent || self.size() == 0 {
            return None;
        }
        let offset = self.offset().wrapping_add_signed(position * stride);
        Some(self.with(Layout { offset, shape: inline_copy(shape), strides: inline_copy(strides) }))
    }

    /// NumPy's `x[...]`. It is a view unless the index has a tensor.
    #[inline]
    pub fn index(&self, index: &[Index]) -> Result<Tensor> {
        let shape = self.shape();
        let strides = self.strides();
        let mut indexed_axes = 0;
        let mut rank = shape.len() as isize;
        for entry in index {
            match entry {
                Index::At(_) => {
                    indexed_axes += 1;
                    rank -= 1;
                }
                Index::Slice(_) => indexed_axes += 1,
                Index::NewAxis => rank += 1,
                Index::Ellipsis => {}
                Index::Tensor(_) => return self.gather(index),
            }
        }
        let Some(ellipsis_axes) = shape.len().checked_sub(indexed_axes) else {
            bail!(Index, "index: {indexed_axes} indices are too many for shape {}", Tuple(shape));
        };
        let rank = rank as usize;
        if rank > MAX_RANK {
            bail!(Index, "index: the result would have more than {MAX_RANK} axes");
        }

        // Filling a layout of the right rank is quicker than growing one.
        let mut layout = Layout {
            offset: self.offset(),
            shape: inline_zeros(rank),
            strides: inline_zeros(rank),
        };
        let mut unfilled = layout.shape.iter_mut().zip(layout.strides.iter_mut());
        let mut is_empty = false;
        let mut push_axis = |extent: usize, stride: isize| {
            if let Some((own_extent, own_stride)) = unfilled.next() {
                *own_extent = extent;
                *own_stride = stride;
                is_empty |= extent == 0;
            }
        };
        let mut axis = 0;
        let mut shift: isize = 0;
        let mut has_ellipsis = false;
        for entry in index {
            match *entry {
                Index::At(at) => {
                    let position = if at < 0 { at + shape[axis] as isize } else { at };
                    if position as usize >= shape[axis] {
                        let shape = Tuple(shape);
                        bail!(
                            Index,
                            "index: {at} is out of bounds for axis {axis} of shape {shape}"
                        );
                    }
                    shift = shift.wrapping_add(position.wrapping_mul(strides[axis]));
                    axis += 1;
                }
                Index::Slice(slice) => {
                    let (start, count) = slice.resolve(shape[axis])?;
                    shift = shift.wrapping_add(start.wrapping_mul(strides[axis]));
                    push_axis(count, slice.stride(count, strides[axis]));
                    axis += 1;
                }
                Index::NewAxis => push_axis(1, 0),
                Index::Ellipsis if has_ellipsis => {
                    bail!(Index, "index: there can be only one ellipsis")
                }
                Index::Ellipsis => {
                    has_ellipsis = true;
                    for _ in 0..ellipsis_axes {
                        push_axis(shape[axis], strides[axis]);
                        axis += 1;
                    }
                }
                Index::Tensor(_) => unreachable!("tensors were sent to `gather`"),
            }
        }
        for axis in axis..shape.len() {
            push_axis(shape[axis], strides[axis]);
        }
        if !is_empty {
            layout.offset = layout.offset.wrapping_add_signed(shift);
        }
        Ok(self.with(layout))
    }
}
