//! Cholesky's factorisation.

use super::matrix::Matrix;
use super::panels::{self, Columns, Factorisation};
use crate::element::{Element, greatest_part};
use crate::threads::Threads;
use ndrs_faer::reborrow::{Reborrow, ReborrowMut};
use ndrs_faer::{Form, MatMut, MatRef, Result, Scratch, Triangle};

struct Cholesky;

impl<T: Element> Factorisation<T> for Cholesky {
    type Record = ();

    fn factor(panel: MatMut<T>, scratch: &mut Scratch) -> Result {
        let width = panel.ncols();
        let (mut top, below) = panel.split_at_row_mut(width);
        T::cholesky(top.rb_mut(), scratch)?;
        // `X Lᴴ = B` is `conj(L) Xᵀ = Bᵀ`.
        let mut conjugate = Matrix::zeros(width, width)?;
        for (col, column) in top.rb().col_iter().enumerate() {
            for (slot, element) in conjugate.column_mut(col).iter_mut().zip(column.iter()) {
                *slot = element.conjugate();
            }
        }
        T::solve_triangular(conjugate.view(), Triangle::Lower, below.transpose_mut());
        Ok(())
    }

    fn update(panel: MatRef<T>, _: &(), later: Columns<T>, _: &mut Scratch) -> Result {
        let panel = panel.get(later.start.., ..);
        let beside = panel.get(..later.matrix.ncols(), ..);
        T::subtract_product(later.matrix.get_mut(later.start.., ..), panel, beside, Form::Adjoint);
        Ok(())
    }
}

pub(super) fn cholesky<T: Element>(
    threads: Threads,
    matrix: &[T],
    side: usize,
    out: &mut [T],
) -> Result {
    let mut factor = Matrix::from_rows(matrix, side, side, 1.0)?;
    match panels::factor::<T, Cholesky>(threads, factor.view_mut()) {
        Ok(_) => factor.write_rows(out),
        Err(failure) => {
            // A lower triangle that is not finite gives NaN, as it does in a small matrix.
            let mut rows = matrix.chunks_exact(side).enumerate();
            if !rows.any(|(row, elements)| greatest_part(&elements[..=row]).is_nan()) {
                return Err(failure);
            }
            out.fill(T::from_real(f64::NAN));
        }
    }
    for (row, elements) in out.chunks_exact_mut(side).enumerate() {
        elements[row] = T::from_real(elements[row].widen().re);
        elements[row + 1..].fill(T::zeroed());
    }
    Ok(())
}
