//! The CPU executor: chooses how to run a planned loop.

mod buffers;
mod by_rows;
mod chain_form;
mod lower;
mod map;
mod normalise;
mod prefetch;
mod range;
mod reduce;
mod retry;
mod scratch;
mod steps;
mod table;
mod tile;
mod tile_axes;
mod tiled_loop;
mod totals;
mod worker;

pub(crate) use by_rows::run_by_rows;
pub(crate) use range::mark_out_of_range;

use crate::error::Result;
use crate::explain::Execution;
use crate::plan::Loop;
use crate::runtime;
use normalise::Normalisation;
use reduce::Reduction;
use table::Table;
use tile_axes::Grouped;
use tiled_loop::TiledLoop;

/// Runs one loop.
///
/// # Safety
///
/// The operands are in main memory, keep L2 and S4, and are claimed (S2).
pub(crate) unsafe fn run(task: &Loop) -> Result<Execution> {
    let isa = runtime::isa()?;
    let ran_as = |method, threads| Ok(Execution { isa: isa.name(), threads, method });

    if let Some(reduce) = task.reduce {
        let finish = reduce::finish_loop(task);
        let grouped = Grouped::of(task);
        let reduction = grouped
            .as_ref()
            .and_then(|grouped| Reduction::of_groups(grouped, finish.as_ref(), isa))
            .unwrap_or_else(|| Reduction::new(task, reduce, finish.as_ref(), isa));
        // SAFETY: the reduction touches only the loop's operands, which are claimed.
        let outcome = unsafe { reduction.run(task.work()) }?;
        if let Some(scaling) = outcome.out_of_range.scaling() {
            // SAFETY: the scaled reduction has the loop's claimed operands too.
            retry::with_scaled(task, scaling, isa, |scaled| unsafe { scaled.run(task.work()) })?;
        }
        return ran_as("reduce", outcome.threads);
    }

    // SAFETY: the inputs, whose constants planning the kernel reads, are claimed.
    if let Some(normalisation) = unsafe { Normalisation::new(task, isa) } {
        // SAFETY: the kernel touches only the loop's operands, which are claimed.
        return ran_as("normalise", unsafe { normalisation.run() });
    }

    // SAFETY: the inputs, which building a table reads, are claimed.
    if let Some(table) = unsafe { Table::new(task, isa) } {
        // SAFETY: the look-up touches the loop's claimed operands, and the table, which outlives it.
        return ran_as("table", unsafe { map::run(&table.tiled_loop(isa), task.work()) });
    }

    let mut tiled = TiledLoop::new(task, isa);
    tiled.widen_copy();
    let method = if !tiled.steps.chain.is_empty() {
        "registers"
    } else if !tiled.steps.each_run.is_empty() {
        "kernels"
    } else {
        "copy"
    };
    // SAFETY: the tiled loop's operands are the loop's own, which are claimed.
    ran_as(method, unsafe { map::run(&tiled, task.work()) })
}
