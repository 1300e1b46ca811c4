//! The QR factorisation, and products with a sequence of block reflectors.
//!
//! faer's own QR is not used. It skips a column whose remainder is under `16 · rows · ε` of its norm,
//! which in a tall float32 matrix is every column.

use super::matrix::Matrix;
use super::panels::{self, Columns, Factorisation};
use crate::element::{Element, greatest_part, magnitude, phase, safe_scale};
use crate::threads::{self, Threads};
use ndrs_faer::reborrow::{Reborrow, ReborrowMut};
use ndrs_faer::{Form, MatMut, MatRef, Result, Scratch};

/// A panel of up to this many columns is factored a column at a time.
const UNBLOCKED_WIDTH: usize = 8;

/// Replaces a panel with its `R` and the basis of one block reflector, and finds that one's factor.
fn factor_panel<T: Element>(
    mut panel: MatMut<T>,
    mut factor: MatMut<T>,
    scratch: &mut Scratch,
) -> Result {
    let width = panel.ncols();
    if width == 1 {
        let (head, tail) = panel.col_mut(0).split_at_row_mut(1);
        factor[(0, 0)] = T::make_reflector(head.get_mut(0), tail);
        return Ok(());
    }
    let step = match width {
        ..=UNBLOCKED_WIDTH => 1,
        _ => width.div_ceil(2).next_multiple_of(UNBLOCKED_WIDTH),
    };
    for start in (0..width).step_by(step) {
        let end = width.min(start + step);
        let rest = panel.rb_mut().get_mut(start.., start..);
        let (mut part, later) = rest.split_at_col_mut(end - start);
        let mut part_factor = factor.rb_mut().get_mut(start..end, start..end);
        factor_panel(part.rb_mut(), part_factor.rb_mut(), scratch)?;
        if end < width {
            T::reflect(part.rb(), part_factor.rb(), Form::Adjoint, later, scratch)?;
        }
    }
    T::join_reflectors(panel.rb(), factor, step);
    Ok(())
}

struct Householder;

impl<T: Element> Factorisation<T> for Householder {
    type Record = Matrix<T>;

    fn factor(panel: MatMut<T>, scratch: &mut Scratch) -> Result<Matrix<T>> {
        let mut factor = Matrix::zeros(panel.ncols(), panel.ncols())?;
        factor_panel(panel, factor.view_mut(), scratch)?;
        Ok(factor)
    }

    fn update(
        panel: MatRef<T>,
        factor: &Matrix<T>,
        later: Columns<T>,
        scratch: &mut Scratch,
    ) -> Result {
        T::reflect(panel, factor.view(), Form::Adjoint, later.matrix, scratch)
    }
}

/// What is known of a matrix that reflectors multiply.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    Identity,
    Any,
}

/// A product of block reflectors.
pub(super) struct Reflectors<'a, T> {
    pub bases: MatRef<'a, T>,
    /// The square factor of each block, in order.
    pub factors: Vec<MatRef<'a, T>>,
}

impl<T: Element> Reflectors<'_, T> {
    /// Multiplies `matrix` by the product, on the left.
    pub fn apply(&self, threads: Threads, matrix: MatMut<T>, target: Target) -> Result {
        let mut parts = panels::split(Columns { start: 0, matrix });
        // The last columns of an identity take the most work.
        parts.reverse();
        threads::for_each(threads, parts, |Columns { start: first_col, mut matrix }, scratch| {
            let mut end: usize = self.factors.iter().map(|factor| factor.ncols()).sum();
            for &factor in self.factors.iter().rev() {
                let start = end - factor.ncols();
                let is_zero = target == Target::Identity && first_col + matrix.ncols() <= start;
                if !is_zero {
                    let basis = self.bases.get(start.., start..end);
                    let rows = matrix.rb_mut().get_mut(start.., ..);
                    T::reflect(basis, factor, Form::Plain, rows, scratch)?;
                }
                end = start;
            }
            Ok(())
        })
    }
}

/// A factored matrix.
pub(super) struct Qr<T> {
    /// `R`, with the reflectors' bases below its diagonal.
    packed: Matrix<T>,
    factors: Vec<Matrix<T>>,
}

impl<T: Element> Qr<T> {
    pub fn new(threads: Threads, mut matrix: Matrix<T>) -> Result<Qr<T>> {
        let factors = panels::factor::<T, Householder>(threads, matrix.view_mut())?;
        Ok(Qr { packed: matrix, factors })
    }

    pub fn q(&self) -> Reflectors<'_, T> {
        let factors = self.factors.iter().map(Matrix::view).collect();
        Reflectors { bases: self.packed.view(), factors }
    }

    /// The first `rows` rows of `R`.
    pub fn r(&self, rows: usize) -> Result<Matrix<T>> {
        let mut r = Matrix::zeros(rows, self.packed.cols)?;
        for col in 0..r.cols {
            let len = rows.min(col + 1);
            r.column_mut(col)[..len].copy_from_slice(&self.packed.column(col)[..len]);
        }
        Ok(r)
    }
}

/// Makes the diagonal of `R` real, as LAPACK's is, by moving its phases into the columns of `Q`.
fn make_diagonal_real<T: Element>(q: &mut Matrix<T>, r: &mut Matrix<T>) {
    for step in 0..r.rows.min(r.cols) {
        let diagonal = r.column(step)[step].widen();
        let sign = 1.0f64.copysign(diagonal.re);
        let turn = phase(diagonal) * sign;
        for col in step + 1..r.cols {
            let element = &mut r.column_mut(col)[step];
            *element = T::narrow(element.widen() * turn.conj());
        }
        r.column_mut(step)[step] = T::from_real(magnitude(diagonal) * sign);
        if step < q.cols {
            for element in q.column_mut(step) {
                *element = T::narrow(element.widen() * turn);
            }
        }
    }
}

/// Writes as many columns of `Q` and rows of `R` as there is room for.
pub(super) fn qr<T: Element>(
    threads: Threads,
    matrix: &[T],
    [rows, cols]: [usize; 2],
    q_out: &mut [T],
    r_out: &mut [T],
) -> Result {
    let scale = safe_scale::<T>(greatest_part(matrix));
    let qr = Qr::new(threads, Matrix::from_rows(matrix, rows, cols, scale)?)?;
    let mut q = Matrix::identity(rows, q_out.len() / rows)?;
    qr.q().apply(threads, q.view_mut(), Target::Identity)?;
    let mut r = qr.r(r_out.len() / cols)?;
    if T::IS_COMPLEX {
        make_diagonal_real(&mut q, &mut r);
    }
    if !q_out.is_empty() {
        q.write_rows(q_out);
    }
    r.scale(scale.recip());
    r.write_rows(r_out);
    Ok(())
}
