//! Where a kernel puts its results.

use crate::plain::Plain;
use crate::tiles::Tile;

/// Whether sums replace what is in the results, which may be uninitialised, or are added to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Write {
    Replace,
    Add,
}

/// A matrix of results.
#[derive(Clone, Copy)]
pub(crate) struct Sums<T> {
    pub corner: *mut T,
    /// The elements from one row to the next.
    pub row_stride: usize,
    pub col_stride: usize,
    pub write: Write,
}

impl<T: Plain> Sums<T> {
    /// The elements of a tile, which are to be replaced.
    #[inline(always)]
    pub fn of(tile: &mut Tile<T>) -> Self {
        let corner = tile.as_mut_ptr();
        Sums { corner, row_stride: tile.pitch(), col_stride: 1, write: Write::Replace }
    }

    #[inline(always)]
    pub fn at(&self, row: usize, col: usize) -> *mut T {
        self.corner.wrapping_add(row * self.row_stride + col * self.col_stride)
    }

    /// The part that starts at an element.
    #[inline(always)]
    pub fn starting_at(self, row: usize, col: usize) -> Self {
        Sums { corner: self.at(row, col), ..self }
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Sums { row_stride: self.col_stride, col_stride: self.row_stride, ..self }
    }
}
