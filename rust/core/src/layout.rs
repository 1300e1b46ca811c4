//! Shapes and byte strides.
//!
//! Every [`Layout`] in a tensor keeps these invariants, which `SAFETY` comments cite:
//!
//! - **L1.** The rank is at most [`MAX_RANK`], and the product of the item size and the non-zero
//!   extents fits an `isize`.
//! - **L2.** If it has elements, each lies wholly inside the storage. So no offset overflows.
//!
//! The stride of an axis of length 1 means nothing, nor does any part of an empty layout but its
//! shape.

use crate::error::{Error, Result, Tuple};
use smallvec::{SmallVec, smallvec};
use std::ops::Range;

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 64;

pub(crate) type Dims = SmallVec<[usize; 4]>;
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

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    /// Bytes from the start of the storage to element zero.
    pub offset: usize,
    pub shape: Dims,
    pub strides: Strides,
}

/// `SmallVec::from_slice`, without its call to `memcpy` for a few items.
#[inline]
pub(crate) fn inline_copy<T: Copy + Default>(items: &[T]) -> SmallVec<[T; 4]> {
    match items.len() {
        len @ ..=4 => SmallVec::from_buf_and_len(
            std::array::from_fn(|at| items.get(at).copied().unwrap_or_default()),
            len,
        ),
        _ => SmallVec::from_slice(items),
    }
}

impl Clone for Layout {
    #[inline]
    fn clone(&self) -> Layout {
        let (shape, strides) = (inline_copy(&self.shape), inline_copy(&self.strides));
        Layout { offset: self.offset, shape, strides }
    }
}

#[inline]
pub(crate) fn inline_zeros<T: Copy + Default>(len: usize) -> SmallVec<[T; 4]> {
    if len <= 4 {
        SmallVec::from_buf_and_len([T::default(); 4], len)
    } else {
        smallvec![T::default(); len]
    }
}

/// The bytes of a dense tensor of this shape, if the shape keeps L1.
#[inline]
pub(crate) fn checked_bytes(op: &str, shape: &[usize], itemsize: usize) -> Result<usize> {
    if shape.len() > MAX_RANK {
        bail!(Value, "{op}: {} axes are more than the limit of {MAX_RANK}", shape.len());
    }
    match shape.iter().try_fold(itemsize, |bytes, &extent| bytes.checked_mul(extent.max(1))) {
        Some(bytes) if bytes <= isize::MAX as usize => {
            Ok(if shape.contains(&0) { 0 } else { bytes })
        }
        _ => bail!(Value, "{op}: shape {} is too big to address", Tuple(shape)),
    }
}

/// An axis counted from the front, given one that may count from the back.
pub(crate) fn resolve_axis(op: &'static str, axis: isize, rank: usize) -> Result<usize> {
    let resolved = if axis < 0 { axis + rank as isize } else { axis } as usize;
    if resolved < rank { Ok(resolved) } else { Err(Error::Axis { op, axis, rank }) }
}

/// A set of axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct AxisSet(pub u64);

impl AxisSet {
    /// The given axes, none of which may repeat; or all of them.
    pub fn new(op: &'static str, axes: Option<&[isize]>, rank: usize) -> Result<AxisSet> {
        let Some(axes) = axes else { return Ok((0..rank).collect()) };
        let mut set = AxisSet(0);
        for &axis in axes {
            let resolved = resolve_axis(op, axis, rank)?;
            if set.has(resolved) {
                bail!(Value, "{op}: axis {axis} is repeated in {}", Tuple(axes));
            }
            set.0 |= 1 << resolved;
        }
        Ok(set)
    }

    pub fn has(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }
}

impl FromIterator<usize> for AxisSet {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> AxisSet {
        AxisSet(axes.into_iter().fold(0, |set, axis| set | 1 << axis))
    }
}

/// Widens `shape` so that `other` also broadcasts to it.
pub(crate) fn broadcast_with(op: &str, shape: &mut Dims, other: &[usize]) -> Result<()> {
    let mut pairs = shape.iter().rev().zip(other.iter().rev());
    if pairs.any(|(&a, &b)| a != b && a != 1 && b != 1) {
        bail!(Value, "{op}: shapes {} and {} do not broadcast", Tuple(shape), Tuple(other));
    }
    shape.insert_from_slice(0, &other[..other.len().saturating_sub(shape.len())]);
    for (a, &b) in shape.iter_mut().rev().zip(other.iter().rev()) {
        *a = if *a == 1 { b } else { *a };
    }
    Ok(())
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
    let mut reach = 0..itemsize as isize;
    for (&extent, &stride) in shape.iter().zip(strides) {
        let length = stride.checked_mul(isize::try_from(extent - 1).ok()?)?;
        let end = if length < 0 { &mut reach.start } else { &mut reach.end };
        *end = end.checked_add(length)?;
    }
    reach.end.checked_sub(reach.start).map(|_| reach)
}

impl Layout {
    /// A dense layout of a shape that keeps L1.
    #[inline]
    pub fn dense(shape: &[usize], itemsize: usize, order: Order) -> Layout {
        let mut strides: Strides = inline_zeros(shape.len());
        let mut stride = itemsize;
        for i in 0..shape.len() {
            let axis = if order == Order::RowMajor { shape.len() - 1 - i } else { i };
            strides[axis] = stride as isize;
            stride *= shape[axis].max(1);
        }
        Layout { offset: 0, shape: inline_copy(shape), strides }
    }

    /// Any layout, once it is proved to keep L1 and L2 in a storage of `bytes`.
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
        let inside = byte_bounds(shape, strides, itemsize).is_some_and(|reach| {
            offset.checked_add(reach.start).is_some_and(|start| start >= 0)
                && offset.checked_add(reach.end).is_some_and(|end| end as usize <= bytes)
        });
        if !inside {
            let view = describe();
            bail!(Value, "{op}: {view} at offset {offset} leaves its storage of {bytes} bytes");
        }
        Ok(Layout { offset: offset as usize, shape: shape.into(), strides: strides.into() })
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + use<'_> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    #[inline]
    pub fn is_dense(&self, itemsize: usize, order: Order) -> bool {
        let mut expected = itemsize;
        let mut follows = |(extent, stride): (usize, isize)| {
            let right = extent == 1 || stride == expected as isize;
            expected *= extent;
            right
        };
        let dense = match order {
            Order::RowMajor => self.axes().rev().all(&mut follows),
            Order::ColumnMajor => self.axes().all(&mut follows),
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
            let (length, end) = (
                stride.wrapping_mul(extent as isize - 1),
                if stride < 0 { &mut span.start } else { &mut span.end },
            );
            *end = end.wrapping_add_signed(length);
        }
        span
    }

    /// The offset of the element at a row-major position.
    pub fn offset_of(&self, mut position: usize) -> usize {
        self.axes().rev().fold(self.offset, |offset, (extent, stride)| {
            let index = position % extent;
            position /= extent;
            offset.wrapping_add_signed(index as isize * stride)
        })
    }

    /// The offset of each element, in row-major order.
    pub fn offsets(&self) -> impl Iterator<Item = usize> + use<'_> {
        let mut index: Dims = smallvec![0; self.shape.len()];
        let mut next = self.offset;
        (0..self.size()).map(move |_| {
            let offset = next;
            for (at, (extent, stride)) in index.iter_mut().rev().zip(self.axes().rev()) {
                if *at + 1 < extent {
                    *at += 1;
                    next = next.wrapping_add_signed(stride);
                    break;
                }
                next = next.wrapping_add_signed(-(*at as isize * stride));
                *at = 0;
            }
            offset
        })
    }

    /// Whether two elements share a byte. It may err toward yes past a million elements, for
    /// interleaved axes that only `as_strided` can make.
    pub fn overlaps_itself(&self, itemsize: usize) -> bool {
        let mut axes: SmallVec<[_; 4]> = self.axes().filter(|&(extent, _)| extent > 1).collect();
        axes.sort_unstable_by_key(|&(_, stride)| stride.unsigned_abs());
        let mut inner = itemsize;
        let nested = axes.iter().all(|&(extent, stride)| {
            let clear = stride.unsigned_abs() >= inner;
            inner += stride.unsigned_abs() * (extent - 1);
            clear
        });
        if nested || self.size() == 0 {
            return false;
        }
        if self.size() > 1 << 20 || self.size() * itemsize > self.span(itemsize).len() {
            return true;
        }
        let mut offsets: Vec<usize> = self.offsets().collect();
        offsets.sort_unstable();
        offsets.windows(2).any(|pair| pair[1] - pair[0] < itemsize)
    }

    /// This with zero strides on new and stretched axes. The caller checks `shape` for L1.
    pub fn broadcast_to(&self, op: &str, shape: &[usize]) -> Result<Layout> {
        let mut pairs = self.shape.iter().rev().zip(shape.iter().rev());
        if shape.len() < self.shape.len() || pairs.any(|(&from, &to)| from != to && from != 1) {
            bail!(
                Value,
                "{op}: shape {} does not broadcast to {}",
                Tuple(&self.shape),
                Tuple(shape)
            );
        }
        let mut strides: Strides = inline_zeros(shape.len());
        for (to, (extent, stride)) in strides.iter_mut().rev().zip(self.axes().rev()) {
            *to = if extent == 1 { 0 } else { stride };
        }
        Ok(Layout { offset: self.offset, shape: inline_copy(shape), strides })
    }

    /// This with each repeated axis cut to length 1.
    pub fn unbroadcast(&self) -> Layout {
        let shape = self.axes().map(|(n, stride)| if stride == 0 { n.min(1) } else { n }).collect();
        Layout { shape, ..self.clone() }
    }

    /// The given axes, in the given order.
    pub fn select(&self, axes: impl Iterator<Item = usize>) -> Layout {
        let (shape, strides) = axes.map(|axis| (self.shape[axis], self.strides[axis])).unzip();
        Layout { offset: self.offset, shape, strides }
    }

    /// The same elements in the same order, over as few axes as will do.
    pub fn collapsed(&self) -> Layout {
        let mut merged =
            Layout { offset: self.offset, shape: Dims::new(), strides: Strides::new() };
        for (extent, stride) in self.axes().filter(|&(extent, _)| extent != 1) {
            match (merged.shape.last_mut(), merged.strides.last_mut()) {
                (Some(outer), Some(step)) if Some(*step) == stride.checked_mul(extent as isize) => {
                    (*outer, *step) = (*outer * extent, stride);
                }
                _ => {
                    merged.shape.push(extent);
                    merged.strides.push(stride);
                }
            }
        }
        merged
    }

    /// The same elements in the same order with another shape of the same size, if strides can
    /// describe that.
    pub fn reshaped(&self, shape: &[usize], itemsize: usize) -> Option<Layout> {
        let mut new =
            Layout { offset: self.offset, ..Layout::dense(shape, itemsize, Order::RowMajor) };
        if self.is_dense(itemsize, Order::RowMajor) {
            return Some(new);
        }
        // Each new axis must be a factor of what is left of one collapsed axis.
        let collapsed = self.collapsed();
        let mut runs = collapsed.axes().rev();
        let (mut left, mut stride) = (1, 0);
        for axis in (0..shape.len()).rev().filter(|&axis| shape[axis] != 1) {
            if left == 1 {
                (left, stride) = runs.next()?;
            }
            if !left.is_multiple_of(shape[axis]) {
                return None;
            }
            new.strides[axis] = stride;
            (left, stride) = (left / shape[axis], stride.wrapping_mul(shape[axis] as isize));
        }
        Some(new)
    }
}
