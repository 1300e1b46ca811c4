//! An [`Output`] cut into rectangles, for threads that share it by columns.

use crate::output::{Output, Tally, initialise};
use crate::plain::{Plain, count_of};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

/// Row-major matrices end to end, and the size of the tiles to cut each into. The tiles along the
/// bottom and the right may be smaller.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Tiling {
    pub matrices: usize,
    pub rows: usize,
    pub cols: usize,
    pub tile_rows: usize,
    pub tile_cols: usize,
}

impl Tiling {
    /// The same tiling with its columns counted in bytes.
    pub fn in_bytes(self, itemsize: usize) -> Tiling {
        Tiling { cols: self.cols * itemsize, tile_cols: self.tile_cols * itemsize, ..self }
    }
}

/// The quotient and the remainder. Most tilings need no division, which small tiles would notice.
#[inline(always)]
fn divide(number: usize, divisor: usize) -> (usize, usize) {
    if divisor == 1 {
        (number, 0)
    } else if number < divisor {
        (0, number)
    } else {
        (number / divisor, number % divisor)
    }
}

/// Consecutive tiles of an output. They are numbered by matrix, then downwards, then across.
pub struct Tiles<'a, T> {
    /// The start of the whole output, which has exactly the tiling's elements.
    start: *mut T,
    tiling: Tiling,
    tiles_across: usize,
    tiles_per_matrix: usize,
    /// The tiles that this value alone may write, and has not yet handed out.
    numbers: Range<usize>,
    written_bytes: usize,
    tally: &'a Tally,
    slots: PhantomData<&'a mut [MaybeUninit<T>]>,
}

// SAFETY: it stands for unique borrows of its own tiles, whose elements are `Send`.
unsafe impl<T: Plain> Send for Tiles<'_, T> {}

impl<T> Drop for Tiles<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.tally.add(self.written_bytes);
    }
}

impl<'a, T: Plain> Tiles<'a, T> {
    /// Cuts up an output that has exactly the tiling's elements, none of them written.
    #[inline]
    pub fn new(output: Output<'a, T>, tiling: Tiling) -> Self {
        let (slots, tally) = output.into_parts();
        let size = tiling.rows.checked_mul(tiling.cols);
        let size = size.and_then(|size| size.checked_mul(tiling.matrices));
        assert!(size == Some(slots.len()), "a tiling does not match its output");
        let tiles_across = tiling.cols.div_ceil(tiling.tile_cols);
        let tiles_per_matrix = tiling.rows.div_ceil(tiling.tile_rows) * tiles_across;
        Tiles {
            start: slots.as_mut_ptr().cast(),
            tiling,
            tiles_across,
            tiles_per_matrix,
            numbers: 0..tiling.matrices * tiles_per_matrix,
            written_bytes: 0,
            tally,
            slots: PhantomData,
        }
    }

    /// How the whole output is cut.
    #[inline(always)]
    pub fn tiling(&self) -> Tiling {
        self.tiling
    }

    /// The number of tiles that have not been handed out.
    #[inline]
    pub fn remaining(&self) -> usize {
        self.numbers.len()
    }

    /// Cuts off the first `count` tiles.
    #[inline]
    pub fn split_off_front(&mut self, count: usize) -> Self {
        assert!(count <= self.remaining(), "there are too few tiles to cut off");
        let first = self.numbers.start;
        self.numbers.start += count;
        Tiles { numbers: first..first + count, written_bytes: 0, ..*self }
    }

    /// The next tile, if there is one.
    #[inline(always)]
    pub fn next_tile(&mut self) -> Option<Tile<'_, T>> {
        let number = self.numbers.next()?;
        let tiling = self.tiling;
        let (matrix, within_matrix) = divide(number, self.tiles_per_matrix);
        let (down, across) = divide(within_matrix, self.tiles_across);
        let first_row = down * tiling.tile_rows;
        let first_col = across * tiling.tile_cols;
        let offset = (matrix * tiling.rows + first_row) * tiling.cols + first_col;
        Some(Tile {
            corner: self.start.wrapping_add(offset),
            pitch: tiling.cols,
            matrix,
            first_row,
            first_col,
            height: tiling.tile_rows.min(tiling.rows - first_row),
            width: tiling.tile_cols.min(tiling.cols - first_col),
            filled_rows: 0,
            written_bytes: &mut self.written_bytes,
        })
    }
}

impl<'a> Tiles<'a, u8> {
    /// The same tiles as elements of a wider type.
    ///
    /// # Panics
    ///
    /// If the output is misaligned for `T`, or a row or a tile is not a whole number of elements.
    #[inline(always)]
    pub fn cast<T: Plain>(self) -> Tiles<'a, T> {
        let start = self.start.cast::<T>();
        let cols = count_of(start, self.tiling.cols);
        let tile_cols = count_of(start, self.tiling.tile_cols);
        Tiles {
            start,
            tiling: Tiling { cols, tile_cols, ..self.tiling },
            tiles_across: self.tiles_across,
            tiles_per_matrix: self.tiles_per_matrix,
            numbers: self.numbers.clone(),
            written_bytes: 0,
            tally: self.tally,
            slots: PhantomData,
        }
    }
}

/// An uninitialised rectangle of an output, which is written from top to bottom.
pub struct Tile<'t, T> {
    corner: *mut T,
    pitch: usize,
    matrix: usize,
    first_row: usize,
    first_col: usize,
    height: usize,
    width: usize,
    filled_rows: usize,
    written_bytes: &'t mut usize,
}

impl<T: Plain> Tile<'_, T> {
    /// The number of the matrix that it is in.
    #[inline(always)]
    pub fn matrix(&self) -> usize {
        self.matrix
    }

    /// The rows of that matrix that it covers.
    #[inline(always)]
    pub fn rows(&self) -> Range<usize> {
        self.first_row..self.first_row + self.height
    }

    /// The columns of that matrix that it covers.
    #[inline(always)]
    pub fn cols(&self) -> Range<usize> {
        self.first_col..self.first_col + self.width
    }

    /// The number of its columns.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    /// Writes `value(0)`, `value(1)`, … as the next row, and returns that.
    #[inline(always)]
    pub fn write_row(&mut self, value: impl FnMut(usize) -> T) -> &mut [T] {
        assert!(self.filled_rows < self.height, "a tile has no row left to write");
        // SAFETY: the row is inside this tile, which nothing else refers to.
        let slots = unsafe {
            let start = self.corner.add(self.filled_rows * self.pitch);
            std::slice::from_raw_parts_mut(start.cast::<MaybeUninit<T>>(), self.width)
        };
        let row = initialise(slots, value);
        self.filled_rows += 1;
        *self.written_bytes += size_of_val(row);
        row
    }

    /// The top left element, for a kernel that writes through a pointer.
    #[inline(always)]
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.corner
    }

    /// The elements from the start of one row to the start of the next.
    #[inline(always)]
    pub fn pitch(&self) -> usize {
        self.pitch
    }

    /// Counts the whole tile as written.
    ///
    /// # Safety
    ///
    /// Every element of it has been initialised.
    #[inline(always)]
    pub unsafe fn assume_written(self) {
        *self.written_bytes += (self.height - self.filled_rows) * self.width * size_of::<T>();
    }
}
