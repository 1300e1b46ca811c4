//! The LU factorisation with partial pivoting, and the determinant, solution and inverse from it.

use super::matrix::{Matrix, filled};
use super::panels::{self, Columns, Factorisation, PANEL_WIDTH};
use crate::determinant::Determinant;
use crate::element::{Element, greatest_part, magnitude, safe_scale};
use crate::threads::{self, Threads};
use ndrs_faer::reborrow::{Reborrow, ReborrowMut};
use ndrs_faer::{Failure, Form, MatMut, MatRef, Result, Scratch, Triangle, c64};

/// A row that pivoting moves.
struct Move {
    from: usize,
    to: usize,
}

/// The permutation of one panel's rows.
struct Pivoting {
    moves: Vec<Move>,
    swaps: usize,
}

impl Pivoting {
    /// Permutes a column from the panel's first row on. `moved` is scratch.
    fn apply<T: Copy>(&self, column: &mut [T], moved: &mut Vec<T>) {
        moved.clear();
        moved.extend(self.moves.iter().map(|step| column[step.from]));
        for (step, &element) in self.moves.iter().zip(&*moved) {
            column[step.to] = element;
        }
    }

    fn apply_to_columns<T: Copy>(&self, matrix: MatMut<T>) {
        let mut moved = Vec::new();
        for column in matrix.col_iter_mut() {
            let column = column.try_as_col_major_mut().expect("the matrix is column-major");
            self.apply(column.as_slice_mut(), &mut moved);
        }
    }
}

struct Elimination;

impl<T: Element> Factorisation<T> for Elimination {
    type Record = Pivoting;

    fn factor(mut panel: MatMut<T>, scratch: &mut Scratch) -> Result<Pivoting> {
        let mut order = vec![0; panel.nrows()];
        let swaps = T::lu(panel.rb_mut(), &mut order, scratch)?;
        // faer multiplies by a pivot's reciprocal, which a subnormal one lacks.
        if (0..panel.ncols()).any(|step| magnitude(panel[(step, step)].widen()) < T::LEAST) {
            return Err(Failure::Singular);
        }
        let moves = order.into_iter().enumerate().map(|(to, from)| Move { from, to });
        Ok(Pivoting { moves: moves.filter(|step| step.from != step.to).collect(), swaps })
    }

    fn update(panel: MatRef<T>, pivoting: &Pivoting, later: Columns<T>, _: &mut Scratch) -> Result {
        let mut later = later.matrix;
        pivoting.apply_to_columns(later.rb_mut());
        let (triangle, below) = panel.split_at_row(panel.ncols());
        let (mut top, bottom) = later.split_at_row_mut(panel.ncols());
        T::solve_triangular(triangle, Triangle::UnitLower, top.rb_mut());
        T::subtract_product(bottom, below, top.rb(), Form::Plain);
        Ok(())
    }
}

/// The factors of `scale` times a matrix. The rows of each panel of `L` lack the later panels' swaps.
struct Lu<T> {
    factors: Matrix<T>,
    pivotings: Vec<Pivoting>,
    scale: f64,
}

impl<T: Element> Lu<T> {
    /// The factors, or `None` if the matrix holds a NaN, which a search for a pivot could pass over.
    fn new(threads: Threads, matrix: &[T], side: usize) -> Result<Option<Lu<T>>> {
        let greatest = greatest_part(matrix);
        if greatest.is_nan() && matrix.iter().any(|element| element.widen().is_nan()) {
            return Ok(None);
        }
        let scale = safe_scale::<T>(greatest);
        let mut factors = Matrix::from_rows(matrix, side, side, scale)?;
        let pivotings = panels::factor::<T, Elimination>(threads, factors.view_mut())?;
        Ok(Some(Lu { factors, pivotings, scale }))
    }

    /// Gives `L` all of its swaps, and returns the row of the matrix that each row of `L U` is.
    fn finish_pivoting(&mut self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.factors.rows).collect();
        for (panel, pivoting) in self.pivotings.iter().enumerate() {
            let start = panel * PANEL_WIDTH;
            pivoting.apply(&mut order[start..], &mut Vec::new());
            pivoting.apply_to_columns(self.factors.view_mut().get_mut(start.., ..start));
        }
        order
    }

    /// Replaces `right` with `U⁻¹ L⁻¹ right`. Its rows before `first_row(col)` are zero from `col` on.
    fn substitute(
        &self,
        threads: Threads,
        right: &mut Matrix<T>,
        first_row: fn(usize) -> usize,
    ) -> Result {
        let factors = self.factors.view();
        let parts = panels::split(Columns { start: 0, matrix: right.view_mut() });
        threads::for_each(threads, parts, |Columns { start, mut matrix }, _| {
            let first = first_row(start);
            let lower = factors.get(first.., first..);
            T::solve_triangular(lower, Triangle::UnitLower, matrix.rb_mut().get_mut(first.., ..));
            T::solve_triangular(factors, Triangle::Upper, matrix);
            Ok(())
        })
    }
}

const NAN: c64 = c64::new(f64::NAN, f64::NAN);

pub(super) fn determinant<T: Element>(
    threads: Threads,
    matrix: &[T],
    side: usize,
) -> Result<Determinant<T>> {
    let mut determinant = Determinant::one();
    match Lu::new(threads, matrix, side) {
        Ok(Some(lu)) => {
            for step in 0..side {
                determinant.multiply(lu.factors.column(step)[step].widen());
                determinant.multiply(lu.scale.recip().into());
            }
            if lu.pivotings.iter().map(|pivoting| pivoting.swaps).sum::<usize>() % 2 == 1 {
                determinant.multiply(c64::from(-1.0));
            }
        }
        Ok(None) => determinant.multiply(NAN),
        Err(Failure::Singular) => determinant.multiply(c64::from(0.0)),
        Err(failure) => return Err(failure),
    }
    Ok(determinant)
}

pub(super) fn solve<T: Element>(
    threads: Threads,
    matrix: &[T],
    side: usize,
    right_side: &[T],
    out: &mut [T],
) -> Result {
    let Some(mut lu) = Lu::new(threads, matrix, side)? else {
        out.fill(T::narrow(NAN));
        return Ok(());
    };
    let cols = right_side.len() / side;
    for (row, from) in out.chunks_exact_mut(cols).zip(lu.finish_pivoting()) {
        row.copy_from_slice(&right_side[from * cols..][..cols]);
    }
    let mut solution = Matrix::from_rows(out, side, cols, lu.scale)?;
    lu.substitute(threads, &mut solution, |_| 0)?;
    solution.write_rows(out);
    Ok(())
}

pub(super) fn inverse<T: Element>(
    threads: Threads,
    matrix: &[T],
    side: usize,
    out: &mut [T],
) -> Result {
    let Some(mut lu) = Lu::new(threads, matrix, side)? else {
        out.fill(T::narrow(NAN));
        return Ok(());
    };
    // The columns are permuted last, so that the first substitution can skip an identity's zeros.
    let order = lu.finish_pivoting();
    let mut inverse = Matrix::identity(side, side)?;
    lu.substitute(threads, &mut inverse, |col| col)?;
    inverse.scale(lu.scale);
    inverse.write_rows(out);
    let mut unpermuted = filled(side, T::zeroed())?;
    for row in out.chunks_exact_mut(side) {
        unpermuted.copy_from_slice(row);
        for (&to, &element) in order.iter().zip(&unpermuted) {
            row[to] = element;
        }
    }
    Ok(())
}
