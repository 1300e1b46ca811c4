//! Gaussian elimination with partial pivoting, and Cholesky's factorisation.

use super::field::{Field, subtract_multiple, swap_where, two_runs};
use crate::lanes::Lanes;
use ndrs_faer::{Failure, Result};

/// Makes the first `side` columns of a row-major matrix upper triangular, by operations on its whole
/// rows of `width` elements. It returns the sign of the permutation. Below the diagonal it leaves junk.
#[inline(always)]
pub(super) fn triangulate<F: Field>(matrix: &mut [F], side: usize, width: usize) -> F::Real {
    let mut sign = F::Real::splat(1.0);
    for step in 0..side - 1 {
        let mut greatest = matrix[step * width + step].size();
        let mut pivot_row = F::Real::splat(step as f64);
        for row in step + 1..side {
            let size = matrix[row * width + step].size();
            let is_greater = greatest.less(size);
            greatest = F::Real::select(is_greater, size, greatest);
            pivot_row = F::Real::select(is_greater, F::Real::splat(row as f64), pivot_row);
        }

        for row in step + 1..side {
            let is_pivot = pivot_row.equals(F::Real::splat(row as f64));
            if F::Real::any(is_pivot) {
                let (top, other) = two_runs(matrix, width, step, row);
                swap_where(is_pivot, &mut top[step..], &mut other[step..]);
                sign = F::Real::select(is_pivot, -sign, sign);
            }
        }

        // A column of zeros needs no elimination, and must not make NaN of the rest.
        let is_zero = greatest.equals(F::Real::splat(0.0));
        let pivot = F::choose(is_zero, F::constant(1.0), matrix[step * width + step]);
        for row in step + 1..side {
            let (top, other) = two_runs(matrix, width, step, row);
            let factor = other[step].over(pivot);
            subtract_multiple(&mut other[step + 1..], factor, &top[step + 1..]);
        }
    }
    sign
}

/// After [`triangulate`], replaces the columns past the first `side` with the solution.
#[inline(always)]
pub(super) fn substitute<F: Field>(matrix: &mut [F], side: usize, width: usize) -> Result {
    for step in (0..side).rev() {
        let solved = &mut matrix[step * width..][..width];
        let pivot = solved[step];
        if F::Real::any(pivot.size().equals(F::Real::splat(0.0))) {
            return Err(Failure::Singular);
        }
        for element in &mut solved[side..] {
            *element = element.over(pivot);
        }
        for row in 0..step {
            let (above, solved) = two_runs(matrix, width, row, step);
            let factor = above[step];
            subtract_multiple(&mut above[side..], factor, &solved[side..]);
        }
    }
    Ok(())
}

/// Replaces a column-major matrix with the Cholesky factor of its lower triangle.
#[inline(always)]
pub(super) fn cholesky<F: Field>(matrix: &mut [F], side: usize) -> Result {
    for step in 0..side {
        let column = &mut matrix[step * side..][..side];
        let pivot = column[step].real();
        // A NaN passes, and spreads.
        if F::Real::any(pivot.less(F::Real::splat(f64::from_bits(1)))) {
            return Err(Failure::NotPositiveDefinite);
        }
        let root = pivot.sqrt();
        let scale = F::Real::splat(1.0) / root;
        column[..step].fill(F::zeroed());
        column[step] = F::from_real(root);
        for element in &mut column[step + 1..] {
            *element = element.scaled(scale);
        }
        for col in step + 1..side {
            let (factored, later) = two_runs(matrix, side, step, col);
            subtract_multiple(&mut later[col..], factored[col].conj(), &factored[col..]);
        }
    }
    Ok(())
}
