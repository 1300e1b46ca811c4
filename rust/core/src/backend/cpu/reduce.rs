//! Reductions. The order of the additions depends on the plan alone, never on the threads.
//!
//! The axes that are kept are cut into *result tiles*. Each result tile is the merge of the input tiles
//! along the reduced axes. If result tiles are too few to share among threads, each is also split into
//! *parts* along the reduced axes, and the parts' totals are merged at the end.

use super::range::{mark_out_of_range, replace_nans};
use super::scratch::Scratch;
use super::tile::{Grid, RUN, tile_of};
use super::tiled_loop::TiledLoop;
use super::totals::{MergeOrder, Totals};
use super::worker::Worker;
use crate::dtype::DType;
use crate::error::Result;
use crate::plan::{Loop, Operand, Plan};
use crate::program::{Expr, Fold, Op, OutOfRange, Program, Reduce, Value};
use crate::runtime::buffer::Buffer;
use crate::runtime::fork::lock;
use crate::runtime::pool;
use ndrs_kernels::copy::{Rect, copy};
use ndrs_kernels::{Isa, Run, fold};
use smallvec::smallvec;
use std::ops::Range;
use std::sync::Mutex;

/// Rows shorter than this are reduced by transposing the tile, and merging its columns.
const FEW_COLUMNS: usize = 32;
/// A reduction with fewer result tiles than this is also split into parts.
const ENOUGH_TASKS: usize = 32;
/// The fewest elements in a part.
const MIN_PART_ELEMENTS: usize = 1 << 16;
/// The most bytes in a run of an input that is reduced in place.
const IN_PLACE_RUN_BYTES: usize = 32 << 10;
/// The most rows in a tile of an input that is reduced in place.
const IN_PLACE_ROWS: usize = 32;

/// Which of a tile's two axes are reduced.
#[derive(Clone, Copy, PartialEq, Eq)]
enum TileAxes {
    /// Only axes outside the tile are, so each element of a tile has its own total.
    Neither,
    /// Each column has a total.
    Rows,
    /// Each row has a total.
    Columns,
    /// The tile has one total.
    Both,
}

impl TileAxes {
    fn of(plan: &Plan) -> TileAxes {
        match plan.tile_reduced() {
            (false, false) => TileAxes::Neither,
            (true, false) => TileAxes::Rows,
            (false, true) => TileAxes::Columns,
            (true, true) => TileAxes::Both,
        }
    }

    fn has_rows(self) -> bool {
        matches!(self, TileAxes::Rows | TileAxes::Both)
    }

    fn has_columns(self) -> bool {
        matches!(self, TileAxes::Columns | TileAxes::Both)
    }

    /// The rows and columns of results that a tile of this size gives.
    fn results(self, (rows, cols): (usize, usize)) -> (usize, usize) {
        (if self.has_rows() { 1 } else { rows }, if self.has_columns() { 1 } else { cols })
    }
}

/// The value whose runs are folded, and the kernels that fold them.
fn choose_fold(program: &Program, reduce: &Reduce, isa: Isa) -> (Value, fold::Fold) {
    let dtype = program.dtype(reduce.value);
    // The greatest magnitude has a fold of its own, which saves a pass through a buffer.
    if reduce.fold == Fold::Max
        && let Expr::Apply(Op::Abs, [signed, ..]) = program.instrs[reduce.value].expr
        && let Some(kernels) = fold::max_abs(dtype.elem(), isa)
    {
        return (signed, kernels);
    }
    let kernels = reduce.fold.kernels(dtype, isa);
    (reduce.value, kernels.expect("reductions are validated when they are made"))
}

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
    /// The bytes in one total.
    width: usize,
    tile_axes: TileAxes,
    /// The input tiles that make up one result tile.
    input_tiles: Grid,
    /// The loop that turns totals into results, unless they are the same.
    finish: Option<TiledLoop<'a>>,
    /// The input that is reduced in place, with no steps and no buffer, if there is one.
    in_place: Option<usize>,
    pub writes: Writes,
}

impl<'a> Reduction<'a> {
    pub fn new(
        task: &'a Loop,
        reduce: &Reduce,
        finish: Option<&'a Loop>,
        isa: Isa,
    ) -> Reduction<'a> {
        let plan = &task.plan;
        let dtype = task.program.dtype(reduce.value);
        let (value, kernels) = choose_fold(task.program, reduce, isa);
        let tile_axes = TileAxes::of(plan);
        let mut tiled = TiledLoop::reducing(task, Some(value), isa);
        let in_place = tiled.reduced_input().filter(|_| reduce.fold != Fold::Prod);
        // With no buffers to keep in the cache, tiles can be large enough to be read as several streams.
        if in_place.is_some() {
            if tile_axes.has_columns() {
                tiled.tile.cols = plan.cols().min(IN_PLACE_RUN_BYTES / dtype.itemsize());
            } else if tile_axes.has_rows() {
                tiled.tile.rows = plan.rows().min(IN_PLACE_ROWS);
            }
        }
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
            width: dtype.itemsize(),
            tile_axes,
            input_tiles: Grid::over_reduced(plan, tiled.tile),
            finish: finish.map(|finish| TiledLoop::new(finish, isa)),
            in_place,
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
        let pitch = rows * cols * self.width;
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
                    partial(task).copy_from_nonoverlapping(totals, len * self.width);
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
                    let run = Run {
                        out: totals_of(part - kept),
                        args: [totals_of(part); 3],
                        len: rows * cols,
                    };
                    // SAFETY: each part's task wrote `rows * cols` totals to a row of its own.
                    unsafe { (self.kernels.merge)(run) };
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
    /// Room for a run of values, or for one value for each row of a tile.
    spare: *mut u8,
    /// Room for a tile of results.
    results: *mut u8,
    /// The sums that have been out of range, whose results are NaN for now.
    pub out_of_range: OutOfRange,
    _scratch: Scratch,
}

impl<'a> Reducer<'a> {
    pub fn new(reduction: &'a Reduction<'a>) -> Reducer<'a> {
        let Reduction { kernels, order, width, tile_axes, .. } = *reduction;
        let tile = reduction.tiled.tile;
        let (rows, cols) = tile_axes.results((tile.rows, tile.cols));
        let capacity = if tile_axes.has_columns() { rows } else { (rows * cols).max(tile.run()) };
        // A tile adds to a total once for each of its rows, or for each of its few columns.
        let input_tiles = reduction.input_tiles.len();
        let max_merges = if input_tiles == 1 && !tile_axes.has_rows() {
            FEW_COLUMNS
        } else {
            input_tiles.saturating_mul(tile.rows.max(FEW_COLUMNS))
        };
        let spare_bytes = tile.run().max(rows) * width;
        let result_bytes = rows * cols * reduction.output().dtype.itemsize();
        let mut scratch = Scratch::new([spare_bytes, result_bytes].into_iter());
        Reducer {
            reduction,
            worker: Worker::new(&reduction.tiled),
            finisher: reduction.finish.as_ref().map(Worker::new),
            totals: Totals::new(kernels, width, capacity, max_merges, order),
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
        let Reduction { tiled, tile_axes, input_tiles, .. } = self.reduction;
        input_tiles.seek(corner, tiles.start);
        let (result_rows, result_cols) = self.reduction.result_extent(corner, row_end);
        let results = result_rows * result_cols;
        // Short rows that are summed down their columns get a total for each element of the tile, so that
        // the whole tile is merged as one run.
        let per_element = tiled.tile.flat && *tile_axes == TileAxes::Rows;
        self.totals.start(if per_element { tiled.tile.run() } else { results });
        for _ in tiles {
            let (rows, cols) = tiled.extent(corner, row_end);
            // SAFETY: `extent` keeps the tile in the plan, and it is one of those that this thread has.
            unsafe { self.merge_tile(corner, rows, cols) };
            input_tiles.advance(corner);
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
        let Reduction { ref tiled, kernels, width, tile_axes, in_place, .. } = **reduction;
        let spare = *spare;
        let run_len = if tiled.tile.flat { rows * cols } else { cols };
        // SAFETY: the worker hands each closure `run_len` readable values. `new` gave `spare` room for a
        // run or for a value per row, and `accumulate` started a total for each position that is merged.
        unsafe {
            let fold_into_spare = |values: *const u8, len: usize, position: usize| {
                (kernels.across)(Run { out: spare.add(position * width), args: [values; 3], len })
            };
            match tile_axes {
                TileAxes::Both => worker.tile(corner, rows, cols, |_, values| {
                    fold_into_spare(values, run_len, 0);
                    totals.add(spare, 1);
                }),
                TileAxes::Rows => match in_place {
                    Some(input) => {
                        totals.add_rows(tile_of(&tiled.plan.operands[input], corner), rows, cols)
                    }
                    None => {
                        worker.tile(corner, rows, cols, |_, values| totals.add(values, run_len))
                    }
                },
                TileAxes::Neither => {
                    worker.tile(corner, rows, cols, |row, values| {
                        totals.merge(row * cols, values, run_len)
                    });
                    totals.count_merge();
                }
                TileAxes::Columns if tiled.tile.flat && cols < FEW_COLUMNS => {
                    worker.tile(corner, rows, cols, |_, values| {
                        let transposed = Rect {
                            ptr: values.cast_mut(),
                            row: width as isize,
                            col: (cols * width) as isize,
                        };
                        let columns = dense_rect(spare, rows, width);
                        copy(tiled.isa, columns, transposed, cols, rows, width);
                        for col in 0..cols {
                            totals.add(columns.at(col, 0), rows);
                        }
                    })
                }
                TileAxes::Columns => {
                    worker.tile(corner, rows, cols, |first_row, values| {
                        for row in 0..run_len / cols {
                            fold_into_spare(values.add(row * cols * width), cols, first_row + row);
                        }
                    });
                    totals.add(spare, rows);
                }
            }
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
        let Reduction { tiled, width, writes, .. } = self.reduction;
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
