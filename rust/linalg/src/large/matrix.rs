//! An owned column-major matrix, as faer's routines prefer, and the moves to and from row-major.

use crate::element::Element;
use ndrs_faer::{Failure, MatMut, MatRef, Result};

const CACHE_LINE: usize = 64;

pub(super) struct Matrix<T> {
    elements: Vec<T>,
    /// The first element that is aligned to a cache line.
    start: usize,
    stride: usize,
    pub rows: usize,
    pub cols: usize,
}

/// `len` copies of `value`, or a failure if there is no room.
pub(super) fn filled<T: Clone>(len: usize, value: T) -> Result<Vec<T>> {
    let mut elements = Vec::new();
    elements.try_reserve_exact(len).map_err(|_| Failure::OutOfMemory)?;
    elements.resize(len, value);
    Ok(elements)
}

/// Runs of elements that start `stride` apart.
struct Runs<S> {
    elements: S,
    stride: usize,
}

/// Writes `convert` of each of `count` runs of `len` elements across the runs of `target`.
fn transpose<T: Copy, U>(
    source: Runs<&[T]>,
    target: Runs<&mut [U]>,
    [count, len]: [usize; 2],
    convert: impl Fn(T) -> U,
) {
    const BAND: usize = 8;
    let run = |number: usize| &source.elements[number * source.stride..][..len];
    let banded = count - count % BAND;
    for first in (0..banded).step_by(BAND) {
        let band: [&[T]; BAND] = std::array::from_fn(|offset| run(first + offset));
        for index in 0..len {
            let slots = &mut target.elements[index * target.stride + first..][..BAND];
            for (slot, run) in slots.iter_mut().zip(band) {
                *slot = convert(run[index]);
            }
        }
    }
    for number in banded..count {
        for (index, &element) in run(number).iter().enumerate() {
            target.elements[index * target.stride + number] = convert(element);
        }
    }
}

impl<T: Element> Matrix<T> {
    pub fn zeros(rows: usize, cols: usize) -> Result<Self> {
        let line = CACHE_LINE / size_of::<T>();
        // With an odd number of lines in each column, the elements of a row spread over the cache.
        let stride = if rows < 4 * line { rows } else { (rows.div_ceil(line) | 1) * line };
        let elements = filled(stride.saturating_mul(cols).saturating_add(line), T::zeroed())?;
        let start = elements.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<T>();
        Ok(Matrix { elements, start, stride, rows, cols })
    }

    /// Ones on the diagonal.
    pub fn identity(rows: usize, cols: usize) -> Result<Self> {
        let mut matrix = Matrix::zeros(rows, cols)?;
        for index in 0..rows.min(cols) {
            matrix.column_mut(index)[index] = T::from_real(1.0);
        }
        Ok(matrix)
    }

    /// `scale` times the matrix whose rows are in `elements`.
    pub fn from_rows(elements: &[T], rows: usize, cols: usize, scale: f64) -> Result<Self> {
        let mut matrix = Matrix::zeros(rows, cols)?;
        let source = Runs { elements, stride: cols };
        let target = Runs { elements: &mut matrix.elements[matrix.start..], stride: matrix.stride };
        transpose(source, target, [rows, cols], |element| element);
        matrix.scale(scale);
        Ok(matrix)
    }

    /// `scale` times the matrix whose columns are in `elements`.
    pub fn from_columns(elements: &[T], rows: usize, cols: usize, scale: f64) -> Result<Self> {
        let mut matrix = Matrix::zeros(rows, cols)?;
        for (col, column) in elements.chunks_exact(rows).enumerate() {
            matrix.column_mut(col).copy_from_slice(column);
        }
        matrix.scale(scale);
        Ok(matrix)
    }

    pub fn scale(&mut self, scale: f64) {
        if scale != 1.0 {
            for element in &mut self.elements {
                *element = element.scaled(scale);
            }
        }
    }

    /// Writes the rows from the first, as many as `out` has room for.
    pub fn write_rows(&self, out: &mut [T]) {
        let rows = out.len() / self.cols;
        let source = Runs { elements: &self.elements[self.start..], stride: self.stride };
        let target = Runs { elements: out, stride: self.cols };
        transpose(source, target, [self.cols, rows], |element| element);
    }

    /// Writes one column after another, which are the rows of the transpose.
    pub fn write_columns(&self, out: &mut [T]) {
        for (col, column) in out.chunks_exact_mut(self.rows).enumerate() {
            column.copy_from_slice(self.column(col));
        }
    }

    pub fn column(&self, col: usize) -> &[T] {
        &self.elements[self.start + col * self.stride..][..self.rows]
    }

    pub fn column_mut(&mut self, col: usize) -> &mut [T] {
        &mut self.elements[self.start + col * self.stride..][..self.rows]
    }

    /// Exchanges two columns, of which `first` is before `second`.
    pub fn swap_columns(&mut self, first: usize, second: usize) {
        let (front, back) = self.elements[self.start..].split_at_mut(second * self.stride);
        front[first * self.stride..][..self.rows].swap_with_slice(&mut back[..self.rows]);
    }

    /// Every element, in no order and among some zeros.
    pub fn elements(&self) -> &[T] {
        &self.elements
    }

    /// As [`elements`](Self::elements), to change in a way that keeps zeros.
    pub fn elements_mut(&mut self) -> &mut [T] {
        &mut self.elements
    }

    pub fn view(&self) -> MatRef<'_, T> {
        let elements = &self.elements[self.start..];
        MatRef::from_column_major_slice_with_stride(elements, self.rows, self.cols, self.stride)
    }

    pub fn view_mut(&mut self) -> MatMut<'_, T> {
        let elements = &mut self.elements[self.start..];
        MatMut::from_column_major_slice_with_stride_mut(elements, self.rows, self.cols, self.stride)
    }
}
