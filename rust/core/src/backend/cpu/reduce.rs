//! Reductions. The order of the additions depends on the plan alone, never on the threads.
//!
//! The axes that are kept are cut into *result tiles*. Each result tile is the merge of the input tiles
//! along the reduced axes. If result tiles are too few to share among threads, each is also split into
//! *parts* along the reduced axes, and the parts' totals are merged at the end.

use super::range::{mark_out_of_range, replace_nans};
use super::scratch::Scratch;
use super::tile::{Grid, RUN, tile_of};
use super::tile_axes::{Grouped, TileAxes};
use super::tiled_loop::TiledLoop;
use super::totals::{MergeOrder, Totals};
use super::worker::Worker;
use crate::dtype::DType;
use crate::error::Result;
use crate::plan::{Loop, Operand, Plan};
use crate::program::{Fold, OutOfRange, Reduce};
use crate::runtime::buffer::Buffer;
use crate::runtime::fork::lock;
use crate::runtime::pool;
use ndrs_kernels::copy::{Rect, copy};
use ndrs_kernels::fold::{self, Rows, Start};
use ndrs_kernels::{Extents, Isa, Run};
use smallvec::smallvec;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A reduction with fewer result tiles than this is also split into parts.
const ENOUGH_TASKS: usize = 32;
/// The fewest elements in a part.
const MIN_PART_ELEMENTS: usize = 1 << 16;
/// The most rows in a tile whose columns are totalled in place.
const IN_PLACE_ROWS: usize = 32;
/// The bytes in a tile whose rows are totalled in place, roughly.
const IN_PLACE_TILE_BYTES: usize = 128 << 10;

/// The loop that turns a reduction's totals into its results, unless they are the same.
pub(super) fn finish_loop<'a>(task: &Loop<'a>) -> Option<Loop<'a>> {
    let reduce = task.reduce?;
    let last = reduce.finish.instrs.len() - 1;
    if last == 0 {
        return None;
    }
    let results = task.plan.operands.last()?.distinct(&task.plan.shape);
    let mut plan = Plan::run(results.min(RUN), &[reduce.finish.dtype(0), reduce.dtype()]);
    // The addresses are placeholders. They differ so that the output does not count as aliased.
    plan.operands[1].address = 1;
    Some(Loop { plan, program: &reduce.finish, inputs: 1, stores: smallvec![last], reduce: None })
}

/// Which results a reduction writes.
#[derive(Clone, Copy)]
pub(super) enum Writes {
    All,
    /// All, with NaN for each sum of `dtype` that is not finite or is under `least` in magnitude.
    NansOutOfRange {
        dtype: DType,
        least: f64,
    },
    /// Only those that the output, which is already filled, has as NaN.
    OverNans,
}

/// What running a whole reduction came to.
pub(super) struct Outcome {
    pub threads: usize,
    /// The sums for which the reduction must be retried.
    pub out_of_range: OutOfRange,
}

/// A reduction that is ready to run. Threads share it, and each has a [`Reducer`] of its own.
pub(super) struct Reduction<'a> {
    pub tiled: TiledLoop<'a>,
    kernels: fold::Fold,
    order: MergeOrder,
    tile_axes: TileAxes,
    /// The input tiles that make up one result tile.
    input_tiles: Grid,
    /// The loop that turns totals into results, unless they are the same.
    finish: Option<TiledLoop<'a>>,
    /// The input that is reduced in place, with no steps and no buffer, if there is one.
    in_place: Option<usize>,
    /// For a lone `any` or `all`, the total that no further element changes.
    decisive: Option<u8>,
    /// Whether some thread has found that total.
    is_decided: AtomicBool,
    pub writes: Writes,
}

impl<'a> Reduction<'a> {
    pub fn new(
        task: &'a Loop,
        reduce: &Reduce,
        finish: Option<&'a Loop>,
        isa: Isa,
    ) -> Reduction<'a> {
        Reduction::with_axes(task, reduce, finish, TileAxes::of(&task.plan), isa)
    }

    /// The reduction of a loop whose rows are groups, unless its tiles would cut those.
    pub fn of_groups(
        grouped: &'a Grouped,
        finish: Option<&'a Loop>,
        isa: Isa,
    ) -> Option<Reduction<'a>> {
        let Grouped { task, tile_axes } = grouped;
        let reduction = Reduction::with_axes(task, task.reduce?, finish, *tile_axes, isa);
        (reduction.tiled.tile.cols == task.plan.cols()).then_some(reduction)
    }

    fn with_axes(
        task: &'a Loop,
        reduce: &Reduce,
        finish: Option<&'a Loop>,
        tile_axes: TileAxes,
        isa: Isa,
    ) -> Reduction<'a> {
        let plan = &task.plan;
        let dtype = task.program.dtype(reduce.value);
        let (value, kernels) = reduce.kernels(task.program, isa);
        let mut tiled = TiledLoop::reducing(task, Some(value), isa);
        let in_place = tiled.reduced_input();
        // With no buffers to keep in the cache, tiles can be large.
        if in_place.is_some() {
            let tile = &mut tiled.tile;
            let longest_run = fold::Fold::MAX_RUN_BYTES / kernels.total_width;
            match tile_axes {
                TileAxes::Neither => {}
                TileAxes::Rows => tile.rows = plan.rows().min(IN_PLACE_ROWS),
                TileAxes::Both => tile.cols = plan.cols().min(longest_run),
                TileAxes::Columns { inner } => {
                    tile.cols = plan.cols().min(longest_run);
                    let rows = IN_PLACE_TILE_BYTES / (tile.cols * kernels.value_width);
                    tile.rows = rows.min(RUN / inner).clamp(1, plan.rows());
                }
            }
        }
        let has_one_result = plan.operands[plan.operands.len() - 1].distinct(&plan.shape) == 1;
        let may_stop_early = dtype == DType::Bool && has_one_result && task.stores.is_empty();
        let is_float_sum = reduce.fold == Fold::Sum && !dtype.is_integer();
        let writes = match &reduce.retry {
            Some(retry) => {
                Writes::NansOutOfRange { dtype, least: retry.moment.least_reliable_sum() }
            }
            None => Writes::All,
        };
        Reduction {
            writes,
            kernels,
            order: if is_float_sum { MergeOrder::Pairwise } else { MergeOrder::Sequential },
            tile_axes,
            input_tiles: Grid::over_reduced(plan, tiled.tile),
            finish: finish.map(|finish| TiledLoop::new(finish, isa)),
            in_place,
            decisive: may_stop_early.then_some(u8::from(reduce.fold == Fold::Max)),
            is_decided: AtomicBool::new(false),
            tiled,
        }
    }

    /// The operand that takes the results.
    fn output(&self) -> &Operand {
        let operands = &self.tiled.plan.operands;
        &operands[operands.len() - 1]
    }

    /// The rows and columns of the result tile at `corner`, which is cut short before row `row_end`.
    fn result_extent(&self, corner: &[usize], row_end: usize) -> (usize, usize) {
        self.tile_axes.results(self.tiled.extent(corner, row_end))
    }

    /// Runs the whole reduction.
    ///
    /// # Safety
    ///
    /// The operands are in main memory, keep L2 and S4, and are claimed (S2).
    pub unsafe fn run(&self, work: usize) -> Result<Outcome> {
        let TiledLoop { plan, tile, .. } = self.tiled;
        let result_tiles = Grid::over_kept(plan, tile);
        let count = result_tiles.len();
        let most_parts = self.input_tiles.len().min(plan.size() / count / MIN_PART_ELEMENTS);
        let parts = ENOUGH_TASKS.div_ceil(count).min(most_parts).max(1);
        let threads = pool::threads_for(count * parts, work);
        if parts > 1 {
            // SAFETY: the operands are valid and claimed, as this function requires.
            return unsafe { self.run_in_parts(&result_tiles, parts, threads) };
        }
        let out_of_range = Mutex::new(OutOfRange::default());
        pool::for_each(threads, count, &|positions| {
            let mut reducer = Reducer::new(self);
            let mut corner = self.tiled.origin();
            for position in positions {
                result_tiles.seek(&mut corner, position);
                // SAFETY: the operands are claimed, and the pool gives each position to one thread.
                unsafe { reducer.reduce_tile(&mut corner, plan.rows()) };
            }
            reducer.worker.flush();
            if reducer.out_of_range.scaling().is_some() {
                lock(&out_of_range).merge(reducer.out_of_range);
            }
        });
        Ok(Outcome { threads, out_of_range: *lock(&out_of_range) })
    }

    /// Computes the totals of `parts` parts of each result tile in parallel, and then merges them.
    ///
    /// # Safety
    ///
    /// The operands are in main memory, keep L2 and S4, and are claimed (S2).
    unsafe fn run_in_parts(
        &self,
        result_tiles: &Grid,
        parts: usize,
        threads: usize,
    ) -> Result<Outcome> {
        let TiledLoop { plan, tile, .. } = self.tiled;
        let tasks = result_tiles.len() * parts;
        // Each task writes its totals to a row of `partials`.
        let (rows, cols) = self.tile_axes.results((tile.rows, tile.cols));
        let width = self.kernels.total_width;
        let pitch = rows * cols * width;
        let partials = Buffer::uninit("reduce", tasks * pitch)?;
        let partial = |task: usize| partials.ptr().wrapping_add(task * pitch);
        let input_tiles = self.input_tiles.len() as u128;
        let first_tile = |part: usize| (input_tiles * part as u128 / parts as u128) as usize;
        pool::for_each(threads, tasks, &|tasks| {
            let mut reducer = Reducer::new(self);
            let mut corner = self.tiled.origin();
            for task in tasks {
                result_tiles.seek(&mut corner, task / parts);
                let part = task % parts;
                let tiles = first_tile(part)..first_tile(part + 1);
                // SAFETY: the operands are claimed, and no other task has these input tiles. The task's row
                // of `partials` has room for the totals of a full tile.
                unsafe {
                    let (totals, len) = reducer.accumulate(&mut corner, plan.rows(), tiles);
                    partial(task).copy_from_nonoverlapping(totals, len * width);
                }
            }
            reducer.worker.flush();
        });

        let mut reducer = Reducer::new(self);
        let mut corner = self.tiled.origin();
        for position in 0..result_tiles.len() {
            result_tiles.seek(&mut corner, position);
            let (rows, cols) = self.result_extent(&corner, plan.rows());
            let totals_of = |part: usize| partial(position * parts + part);
            // Merge the upper half of the parts into the lower half, until one is left.
            let mut remaining = parts;
            while remaining > 1 {
                let kept = remaining.div_ceil(2);
                for part in kept..remaining {
                    let job = Rows {
                        totals: totals_of(part - kept),
                        start: Start::Totals,
                        values: totals_of(part),
                        pitch: 0,
                        rows: 1,
                        cols: rows * cols,
                    };
                    // SAFETY: each part's task wrote `rows * cols` totals to a row of its own.
                    unsafe { (self.kernels.merge_totals)(job) };
                }
                remaining = kept;
            }
            // SAFETY: the first part now holds this tile's totals, and the output is claimed.
            unsafe { reducer.write_results(&corner, totals_of(0), rows, cols) };
        }
        Ok(Outcome { threads, out_of_range: reducer.out_of_range })
    }
}

/// One thread's state for a [`Reduction`].
pub(super) struct Reducer<'a> {
    reduction: &'a Reduction<'a>,
    pub worker: Worker<'a>,
    finisher: Option<Worker<'a>>,
    totals: Totals,
    /// Room for the totals of one input tile, if its columns are reduced.
    spare: *mut u8,
    /// Room for a tile of results.
    results: *mut u8,
    /// The sums that have been out of range, whose results are NaN for now.
    pub out_of_range: OutOfRange,
    _scratch: Scratch,
}

impl<'a> Reducer<'a> {
    pub fn new(reduction: &'a Reduction<'a>) -> Reducer<'a> {
        let Reduction { kernels, order, tile_axes, .. } = *reduction;
        let tile = reduction.tiled.tile;
        let (rows, cols) = tile_axes.results((tile.rows, tile.cols));
        let results = rows * cols;
        let capacity = if tile_axes.has_columns() { results } else { results.max(tile.run()) };
        // A tile adds to a total once, or once for each of its rows if those are reduced.
        let merges_per_tile = if tile_axes.has_rows() { tile.rows } else { 1 };
        let max_merges = reduction.input_tiles.len().saturating_mul(merges_per_tile);
        let spare_bytes = if tile_axes.has_columns() { results * kernels.total_width } else { 0 };
        let result_bytes = rows * cols * reduction.output().dtype.itemsize();
        let mut scratch = Scratch::new([spare_bytes, result_bytes].into_iter());
        Reducer {
            reduction,
            worker: Worker::new(&reduction.tiled),
            finisher: reduction.finish.as_ref().map(Worker::new),
            totals: Totals::new(kernels, capacity, max_merges, order),
            spare: scratch.take(spare_bytes),
            results: scratch.take(result_bytes),
            out_of_range: OutOfRange::default(),
            _scratch: scratch,
        }
    }

    /// Computes and writes the result tile at `corner`, which is cut short before row `row_end`.
    ///
    /// # Safety
    ///
    /// `corner` lies in the plan, the operands are claimed (S2, S4), and no other thread has the same
    /// result tile.
    pub unsafe fn reduce_tile(&mut self, corner: &mut [usize], row_end: usize) {
        // SAFETY: this thread alone has the result tile, and so all of its input tiles.
        let (totals, _) =
            unsafe { self.accumulate(corner, row_end, 0..self.reduction.input_tiles.len()) };
        let (rows, cols) = self.reduction.result_extent(corner, row_end);
        // SAFETY: `accumulate` left one total for each result, and the output is claimed.
        unsafe { self.write_results(corner, totals, rows, cols) };
    }

    /// Merges some of the input `tiles` of the result tile at `corner`. Returns where the totals are, and
    /// their number.
    ///
    /// # Safety
    ///
    /// `corner` lies in the plan, the operands are claimed (S2, S4), and no other thread has the same
    /// input tiles.
    unsafe fn accumulate(
        &mut self,
        corner: &mut [usize],
        row_end: usize,
        tiles: Range<usize>,
    ) -> (*mut u8, usize) {
        let Reduction { tiled, tile_axes, input_tiles, decisive, is_decided, .. } = self.reduction;
        input_tiles.seek(corner, tiles.start);
        let (result_rows, result_cols) = self.reduction.result_extent(corner, row_end);
        let results = result_rows * result_cols;
        if let TileAxes::Columns { inner } = *tile_axes
            && tiles.len() == 1
        {
            let (rows, cols) = tiled.extent(corner, row_end);
            // SAFETY: `extent` keeps the tile in the plan, and it is the one that this thread has.
            unsafe { self.fold_rows(corner, rows, cols, inner) };
            return (self.spare, results);
        }
        // Short rows that are summed down their columns get a total for each element of the tile, so that
        // the whole tile is merged as one run.
        let per_element = tiled.tile.flat && *tile_axes == TileAxes::Rows;
        self.totals.start(if per_element { tiled.tile.run() } else { results });
        for _ in tiles {
            if is_decided.load(Relaxed) {
                break;
            }
            let (rows, cols) = tiled.extent(corner, row_end);
            // SAFETY: `extent` keeps the tile in the plan, and it is one of those that this thread has.
            unsafe { self.merge_tile(corner, rows, cols) };
            input_tiles.advance(corner);
            // SAFETY: only a fold of bools has a decisive total, and the top row has at least one.
            if decisive.is_some_and(|decisive| unsafe { self.totals.top().read() } == decisive) {
                is_decided.store(true, Relaxed);
            }
        }
        (self.totals.finish(results), results)
    }

    /// Evaluates one input tile, and merges it into the totals.
    ///
    /// # Safety
    ///
    /// The conditions of [`Worker::tile`] hold, and the totals were started for this tile's results.
    #[inline]
    unsafe fn merge_tile(&mut self, corner: &[usize], rows: usize, cols: usize) {
        let Reducer { reduction, worker, totals, spare, .. } = self;
        let Reduction { ref tiled, kernels, tile_axes, in_place, .. } = **reduction;
        let run_len = if tiled.tile.flat { rows * cols } else { cols };
        // SAFETY: the worker hands each closure `run_len` readable values. `new` gave `spare` room for a
        // tile's totals, and `accumulate` started a total for each position that is merged.
        unsafe {
            match tile_axes {
                TileAxes::Both => worker.tile(corner, rows, cols, |_, values| {
                    (kernels.across)(Run { out: *spare, args: [values; 3], len: run_len });
                    totals.add_totals(*spare);
                }),
                TileAxes::Rows => match in_place {
                    Some(input) => {
                        totals.add_rows(tile_of(&tiled.plan.operands[input], corner), rows, cols)
                    }
                    None => worker.tile(corner, rows, cols, |_, values| {
                        totals.merge_values(0, values, run_len);
                        totals.count_merge();
                    }),
                },
                TileAxes::Neither => {
                    worker.tile(corner, rows, cols, |row, values| {
                        totals.merge_values(row * cols, values, run_len)
                    });
                    totals.count_merge();
                }
                TileAxes::Columns { inner } => {
                    self.fold_rows(corner, rows, cols, inner);
                    self.totals.add_totals(self.spare);
                }
            }
        }
    }

    /// Evaluates one input tile whose columns are reduced, and writes the `inner` totals of each row to
    /// `spare`.
    ///
    /// # Safety
    ///
    /// The conditions of [`Worker::tile`] hold.
    unsafe fn fold_rows(&mut self, corner: &[usize], rows: usize, cols: usize, inner: usize) {
        let Reduction { tiled, kernels, in_place, .. } = self.reduction;
        let outer = if tiled.tile.flat { rows } else { 1 };
        let extents = Extents { outer, len: cols / inner, inner };
        let spare = self.spare;
        // SAFETY: a run is `outer` dense rows of `cols` values, and `spare` has room for a tile's totals.
        let fold_run = |first_row: usize, values: *const u8| unsafe {
            kernels.lanes(spare.add(first_row * inner * kernels.total_width), values, extents)
        };
        let Some(input) = *in_place else {
            // SAFETY: the tile lies in the plan, and this thread alone has it.
            return unsafe { self.worker.tile(corner, rows, cols, fold_run) };
        };
        let values = tile_of(&tiled.plan.operands[input], corner);
        for row in 0..rows {
            fold_run(row, values.at(row, 0));
        }
    }

    /// Turns a dense tile of totals into results, and writes them to the output.
    ///
    /// # Safety
    ///
    /// `totals` holds `rows * cols` totals, which is the extent of the result tile at `corner`. The output
    /// is claimed, and no other thread has the same result tile.
    unsafe fn write_results(
        &mut self,
        corner: &[usize],
        totals: *mut u8,
        rows: usize,
        cols: usize,
    ) {
        let Reduction { tiled, kernels, writes, .. } = self.reduction;
        let width = kernels.total_width;
        let output = self.reduction.output();
        let result_width = output.dtype.itemsize();
        let len = rows * cols;
        if let Writes::NansOutOfRange { dtype, least } = *writes {
            // SAFETY: the `len` totals are float sums of `dtype`, in this thread's aligned scratch or
            // in partial totals that the other threads are done with.
            self.out_of_range
                .merge(unsafe { mark_out_of_range(tiled.isa, totals, len, dtype, least) });
        }
        let mut results = totals;
        if let Some(finisher) = &mut self.finisher {
            results = self.results;
            for first in (0..len).step_by(RUN) {
                // SAFETY: `totals` and `results` are apart and have room for `len` elements, and the finishing
                // loop was planned for runs of this length.
                unsafe {
                    let pointers = [totals.add(first * width), results.add(first * result_width)];
                    finisher.run(&pointers, RUN.min(len - first));
                }
            }
        }
        let results = dense_rect(results, cols, result_width);
        let target = tile_of(output, corner);
        // SAFETY: `results` is this thread's scratch or partial totals, and the tile lies in the output.
        // A retry's output holds floats, which the plain reduction wrote.
        unsafe {
            match writes {
                Writes::OverNans => replace_nans(target, results, rows, cols, output.dtype),
                _ => copy(tiled.isa, target, results, rows, cols, result_width),
            }
        }
    }
}

/// Dense rows of `cols` elements of `width` bytes.
fn dense_rect(ptr: *mut u8, cols: usize, width: usize) -> Rect {
    Rect { ptr, row: (cols * width) as isize, col: width as isize }
}

#[cfg(test)]
mod tests;
