//! The eigenvalues and eigenvectors of a small real matrix, by Francis's double-shift QR iteration.
//!
//! faer's routine spends most of its time on dispatch at these sizes. Matrices here are dense and
//! column-major, and are scaled to have elements near 1.

use crate::element::unit_scale;
use ndrs_faer::{Failure, Result, c64};
use std::ops::Range;

/// The steps that one block may take to split off.
const MOST_STEPS: usize = 300;
/// A block that has taken a multiple of this many steps gets an arbitrary shift, to break a cycle.
const STALLED_STEPS: usize = 10;
/// An element under this counts as zero, so that products of two cannot underflow.
const NEGLIGIBLE: f64 = 1e-100;

/// `I - τ v vᵀ`, which acts on `N` adjacent rows or columns.
struct Reflector<const N: usize> {
    basis: [f64; N],
    /// `τ v`.
    weights: [f64; N],
}

impl<const N: usize> Reflector<N> {
    /// The reflector that zeroes all of `vector` but its first element, unless they are zero already.
    #[inline(always)]
    fn new(vector: [f64; N]) -> Option<Self> {
        if vector[1..].iter().all(|&element| element == 0.0) {
            return None;
        }
        let scale = unit_scale(vector.iter().map(|element| element.abs()).sum());
        let mut basis = vector.map(|element| element * scale);
        let norm = basis.iter().map(|element| element * element).sum::<f64>().sqrt();
        let norm = norm.copysign(basis[0]);
        basis[0] += norm;
        let tau = 1.0 / (norm * basis[0]);
        Some(Reflector { basis, weights: basis.map(|element| element * tau) })
    }

    #[inline(always)]
    fn apply(&self, vector: [f64; N]) -> [f64; N] {
        let dot: f64 = (0..N).map(|index| self.basis[index] * vector[index]).sum();
        std::array::from_fn(|index| vector[index] - dot * self.weights[index])
    }

    /// Reflects the rows from `first` on, in some columns.
    #[inline(always)]
    fn apply_to_rows(&self, matrix: &mut [f64], side: usize, first: usize, cols: Range<usize>) {
        for col in cols {
            let part = matrix[col * side + first..].first_chunk_mut().expect("the rows exist");
            *part = self.apply(*part);
        }
    }

    /// Reflects the columns from `first` on, in some rows.
    #[inline(always)]
    fn apply_to_columns(&self, matrix: &mut [f64], side: usize, first: usize, rows: Range<usize>) {
        let mut rest = &mut matrix[first * side..];
        let columns: [&mut [f64]; N] = std::array::from_fn(|_| {
            &mut rest.split_off_mut(..side).expect("the columns exist")[rows.clone()]
        });
        #[allow(clippy::needless_range_loop)]
        // The row indexes each column, and not the list of them.
        for row in 0..rows.len() {
            let reflected = self.apply(std::array::from_fn(|index| columns[index][row]));
            for index in 0..N {
                columns[index][row] = reflected[index];
            }
        }
    }
}

/// `A = Z T Zᵀ` as it is being found. In the end `T` is upper triangular but for blocks of 2 × 2.
pub(super) struct Schur<'a> {
    side: usize,
    t: &'a mut [f64],
    /// Empty if no eigenvectors are wanted. Then only the diagonal blocks of `T` are kept right.
    z: &'a mut [f64],
}

impl<'a> Schur<'a> {
    pub fn new(side: usize, matrix: &'a mut [f64], z: &'a mut [f64]) -> Result<Self> {
        z.fill(0.0);
        z.iter_mut().step_by(side + 1).for_each(|element| *element = 1.0);
        let mut schur = Schur { side, t: matrix, z };
        schur.make_hessenberg();
        schur.iterate()?;
        Ok(schur)
    }

    #[inline(always)]
    fn at(&self, row: usize, col: usize) -> f64 {
        self.t[col * self.side + row]
    }

    /// Applies a reflector at `first` to both sides of `T`, within the given columns and rows.
    #[inline(always)]
    fn transform<const N: usize>(
        &mut self,
        reflector: &Reflector<N>,
        first: usize,
        mut cols: Range<usize>,
        mut rows: Range<usize>,
    ) {
        if !self.z.is_empty() {
            reflector.apply_to_columns(self.z, self.side, first, 0..self.side);
            cols.end = self.side;
            rows.start = 0;
        }
        reflector.apply_to_rows(self.t, self.side, first, cols);
        reflector.apply_to_columns(self.t, self.side, first, rows);
    }

    /// Zeroes the `N - 1` elements below row `first` in the first of `cols`.
    #[inline(always)]
    fn eliminate<const N: usize>(&mut self, first: usize, cols: Range<usize>, rows: Range<usize>) {
        let start = cols.start * self.side + first;
        let vector = *self.t[start..].first_chunk::<N>().expect("the rows exist");
        if let Some(reflector) = Reflector::new(vector) {
            self.transform(&reflector, first, cols, rows);
            self.t[start + 1..start + N].fill(0.0);
        }
    }

    fn make_hessenberg(&mut self) {
        let side = self.side;
        for col in 0..side.saturating_sub(2) {
            let mut last = side - 1;
            while last >= col + 3 {
                last -= 2;
                self.eliminate::<3>(last, col..side, 0..side);
            }
            if last == col + 2 {
                self.eliminate::<2>(col + 1, col..side, 0..side);
            }
        }
    }

    /// The start of the last block before `end` that has no negligible subdiagonal element.
    fn split(&mut self, end: usize, steps: usize) -> usize {
        // Comparing with the neighbours keeps small eigenvalues accurate, but may never succeed.
        let floor = if steps < 3 * STALLED_STEPS { NEGLIGIBLE } else { f64::EPSILON };
        for row in (1..end).rev() {
            let neighbours = self.at(row - 1, row - 1).abs() + self.at(row, row).abs();
            if self.at(row, row - 1).abs() <= floor.max(f64::EPSILON * neighbours) {
                self.t[(row - 1) * self.side + row] = 0.0;
                return row;
            }
        }
        0
    }

    fn iterate(&mut self) -> Result {
        let mut end = self.side;
        let mut steps = 0;
        while end > 0 {
            let start = self.split(end, steps);
            if end - start <= 2 {
                end = start;
                steps = 0;
                continue;
            }
            steps += 1;
            if steps == MOST_STEPS {
                return Err(Failure::NoConvergence);
            }
            self.step(start, end, steps);
        }
        Ok(())
    }

    /// One double-shift step on a block of at least three rows.
    fn step(&mut self, start: usize, end: usize, steps: usize) {
        // The shifts are the eigenvalues of a 2 × 2 matrix with this diagonal and off-diagonal product.
        let last = end - 1;
        let mut diagonal = [self.at(last - 1, last - 1), self.at(last, last)];
        let mut product = self.at(last, last - 1) * self.at(last - 1, last);
        if steps.is_multiple_of(STALLED_STEPS) {
            let size = self.at(last, last - 1).abs() + self.at(last - 1, last - 2).abs();
            diagonal = [self.at(last, last) + 0.75 * size; 2];
            product = -0.4375 * size * size;
        }

        let corner = self.at(start, start);
        let below = self.at(start + 1, start);
        let gaps = diagonal.map(|element| element - corner);
        let first_column = [
            gaps[0] * gaps[1] - product + self.at(start, start + 1) * below,
            below * (self.at(start + 1, start + 1) - corner - gaps[0] - gaps[1]),
            below * self.at(start + 2, start + 1),
        ];
        if let Some(reflector) = Reflector::new(first_column) {
            self.transform(&reflector, start, start..end, start..end.min(start + 4));
        }

        // That made a bulge below the subdiagonal, which is chased off the bottom.
        for first in start + 1..end - 2 {
            self.eliminate::<3>(first, first - 1..end, start..end.min(first + 4));
        }
        self.eliminate::<2>(end - 2, end - 3..end, start..end);
    }

    /// The rows of the diagonal block whose last row is before `end`.
    fn block_before(&self, end: usize) -> Range<usize> {
        let is_pair = end >= 2 && self.at(end - 1, end - 2) != 0.0;
        end - 1 - usize::from(is_pair)..end
    }

    /// The rows of the 2 × 2 block at `first`, less `shift` on the diagonal.
    fn shifted_pair(&self, first: usize, shift: c64) -> [[c64; 2]; 2] {
        [
            [self.at(first, first) - shift, self.at(first, first + 1).into()],
            [self.at(first + 1, first).into(), self.at(first + 1, first + 1) - shift],
        ]
    }

    pub fn write_values(&self, values: &mut [c64]) {
        let mut end = self.side;
        while end > 0 {
            let block = self.block_before(end);
            let first = block.start;
            end = first;
            if block.len() == 1 {
                values[first] = self.at(first, first).into();
                continue;
            }
            let last = self.at(first + 1, first + 1);
            let half_gap = 0.5 * (self.at(first, first) - last);
            let product = self.at(first, first + 1) * self.at(first + 1, first);
            let discriminant = half_gap * half_gap + product;
            let root = discriminant.abs().sqrt();
            if discriminant < 0.0 {
                values[first] = c64::new(last + half_gap, root);
                values[first + 1] = values[first].conj();
            } else {
                let offset = half_gap + root.copysign(half_gap);
                values[first] = (last + offset).into();
                values[first + 1] =
                    (if offset == 0.0 { last } else { last - product / offset }).into();
            }
        }
    }

    /// Fills `solution` with the eigenvector of `T` for `value`, which belongs to the block that ends
    /// where `solution` does.
    fn substitute(&self, value: c64, solution: &mut [c64]) {
        let least_pivot = NEGLIGIBLE.max(f64::EPSILON * value.l1_norm());
        let guarded =
            |pivot: c64| if pivot.l1_norm() < least_pivot { least_pivot.into() } else { pivot };

        solution.fill(0.0.into());
        let mut block = self.block_before(solution.len());
        if block.len() == 1 {
            solution[block.start] = 1.0.into();
        } else {
            // The rows are parallel, and the greater one has the more accurate direction.
            let size = |row: [c64; 2]| row[0].l1_norm() + row[1].l1_norm();
            let [top, bottom] = self.shifted_pair(block.start, value);
            let row = if size(top) > size(bottom) { top } else { bottom };
            solution[block.start] = row[1] / size(row);
            solution[block.start + 1] = -row[0] / size(row);
        }

        while block.start > 0 {
            for col in block.clone() {
                let known = solution[col];
                for (element, factor) in
                    solution[..block.start].iter_mut().zip(&self.t[col * self.side..])
                {
                    *element -= known * factor;
                }
            }
            block = self.block_before(block.start);
            let first = block.start;
            if block.len() == 1 {
                solution[first] /= guarded(self.at(first, first) - value);
            } else {
                let [mut top, mut bottom] = self.shifted_pair(first, value);
                if top[0].l1_norm() < bottom[0].l1_norm() {
                    std::mem::swap(&mut top, &mut bottom);
                    solution.swap(first, first + 1);
                }
                let pivot = guarded(top[0]);
                let factor = bottom[0] / pivot;
                let second = (solution[first + 1] - factor * solution[first])
                    / guarded(bottom[1] - factor * top[1]);
                solution[first] = (solution[first] - top[1] * second) / pivot;
                solution[first + 1] = second;
            }
            // Tiny pivots, as in a Jordan block, would otherwise overflow it in a few steps.
            let size: f64 = solution[block.clone()].iter().map(c64::l1_norm).sum();
            if size > 1e30 {
                solution.iter_mut().for_each(|element| *element /= size);
            }
        }
    }

    /// Writes an eigenvector of `A`, at any scale, for each of the values that `write_values` gave.
    pub fn write_vectors(&self, values: &[c64], vectors: &mut [c64], scratch: &mut [c64]) {
        let side = self.side;
        for (col, &value) in values.iter().enumerate() {
            let (earlier, later) = vectors.split_at_mut(col * side);
            let vector = &mut later[..side];
            if value.im < 0.0 {
                for (element, partner) in vector.iter_mut().zip(&earlier[(col - 1) * side..]) {
                    *element = partner.conj();
                }
                continue;
            }
            let starts_pair = col + 1 < side && self.at(col + 1, col) != 0.0;
            let solution = &mut scratch[..col + 1 + usize::from(starts_pair)];
            self.substitute(value, solution);
            vector.fill(0.0.into());
            for (&weight, column) in solution.iter().zip(self.z.chunks_exact(side)) {
                for (element, basis) in vector.iter_mut().zip(column) {
                    *element += weight * basis;
                }
            }
        }
    }
}
