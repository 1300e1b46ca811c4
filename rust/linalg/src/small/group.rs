//! Eight matrices side by side, and the moves between them and row-major batches.

use crate::element::Element;
use crate::lanes::{LANES, Line};
use bytemuck::Zeroable;
use ndrs_faer::c64;

/// Where a row-major matrix lies among the elements of a [`Group`].
#[derive(Clone, Copy)]
pub(super) struct Placement {
    pub rows: usize,
    pub cols: usize,
    pub first: usize,
    pub row_step: usize,
    pub col_step: usize,
}

impl Placement {
    /// Row after row, each of which starts `width` elements after the last.
    pub fn by_rows(rows: usize, cols: usize, width: usize) -> Placement {
        Placement { rows, cols, first: 0, row_step: width, col_step: 1 }
    }

    /// Column after column, each of which starts `height` elements after the last.
    pub fn by_columns(rows: usize, cols: usize, height: usize) -> Placement {
        Placement { rows, cols, first: 0, row_step: 1, col_step: height }
    }
}

/// Elements of eight matrices. A real element is one line, and a complex one is two.
pub(super) struct Group(pub Vec<Line>);

const fn lines_in<T: Element>() -> usize {
    if T::IS_COMPLEX { 2 } else { 1 }
}

impl Group {
    pub fn new<T: Element>(elements: usize) -> Group {
        Group(vec![Line::zeroed(); elements * lines_in::<T>()])
    }

    #[inline(always)]
    pub fn get<T: Element>(&self, element: usize, lane: usize) -> c64 {
        let lines = &self.0[element * lines_in::<T>()..];
        c64::new(lines[0].0[lane], if T::IS_COMPLEX { lines[1].0[lane] } else { 0.0 })
    }

    /// Loads the matrices of a batch from `start` on. Lanes past its end repeat the last matrix.
    pub fn load<T: Element>(&mut self, place: Placement, batch: &[T], start: usize) {
        let size = place.rows * place.cols;
        let matrices: [&[T]; LANES] = std::array::from_fn(|lane| {
            &batch[((start + lane) * size).min(batch.len() - size)..][..size]
        });
        for row in 0..place.rows {
            for col in 0..place.cols {
                let element = place.first + row * place.row_step + col * place.col_step;
                let lines = &mut self.0[element * lines_in::<T>()..][..lines_in::<T>()];
                let index = row * place.cols + col;
                for (lane, matrix) in matrices.iter().enumerate() {
                    let value = matrix[index].widen();
                    lines[0].0[lane] = value.re;
                    if T::IS_COMPLEX {
                        lines[1].0[lane] = value.im;
                    }
                }
            }
        }
    }

    /// Stores the matrices of a batch from `start` on, as far as it has room for them.
    pub fn store<T: Element>(&self, place: Placement, batch: &mut [T], start: usize) {
        let size = place.rows * place.cols;
        if batch.is_empty() {
            return;
        }
        let rest = &mut batch[start * size..];
        let count = LANES.min(rest.len() / size);
        for row in 0..place.rows {
            for col in 0..place.cols {
                let element = place.first + row * place.row_step + col * place.col_step;
                let index = row * place.cols + col;
                for lane in 0..count {
                    rest[lane * size + index] = T::narrow(self.get::<T>(element, lane));
                }
            }
        }
    }

    /// Conjugates every element.
    pub fn conjugate<T: Element>(&mut self) {
        if T::IS_COMPLEX {
            for imaginary_parts in self.0.iter_mut().skip(1).step_by(2) {
                *imaginary_parts = -*imaginary_parts;
            }
        }
    }
}
