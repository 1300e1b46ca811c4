//! The QR factorisation of column-major matrices, by reflectors `I - τ v vᴴ` with LAPACK's signs.

use super::field::{Field, set_identity, subtract_multiple, sum_of_squares, two_runs, unit_of};
use crate::lanes::Lanes;

/// Replaces `column` with the real element that its reflector leaves, and then the rest of `v`, whose
/// first element is 1. It returns `τ`.
#[inline(always)]
fn make_reflector<F: Field>(column: &mut [F]) -> F {
    let unit = unit_of(column);
    let scale = F::Real::splat(1.0) / unit;
    let head = column[0].scaled(scale);
    let imaginary_part = head - F::from_real(head.real());
    let to_remove = sum_of_squares(&column[1..], scale) + imaginary_part.squared_magnitude();
    let is_done = to_remove.equals(F::Real::splat(0.0));

    let norm = (head.real() * head.real() + to_remove).sqrt();
    let remainder = F::from_real(-norm.times_sign_of(head.real()));
    let factor = F::choose(is_done, F::zeroed(), F::constant(1.0).over(head - remainder));
    column[0] = F::choose(is_done, column[0], remainder.scaled(unit));
    for element in &mut column[1..] {
        *element = element.scaled(scale) * factor;
    }
    F::choose(is_done, F::zeroed(), (remainder - head).over(remainder))
}

/// Multiplies `column` by the reflector whose `v` is 1 and then `tail`.
#[inline(always)]
fn reflect<F: Field>(tail: &[F], tau: F, column: &mut [F]) {
    let mut dot = column[0];
    for (&basis, &element) in tail.iter().zip(&column[1..]) {
        dot = dot + basis.conj() * element;
    }
    let factor = tau * dot;
    column[0] = column[0] - factor;
    subtract_multiple(&mut column[1..], factor, tail);
}

/// Replaces a matrix with `R`, and fills `basis` with as many columns of `Q` as it has room for.
/// `taus` is scratch, with an element for each of the shorter side.
#[inline(always)]
pub(super) fn qr<F: Field>(
    matrix: &mut [F],
    rows: usize,
    cols: usize,
    taus: &mut [F],
    basis: &mut [F],
) {
    for (step, tau) in taus.iter_mut().enumerate() {
        *tau = make_reflector(&mut matrix[step * rows..][step..rows]);
        for col in step + 1..cols {
            let (reflector, later) = two_runs(matrix, rows, step, col);
            reflect(&reflector[step + 1..], tau.conj(), &mut later[step..]);
        }
    }

    set_identity(basis, rows);
    for (step, &tau) in taus.iter().enumerate().rev() {
        let tail = &mut matrix[step * rows..][step + 1..rows];
        for column in basis.chunks_exact_mut(rows).skip(step) {
            reflect(tail, tau, &mut column[step..]);
        }
        tail.fill(F::zeroed());
    }
}
