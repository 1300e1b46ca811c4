//! Indices, and the views that basic ones give.

use crate::error::{Result, Tuple};
use crate::layout::{Layout, MAX_RANK, inline_zeros};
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
        let (extent, step) = (extent as isize, self.step);
        let (first, end) = if step > 0 { (0, extent) } else { (extent - 1, -1) };
        let clamp =
            |at: isize| if at < 0 { at + extent } else { at }.clamp(first.min(end), first.max(end));
        let (start, stop) = (self.start.map_or(first, clamp), self.stop.map_or(end, clamp));
        let distance = ((stop - start) * step.signum()).max(0) as usize;
        match step.unsigned_abs() {
            0 => bail!(Value, "index: a slice's step cannot be zero"),
            step if step.is_power_of_two() => {
                Ok((start, (distance + (step - 1)) >> step.trailing_zeros()))
            }
            step => Ok((start, distance.div_ceil(step))),
        }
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

fn position(at: impl TryInto<isize>) -> isize {
    at.try_into().unwrap_or(isize::MAX)
}

fn between(start: Option<isize>, stop: Option<isize>) -> Index {
    Slice { start, stop, step: 1 }.into()
}

impl Tensor {
    pub(crate) fn slice_axis(&self, axis: usize, slice: Slice) -> Result<Tensor> {
        let index: smallvec::SmallVec<[Index; 4]> =
            (0..=axis).map(|at| if at == axis { slice.into() } else { (..).into() }).collect();
        self.index(&index)
    }

    /// NumPy's `x[...]`. It is a view unless the index has a tensor.
    #[inline]
    pub fn index(&self, index: &[Index]) -> Result<Tensor> {
        let (mut consumed, mut rank) = (0, self.ndim() as isize);
        for entry in index {
            match entry {
                Index::At(_) => (consumed, rank) = (consumed + 1, rank - 1),
                Index::Slice(_) => consumed += 1,
                Index::NewAxis => rank += 1,
                Index::Ellipsis => {}
                Index::Tensor(_) => return self.gather(index),
            }
        }
        let Some(spare) = self.ndim().checked_sub(consumed) else {
            bail!(
                Index,
                "index: {consumed} indices are too many for shape {}",
                Tuple(self.shape())
            );
        };
        let (shape, strides) = (self.shape(), self.strides());
        if rank as usize > MAX_RANK {
            bail!(Index, "index: the result would have more than {MAX_RANK} axes");
        }
        let mut layout = Layout {
            offset: self.offset(),
            shape: inline_zeros(rank as usize),
            strides: inline_zeros(rank as usize),
        };
        let (mut places, mut empty) =
            (layout.shape.iter_mut().zip(layout.strides.iter_mut()), false);
        let (mut axis, mut moved, mut elided) = (0, 0isize, false);
        let mut keep = |extent, stride| {
            if let Some(place) = places.next() {
                (*place.0, *place.1, empty) = (extent, stride, empty || extent == 0);
            }
        };
        for entry in index {
            match *entry {
                Index::At(at) => {
                    let position = if at < 0 { at + shape[axis] as isize } else { at };
                    if position as usize >= shape[axis] {
                        bail!(
                            Index,
                            "index: {at} is out of bounds for axis {axis} of shape {}",
                            Tuple(shape)
                        );
                    }
                    moved = moved.wrapping_add(position.wrapping_mul(strides[axis]));
                    axis += 1;
                }
                Index::Slice(slice) => {
                    let (start, count) = slice.resolve(shape[axis])?;
                    moved = moved.wrapping_add(start.wrapping_mul(strides[axis]));
                    keep(
                        count,
                        if count > 1 {
                            strides[axis].wrapping_mul(slice.step)
                        } else {
                            strides[axis]
                        },
                    );
                    axis += 1;
                }
                Index::NewAxis => keep(1, 0),
                Index::Tensor(_) => unreachable!("tensors were sent to `gather`"),
                Index::Ellipsis if elided => bail!(Index, "index: there can be only one ellipsis"),
                Index::Ellipsis => {
                    (axis..axis + spare).for_each(|axis| keep(shape[axis], strides[axis]));
                    (axis, elided) = (axis + spare, true);
                }
            }
        }
        (axis..shape.len()).for_each(|axis| keep(shape[axis], strides[axis]));
        if !empty {
            layout.offset = layout.offset.wrapping_add_signed(moved);
        }
        Ok(self.with(layout))
    }
}
