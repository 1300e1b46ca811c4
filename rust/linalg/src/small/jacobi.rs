//! Jacobi's method for the eigenvalues of Hermitian matrices, and its one-sided form for the SVD.
//!
//! Matrices are column-major. A lane that has converged is rotated by exactly nothing, so a result
//! does not depend on the matrices beside it.

use super::field::{Field, Mask, set_identity, sum_of_squares, swap_where, two_runs, unit_of};
use super::householder;
use crate::lanes::Lanes;
use ndrs_faer::{Failure, Result};

/// Convergence is quadratic, and usually takes under ten sweeps.
const MOST_SWEEPS: usize = 100;
/// In a matrix whose greatest element is near 1, a smaller square counts as zero. Without a floor, a
/// column of rounding errors could shrink until its products underflowed.
const NEGLIGIBLE_SQUARE: f64 = 1e-280;

/// The rotation that diagonalises `[[first, coupling], [conj(coupling), second]]`.
struct Rotation<F: Field> {
    /// The lanes in which the coupling was not yet negligible.
    is_active: Mask<F>,
    cosine: F::Real,
    sine: F,
    /// What `second` gains and `first` loses.
    shift: F::Real,
}

impl<F: Field> Rotation<F> {
    /// `None` if the coupling is negligible in every lane.
    #[inline(always)]
    fn new(first: F::Real, second: F::Real, coupling: F, tolerance: f64) -> Option<Self> {
        let one = F::Real::splat(1.0);
        let square = coupling.squared_magnitude();
        let threshold = (first * second).abs() * F::Real::splat(tolerance * tolerance);
        let is_active = threshold.max(F::Real::splat(NEGLIGIBLE_SQUARE)).less(square);
        if !F::Real::any(is_active) {
            return None;
        }
        let half_gap = (second - first) * F::Real::splat(0.5);
        let radius = (half_gap * half_gap + square).sqrt();
        // The tangent of the angle, over the coupling's magnitude.
        let ratio = (one / (half_gap.abs() + radius)).times_sign_of(half_gap);
        let ratio = F::Real::select(is_active, ratio, F::Real::splat(0.0));
        let shift = ratio * square;
        let cosine = one / (one + ratio * shift).sqrt();
        Some(Rotation { is_active, cosine, sine: coupling.scaled(ratio * cosine), shift })
    }

    /// Rotates columns `p` and `q`, if the matrix has any.
    #[inline(always)]
    fn apply(&self, matrix: &mut [F], rows: usize, p: usize, q: usize) {
        if matrix.is_empty() {
            return;
        }
        let (first, second) = two_runs(matrix, rows, p, q);
        for (first, second) in first.iter_mut().zip(second) {
            let old_first = *first;
            *first = old_first.scaled(self.cosine) - self.sine.conj() * *second;
            *second = second.scaled(self.cosine) + self.sine * old_first;
        }
    }
}

/// Divides the matrix by a power of two near its greatest element, and returns that.
#[inline(always)]
fn normalise<F: Field>(matrix: &mut [F]) -> Result<F::Real> {
    let unit = unit_of(matrix);
    let scale = F::Real::splat(1.0) / unit;
    for element in matrix.iter_mut() {
        *element = element.scaled(scale);
    }
    let is_finite = sum_of_squares(matrix, F::Real::splat(0.0)).equals(F::Real::splat(0.0));
    if F::Real::bits(is_finite) == u8::MAX { Ok(unit) } else { Err(Failure::NotFinite) }
}

/// Sorts `keys` from the least, and the columns of each matrix that has any with them.
#[inline(always)]
fn sort<F: Field>(keys: &mut [F::Real], mut matrices: [(&mut [F], usize); 2]) {
    for p in 0..keys.len() {
        for q in p + 1..keys.len() {
            let is_inverted = keys[q].less(keys[p]);
            if !F::Real::any(is_inverted) {
                continue;
            }
            let (first, second) = two_runs(keys, 1, p, q);
            swap_where::<F::Real>(is_inverted, first, second);
            for (matrix, rows) in &mut matrices {
                if !matrix.is_empty() {
                    let (first, second) = two_runs(matrix, *rows, p, q);
                    swap_where(is_inverted, first, second);
                }
            }
        }
    }
}

/// Rotates each pair of rows and columns of a Hermitian matrix once. It returns whether any needed it.
#[inline(always)]
fn sweep_both_sides<F: Field>(
    matrix: &mut [F],
    side: usize,
    vectors: &mut [F],
    tolerance: f64,
) -> bool {
    let mut has_rotated = false;
    for p in 0..side {
        for q in p + 1..side {
            let first = matrix[p * side + p].real();
            let second = matrix[q * side + q].real();
            let coupling = matrix[q * side + p];
            let Some(rotation) = Rotation::new(first, second, coupling, tolerance) else {
                continue;
            };
            has_rotated = true;
            rotation.apply(matrix, side, p, q);
            for col in 0..side {
                matrix[col * side + p] = matrix[p * side + col].conj();
                matrix[col * side + q] = matrix[q * side + col].conj();
            }
            let coupling = F::choose(rotation.is_active, F::zeroed(), coupling);
            matrix[p * side + q] = coupling.conj();
            matrix[q * side + p] = coupling;
            matrix[p * side + p] = F::from_real(first - rotation.shift);
            matrix[q * side + q] = F::from_real(second + rotation.shift);
            rotation.apply(vectors, side, p, q);
        }
    }
    has_rotated
}

/// The ascending eigenvalues of the Hermitian matrix with this lower triangle, and its eigenvectors
/// if there is room for them.
#[inline(always)]
pub(super) fn eigh<F: Field>(
    matrix: &mut [F],
    values: &mut [F::Real],
    vectors: &mut [F],
    tolerance: f64,
) -> Result {
    let side = values.len();
    for col in 0..side {
        matrix[col * side + col] = F::from_real(matrix[col * side + col].real());
        for row in 0..col {
            matrix[col * side + row] = matrix[row * side + col].conj();
        }
    }
    let unit = normalise(matrix)?;
    set_identity(vectors, side);

    let mut sweeps = 0;
    while sweep_both_sides(matrix, side, vectors, tolerance) {
        sweeps += 1;
        if sweeps == MOST_SWEEPS {
            return Err(Failure::NoConvergence);
        }
    }

    for (col, value) in values.iter_mut().enumerate() {
        *value = matrix[col * side + col].real() * unit;
    }
    sort(values, [(vectors, side), (&mut [], 0)]);
    Ok(())
}

/// Makes each pair of columns orthogonal once. It returns whether any needed it.
#[inline(always)]
fn sweep_columns<F: Field>(
    matrix: &mut [F],
    rows: usize,
    cols: usize,
    vectors: &mut [F],
    tolerance: f64,
) -> bool {
    let mut has_rotated = false;
    for p in 0..cols {
        for q in p + 1..cols {
            let mut first = F::Real::splat(0.0);
            let mut second = F::Real::splat(0.0);
            let mut coupling = F::zeroed();
            let (first_column, second_column) = two_runs(matrix, rows, p, q);
            for (&a, &b) in first_column.iter().zip(&*second_column) {
                first = first + a.squared_magnitude();
                second = second + b.squared_magnitude();
                coupling = coupling + a.conj() * b;
            }
            if let Some(rotation) = Rotation::new(first, second, coupling, tolerance) {
                has_rotated = true;
                rotation.apply(matrix, rows, p, q);
                rotation.apply(vectors, cols, p, q);
            }
        }
    }
    has_rotated
}

/// Room for the results of [`svd`]. The vectors are empty if they are not wanted.
pub(super) struct Svd<'a, F: Field> {
    pub values: &'a mut [F::Real],
    pub left: &'a mut [F],
    pub right: &'a mut [F],
    /// An element of scratch for each value.
    pub taus: &'a mut [F],
}

/// The SVD of a matrix that is not wide.
#[inline(always)]
pub(super) fn svd<F: Field>(matrix: &mut [F], rows: usize, out: Svd<F>, tolerance: f64) -> Result {
    let Svd { values, left, right, taus } = out;
    let cols = values.len();
    let unit = normalise(matrix)?;
    set_identity(right, cols);

    let mut sweeps = 0;
    while sweep_columns(matrix, rows, cols, right, tolerance) {
        sweeps += 1;
        if sweeps == MOST_SWEEPS {
            return Err(Failure::NoConvergence);
        }
    }

    // The norms are negated while they are sorted, to put the greatest first.
    for (value, column) in values.iter_mut().zip(matrix.chunks_exact(rows)) {
        let column_unit = unit_of(column);
        let squares = sum_of_squares(column, F::Real::splat(1.0) / column_unit);
        *value = -(squares.sqrt() * column_unit);
    }
    let columns = if left.is_empty() { &mut [] } else { &mut *matrix };
    sort(values, [(columns, rows), (right, cols)]);
    for value in values {
        *value = -*value * unit;
    }
    if left.is_empty() {
        return Ok(());
    }

    // The columns are orthogonal, so their `R` is diagonal and their `Q` is `U` but for signs. Unlike
    // dividing each by its norm, this gives a basis even where a norm is zero.
    householder::qr(matrix, rows, cols, taus, left);
    for (col, column) in left.chunks_exact_mut(rows).take(cols).enumerate() {
        let sign = F::Real::splat(1.0).times_sign_of(matrix[col * rows + col].real());
        for element in column {
            *element = element.scaled(sign);
        }
    }
    Ok(())
}
