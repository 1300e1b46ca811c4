//! Runs several loops over the same rows, a block of rows at a time.
//!
//! A reduction along the rows and the ops that use its results are separate loops. Taking turns on a
//! block that stays in the cache makes them one pass over memory.

use super::reduce::{Reducer, Reduction, finish_loop};
use super::retry;
use super::tiled_loop::TiledLoop;
use super::worker::Worker;
use crate::error::Result;
use crate::explain::Execution;
use crate::plan::Loop;
use crate::runtime::{self, pool};
use std::ops::Range;

/// The elements in a block of rows, roughly.
const BLOCK_ELEMENTS: usize = 1 << 13;

/// One of the loops, ready to run. Threads share it.
#[allow(clippy::large_enum_variant)]
enum Stage<'a> {
    Map(TiledLoop<'a>),
    Reduce(Reduction<'a>),
}

/// One thread's state for a [`Stage`].
#[allow(clippy::large_enum_variant)]
enum StageWorker<'a> {
    Map(Worker<'a>),
    Reduce(Reducer<'a>),
}

/// Runs loops that were planned by rows.
///
/// # Safety
///
/// The operands are in main memory, keep L2 and are claimed (S2). They keep S4, except that a loop
/// may read an earlier loop's output in the same row.
pub(crate) unsafe fn run_by_rows(tasks: &[Loop]) -> Result<Execution> {
    let isa = runtime::isa()?;
    let finishes: Vec<Option<Loop>> = tasks.iter().map(finish_loop).collect();
    let mut stages = Vec::with_capacity(tasks.len());
    for (task, finish) in tasks.iter().zip(&finishes) {
        stages.push(match task.reduce {
            Some(reduce) => Stage::Reduce(Reduction::new(task, reduce, finish.as_ref(), isa)),
            None => Stage::Map(TiledLoop::new(task, isa)),
        });
    }

    let rows = tasks[0].plan.size() / tasks[0].plan.cols();
    let longest_row = tasks.iter().map(|task| task.plan.cols()).max().unwrap_or(1);
    let rows_per_block = BLOCK_ELEMENTS.div_ceil(longest_row);
    let blocks = rows.div_ceil(rows_per_block);
    let work = tasks.iter().map(Loop::work).fold(0, usize::saturating_add);
    let threads = pool::threads_for(blocks, work);
    pool::for_each(threads, blocks, &|blocks| {
        let mut workers: Vec<StageWorker> = stages.iter().map(StageWorker::new).collect();
        for block in blocks {
            let first_row = block * rows_per_block;
            let block_rows = first_row..rows.min(first_row + rows_per_block);
            for (worker, task) in workers.iter_mut().zip(tasks) {
                // SAFETY: the operands are claimed. This thread alone has these rows, and it has
                // already run the earlier loops on them.
                unsafe { worker.run(block_rows.clone()) };
                if let StageWorker::Reduce(reducer) = worker
                    && let Some(scaling) = std::mem::take(&mut reducer.out_of_range).scaling()
                {
                    retry::with_scaled(task, scaling, isa, |scaled| {
                        let mut worker = StageWorker::Reduce(Reducer::new(scaled));
                        // SAFETY: the scaled reduction has the same operands and rows as the
                        // plain one, which this thread has just run.
                        unsafe { worker.run(block_rows.clone()) }
                    });
                }
            }
        }
    });
    Ok(Execution { isa: isa.name(), threads, method: "rows" })
}

impl<'a> StageWorker<'a> {
    fn new(stage: &'a Stage<'a>) -> StageWorker<'a> {
        match stage {
            Stage::Map(tiled) => StageWorker::Map(Worker::new(tiled)),
            Stage::Reduce(reduction) => StageWorker::Reduce(Reducer::new(reduction)),
        }
    }

    /// Runs the loop on some rows, and makes its results visible to the next loop.
    ///
    /// # Safety
    ///
    /// The loop's operands are claimed, its inputs are complete in these rows, and no other thread
    /// has these rows.
    unsafe fn run(&mut self, rows: Range<usize>) {
        match self {
            StageWorker::Map(worker) => {
                let tiled = worker.tiled;
                each_tile(tiled, rows, |corner, end_row| {
                    let (rows, cols) = tiled.extent(corner, end_row);
                    // SAFETY: the tile lies in this thread's rows of the claimed operands.
                    unsafe { worker.tile(corner, rows, cols, |_, _| ()) };
                });
                worker.flush();
            }
            StageWorker::Reduce(reducer) => {
                each_tile(reducer.worker.tiled, rows, |corner, end_row| {
                    // SAFETY: the tile lies in this thread's rows of the claimed operands.
                    unsafe { reducer.reduce_tile(corner, end_row) }
                });
                reducer.worker.flush();
            }
        }
    }
}

/// Visits each tile of results in some rows, with its corner and the row at which it ends. The rows
/// are numbered across all the axes but the columns.
fn each_tile(
    tiled: &TiledLoop,
    mut rows: Range<usize>,
    mut visit: impl FnMut(&mut [usize], usize),
) {
    let plan = tiled.plan;
    let mut corner = tiled.origin();
    let col_axis = corner.len() - 1;
    let row_axis = col_axis - 1;
    let result_cols = if plan.reduced.has(col_axis) { 1 } else { plan.cols() };
    while !rows.is_empty() {
        let mut position = rows.start;
        for axis in (0..col_axis).rev() {
            corner[axis] = position % plan.shape[axis];
            position /= plan.shape[axis];
        }
        let end_row = plan.rows().min(corner[row_axis] + rows.len().min(tiled.tile.rows));
        rows.start += end_row - corner[row_axis];
        for col in (0..result_cols).step_by(tiled.tile.cols) {
            corner[col_axis] = col;
            visit(&mut corner, end_row);
        }
    }
}
