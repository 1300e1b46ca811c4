//! The argument that says which shape `reshape` gives.

use crate::layout::inline_zeros;
use smallvec::{Array, SmallVec};

/// The shape that [`reshape`](crate::Tensor::reshape) is asked for. One length may be −1.
///
/// It is made from another tensor's shape, a tuple of lengths, or a reference to a list of them.
///
/// ```
/// let x = ndrs::tensor![1, 2, 3, 4, 5, 6];
/// let rows = x.size() / 3;
/// let matrix = x.reshape(&[-1, 3])?;
/// assert_eq!(x.reshape(matrix.shape())?.shape(), [2, 3]);
/// assert_eq!(x.reshape(&[3, rows])?.shape(), [3, 2]);
/// assert_eq!(x.reshape((rows, -1))?.shape(), [2, 3]);
/// # Ok::<(), ndrs::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct NewShape(pub(super) SmallVec<[isize; 4]>);

/// An integer that may be the length of an axis in a [`NewShape`].
pub trait Extent: Copy + TryInto<isize> {}

impl Extent for isize {}
impl Extent for usize {}
// A literal has this type when nothing else decides.
impl Extent for i32 {}

/// A length past `isize::MAX` becomes one that `reshape` refuses as too big, and never wraps to −1.
#[inline]
fn signed(extent: impl Extent) -> isize {
    extent.try_into().unwrap_or(isize::MIN)
}

impl<E: Extent> From<&[E]> for NewShape {
    #[inline]
    fn from(extents: &[E]) -> NewShape {
        let mut shape = inline_zeros(extents.len());
        for (length, &extent) in shape.iter_mut().zip(extents) {
            *length = signed(extent);
        }
        NewShape(shape)
    }
}

impl<E: Extent> From<&Vec<E>> for NewShape {
    fn from(extents: &Vec<E>) -> NewShape {
        extents.as_slice().into()
    }
}

impl<A: Array<Item: Extent>> From<&SmallVec<A>> for NewShape {
    #[inline]
    fn from(extents: &SmallVec<A>) -> NewShape {
        extents.as_slice().into()
    }
}

impl<const N: usize> From<&[isize; N]> for NewShape {
    fn from(extents: &[isize; N]) -> NewShape {
        extents.as_slice().into()
    }
}

/// References to arrays of the other integers. No length is 0, so that `&[]` has only one meaning.
macro_rules! from_array_references {
    ($Integer:ty: $($len:literal)+) => {$(
        impl From<&[$Integer; $len]> for NewShape {
            fn from(extents: &[$Integer; $len]) -> NewShape {
                extents.as_slice().into()
            }
        }
    )+};
}
from_array_references!(usize: 1 2 3 4 5 6 7 8);
from_array_references!(i32: 1 2 3 4 5 6 7 8);

macro_rules! from_tuples {
    ($(($($extent:ident: $Integer:ident),+))+) => {$(
        impl<$($Integer: Extent),+> From<($($Integer,)+)> for NewShape {
            fn from(($($extent,)+): ($($Integer,)+)) -> NewShape {
                NewShape::from(&[$(signed($extent)),+])
            }
        }
    )+};
}
from_tuples! {
    (a: A)
    (a: A, b: B)
    (a: A, b: B, c: C)
    (a: A, b: B, c: C, d: D)
    (a: A, b: B, c: C, d: D, e: E)
    (a: A, b: B, c: C, d: D, e: E, f: F)
}
