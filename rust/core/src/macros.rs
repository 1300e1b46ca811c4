//! `s![]` and `tensor![]`, and the traits that they expand to.

use crate::{Element, Index, Slice, Tensor};

/// An index for [`Tensor::index`], with NumPy's meaning.
///
/// An entry is a position, a range, a range with `;step`, `...`, `None` for a new axis, or a
/// reference to a tensor. Negative positions count from the end, and `4..1;-1` is Python's `4:1:-1`.
///
/// ```
/// use ndrs::{DType, Tensor, s};
///
/// let x = Tensor::arange(0, 24, 1, DType::I32)?.reshape(&[4, 2, 3])?;
/// let step = 2;
/// assert_eq!(x.index(s![1..4;step, .., -1])?.to_vec::<i32>()?, [8, 11, 20, 23]);
/// assert_eq!(x.index(s![None, ..., ..;-1])?.shape(), [1, 4, 2, 3]);
/// # Ok::<(), ndrs::Error>(())
/// ```
#[macro_export]
macro_rules! s {
    // Each `@` rule converts one entry, and appends it to the list in brackets.
    (@ [$($done:expr),*]) => {{
        #[allow(clippy::reversed_empty_ranges)]
        let entries: [$crate::Index; _] = [$($done),*];
        entries
    }};
    (@ [$($done:expr),*] ... $(, $($rest:tt)*)?) => {
        $crate::s!(@ [$($done,)* $crate::Index::Ellipsis] $($($rest)*)?)
    };
    (@ [$($done:expr),*] None $(, $($rest:tt)*)?) => {
        $crate::s!(@ [$($done,)* $crate::Index::NewAxis] $($($rest)*)?)
    };
    (@ [$($done:expr),*] $range:expr; $step:expr $(, $($rest:tt)*)?) => {
        $crate::s!(@ [$($done,)* $crate::macros::Stepped::stepped($range, $step)] $($($rest)*)?)
    };
    (@ [$($done:expr),*] $entry:expr $(, $($rest:tt)*)?) => {
        $crate::s!(@ [$($done,)* $crate::Index::from($entry)] $($($rest)*)?)
    };
    ($($entries:tt)*) => { &$crate::s!(@ [] $($entries)*) };
}

/// A tensor from nested arrays. Its dtype is that of the Rust numbers.
///
/// ```
/// let x = ndrs::tensor![[1, 2], [3, 4]];
/// assert_eq!(x.shape(), [2, 2]);
/// assert_eq!(x.dtype(), ndrs::DType::I32);
/// ```
#[macro_export]
macro_rules! tensor {
    ($($items:tt)*) => { $crate::macros::tensor([$($items)*]) };
}

/// A range that can take a step.
pub trait Stepped: Into<Index> {
    /// Whether the range includes its end.
    const INCLUSIVE: bool = false;

    /// The index that takes every `step`th position of the range.
    fn stepped(self, step: impl TryInto<isize>) -> Index {
        let step = step.try_into().unwrap_or(isize::MAX);
        match self.into() {
            // `stop` is one above the inclusive end, but a descending slice stops one below it.
            Index::Slice(Slice { start, stop, .. }) if Self::INCLUSIVE && step < 0 => {
                let stop = match stop {
                    // The end is 0, and -1 would count from the back.
                    Some(1) => None,
                    Some(stop) => Some(stop.saturating_sub(2)),
                    // The end is -1.
                    None => Some(-2),
                };
                Slice { start, stop, step }.into()
            }
            Index::Slice(slice) => Slice { step, ..slice }.into(),
            other => other,
        }
    }
}

impl Stepped for std::ops::RangeFull {}
impl<T> Stepped for std::ops::Range<T> where Self: Into<Index> {}
impl<T> Stepped for std::ops::RangeFrom<T> where Self: Into<Index> {}
impl<T> Stepped for std::ops::RangeTo<T> where Self: Into<Index> {}
impl<T> Stepped for std::ops::RangeInclusive<T>
where
    Self: Into<Index>,
{
    const INCLUSIVE: bool = true;
}

/// A number, or arrays of numbers nested to any depth.
pub trait Nested {
    /// The type of the numbers.
    type Leaf: Element;
    /// Appends the length of each level.
    fn extents(shape: &mut Vec<usize>);
    /// Appends the numbers.
    fn flatten(self, values: &mut Vec<Self::Leaf>);
}

impl<T: Element> Nested for T {
    type Leaf = T;

    fn extents(_: &mut Vec<usize>) {}

    fn flatten(self, values: &mut Vec<T>) {
        values.push(self);
    }
}

impl<T: Nested, const N: usize> Nested for [T; N] {
    type Leaf = T::Leaf;

    fn extents(shape: &mut Vec<usize>) {
        shape.push(N);
        T::extents(shape);
    }

    fn flatten(self, values: &mut Vec<T::Leaf>) {
        for item in self {
            item.flatten(values);
        }
    }
}

/// The tensor for nested arrays, of at most 64 levels.
pub fn tensor<T: Nested>(nested: T) -> Tensor {
    let mut shape = Vec::new();
    T::extents(&mut shape);
    let mut values = Vec::new();
    nested.flatten(&mut values);
    Tensor::from_vec(values, &shape).expect("arrays fill their own shape")
}
