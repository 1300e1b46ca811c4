//! Prepares a loop to run a tile at a time: chooses the tile and the sinks, and lowers the program.

use super::lower::{Input, Store, lower};
use super::prefetch;
use super::steps::{Sink, Steps, Temp};
use super::tile::{RUN, Tile};
use crate::layout::Dims;
use crate::plan::{Loop, Operand, Plan};
use crate::program::Value;
use crate::runtime::cache_size;
use ndrs_kernels::{Isa, copy};
use smallvec::{SmallVec, smallvec};

const CACHE_LINE: usize = 64;
/// About the size of an L2 cache.
const CORE_CACHE_BYTES: usize = 1 << 20;
/// The fewest elements in a run that is written with streaming stores.
const MIN_STREAMED_RUN: usize = 256;
/// The bounds on the rows of a tile that is transposed straight into streaming stores.
const MIN_STREAMED_ROWS: usize = 16;
const MAX_STREAMED_ROWS: usize = 4096;
/// Elements of 4 or 8 bytes are transposed a cache line at a time. Past this size they go through a buffer,
/// unless the output's rows are aligned, since each store would wait for two lines from outside the core.
const MAX_UNALIGNED_TRANSPOSE_BYTES: usize = 4 << 20;
/// A copy may go over a tile once for each of its few columns, so the tile still fits the L1 cache.
const COPIED_TILE_BYTES: usize = 16 << 10;

/// A loop that is ready to run. Threads share it, and each has a worker of its own.
pub(super) struct TiledLoop<'a> {
    pub plan: &'a Plan,
    pub tile: Tile,
    pub isa: Isa,
    /// How many of the plan's first operands are inputs. The outputs follow them.
    pub inputs: usize,
    /// One for each output.
    pub sinks: SmallVec<[Sink; 2]>,
    pub steps: Steps,
}

/// How `output` may be written.
fn choose_sink(plan: &Plan, tile: Tile, inputs: &[Operand], output: &Operand) -> Sink {
    if !tile.is_dense(output) {
        Sink::Strided
    } else if inputs.iter().any(|input| input.address == output.address) {
        Sink::Aliased
    } else if plan.size() * output.dtype.itemsize() >= cache_size()
        && tile.run() >= MIN_STREAMED_RUN
        // What a reduction of rows stores is usually read at once, by the next loop over those rows.
        && plan.tile_reduced() != (false, true)
    {
        Sink::Stream
    } else {
        Sink::Dense
    }
}

/// Whether every row of `operand` starts on a cache line.
fn has_aligned_rows(operand: &Operand) -> bool {
    let outer_strides = &operand.strides[..operand.strides.len() - 1];
    operand.address.is_multiple_of(CACHE_LINE)
        && outer_strides.iter().all(|stride| stride.unsigned_abs().is_multiple_of(CACHE_LINE))
}

impl<'a> TiledLoop<'a> {
    pub fn new(task: &'a Loop, isa: Isa) -> TiledLoop<'a> {
        TiledLoop::reducing(task, None, isa)
    }

    /// A loop that also computes the runs of the value `reduced`, for a reduction to read.
    pub fn reducing(task: &'a Loop, reduced: Option<Value>, isa: Isa) -> TiledLoop<'a> {
        let plan = &task.plan;
        let mut tiled = TiledLoop::unlowered(plan, task.inputs, task.stores.len(), isa);
        let describe_input = |operand: &Operand| {
            let bytes = operand.distinct(&plan.shape) * operand.dtype.itemsize();
            Input {
                uniform: tiled.tile.is_uniform(operand),
                is_large: tiled.tile.is_dense(operand) && bytes >= CORE_CACHE_BYTES,
            }
        };
        let inputs: SmallVec<[Input; 8]> =
            plan.operands[..task.inputs].iter().map(describe_input).collect();
        let stores = task.stores.iter().zip(&tiled.sinks);
        let stores: SmallVec<[Store; 2]> =
            stores.map(|(&value, &sink)| Store { value, sink }).collect();
        tiled.steps = lower(task.program, isa, &inputs, &stores, reduced, plan.operands.len());
        if inputs.iter().any(|input| input.is_large) {
            let streamed = prefetch::choose(plan, tiled.tile, task.inputs, &tiled.sinks);
            prefetch::assign(plan, streamed, &mut tiled.steps);
        }

        if reduced.is_none() {
            tiled.widen_tile();
        }
        if tiled.sinks[..] == [Sink::Stream]
            && let Some(input) = tiled.copied_input()
        {
            // A streamed transpose is quickest on tall, narrow bands.
            tiled.tile.rows = plan.rows().min(MAX_STREAMED_ROWS);
            tiled.tile.cols = plan.cols().min(copy::BAND / plan.operands[input].dtype.itemsize());
        }
        tiled
    }

    /// A loop with its tile and sinks chosen, and no steps yet.
    pub fn unlowered(plan: &'a Plan, inputs: usize, stores: usize, isa: Isa) -> TiledLoop<'a> {
        let tile = Tile::new(plan);
        let (input_operands, rest) = plan.operands.split_at(inputs);
        let sink_of = |output| choose_sink(plan, tile, input_operands, output);
        let sinks = rest[..stores].iter().map(sink_of).collect();
        TiledLoop { plan, tile, isa, inputs, sinks, steps: Steps::default() }
    }

    /// Lengthens the runs where that keeps the buffers in the L1 cache. [`RUN`] is sized for float32
    /// buffers, so a loop whose buffers are narrower, or that has none, can take up to four times it.
    pub fn widen_tile(&mut self) {
        let TiledLoop { plan, tile, steps, .. } = self;
        let mut widest_buffer = 0;
        for operand in &plan.operands {
            if plan.is_transposed(operand) {
                return;
            }
            if !tile.is_dense(operand) && !tile.is_uniform(operand) {
                widest_buffer = widest_buffer.max(operand.dtype.itemsize());
            }
        }
        for temp in &steps.temps {
            if let Temp::Run(width) = *temp {
                widest_buffer = widest_buffer.max(width);
            }
        }
        let factor = match widest_buffer {
            0 | 1 => 4,
            2 => 2,
            _ => 1,
        };
        if tile.flat {
            tile.rows = plan.rows().min(factor * tile.rows);
        } else if tile.rows == 1 {
            tile.cols = plan.cols().min(factor * RUN);
        }
    }

    /// Enlarges the tile of a loop that only copies, since it has no buffer to keep in the cache.
    pub fn widen_copy(&mut self) {
        let Some(input) = self.copied_input() else { return };
        let plan = self.plan;
        if plan.operands.iter().any(|operand| plan.is_transposed(operand)) {
            return;
        }
        let elements = COPIED_TILE_BYTES / plan.operands[input].dtype.itemsize();
        if self.tile.cols < plan.cols() {
            self.tile.cols = plan.cols().min(elements.max(self.tile.cols));
        } else {
            self.tile.rows = plan.rows().min((elements / plan.cols()).max(self.tile.rows));
        }
    }

    /// The input that a reduction can read in place: it is itself the reduced value, its rows are
    /// dense, and the loop does nothing else.
    pub fn reduced_input(&self) -> Option<usize> {
        let slot = self.steps.reduced?;
        let only_reduces = self.steps.each_run.is_empty() && self.sinks.is_empty();
        let is_dense_input = slot < self.inputs && self.tile.is_dense(&self.plan.operands[slot]);
        (only_reduces && is_dense_input && !self.tile.flat).then_some(slot)
    }

    /// The input that the loop only copies to its one output, if that is best done a tile at a time
    /// with no buffer in between.
    pub fn copied_input(&self) -> Option<usize> {
        if !self.steps.each_run.is_empty() || self.steps.reduced.is_some() {
            return None;
        }
        let [Some(slot)] = self.steps.copies[..] else { return None };
        let input = self.plan.operands[..self.inputs].get(slot)?;
        let output = &self.plan.operands[self.inputs];
        let is_tall_transpose =
            self.plan.is_transposed(input) && self.tile.rows >= MIN_STREAMED_ROWS;
        let width = output.dtype.itemsize();
        let stores_lines_past_core_cache = matches!(width, 4 | 8)
            && self.tile.cols >= MIN_STREAMED_RUN
            && self.plan.size() * width > MAX_UNALIGNED_TRANSPOSE_BYTES;
        let copies_directly = match self.sinks[0] {
            Sink::Stream => is_tall_transpose && has_aligned_rows(output),
            Sink::Dense if is_tall_transpose && stores_lines_past_core_cache => {
                has_aligned_rows(output)
            }
            _ => input.address != output.address,
        };
        copies_directly.then_some(slot)
    }

    /// The rows and columns of the tile at `corner`, which is cut short before row `row_end`.
    pub fn extent(&self, corner: &[usize], row_end: usize) -> (usize, usize) {
        let [.., row, col] = *corner else { unreachable!("a plan has two axes or more") };
        (self.tile.rows.min(row_end - row), self.tile.cols.min(self.plan.cols() - col))
    }

    /// The corner of the first tile.
    pub fn origin(&self) -> Dims {
        smallvec![0; self.plan.shape.len()]
    }
}
