//! Balancing: a similarity by a permutation and powers of two, which makes the eigenvalues of a
//! triangular or badly scaled matrix accurate. faer does not balance.

use crate::element::{Element, unit_scale};
use ndrs_faer::c64;
use std::ops::Range;

/// Each sweep that changes anything shrinks the matrix's norm, and a few are usually enough.
const MOST_SWEEPS: usize = 100;
/// Scales stay within this factor of 1, so that undoing them cannot overflow an eigenvector.
const GREATEST_SCALE: f64 = 1e120;

/// The steps of balancing to take.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Steps {
    Permute,
    PermuteAndScale,
}

/// Element `(i, j)` of the balanced matrix is element `(order[i], order[j])` of the given one, times
/// `scales[j] / scales[i]`.
#[derive(Default)]
pub(super) struct Balance {
    pub order: Vec<usize>,
    pub scales: Vec<f64>,
}

impl Balance {
    /// Writes `scale` times the balanced form of a row-major matrix to `out`, column after column.
    pub fn apply<T: Element>(
        &mut self,
        matrix: &[T],
        side: usize,
        scale: f64,
        steps: Steps,
        out: &mut [c64],
    ) {
        let coupled = self.permute(matrix, side);
        for (column, &col) in out.chunks_exact_mut(side).zip(&self.order) {
            for (element, &row) in column.iter_mut().zip(&self.order) {
                *element = matrix[row * side + col].widen() * scale;
            }
        }
        self.scales.clear();
        self.scales.resize(side, 1.0);
        for _ in 0..MOST_SWEEPS {
            if steps == Steps::Permute || !self.sweep(out, side, coupled.clone()) {
                break;
            }
        }
    }

    /// Whether any row and column was scaled.
    pub fn has_scaled(&self) -> bool {
        self.scales.iter().any(|&scale| scale != 1.0)
    }

    /// Orders the indices so that the matrix is upper triangular outside the range that is returned.
    fn permute<T: Element>(&mut self, matrix: &[T], side: usize) -> Range<usize> {
        let order = &mut self.order;
        order.clear();
        order.extend(0..side);
        let is_zero = |row: usize, col: usize| {
            row == col || matrix[row * side + col].widen() == c64::from(0.0)
        };
        let mut coupled = 0..side;
        while let Some(place) = coupled
            .clone()
            .rfind(|&place| order[coupled.clone()].iter().all(|&col| is_zero(order[place], col)))
        {
            coupled.end -= 1;
            order.swap(place, coupled.end);
        }
        while let Some(place) = coupled
            .clone()
            .find(|&place| order[coupled.clone()].iter().all(|&row| is_zero(row, order[place])))
        {
            order.swap(place, coupled.start);
            coupled.start += 1;
        }
        coupled
    }

    /// Brings the norm of each column near that of its row. It returns whether any changed.
    fn sweep(&mut self, matrix: &mut [c64], side: usize, coupled: Range<usize>) -> bool {
        let mut has_changed = false;
        for index in coupled.clone() {
            let mut column_norm = 0.0;
            let mut row_norm = 0.0;
            for other in coupled.clone() {
                column_norm += matrix[index * side + other].l1_norm();
                row_norm += matrix[other * side + index].l1_norm();
            }
            // This is within a factor of √2 of the root of `row_norm / column_norm`.
            let factor = unit_scale((2.0 * column_norm).sqrt() / row_norm.sqrt());
            let scale = self.scales[index] * factor;
            let helps = column_norm * factor + row_norm / factor < 0.95 * (column_norm + row_norm);
            if helps && (1.0 / GREATEST_SCALE..GREATEST_SCALE).contains(&scale) {
                for other in (0..side).filter(|&other| other != index) {
                    matrix[index * side + other] *= factor;
                    matrix[other * side + index] /= factor;
                }
                self.scales[index] = scale;
                has_changed = true;
            }
        }
        has_changed
    }
}
