//! The argument that says which axes a reduction removes.

use crate::error::Result;
use crate::layout::AxisSet;
use std::ops::RangeFull;

/// The axes of a reduction, and whether its result keeps them with length 1.
///
/// A reduction takes one axis, a list of them, or `..` for all. Negative axes count from the back.
///
/// ```
/// use ndrs::{keepdims, tensor};
///
/// let x = tensor![[1, 2, 3], [4, 5, 6]];
/// assert_eq!(x.sum(1)?.to_vec::<i64>()?, [6, 15]);
/// assert_eq!(x.sum(&[0, -1])?.ndim(), 0);
/// assert_eq!(x.max(..)?.to_vec::<i32>()?, [6]);
/// assert_eq!(x.max(keepdims(-1))?.shape(), [2, 1]);
/// # Ok::<(), ndrs::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Axes<'a> {
    chosen: Chosen<'a>,
    pub(crate) keepdims: bool,
}

#[derive(Clone, Copy, Debug)]
enum Chosen<'a> {
    All,
    One(isize),
    List(&'a [isize]),
}

/// The same axes, which the result keeps with length 1, so that it broadcasts against the input.
pub fn keepdims<'a>(axes: impl Into<Axes<'a>>) -> Axes<'a> {
    Axes { keepdims: true, ..axes.into() }
}

impl<'a> Axes<'a> {
    /// Axes that are chosen at run time. `None` means all of them.
    #[inline]
    pub fn new(axes: Option<&'a [isize]>, keepdims: bool) -> Axes<'a> {
        Axes { chosen: axes.map_or(Chosen::All, Chosen::List), keepdims }
    }

    fn removing(chosen: Chosen<'a>) -> Axes<'a> {
        Axes { chosen, keepdims: false }
    }

    /// The axes as they were given, or `None` for all.
    #[inline]
    pub(crate) fn list(&self) -> Option<&[isize]> {
        match &self.chosen {
            Chosen::All => None,
            Chosen::One(axis) => Some(std::slice::from_ref(axis)),
            Chosen::List(axes) => Some(axes),
        }
    }

    /// The axes of a tensor of this rank.
    #[inline]
    pub(crate) fn resolve(&self, op: &'static str, rank: usize) -> Result<AxisSet> {
        AxisSet::new(op, self.list(), rank)
    }
}

impl From<RangeFull> for Axes<'_> {
    fn from(_: RangeFull) -> Self {
        Axes::removing(Chosen::All)
    }
}

impl From<isize> for Axes<'_> {
    fn from(axis: isize) -> Self {
        Axes::removing(Chosen::One(axis))
    }
}

impl From<i32> for Axes<'_> {
    fn from(axis: i32) -> Self {
        Axes::from(axis as isize)
    }
}

impl From<usize> for Axes<'_> {
    fn from(axis: usize) -> Self {
        // A huge axis must stay out of range, and not wrap around to a negative one.
        Axes::from(isize::try_from(axis).unwrap_or(isize::MAX))
    }
}

impl<'a> From<&'a [isize]> for Axes<'a> {
    fn from(axes: &'a [isize]) -> Self {
        Axes::removing(Chosen::List(axes))
    }
}

impl<'a, const N: usize> From<&'a [isize; N]> for Axes<'a> {
    fn from(axes: &'a [isize; N]) -> Self {
        Axes::from(&axes[..])
    }
}
