//! The eigenvalues and eigenvectors of any square matrix, always in double precision.

use super::balance::{Balance, Steps};
use super::matrix::{Matrix, filled};
use super::schur::Schur;
use super::svd::Svd;
use crate::element::{Element, greatest_part, phase, safe_scale, unit_scale};
use crate::threads::Threads;
use ndrs_faer::{ColMut, Failure, MatMut, MatRef, Result, Scratch, c64};

const ZERO: c64 = c64::new(0.0, 0.0);
/// A real matrix with a longer side than this goes to faer first.
const LONGEST_SMALL_SIDE: usize = 48;

/// The room that one matrix after another is solved in. Its matrices are dense and column-major.
pub(super) struct EigSolver {
    side: usize,
    balance: Balance,
    balanced: Vec<c64>,
    values: Vec<c64>,
    /// Empty if no eigenvectors are wanted.
    vectors: Vec<c64>,
    /// The matrix and the results, as faer's routine for real matrices has them.
    reals: Vec<f64>,
    scratch: Scratch,
}

/// Scales a vector to length 1, with its greatest element real.
fn normalise(vector: &mut [c64]) {
    let scale = unit_scale(greatest_part(vector));
    let mut squares = 0.0;
    let mut greatest = 0;
    for index in 0..vector.len() {
        vector[index] *= scale;
        squares += vector[index].norm_sqr();
        if vector[index].norm_sqr() > vector[greatest].norm_sqr() {
            greatest = index;
        }
    }
    let factor = phase(vector[greatest]).conj() / squares.sqrt();
    for element in vector.iter_mut() {
        *element *= factor;
    }
    vector[greatest].im = 0.0;
}

/// Whether `A V = V Λ` but for rounding, judged by the sum of the columns. Both matrices are row-major.
fn are_eigenvectors<T: Element>(
    matrix: &[T],
    values: &[T::Complex],
    vectors: &[T::Complex],
) -> bool {
    let side = values.len();
    let scale = unit_scale(greatest_part(matrix));
    let tolerance = 8.0 * (side + 4) as f64 * T::EPSILON;
    let mut sums: Vec<c64> = Vec::new();
    for row in vectors.chunks_exact(side) {
        sums.push(row.iter().map(|element| element.widen()).sum());
    }
    for (matrix_row, vectors_row) in matrix.chunks_exact(side).zip(vectors.chunks_exact(side)) {
        let mut residual = ZERO;
        for col in 0..side {
            residual += matrix_row[col].widen() * scale * sums[col];
            residual -= values[col].widen() * scale * vectors_row[col].widen();
        }
        if residual.l1_norm() > tolerance {
            return false;
        }
    }
    true
}

impl EigSolver {
    /// A solver that finds `vector_count` eigenvectors, which is all or none.
    pub fn new<T: Element>(side: usize, vector_count: usize) -> Result<EigSolver> {
        let real_count = if T::IS_COMPLEX { 0 } else { side * (side + 2 + vector_count) };
        Ok(EigSolver {
            side,
            balance: Balance::default(),
            balanced: filled(side * side, ZERO)?,
            values: filled(side, ZERO)?,
            vectors: filled(side * vector_count, ZERO)?,
            reals: filled(real_count, 0.0)?,
            scratch: Scratch::default(),
        })
    }

    pub fn solve<T: Element>(
        &mut self,
        threads: Threads,
        matrix: &[T],
        values_out: &mut [T::Complex],
        vectors_out: &mut [T::Complex],
    ) -> Result {
        self.solve_balanced(threads, matrix, Steps::PermuteAndScale, values_out, vectors_out)?;
        // Undoing the scales of a graded matrix can magnify the errors in its eigenvectors.
        // faer loses half the digits of those that lie beside a tiny pair of complex eigenvalues.
        let is_in_doubt = self.balance.has_scaled() || self.side > LONGEST_SMALL_SIDE;
        if is_in_doubt && !are_eigenvectors(matrix, values_out, vectors_out) {
            self.solve_balanced(threads, matrix, Steps::Permute, values_out, vectors_out)?;
        }
        Ok(())
    }

    fn solve_balanced<T: Element>(
        &mut self,
        threads: Threads,
        matrix: &[T],
        steps: Steps,
        values_out: &mut [T::Complex],
        vectors_out: &mut [T::Complex],
    ) -> Result {
        let side = self.side;
        let greatest = greatest_part(matrix);
        if greatest.is_nan() {
            return Err(Failure::NotFinite);
        }
        let first_scale = safe_scale::<f64>(greatest);
        self.balance.apply(matrix, side, first_scale, steps, &mut self.balanced);
        let second_scale = unit_scale(greatest_part(&self.balanced));
        for element in &mut self.balanced {
            *element *= second_scale;
        }

        let is_second_try = steps == Steps::Permute;
        if !T::IS_COMPLEX && (side <= LONGEST_SMALL_SIDE || is_second_try) {
            self.solve_real_unblocked()?;
        } else {
            if T::IS_COMPLEX {
                self.solve_complex()?
            } else {
                self.solve_real()?
            }
            // faer does not report that its iteration has stopped short, but leaves values unset.
            if greatest_part(&self.values).is_nan() {
                return Err(Failure::NoConvergence);
            }
            self.repair_vectors(threads)?;
        }
        for (out, value) in values_out.iter_mut().zip(&self.values) {
            *out = T::Complex::narrow(value / second_scale / first_scale);
        }

        for (col, vector) in self.vectors.chunks_exact_mut(side).enumerate() {
            normalise(vector);
            if self.balance.has_scaled() {
                for (element, scale) in vector.iter_mut().zip(&self.balance.scales) {
                    *element *= scale;
                }
                normalise(vector);
            }
            for (&element, row) in vector.iter().zip(&self.balance.order) {
                vectors_out[row * side + col] = T::Complex::narrow(element);
            }
        }
        Ok(())
    }

    fn solve_real_unblocked(&mut self) -> Result {
        let side = self.side;
        let (matrix, rest) = self.reals.split_at_mut(side * side);
        for (real, element) in matrix.iter_mut().zip(&self.balanced) {
            *real = element.re;
        }
        let schur = Schur::new(side, matrix, &mut rest[..self.vectors.len()])?;
        schur.write_values(&mut self.values);
        if !self.vectors.is_empty() {
            // The balanced matrix is not needed again, so it serves as scratch.
            schur.write_vectors(&self.values, &mut self.vectors, &mut self.balanced);
        }
        Ok(())
    }

    fn solve_complex(&mut self) -> Result {
        let side = self.side;
        self.values.fill(c64::from(f64::NAN));
        let matrix = MatRef::from_column_major_slice(&self.balanced, side, side);
        let vectors = (!self.vectors.is_empty())
            .then(|| MatMut::from_column_major_slice_mut(&mut self.vectors, side, side));
        let values = ColMut::from_slice_mut(&mut self.values);
        ndrs_faer::complex_eigen(matrix, values, vectors, &mut self.scratch)
    }

    fn solve_real(&mut self) -> Result {
        let side = self.side;
        let (matrix, results) = self.reals.split_at_mut(side * side);
        let (real_parts, results) = results.split_at_mut(side);
        let (imaginary_parts, packed) = results.split_at_mut(side);
        for (real, element) in matrix.iter_mut().zip(&self.balanced) {
            *real = element.re;
        }
        real_parts.fill(f64::NAN);
        ndrs_faer::real_eigen(
            MatRef::from_column_major_slice(matrix, side, side),
            ColMut::from_slice_mut(real_parts),
            ColMut::from_slice_mut(imaginary_parts),
            (!packed.is_empty()).then(|| MatMut::from_column_major_slice_mut(packed, side, side)),
            &mut self.scratch,
        )?;
        for (col, value) in self.values.iter_mut().enumerate() {
            *value = c64::new(real_parts[col], imaginary_parts[col]);
        }

        let mut is_second_of_pair = false;
        for (col, vector) in self.vectors.chunks_exact_mut(side).enumerate() {
            let imaginary_part = imaginary_parts[col];
            let first = (col - usize::from(is_second_of_pair)) * side;
            for (row, element) in vector.iter_mut().enumerate() {
                *element = c64::from(packed[first + row]);
                if imaginary_part != 0.0 {
                    let part = packed.get(first + side + row).ok_or(Failure::NoConvergence)?;
                    element.im = part * imaginary_part.signum();
                }
            }
            is_second_of_pair = imaginary_part != 0.0 && !is_second_of_pair;
        }
        Ok(())
    }

    /// Replaces each eigenvector that has overflowed with the null vector of `A - λI`. faer's back
    /// substitution does not rescale, so it overflows for a long Jordan block.
    fn repair_vectors(&mut self, threads: Threads) -> Result {
        let side = self.side;
        let mut repaired: Vec<usize> = Vec::new();
        for col in 0..self.vectors.len() / side {
            if greatest_part(&self.vectors[col * side..][..side]) > 0.0 {
                continue;
            }
            let value = self.values[col];
            if let Some(&earlier) = repaired.iter().find(|&&other| self.values[other] == value) {
                self.vectors.copy_within(earlier * side..(earlier + 1) * side, col * side);
                continue;
            }
            let mut shifted = Matrix::from_columns(&self.balanced, side, side, 1.0)?;
            for index in 0..side {
                shifted.column_mut(index)[index] -= value;
            }
            let svd = Svd::new(threads, shifted, side)?;
            self.vectors[col * side..][..side].copy_from_slice(svd.right.column(side - 1));
            repaired.push(col);
        }
        Ok(())
    }
}
