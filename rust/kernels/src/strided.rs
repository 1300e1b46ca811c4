//! Bounded views of strided memory, for the kernels that must not copy their operands.

use crate::plain::Plain;
use std::marker::PhantomData;
use std::ops::Range;

/// A strided array to read. Its type is known only by its size until a [`Matrix`] is taken from it.
#[derive(Clone, Copy, Debug)]
pub struct Strided<'a> {
    origin: *const u8,
    shape: &'a [usize],
    strides: &'a [isize],
    itemsize: usize,
}

// SAFETY: it stands for shared borrows of bytes that nothing writes meanwhile.
unsafe impl Send for Strided<'_> {}
// SAFETY: its methods only read those bytes.
unsafe impl Sync for Strided<'_> {}

impl<'a> Strided<'a> {
    /// The array whose element zero is at `origin`. The strides are in bytes.
    ///
    /// # Safety
    ///
    /// For `'a`, every element lies in one allocation, is initialised, and is not written.
    #[inline]
    pub unsafe fn new(
        origin: *const u8,
        shape: &'a [usize],
        strides: &'a [isize],
        itemsize: usize,
    ) -> Self {
        assert!(shape.len() == strides.len(), "each axis has one stride");
        Strided { origin, shape, strides, itemsize }
    }

    /// The length of each axis.
    #[inline(always)]
    pub fn shape(&self) -> &'a [usize] {
        self.shape
    }

    /// The bytes in one element.
    #[inline(always)]
    pub fn itemsize(&self) -> usize {
        self.itemsize
    }

    #[inline(always)]
    pub(crate) fn origin(&self) -> *const u8 {
        self.origin
    }

    #[inline(always)]
    pub(crate) fn strides(&self) -> &'a [isize] {
        self.strides
    }

    /// The bytes that the axes from `first_axis` on cover, if those are row-major and dense.
    #[inline]
    pub(crate) fn dense_bytes_from(&self, first_axis: usize) -> Option<usize> {
        let mut bytes = self.itemsize;
        let mut is_dense = true;
        for axis in (first_axis..self.shape.len()).rev() {
            is_dense &= self.shape[axis] == 1 || self.strides[axis] == bytes as isize;
            bytes *= self.shape[axis];
        }
        (is_dense || bytes == 0).then_some(bytes)
    }

    /// All of its bytes, if it is row-major and dense. They need not be aligned.
    #[inline]
    pub fn as_bytes(&self) -> Option<&'a [u8]> {
        let len = self.dense_bytes_from(0)?;
        if len == 0 {
            return Some(&[]);
        }
        // SAFETY: dense elements leave no gap, so each of these bytes is an element's.
        Some(unsafe { std::slice::from_raw_parts(self.origin, len) })
    }

    /// Whether an element at this offset from element zero lies between the lowest and the highest.
    pub(crate) fn spans(&self, offset: isize) -> bool {
        let mut lowest = 0;
        let mut highest = 0;
        for (&extent, &stride) in self.shape.iter().zip(self.strides) {
            let length = stride * (extent as isize - 1);
            lowest += length.min(0);
            highest += length.max(0);
        }
        (lowest..=highest).contains(&offset)
    }

    /// The last two axes, at a row-major position on the others.
    ///
    /// # Panics
    ///
    /// If there is no such matrix, or its elements are not aligned and of the size of `T`.
    #[inline(always)]
    pub fn matrix<T: Plain>(&self, mut position: usize) -> Matrix<'a, T> {
        assert!(self.itemsize == size_of::<T>(), "a matrix is taken as a type of another size");
        let batch_axes = self.shape.len() - 2;
        let mut offset = 0;
        for axis in (0..batch_axes).rev() {
            offset += (position % self.shape[axis]) as isize * self.strides[axis];
            position /= self.shape[axis];
        }
        assert!(position == 0, "a matrix is past the end of its batch");
        let origin = self.origin.wrapping_offset(offset).cast::<T>();
        assert!(origin.is_aligned(), "a matrix is misaligned");
        Matrix {
            origin,
            rows: self.shape[batch_axes],
            cols: self.shape[batch_axes + 1],
            row_stride: self.stride_in_elements::<T>(batch_axes),
            col_stride: self.stride_in_elements::<T>(batch_axes + 1),
            elements: PhantomData,
        }
    }

    #[inline(always)]
    fn stride_in_elements<T>(&self, axis: usize) -> isize {
        let itemsize = size_of::<T>() as isize;
        let stride = self.strides[axis];
        assert!(self.shape[axis] <= 1 || stride % itemsize == 0, "a stride splits an element");
        stride / itemsize
    }
}

/// A strided array to write. Threads share it, so writing through it is `unsafe`.
#[derive(Debug)]
pub struct StridedMut<'a>(Strided<'a>);

impl<'a> StridedMut<'a> {
    /// The array whose element zero is at `origin`. The strides are in bytes.
    ///
    /// # Safety
    ///
    /// For `'a`, every element lies in one allocation, may be written, and is used by nothing else.
    #[inline]
    pub unsafe fn new(
        origin: *mut u8,
        shape: &'a [usize],
        strides: &'a [isize],
        itemsize: usize,
    ) -> Self {
        StridedMut(Strided { origin, shape, strides, itemsize })
    }

    /// Where its elements are. They must not be read through the result.
    pub(crate) fn geometry(&self) -> Strided<'a> {
        self.0
    }
}

/// An aligned matrix with any strides, to read. Taking a part that it lacks panics.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a, T> {
    origin: *const T,
    rows: usize,
    cols: usize,
    row_stride: isize,
    col_stride: isize,
    elements: PhantomData<&'a [T]>,
}

impl<'a, T: Plain> Matrix<'a, T> {
    /// The number of rows.
    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    #[inline(always)]
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// The elements from one row to the next.
    #[inline(always)]
    pub fn row_stride(&self) -> isize {
        self.row_stride
    }

    /// The elements from one column to the next.
    #[inline(always)]
    pub fn col_stride(&self) -> isize {
        self.col_stride
    }

    /// The top left element.
    #[inline(always)]
    pub fn as_ptr(&self) -> *const T {
        self.origin
    }

    /// The transpose.
    #[inline(always)]
    pub fn t(self) -> Self {
        Matrix {
            rows: self.cols,
            cols: self.rows,
            row_stride: self.col_stride,
            col_stride: self.row_stride,
            ..self
        }
    }

    /// Some of the rows.
    #[inline(always)]
    pub fn slice_rows(self, rows: Range<usize>) -> Self {
        assert!(rows.start <= rows.end && rows.end <= self.rows, "rows are outside their matrix");
        let origin = self.origin.wrapping_offset(rows.start as isize * self.row_stride);
        Matrix { origin, rows: rows.end - rows.start, ..self }
    }

    /// Some of the columns.
    #[inline(always)]
    pub fn slice_cols(self, cols: Range<usize>) -> Self {
        self.t().slice_rows(cols).t()
    }

    /// The elements of a row.
    #[inline(always)]
    pub fn row(self, row: usize) -> impl Iterator<Item = T> + use<'a, T> {
        let row = self.slice_rows(row..row + 1);
        // SAFETY: each column is one of the row's, and the matrix is aligned.
        (0..row.cols).map(move |col| unsafe { *row.origin.offset(col as isize * row.col_stride) })
    }

    /// The elements of a column.
    #[inline(always)]
    pub fn col(self, col: usize) -> impl Iterator<Item = T> + use<'a, T> {
        self.t().row(col)
    }

    /// A row of a matrix whose column stride is 1.
    #[inline(always)]
    pub fn dense_row(self, row: usize) -> &'a [T] {
        assert!(self.col_stride == 1 && self.cols > 0, "a matrix's rows are not dense");
        let row = self.slice_rows(row..row + 1);
        // SAFETY: the row's elements are neighbours, and the matrix is aligned.
        unsafe { std::slice::from_raw_parts(row.origin, row.cols) }
    }
}
