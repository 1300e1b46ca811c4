//! The CPU executor.

mod lower;
mod reduce;
mod scratch;
mod steps;
mod table;
mod tile;
mod tiled_loop;
mod worker;

use crate::error::Result;
use crate::explain::Execution;
use crate::plan::Loop;
use crate::runtime::{self, pool};
use reduce::{Reducer, Reduction};
use std::ops::Range;
use table::Table;
use tile::Grid;
use tiled_loop::TiledLoop;
use worker::Worker;

/// Loops that share rows take turns on blocks of about this many elements, which stay in the cache.
const ROW_BLOCK: usize = 1 << 13;

/// Runs one loop.
///
/// # Safety
///
/// The operands are in main memory, keep L2 and S4, and are claimed (S2).
pub(crate) unsafe fn run(task: &Loop) -> Result<Execution> {
    let isa = runtime::isa()?;
    // SAFETY: the caller's promise.
    let (threads, method) = unsafe {
        if let Some(reduce) = task.reduce {
            let finish = finish_loop(task);
            (Reduction::new(task, reduce, finish.as_ref(), isa).run(task.work())?, "reduce")
        } else if let Some(table) = Table::new(task, isa)? {
            (map(&table.tiled_loop(isa), task.work()), "table")
        } else {
            let tiled = TiledLoop::new(task, isa);
            let method = match (tiled.steps.chain.is_empty(), tiled.steps.each_run.is_empty()) {
                (false, _) => "registers",
                (true, false) => "kernels",
                (true, true) => "copy",
            };
            (map(&tiled, task.work()), method)
        }
    };
    Ok(Execution { isa: isa.name(), threads, method })
}

fn finish_loop<'a>(task: &Loop<'a>) -> Option<Loop<'a>> {
    let results = task.plan.operands.last()?.distinct(&task.plan.shape);
    Reduction::finish_loop(task.reduce?, results)
}

/// Runs a tiled loop that has no reduction, and returns the number of threads used.
unsafe fn map(tiled: &TiledLoop, work: usize) -> usize {
    let grid = Grid::over_kept(tiled.plan, tiled.tile);
    let tiles = grid.len();
    let threads = pool::threads_for(tiles, work);
    pool::for_each(threads, tiles, &|tiles| {
        let (mut worker, mut at) = (Worker::new(tiled), tiled.origin());
        grid.seek(&mut at, tiles.start);
        for _ in tiles {
            let (rows, cols) = tiled.extent(&at, tiled.plan.rows());
            // SAFETY: the caller claimed the operands, and the ranges share no tile.
            unsafe { worker.tile(&at, rows, cols, |_, _| ()) };
            grid.advance(&mut at);
        }
        worker.flush();
    });
    threads
}

/// Runs loops that were planned by rows, a block of rows at a time.
///
/// # Safety
///
/// As [`run`], except that a loop may read from an earlier loop's output in the same row.
pub(crate) unsafe fn run_by_rows(tasks: &[Loop]) -> Result<Execution> {
    #[allow(clippy::large_enum_variant)]
    enum Stage<M, R> {
        Map(M),
        Reduce(R),
    }
    let isa = runtime::isa()?;
    let finishes: Vec<_> = tasks.iter().map(finish_loop).collect();
    let stages: Vec<_> = (tasks.iter().zip(&finishes))
        .map(|(task, finish)| match task.reduce {
            Some(reduce) => Stage::Reduce(Reduction::new(task, reduce, finish.as_ref(), isa)),
            None => Stage::Map(TiledLoop::new(task, isa)),
        })
        .collect();
    let rows = tasks[0].plan.size() / tasks[0].plan.cols();
    let block = ROW_BLOCK.div_ceil(tasks.iter().map(|task| task.plan.cols()).max().unwrap_or(1));
    let blocks = rows.div_ceil(block);
    let threads =
        pool::threads_for(blocks, tasks.iter().map(Loop::work).fold(0, usize::saturating_add));
    pool::for_each(threads, blocks, &|blocks| {
        let mut workers: Vec<_> = (stages.iter())
            .map(|stage| match stage {
                Stage::Map(tiled) => Stage::Map(Worker::new(tiled)),
                Stage::Reduce(reduction) => Stage::Reduce(Reducer::new(reduction)),
            })
            .collect();
        for first in blocks.map(|index| index * block) {
            for worker in &mut workers {
                let rows = first..rows.min(first + block);
                // SAFETY: the caller's promise. This thread alone has these rows, and it has already
                // run the earlier loops on them.
                unsafe {
                    match worker {
                        Stage::Map(worker) => {
                            let tiled = worker.tiled;
                            each_tile(tiled, rows, |at, end| {
                                let (rows, cols) = tiled.extent(at, end);
                                worker.tile(at, rows, cols, |_, _| ());
                            });
                            worker.flush();
                        }
                        Stage::Reduce(reducer) => {
                            each_tile(reducer.worker.tiled, rows, |at, end| {
                                reducer.reduce_tile(at, end)
                            });
                            reducer.worker.flush();
                        }
                    }
                }
            }
        }
    });
    Ok(Execution { isa: isa.name(), threads, method: "rows" })
}

/// Visits the corner and the last row of each tile of results in some rows, which are numbered
/// across all the axes but the columns.
fn each_tile(
    tiled: &TiledLoop,
    mut rows: Range<usize>,
    mut visit: impl FnMut(&mut [usize], usize),
) {
    let (plan, mut at) = (tiled.plan, tiled.origin());
    let last = at.len() - 1;
    while !rows.is_empty() {
        let mut rest = rows.start;
        for axis in (0..last).rev() {
            (at[axis], rest) = (rest % plan.shape[axis], rest / plan.shape[axis]);
        }
        let end = plan.rows().min(at[last - 1] + rows.len().min(tiled.tile.rows));
        rows.start += end - at[last - 1];
        for col in (0..if plan.tile_reduced().1 { 1 } else { plan.cols() }).step_by(tiled.tile.cols)
        {
            at[last] = col;
            visit(&mut at, end);
        }
    }
}
