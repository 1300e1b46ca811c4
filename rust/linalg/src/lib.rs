//! Decompositions of batches of row-major matrices. This crate knows nothing of tensors.
//!
//! A [`Problem`] says what to compute, and [`run`] computes it for a [`Batch`] by one of two methods:
//!
//! - `small/` puts eight matrices side by side in the lanes of float64 vectors, and runs unblocked
//!   algorithms that never branch on one matrix's values.
//! - `large/` takes one matrix at a time to faer's routines, and shares its columns among threads.

mod determinant;
mod element;
mod lanes;
mod large;
mod problem;
mod small;
mod threads;

pub use ndrs_faer::{Failure, Result};
pub use problem::{Batch, Extent, Method, Number, Outputs, Problem, Task, Vectors};
pub use threads::Threads;

use determinant::Determinant;
use element::Element;
use ndrs_faer::{c32, c64};
use ndrs_kernels::Isa;

/// Solves `problem` for each matrix of a batch. It stops at the first that fails.
///
/// # Panics
///
/// If a slice of the batch is misaligned, or does not have the size that the problem gives it.
pub fn run(problem: Problem, method: Method, isa: Isa, threads: Threads, batch: Batch) -> Result {
    let run = match problem.number {
        Number::Float32 => run_as::<f32>,
        Number::Float64 => run_as::<f64>,
        Number::Complex64 => run_as::<c32>,
        Number::Complex128 => run_as::<c64>,
    };
    run(problem, method, isa, threads, batch)
}

fn run_as<T: Element>(
    problem: Problem,
    method: Method,
    isa: Isa,
    threads: Threads,
    batch: Batch,
) -> Result {
    if problem.rows == 0 || problem.cols == 0 {
        write_for_empty::<T>(problem, batch);
        return Ok(());
    }
    match method {
        Method::SideBySide => small::run::<T>(problem, isa, batch),
        Method::OneByOne => large::run::<T>(problem, isa, threads, batch),
    }
}

/// The results for matrices with no elements: a determinant of 1, and an identity for a full basis.
fn write_for_empty<T: Element>(problem: Problem, mut batch: Batch) {
    if matches!(problem.task, Task::Determinant | Task::LogDeterminant) {
        for index in 0..batch.count {
            Determinant::<T>::one().write(problem.task, index, &mut batch.outputs);
        }
        return;
    }
    let side = problem.rows.max(problem.cols);
    for output in [batch.outputs.left, batch.outputs.right] {
        for (place, element) in element::cast_mut::<T>(output).iter_mut().enumerate() {
            let is_on_diagonal = place / side % side == place % side;
            *element = T::from_real(f64::from(is_on_diagonal));
        }
    }
}
