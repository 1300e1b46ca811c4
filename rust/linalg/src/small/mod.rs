//! Small matrices, eight at a time and always in float64, as NumPy computes float32 too.

mod eliminate;
mod field;
mod group;
mod householder;
mod jacobi;
mod kernel;

use crate::determinant::Determinant;
use crate::element::{Element, cast, cast_mut};
use crate::lanes::{self, LANES};
use crate::problem::{Batch, Extent, Outputs, Problem, Task};
use group::{Group, Placement};
use kernel::Workspace;
use ndrs_faer::Result;
use ndrs_kernels::Isa;

/// The SVD of a wide matrix is taken from that of its transpose.
fn is_transposed(problem: Problem) -> bool {
    matches!(problem.task, Task::Svd(_)) && problem.rows < problem.cols
}

fn workspace<T: Element>(problem: Problem) -> Workspace {
    let Problem { task, mut rows, mut cols, .. } = problem;
    let Outputs { values, mut left, mut right } = problem.extents();
    if is_transposed(problem) {
        std::mem::swap(&mut rows, &mut cols);
        std::mem::swap(&mut left, &mut right);
    }
    cols += match task {
        Task::Inverse => rows,
        Task::Solve(right_cols) => right_cols,
        _ => 0,
    };
    let has_basis = matches!(task, Task::Qr(_) | Task::Eigh(_) | Task::Svd(_));
    Workspace {
        task,
        is_complex: T::IS_COMPLEX,
        rows,
        cols,
        // Rounding leaves the first of these in a dot product. Float32 cannot show the second.
        tolerance: (f64::EPSILON * (rows as f64).sqrt()).max(T::EPSILON / 64.0),
        matrix: Group::new::<T>(rows * cols),
        values: Group::new::<f64>(if has_basis { values.size() } else { 0 }),
        left: Group::new::<T>(if has_basis { left.size() } else { 0 }),
        right: Group::new::<T>(if matches!(task, Task::Svd(_)) { right.size() } else { 0 }),
        taus: Group::new::<T>(if has_basis { rows.min(cols) } else { 0 }),
    }
}

/// Where the right-hand side of a square system lies, and then its solution.
fn beside_matrix(space: &Workspace) -> Placement {
    let Workspace { rows, cols, .. } = *space;
    Placement { first: rows, ..Placement::by_rows(rows, cols - rows, cols) }
}

fn load<T: Element>(problem: Problem, space: &mut Workspace, batch: &Batch, start: usize) {
    let Problem { task, rows, cols, .. } = problem;
    let place = match task {
        Task::Determinant | Task::LogDeterminant | Task::Inverse | Task::Solve(_) => {
            Placement::by_rows(rows, cols, space.cols)
        }
        _ if is_transposed(problem) => Placement::by_rows(rows, cols, cols),
        _ => Placement::by_columns(rows, cols, rows),
    };
    space.matrix.load::<T>(place, cast(batch.matrices), start);
    if let Task::Solve(_) = task {
        let place = beside_matrix(space);
        space.matrix.load::<T>(place, cast(batch.right_sides), start);
    }
}

fn store_determinants<T: Element>(space: &Workspace, batch: &mut Batch, start: usize) {
    for lane in 0..LANES.min(batch.count - start) {
        let mut determinant = Determinant::<T>::one();
        for row in 0..space.rows {
            determinant.multiply(space.matrix.get::<T>(row * space.cols + row, lane));
        }
        determinant.write(space.task, start + lane, &mut batch.outputs);
    }
}

fn store<T: Element>(problem: Problem, space: &mut Workspace, batch: &mut Batch, start: usize) {
    if matches!(problem.task, Task::Determinant | Task::LogDeterminant) {
        return store_determinants::<T>(space, batch, start);
    }
    let extents = problem.extents();
    let [(left_rows, left_cols), (right_rows, right_cols)] =
        [extents.left, extents.right].map(|extent| match extent {
            Extent::Matrix(rows, cols) => (rows, cols),
            _ => (0, 0),
        });
    let left_place = Placement::by_columns(left_rows, left_cols, left_rows);
    let left = cast_mut::<T>(batch.outputs.left);
    let right = cast_mut::<T>(batch.outputs.right);
    let values_place = Placement::by_rows(1, extents.values.size(), 0);
    space.values.store::<T::Real>(values_place, cast_mut(batch.outputs.values), start);
    match problem.task {
        Task::Inverse | Task::Solve(_) => space.matrix.store(beside_matrix(space), left, start),
        Task::Cholesky => space.matrix.store(left_place, left, start),
        Task::Qr(_) => {
            space.left.store(left_place, left, start);
            let place = Placement::by_columns(right_rows, right_cols, space.rows);
            space.matrix.store(place, right, start);
        }
        Task::Svd(_) => {
            // `A` is `U S Vᴴ`. If it is `Aᵀ` that is, then `A` is `conj(V) S Uᵀ`.
            space.right.conjugate::<T>();
            let (columns, rows) = match is_transposed(problem) {
                false => (&space.left, &space.right),
                true => (&space.right, &space.left),
            };
            columns.store(left_place, left, start);
            rows.store(Placement::by_rows(right_rows, right_cols, right_cols), right, start);
        }
        _ => space.left.store(left_place, left, start),
    }
}

pub(crate) fn run<T: Element>(problem: Problem, isa: Isa, mut batch: Batch) -> Result {
    let mut space = workspace::<T>(problem);
    for start in (0..batch.count).step_by(LANES) {
        load::<T>(problem, &mut space, &batch, start);
        lanes::run(isa, &mut space)?;
        store::<T>(problem, &mut space, &mut batch, start);
    }
    Ok(())
}
