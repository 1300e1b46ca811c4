//! One matrix at a time, on faer's routines.

mod balance;
mod bisection;
mod cholesky;
mod eig;
mod eigh;
mod lu;
mod matrix;
mod panels;
mod qr;
mod schur;
mod svd;

use crate::element::{Element, cast, cast_mut};
use crate::problem::{Batch, Outputs, Problem, Task, Vectors};
use crate::threads::Threads;
use bytemuck::Pod;
use eig::EigSolver;
use ndrs_faer::Result;
use ndrs_kernels::Isa;

/// The elements of the matrix at `index`, in a batch whose matrices each have `size`.
fn part<T: Pod>(bytes: &mut [u8], size: usize, index: usize) -> &mut [T] {
    &mut cast_mut(bytes)[index * size..][..size]
}

pub(crate) fn run<T: Element>(
    problem: Problem,
    isa: Isa,
    threads: Threads,
    mut batch: Batch,
) -> Result {
    let Problem { task, rows, cols, .. } = problem;
    let extents = problem.extents();
    let matrices = cast::<T>(batch.matrices).chunks_exact(rows * cols).enumerate();
    match task {
        Task::Determinant | Task::LogDeterminant => {
            for (index, matrix) in matrices {
                lu::determinant(threads, matrix, rows)?.write(task, index, &mut batch.outputs);
            }
            return Ok(());
        }
        Task::Eig(_) => {
            let mut solver = EigSolver::new::<T>(rows, extents.left.size() / rows)?;
            for (index, matrix) in matrices {
                let values = part(batch.outputs.values, rows, index);
                let vectors = part(batch.outputs.left, extents.left.size(), index);
                solver.solve(threads, matrix, values, vectors)?;
            }
            return Ok(());
        }
        _ => {}
    }
    for (index, matrix) in matrices {
        let Outputs { values, left, right } = &mut batch.outputs;
        let values = part::<T::Real>(values, extents.values.size(), index);
        let left = part::<T>(left, extents.left.size(), index);
        let right = part::<T>(right, extents.right.size(), index);
        match task {
            Task::Cholesky => cholesky::cholesky(threads, matrix, rows, left)?,
            Task::Inverse => lu::inverse(threads, matrix, rows, left)?,
            Task::Solve(_) => {
                let right_side = &cast(batch.right_sides)[index * left.len()..][..left.len()];
                lu::solve(threads, matrix, rows, right_side, left)?
            }
            Task::Qr(_) => qr::qr(threads, matrix, [rows, cols], left, right)?,
            Task::Eigh(_) => eigh::eigh(isa, threads, matrix, values, left)?,
            Task::Svd(Vectors::None) => {
                svd::singular_values(isa, threads, matrix, [rows, cols], values)?
            }
            Task::Svd(_) => svd::svd(threads, matrix, [rows, cols], values, left, right)?,
            Task::Determinant | Task::LogDeterminant | Task::Eig(_) => {
                unreachable!("handled above")
            }
        }
    }
    Ok(())
}
