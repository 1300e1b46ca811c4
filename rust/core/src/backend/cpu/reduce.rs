//! Reductions. The order of the additions depends on the plan alone, never on the threads.

use super::scratch::Scratch;
use super::tile::{Grid, RUN};
use super::tiled_loop::TiledLoop;
use super::worker::Worker;
use crate::error::Result;
use crate::plan::{Loop, Plan};
use crate::program::{Expr, Fold, Op, Reduce};
use crate::runtime::buffer::Buffer;
use crate::runtime::pool;
use crate::storage::pointer;
use ndrs_kernels::copy::{Rect, copy};
use ndrs_kernels::{Run, fold};
use smallvec::{SmallVec, smallvec};
use std::ops::Range;

/// Partial sums are added in order this many at a time, and those totals pairwise.
const IN_ORDER: usize = 32;
/// Rows shorter than this are reduced by merging their columns.
const FEW_COLUMNS: usize = 32;
/// A reduction with fewer tiles of results than this is also split along the reduced axes.
const ENOUGH_TASKS: usize = 32;
/// The fewest elements worth a split.
const SPLIT_ELEMENTS: usize = 1 << 16;

/// The most bytes of a run, and the most rows of a tile, that are reduced as they lie.
const DIRECT_RUN: usize = 32 << 10;
const DIRECT_ROWS: usize = 32;

/// A row of running totals.
struct Totals {
    kernels: fold::Fold,
    width: usize,
    /// The totals in use.
    len: usize,
    /// Merges into the top row since it was cleared, and how many it may take.
    merges: usize,
    limit: usize,
    /// A binary counter of rows: each with the log of how many it holds. The top one is open.
    levels: SmallVec<[(u32, *mut u8); 4]>,
    depth: usize,
    _scratch: Scratch,
}

impl Totals {
    /// Room for `capacity` totals of `merges` values each.
    fn new(
        kernels: fold::Fold,
        width: usize,
        capacity: usize,
        merges: usize,
        pairwise: bool,
    ) -> Totals {
        let rows = if pairwise && merges > IN_ORDER {
            (merges / IN_ORDER).ilog2() as usize + 2
        } else {
            1
        };
        let mut scratch = Scratch::new(std::iter::repeat_n(capacity * width, rows));
        let levels = (0..rows).map(|_| (0, scratch.take(capacity * width))).collect();
        let limit = if rows > 1 { IN_ORDER } else { usize::MAX };
        Totals { kernels, width, len: 0, merges: 0, limit, levels, depth: 0, _scratch: scratch }
    }

    unsafe fn start(&mut self, len: usize) {
        (self.len, self.depth) = (len, 0);
        // SAFETY: the caller keeps `len` within the capacity.
        unsafe { self.open() }
    }

    unsafe fn open(&mut self) {
        (self.merges, self.levels[self.depth].0) = (0, 0);
        // SAFETY: each row has room for `len` totals.
        unsafe {
            (self.kernels.clear)(Run {
                out: self.levels[self.depth].1,
                args: [std::ptr::null(); 3],
                len: self.len,
            })
        }
    }

    /// Merges `len` values into the totals from `first` on.
    unsafe fn merge(&mut self, first: usize, values: *const u8, len: usize) {
        // SAFETY: the caller keeps `first + len` within the totals.
        unsafe {
            let out = self.levels[self.depth].1.add(first * self.width);
            (self.kernels.merge)(Run { out, args: [values; 3], len })
        }
    }

    unsafe fn carry(&mut self) {
        self.depth -= 1;
        self.levels[self.depth].0 += 1;
        // SAFETY: both rows hold `len` totals.
        unsafe { self.merge(0, self.levels[self.depth + 1].1, self.len) }
    }

    /// Notes that each total has taken one more value.
    unsafe fn tick(&mut self) {
        self.merges += 1;
        if self.merges == self.limit {
            // SAFETY: `new` made a row for each bit of the count, and one more.
            unsafe {
                while self.depth > 0 && self.levels[self.depth].0 == self.levels[self.depth - 1].0 {
                    self.carry();
                }
                self.depth += 1;
                self.open();
            }
        }
    }

    unsafe fn add(&mut self, values: *const u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            self.merge(0, values, len);
            self.tick();
        }
    }

    /// Ends with `len` totals, each the merge of those that are a multiple of `len` apart.
    unsafe fn end(&mut self, len: usize) -> *mut u8 {
        // SAFETY: each merge is between disjoint parts of the rows.
        unsafe {
            while self.depth > 0 {
                self.carry();
            }
            let (totals, mut groups) = (self.levels[0].1, self.len / len);
            while groups > 1 {
                let kept = groups.div_ceil(2);
                self.merge(0, totals.add(kept * len * self.width), (groups - kept) * len);
                groups = kept;
            }
            totals
        }
    }
}

/// A reduction that is ready to run. Threads share it.
pub(super) struct Reduction<'a> {
    pub tiled: TiledLoop<'a>,
    kernels: fold::Fold,
    pairwise: bool,
    width: usize,
    /// The tiles that make up one tile of results.
    inner: Grid,
    finish: Option<TiledLoop<'a>>,
    /// The input that is reduced as it lies, if there is one.
    direct: Option<usize>,
}

impl<'a> Reduction<'a> {
    /// The loop that turns totals into results, unless they are the same.
    pub fn finish_loop(reduce: &'a Reduce, results: usize) -> Option<Loop<'a>> {
        let last = reduce.finish.instrs.len() - 1;
        (last > 0).then(|| {
            let mut plan = Plan::run(results.min(RUN), &[reduce.finish.dtype(0), reduce.dtype()]);
            // Unequal addresses, so that the result is not taken for the input.
            plan.operands[1].address = 1;
            Loop { plan, program: &reduce.finish, inputs: 1, stores: smallvec![last], reduce: None }
        })
    }

    pub fn new(
        task: &'a Loop,
        reduce: &Reduce,
        finish: Option<&'a Loop>,
        isa: ndrs_kernels::Isa,
    ) -> Reduction<'a> {
        let dtype = task.program.dtype(reduce.value);
        // The greatest magnitude has a fold of its own, which saves a pass through a buffer.
        let magnitudes = match task.program.instrs[reduce.value].expr {
            Expr::Apply(Op::Abs, [value, ..]) if reduce.fold == Fold::Max => {
                fold::max_abs(dtype.elem(), isa).map(|kernels| (value, kernels))
            }
            _ => None,
        };
        let (value, kernels) = magnitudes.unwrap_or_else(|| {
            (
                reduce.value,
                reduce
                    .fold
                    .kernels(dtype, isa)
                    .expect("reductions are validated when they are made"),
            )
        });
        let mut tiled = TiledLoop::reducing(task, Some(value), isa);
        let direct = tiled.direct_input().filter(|_| reduce.fold != Fold::Prod);
        // With no buffers to keep in the cache, tiles can be large enough to be read as several streams.
        match direct.map(|_| task.plan.tile_reduced()) {
            Some((_, true)) => {
                tiled.tile.cols = task.plan.cols().min(DIRECT_RUN / dtype.itemsize())
            }
            Some((true, false)) => tiled.tile.rows = task.plan.rows().min(DIRECT_ROWS),
            _ => {}
        }
        Reduction {
            kernels,
            pairwise: reduce.fold == Fold::Sum && !dtype.is_integer(),
            width: dtype.itemsize(),
            inner: Grid::over_reduced(&task.plan, tiled.tile),
            finish: finish.map(|finish| TiledLoop::new(finish, isa)),
            direct,
            tiled,
        }
    }

    /// The rows and columns of results that a tile gives.
    fn results(&self, (rows, cols): (usize, usize)) -> (usize, usize) {
        let reduced = self.tiled.plan.tile_reduced();
        (if reduced.0 { 1 } else { rows }, if reduced.1 { 1 } else { cols })
    }

    /// Runs it all, and returns the number of threads used.
    ///
    /// # Safety
    ///
    /// The operands' memory is claimed.
    pub unsafe fn run(&self, work: usize) -> Result<usize> {
        let TiledLoop { plan, tile, .. } = self.tiled;
        let outer = Grid::over_kept(plan, tile);
        let (units, steps) = (outer.len(), self.inner.len());
        let parts = ENOUGH_TASKS
            .div_ceil(units)
            .min(steps)
            .min(plan.size() / units / SPLIT_ELEMENTS)
            .max(1);
        let threads = pool::threads_for(units * parts, work);
        let each_unit = |units: Range<usize>, visit: &dyn Fn(&mut Reducer, &mut [usize], usize)| {
            let (mut reducer, mut at) = (Reducer::new(self), self.tiled.origin());
            for unit in units {
                outer.seek(&mut at, unit / parts);
                visit(&mut reducer, &mut at, unit);
            }
            reducer.worker.flush();
        };
        if parts == 1 {
            // SAFETY: the caller's promise, and each unit has its own tiles.
            let whole = |reducer: &mut Reducer, at: &mut [usize], _| unsafe {
                reducer.reduce_tile(at, plan.rows())
            };
            pool::for_each(threads, units, &|units| each_unit(units, &whole));
            return Ok(threads);
        }
        let (rows, cols) = self.results((tile.rows, tile.cols));
        let pitch = rows * cols * self.width;
        let partials = Buffer::uninit("reduce", units * parts * pitch)?;
        let edge = |part: usize| (steps as u128 * part as u128 / parts as u128) as usize;
        pool::for_each(threads, units * parts, &|tasks| {
            // SAFETY: as above, and each task has its own row of `partials`.
            each_unit(tasks, &|reducer, at, task| unsafe {
                let (totals, len) =
                    reducer.accumulate(at, plan.rows(), edge(task % parts)..edge(task % parts + 1));
                partials.ptr().add(task * pitch).copy_from_nonoverlapping(totals, len * self.width);
            })
        });
        let (mut reducer, mut at) = (Reducer::new(self), self.tiled.origin());
        for unit in 0..units {
            outer.seek(&mut at, unit);
            let (rows, cols) = self.results(self.tiled.extent(&at, plan.rows()));
            // SAFETY: every part of this unit wrote its `rows * cols` totals above.
            unsafe {
                let part = |part: usize| partials.ptr().add((unit * parts + part) * pitch);
                let mut left = parts;
                while left > 1 {
                    let kept = left.div_ceil(2);
                    for from in kept..left {
                        (self.kernels.merge)(Run {
                            out: part(from - kept),
                            args: [part(from); 3],
                            len: rows * cols,
                        });
                    }
                    left = kept;
                }
                reducer.write(&at, part(0), rows, cols);
            }
        }
        Ok(threads)
    }
}

/// One thread's state for a [`Reduction`].
pub(super) struct Reducer<'a> {
    reduction: &'a Reduction<'a>,
    pub worker: Worker<'a>,
    finisher: Option<Worker<'a>>,
    totals: Totals,
    /// Room for a run of values, and for a tile of results.
    spare: *mut u8,
    finished: *mut u8,
    _scratch: Scratch,
}

impl<'a> Reducer<'a> {
    pub fn new(reduction: &'a Reduction<'a>) -> Reducer<'a> {
        let Reduction { tiled, kernels, pairwise, width, inner, finish, .. } = reduction;
        let (rows, cols) = reduction.results((tiled.tile.rows, tiled.tile.cols));
        let capacity =
            if tiled.plan.tile_reduced().1 { rows } else { (rows * cols).max(tiled.tile.run()) };
        let merges = inner.len().saturating_mul(tiled.tile.rows.max(FEW_COLUMNS));
        let merges =
            if inner.len() == 1 && !tiled.plan.tile_reduced().0 { FEW_COLUMNS } else { merges };
        let result_width = tiled.plan.operands[tiled.plan.operands.len() - 1].dtype.itemsize();
        let sizes = [tiled.tile.run().max(rows) * width, rows * cols * result_width];
        let mut scratch = Scratch::new(sizes.into_iter());
        Reducer {
            reduction,
            worker: Worker::new(tiled),
            finisher: finish.as_ref().map(Worker::new),
            totals: Totals::new(*kernels, *width, capacity, merges, *pairwise),
            spare: scratch.take(sizes[0]),
            finished: scratch.take(sizes[1]),
            _scratch: scratch,
        }
    }

    /// Computes the tile of results at `at`, whose rows end by `end`.
    ///
    /// # Safety
    ///
    /// As [`Worker::tile`], for every tile that it reduces.
    pub unsafe fn reduce_tile(&mut self, at: &mut [usize], end: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            let (totals, _) = self.accumulate(at, end, 0..self.reduction.inner.len());
            let (rows, cols) = self.reduction.results(self.reduction.tiled.extent(at, end));
            self.write(at, totals, rows, cols);
        }
    }

    /// The totals of some of the tiles that make up the results at `at`, and their number.
    unsafe fn accumulate(
        &mut self,
        at: &mut [usize],
        end: usize,
        steps: Range<usize>,
    ) -> (*mut u8, usize) {
        let Reduction { tiled, kernels, width, inner, .. } = self.reduction;
        let (reduced, flat, spare, totals) =
            (tiled.plan.tile_reduced(), tiled.tile.flat, self.spare, &mut self.totals);
        inner.seek(at, steps.start);
        let (result_rows, result_cols) = self.reduction.results(tiled.extent(at, end));
        let len = result_rows * result_cols;
        // SAFETY: `new` sized the totals and `spare` for these uses, and each run holds its rows.
        unsafe {
            let across = |values: *const u8, len, to: usize| {
                (kernels.across)(Run { out: spare.add(to * width), args: [values; 3], len })
            };
            // Short rows that are summed down their columns get a total per element of the tile.
            totals.start(if flat && reduced == (true, false) { tiled.tile.run() } else { len });
            for _ in steps {
                let (rows, cols) = tiled.extent(at, end);
                let run = if flat { rows * cols } else { cols };
                match reduced {
                    (true, true) => self.worker.tile(at, rows, cols, |_, values| {
                        across(values, run, 0);
                        totals.add(spare, 1);
                    }),
                    (true, false) if self.reduction.direct.is_some() => {
                        let operand = &tiled.plan.operands[self.reduction.direct.unwrap_or(0)];
                        let (ptr, (row, col)) = (pointer(operand.at(at)), operand.tile_strides());
                        (kernels.merge_rows)((
                            totals.levels[totals.depth].1,
                            Rect { ptr, row, col },
                            rows,
                            cols,
                        ));
                        totals.tick();
                    }
                    (true, false) => {
                        self.worker.tile(at, rows, cols, |_, values| totals.add(values, run))
                    }
                    (false, false) => {
                        self.worker.tile(at, rows, cols, |row, values| {
                            totals.merge(row * cols, values, run)
                        });
                        totals.tick();
                    }
                    (false, true) if flat && cols < FEW_COLUMNS => {
                        self.worker.tile(at, rows, cols, |_, values| {
                            let width = *width as isize;
                            let columns =
                                Rect { ptr: spare, row: rows as isize * width, col: width };
                            let values = Rect {
                                ptr: values.cast_mut(),
                                row: width,
                                col: cols as isize * width,
                            };
                            copy(tiled.isa, columns, values, cols, rows, width as usize);
                            (0..cols).for_each(|col| totals.add(columns.at(col, 0), rows));
                        })
                    }
                    (false, true) => {
                        self.worker.tile(at, rows, cols, |first, values| {
                            (0..run / cols).for_each(|row| {
                                across(values.add(row * cols * width), cols, first + row)
                            });
                        });
                        totals.add(spare, rows);
                    }
                }
                inner.advance(at);
            }
            (totals.end(len), len)
        }
    }

    /// Finishes a dense tile of totals, and writes it to the result.
    unsafe fn write(&mut self, at: &[usize], mut totals: *mut u8, rows: usize, cols: usize) {
        let Reduction { tiled, width, .. } = self.reduction;
        let result = &tiled.plan.operands[tiled.plan.operands.len() - 1];
        let ((row, col), result_width) = (result.tile_strides(), result.dtype.itemsize());
        // SAFETY: `finished` has room for a tile of results, and the tile lies in the result.
        unsafe {
            if let Some(finisher) = &mut self.finisher {
                for first in (0..rows * cols).step_by(RUN) {
                    let pointers =
                        [totals.add(first * width), self.finished.add(first * result_width)];
                    finisher.run(&pointers, RUN.min(rows * cols - first));
                }
                totals = self.finished;
            }
            let from = Rect {
                ptr: totals,
                row: (cols * result_width) as isize,
                col: result_width as isize,
            };
            copy(
                tiled.isa,
                Rect { ptr: pointer(result.at(at)), row, col },
                from,
                rows,
                cols,
                result_width,
            );
        }
    }
}
