//! Shapes and their axes: the limits on them, and broadcasting.

use crate::error::{Error, Result, Tuple};
use smallvec::{SmallVec, smallvec};

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 64;

/// Extents or positions, one per axis. Up to four need no allocation.
pub(crate) type Dims = SmallVec<[usize; 4]>;

/// `SmallVec::from_slice`, without its call to `memcpy` for a few items.
#[inline(always)]
pub(crate) fn inline_copy<T: Copy + Default>(items: &[T]) -> SmallVec<[T; 4]> {
    if items.len() > 4 {
        return SmallVec::from_slice(items);
    }
    let padded = std::array::from_fn(|index| items.get(index).copied().unwrap_or_default());
    SmallVec::from_buf_and_len(padded, items.len())
}

/// `len` zeros, without a call to `memset` for a few items.
#[inline]
pub(crate) fn inline_zeros<T: Copy + Default>(len: usize) -> SmallVec<[T; 4]> {
    if len <= 4 {
        SmallVec::from_buf_and_len([T::default(); 4], len)
    } else {
        smallvec![T::default(); len]
    }
}

/// `a == b`, without the call to `memcmp` that costs more than comparing a few extents.
#[inline]
pub(crate) fn is_same_shape(a: &[usize], b: &[usize]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b)
}

/// Whether shape `from` stretches to `to`.
#[inline]
pub(crate) fn broadcasts_to(from: &[usize], to: &[usize]) -> bool {
    let mut pairs = from.iter().rev().zip(to.iter().rev());
    from.len() <= to.len() && pairs.all(|(&from, &to)| from == to || from == 1)
}

/// Refuses a rank above the limit.
#[inline]
pub(crate) fn check_rank(op: &str, rank: usize) -> Result<()> {
    if rank > MAX_RANK {
        bail!(Value, "{op}: {rank} axes are more than the limit of {MAX_RANK}");
    }
    Ok(())
}

/// The bytes of a dense tensor of this shape, if the shape keeps L1.
#[inline]
pub(crate) fn checked_bytes(op: &str, shape: &[usize], itemsize: usize) -> Result<usize> {
    check_rank(op, shape.len())?;
    let mut bytes = itemsize;
    let mut is_empty = false;
    for &extent in shape {
        bytes = bytes.saturating_mul(extent.max(1));
        is_empty |= extent == 0;
    }
    if bytes > isize::MAX as usize {
        bail!(Value, "{op}: shape {} is too big to address", Tuple(shape));
    }
    Ok(if is_empty { 0 } else { bytes })
}

/// An axis counted from the front, given one that may count from the back.
#[inline]
pub(crate) fn resolve_axis(op: &'static str, axis: isize, rank: usize) -> Result<usize> {
    let resolved = if axis < 0 { axis + rank as isize } else { axis } as usize;
    if resolved < rank { Ok(resolved) } else { Err(Error::Axis { op, axis, rank }) }
}

/// A set of axes, as one bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct AxisSet(pub u64);

impl AxisSet {
    /// The given axes, none of which may repeat. `None` means every axis.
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

    #[inline]
    pub fn has(self, axis: usize) -> bool {
        (self.0 >> axis) & 1 == 1
    }

    /// `shape` with length 1 on these axes.
    #[inline]
    pub fn kept_shape(self, shape: &[usize]) -> Dims {
        let mut kept = inline_copy(shape);
        for (axis, extent) in kept.iter_mut().enumerate() {
            if self.has(axis) {
                *extent = 1;
            }
        }
        kept
    }
}

impl FromIterator<usize> for AxisSet {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> AxisSet {
        AxisSet(axes.into_iter().fold(0, |set, axis| set | (1 << axis)))
    }
}

/// Widens `shape` so that `other` also broadcasts to it.
pub(crate) fn broadcast_with(op: &str, shape: &mut Dims, other: &[usize]) -> Result<()> {
    let mut pairs = shape.iter().rev().zip(other.iter().rev());
    if pairs.any(|(&a, &b)| a != b && a != 1 && b != 1) {
        bail!(Value, "{op}: shapes {} and {} do not broadcast", Tuple(shape), Tuple(other));
    }
    let new_axes = other.len().saturating_sub(shape.len());
    if new_axes > 0 {
        shape.insert_from_slice(0, &other[..new_axes]);
    }
    for (extent, &other_extent) in shape.iter_mut().rev().zip(other.iter().rev()) {
        if *extent == 1 {
            *extent = other_extent;
        }
    }
    Ok(())
}
