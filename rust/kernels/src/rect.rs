//! The strided rectangle that copies, transposes and folds work on.

/// A strided rectangle of elements.
#[derive(Clone, Copy, Debug)]
pub struct Rect {
    /// The first element.
    pub ptr: *mut u8,
    /// Bytes from one row to the next.
    pub row: isize,
    /// Bytes from one column to the next.
    pub col: isize,
}

impl Rect {
    /// The address of an element.
    #[inline(always)]
    pub fn at(self, row: usize, col: usize) -> *mut u8 {
        self.ptr.wrapping_offset(row as isize * self.row + col as isize * self.col)
    }

    /// The part of this rectangle that starts at an element.
    #[inline(always)]
    pub fn from(self, row: usize, col: usize) -> Rect {
        Rect { ptr: self.at(row, col), ..self }
    }

    /// The same elements with rows and columns exchanged.
    #[inline(always)]
    pub(crate) fn flipped(self) -> Rect {
        Rect { ptr: self.ptr, row: self.col, col: self.row }
    }
}
