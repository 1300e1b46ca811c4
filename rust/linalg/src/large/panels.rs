//! The outer loop that the LU, Cholesky and QR factorisations share.
//!
//! The parts of a matrix never depend on the number of threads, so neither does a result.

use crate::threads::{self, Threads};
use ndrs_faer::reborrow::{IntoConst, ReborrowMut};
use ndrs_faer::{MatMut, MatRef, Result, Scratch};

/// The columns that are factored together.
pub(super) const PANEL_WIDTH: usize = 64;

/// Whole columns of a matrix, from column `start` on.
pub(super) struct Columns<'a, T> {
    pub start: usize,
    pub matrix: MatMut<'a, T>,
}

/// Cuts columns into parts that are each one task for a thread.
pub(super) fn split<T>(mut rest: Columns<T>) -> Vec<Columns<T>> {
    // Wider parts multiply faster, and these still leave a few for each of many threads.
    let width = PANEL_WIDTH * (rest.matrix.ncols() / (16 * PANEL_WIDTH)).clamp(1, 4);
    let mut parts = Vec::new();
    while rest.matrix.ncols() > 0 {
        let width = width.min(rest.matrix.ncols());
        let (front, back) = rest.matrix.split_at_col_mut(width);
        parts.push(Columns { start: rest.start, matrix: front });
        rest = Columns { start: rest.start + width, matrix: back };
    }
    parts
}

/// A factorisation that goes from left to right, a panel at a time.
pub(super) trait Factorisation<T> {
    /// What factoring a panel gives, apart from the panel's new elements.
    type Record: Send + Sync;

    /// Factors a panel, which starts on the diagonal and reaches the last row.
    fn factor(panel: MatMut<T>, scratch: &mut Scratch) -> Result<Self::Record>;

    /// Brings later columns up to date with a factored panel. They have the panel's rows, and `start`
    /// counts from its first column.
    fn update(
        panel: MatRef<T>,
        record: &Self::Record,
        later: Columns<T>,
        scratch: &mut Scratch,
    ) -> Result;
}

/// Factors a matrix in place, and returns the record of each panel.
///
/// The thread that updates the next panel factors it at once, while the others update the rest.
pub(super) fn factor<T: Send + Sync, F: Factorisation<T>>(
    threads: Threads,
    mut rest: MatMut<T>,
) -> Result<Vec<F::Record>> {
    let mut width = PANEL_WIDTH.min(rest.nrows()).min(rest.ncols());
    let mut records =
        vec![F::factor(rest.rb_mut().subcols_mut(0, width), &mut Scratch::default())?];
    while rest.ncols() > width && width > 0 {
        let (panel, mut later) = rest.split_at_col_mut(width);
        let panel = panel.into_const();
        let record = records.last().expect("a panel has been factored");
        let next_width = PANEL_WIDTH.min(later.nrows() - width).min(later.ncols());
        let (next, others) = later.rb_mut().split_at_col_mut(next_width);

        let mut next_record = None;
        let mut parts = Vec::new();
        if next_width > 0 {
            parts.push((Columns { start: width, matrix: next }, Some(&mut next_record)));
        }
        for part in split(Columns { start: width + next_width, matrix: others }) {
            parts.push((part, None));
        }
        threads::for_each(threads, parts, |(Columns { start, mut matrix }, slot), scratch| {
            F::update(panel, record, Columns { start, matrix: matrix.rb_mut() }, scratch)?;
            if let Some(slot) = slot {
                *slot = Some(F::factor(matrix.get_mut(width.., ..), scratch)?);
            }
            Ok(())
        })?;

        records.extend(next_record);
        rest = later.get_mut(width.., ..);
        width = next_width;
    }
    Ok(records)
}
