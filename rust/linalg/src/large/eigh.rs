//! The eigenvalues of a Hermitian matrix, by way of a real tridiagonal one.

use super::bisection::{self, Row};
use super::matrix::Matrix;
use super::qr::{Reflectors, Target};
use crate::element::{Element, greatest_part, magnitude, phase, unit_scale};
use crate::threads::Threads;
use ndrs_faer::{Failure, RealRoutines, Result, Scratch, c64};
use ndrs_kernels::Isa;

/// The reflectors in one block.
const BLOCK_WIDTH: usize = 32;
/// Divide and conquer leaves parts smaller than this to the QR iteration.
const LEAF: usize = 32;

/// A real symmetric tridiagonal matrix. Row `i` of its eigenvectors times `phases[i]` gives those of
/// the Hermitian one that it was made from.
struct Tridiagonal<R> {
    diagonal: Vec<R>,
    subdiagonal: Vec<R>,
    phases: Vec<c64>,
}

fn real_tridiagonal<T: Element>(reduced: &Matrix<T>) -> Tridiagonal<T::Real> {
    // faer takes reciprocals of the parts that it splits off, which rounding errors alone may fill.
    let flushed =
        |value: f64| T::Real::from_real(if value.abs() < T::LEAST.sqrt() { 0.0 } else { value });
    let mut result =
        Tridiagonal { diagonal: Vec::new(), subdiagonal: Vec::new(), phases: vec![c64::from(1.0)] };
    for step in 0..reduced.cols {
        let column = reduced.column(step);
        result.diagonal.push(flushed(column[step].widen().re));
        if let Some(below) = column.get(step + 1) {
            result.subdiagonal.push(flushed(magnitude(below.widen())));
            result.phases.push(phase(phase(below.widen()) * result.phases[step]));
        }
    }
    result
}

/// Reads the lower triangle. It writes the eigenvectors if `vectors_out` is not empty.
pub(super) fn eigh<T: Element>(
    isa: Isa,
    threads: Threads,
    matrix: &[T],
    values: &mut [T::Real],
    vectors_out: &mut [T],
) -> Result {
    let side = values.len();
    let mut reduced = Matrix::from_rows(matrix, side, side, 1.0)?;
    for col in 0..side {
        let column = reduced.column_mut(col);
        column[..col].fill(T::zeroed());
        column[col] = T::from_real(column[col].widen().re);
    }
    let greatest = greatest_part(reduced.elements());
    if greatest.is_nan() {
        return Err(Failure::NotFinite);
    }
    let scale = unit_scale(greatest);
    reduced.scale(scale);

    let scratch = &mut Scratch::default();
    let block_width = if vectors_out.is_empty() { 1 } else { BLOCK_WIDTH };
    let mut factors = Matrix::zeros(block_width, side - 1)?;
    T::tridiagonalise(reduced.view_mut(), factors.view_mut(), scratch)?;
    let Tridiagonal { diagonal, subdiagonal, phases } = real_tridiagonal(&reduced);

    if vectors_out.is_empty() {
        let mut rows = Vec::new();
        for (index, element) in diagonal.iter().enumerate() {
            let left = if index == 0 { 0.0 } else { subdiagonal[index - 1].widen().re };
            rows.push(Row { diagonal: element.widen().re, left_squared: left * left });
        }
        bisection::eigenvalues(isa, threads, &rows, values)?;
    } else {
        let mut real_vectors = Matrix::zeros(side, side)?;
        let room = real_vectors.view_mut();
        T::Real::tridiagonal_eigen(&diagonal, &subdiagonal, values, room, LEAF, scratch)?;
        let mut vectors = Matrix::zeros(side, side)?;
        for col in 0..side {
            let terms = real_vectors.column(col).iter().zip(&phases);
            for (element, (real, phase)) in vectors.column_mut(col).iter_mut().zip(terms) {
                *element = T::narrow(phase * real.widen().re);
            }
        }
        let blocks = (0..side - 1).step_by(BLOCK_WIDTH).map(|start| {
            let width = BLOCK_WIDTH.min(side - 1 - start);
            factors.view().submatrix(0, start, width, width)
        });
        let q = Reflectors { bases: reduced.view().get(1.., ..), factors: blocks.collect() };
        q.apply(threads, vectors.view_mut().get_mut(1.., ..), Target::Any)?;
        vectors.write_rows(vectors_out);
    }
    for value in values {
        *value = value.scaled(scale.recip());
    }
    Ok(())
}
