//! Evaluates a loop's program one tile at a time.
//!
//! A tile is a block of the plan's rows and columns. Its inputs are made dense, if they are not, by
//! one copy into a buffer that stays in the cache. The steps then see only contiguous *runs*: each
//! row, or the whole tile if rows are short.

use super::lower::{Sink, Slot, Step, Steps, Temp, lower};
use crate::layout::Dims;
use crate::plan::{Loop, Operand, Plan};
use crate::runtime::cache_size;
use crate::storage::pointer;
use ndrs_kernels::copy::{self, Rect};
use ndrs_kernels::{Isa, Run, chain};
use smallvec::{SmallVec, smallvec};

/// The most elements in a run. A few float32 buffers of this length fit the L1 cache.
pub(super) const RUN: usize = 2048;
/// A transposed tile of 4-byte elements reads this many bytes from each of this many lines of its source.
const TRANSPOSED_TILE: (usize, usize) = (1024, 256);

/// The size of a tile.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub rows: usize,
    pub cols: usize,
    /// Whether the whole tile is one run.
    pub flat: bool,
}

impl Tile {
    pub fn new(plan: &Plan) -> Tile {
        let transposed = plan.operands.iter().filter(|operand| plan.is_transposed(operand));
        let width = transposed.map(|operand| operand.dtype.itemsize()).max();
        let (flat, cols) = (plan.has_short_rows(), plan.cols());
        let (rows, cols) = match width {
            // A multiple of 16 rows keeps each tile's start aligned.
            _ if flat => (RUN / cols / 16 * 16, cols),
            Some(_) if plan.rows() <= 8 => (plan.rows(), RUN),
            Some(width) => (TRANSPOSED_TILE.0 / width.max(4), TRANSPOSED_TILE.1 * 4 / width.min(4)),
            None if cols <= RUN => (4 * RUN / cols, cols),
            None => (1, RUN),
        };
        Tile { rows: rows.min(plan.rows()), cols: cols.min(plan.cols()), flat }
    }

    pub fn run(self) -> usize {
        if self.flat { self.rows * self.cols } else { self.cols }
    }

    /// Whether an operand has one value for each run.
    pub fn is_uniform(self, operand: &Operand) -> bool {
        let (row, col) = operand.tile_strides();
        col == 0 && (!self.flat || row == 0)
    }

    fn is_dense(self, operand: &Operand) -> bool {
        let ((row, col), width) = (operand.tile_strides(), operand.dtype.itemsize() as isize);
        (col == width || self.cols == 1) && (!self.flat || row == self.cols as isize * width)
    }
}

/// Steps through some of a plan's axes, a tile at a time.
pub(super) struct Grid {
    /// Each axis, its extent and its step, outermost first.
    axes: SmallVec<[(usize, usize, usize); 4]>,
}

impl Grid {
    /// The grid over the axes that are not reduced.
    pub fn over_kept(plan: &Plan, tile: Tile) -> Grid {
        Grid::new(plan, tile, false)
    }

    /// The grid over the reduced axes.
    pub fn over_reduced(plan: &Plan, tile: Tile) -> Grid {
        Grid::new(plan, tile, true)
    }

    fn new(plan: &Plan, tile: Tile, reduced: bool) -> Grid {
        let rank = plan.shape.len();
        let step = |axis: usize| [tile.cols, tile.rows].get(rank - 1 - axis).copied().unwrap_or(1);
        let chosen = (0..rank).filter(|&axis| plan.reduced.has(axis) == reduced);
        Grid { axes: chosen.map(|axis| (axis, plan.shape[axis], step(axis))).collect() }
    }

    pub fn len(&self) -> usize {
        self.axes.iter().map(|&(_, extent, step)| extent.div_ceil(step)).product()
    }

    /// Sets this grid's axes of `at` to the corner of its `position`th tile.
    pub fn seek(&self, at: &mut [usize], mut position: usize) {
        for &(axis, extent, step) in self.axes.iter().rev() {
            let count = if position == 0 { 1 } else { extent.div_ceil(step) };
            (at[axis], position) = (position % count * step, position / count);
        }
    }

    pub fn advance(&self, at: &mut [usize]) {
        for &(axis, extent, step) in self.axes.iter().rev() {
            at[axis] += step;
            if at[axis] < extent {
                return;
            }
            at[axis] = 0;
        }
    }
}

/// A loop that is ready to run. Threads share it.
pub(super) struct TiledLoop<'a> {
    pub plan: &'a Plan,
    pub tile: Tile,
    pub isa: Isa,
    pub inputs: usize,
    pub sinks: SmallVec<[Sink; 2]>,
    pub steps: Steps,
}

impl<'a> TiledLoop<'a> {
    pub fn new(task: &'a Loop, isa: Isa) -> TiledLoop<'a> {
        TiledLoop::reducing(task, None, isa)
    }

    /// A tiled loop that also gives the runs of a value to reduce.
    pub fn reducing(
        task: &'a Loop,
        reduced: Option<crate::program::Value>,
        isa: Isa,
    ) -> TiledLoop<'a> {
        let mut tiled = TiledLoop::unlowered(&task.plan, task.inputs, task.stores.len(), isa);
        let inputs = &task.plan.operands[..task.inputs];
        let uniform: SmallVec<[bool; 8]> =
            inputs.iter().map(|input| tiled.tile.is_uniform(input)).collect();
        // Memory keeps pace with a cheap program by itself. A costly one must ask for what comes next.
        let is_far = |input: &Operand| {
            input.dtype == crate::DType::F32
                && tiled.tile.is_dense(input)
                && 4 * input.distinct(&task.plan.shape) >= cache_size() / 4
                && task.program.cost() >= 8
        };
        let far: SmallVec<[bool; 8]> = inputs.iter().map(is_far).collect();
        let stores: SmallVec<[_; 2]> =
            task.stores.iter().copied().zip(tiled.sinks.iter().copied()).collect();

        tiled.steps =
            lower(task.program, isa, &uniform, &far, &stores, reduced, task.plan.operands.len());
        if reduced.is_none() {
            tiled.widen_tile();
        }
        if let (Some(input), [Sink::Stream]) = (tiled.copied_input(), &tiled.sinks[..]) {
            let cols = copy::BAND / task.plan.operands[input].dtype.itemsize();
            (tiled.tile.rows, tiled.tile.cols) =
                (task.plan.rows().min(4096), task.plan.cols().min(cols));
        }
        tiled
    }

    /// Lengthens runs that are cut short only for the sake of buffers which are narrow, or not there.
    pub fn widen_tile(&mut self) {
        let TiledLoop { plan, tile, steps, .. } = self;
        if !tile.flat
            && tile.rows == 1
            && plan
                .operands
                .iter()
                .all(|operand| tile.is_dense(operand) || tile.is_uniform(operand))
        {
            let widest = steps
                .temps
                .iter()
                .map(|temp| if let Temp::Run(width) = temp { *width } else { 0 })
                .max()
                .unwrap_or(0);
            let factor = if widest == 0 && steps.each_run.len() <= 1 {
                4
            } else {
                (4 / widest.max(1)).max(1)
            };
            tile.cols = plan.cols().min(factor * RUN);
        }
    }

    /// The input that is itself what is reduced, if its rows are dense and nothing else is done.
    pub fn direct_input(&self) -> Option<usize> {
        let bare = self.steps.each_run.is_empty() && self.sinks.is_empty() && !self.tile.flat;
        self.steps.reduced.filter(|&slot| {
            bare && slot < self.inputs && self.tile.is_dense(&self.plan.operands[slot])
        })
    }

    /// The input that is only copied to the one output, if that is best done with no buffer between.
    fn copied_input(&self) -> Option<usize> {
        let (&[Some(from)], &[sink], true) = (
            &self.steps.copies[..],
            &self.sinks[..],
            self.steps.each_run.is_empty() && self.steps.reduced.is_none(),
        ) else {
            return None;
        };
        let [input, output] =
            [self.plan.operands[..self.inputs].get(from)?, &self.plan.operands[self.inputs]];
        let whole_lines = output.strides[..output.strides.len() - 1]
            .iter()
            .fold(output.address, |bits, &stride| bits | stride as usize)
            % 64
            == 0;
        let streams = sink == Sink::Stream
            && whole_lines
            && self.plan.is_transposed(input)
            && self.tile.rows >= 16;
        (streams || sink != Sink::Stream && input.address != output.address).then_some(from)
    }

    /// A tiled loop that has yet to be given its steps.
    pub fn unlowered(plan: &'a Plan, inputs: usize, stores: usize, isa: Isa) -> TiledLoop<'a> {
        let tile = Tile::new(plan);
        let sink = |store: &Operand| match () {
            _ if !tile.is_dense(store) => Sink::Strided,
            _ if plan.operands[..inputs].iter().any(|input| input.address == store.address) => {
                Sink::Aliased
            }
            _ if plan.size() * store.dtype.itemsize() >= cache_size() && tile.run() >= 256 => {
                Sink::Stream
            }
            _ => Sink::Dense,
        };
        let sinks = plan.operands[inputs..][..stores].iter().map(sink).collect();
        TiledLoop { plan, tile, isa, inputs, sinks, steps: Steps::default() }
    }

    /// The size of the tile whose corner is `at`, which ends by row `end` at the latest.
    pub fn extent(&self, at: &[usize], end: usize) -> (usize, usize) {
        let [.., row, col] = *at else { unreachable!("a plan has two axes or more") };
        (self.tile.rows.min(end - row), self.tile.cols.min(self.plan.cols() - col))
    }

    pub fn origin(&self) -> Dims {
        smallvec![0; self.plan.shape.len()]
    }
}

/// Uninitialised memory, handed out in aligned pieces.
pub(super) struct Scratch {
    _memory: Vec<u8>,
    next: *mut u8,
}

impl Scratch {
    /// Room for pieces of these sizes.
    pub fn new(sizes: impl Iterator<Item = usize>) -> Scratch {
        let bytes: usize = sizes.map(|size| size.next_multiple_of(64)).sum();
        let mut memory: Vec<u8> = Vec::with_capacity(if bytes == 0 { 0 } else { bytes + 64 });
        let base = memory.as_mut_ptr();
        Scratch { next: base.wrapping_add(base.addr().wrapping_neg() % 64), _memory: memory }
    }

    /// The next piece, whose size must be one of those given to `new`.
    pub fn take(&mut self, size: usize) -> *mut u8 {
        let piece = self.next;
        self.next = piece.wrapping_add(size.next_multiple_of(64));
        piece
    }
}

/// The buffer of an input that is not dense.
struct Stage {
    input: usize,
    buffer: Rect,
    rows: usize,
    /// The source, rows and columns that it holds.
    holds: (*mut u8, usize, usize),
}

/// One thread's state for a [`TiledLoop`].
pub(super) struct Worker<'a> {
    pub tiled: &'a TiledLoop<'a>,
    slots: SmallVec<[*mut u8; 12]>,
    /// Where each operand's rows are for the current tile.
    rects: SmallVec<[Rect; 4]>,
    stages: SmallVec<[Stage; 2]>,
    /// A buffer for each strided output, which takes a whole tile.
    gathered: SmallVec<[Rect; 2]>,
    copied: Option<usize>,
    _scratch: Scratch,
}

impl<'a> Worker<'a> {
    pub fn new(tiled: &'a TiledLoop<'a>) -> Worker<'a> {
        let (tile, operands) = (tiled.tile, &tiled.plan.operands);
        let mut stages: SmallVec<[Stage; 2]> = SmallVec::new();
        let copied = tiled.copied_input();
        // An odd number of lines per row spreads a column over all the cache's sets.
        let buffer = |operand: &Operand| {
            let width = operand.dtype.itemsize();
            let pitch = if tile.flat {
                tile.cols * width
            } else {
                ((tile.cols * width).div_ceil(64) | 1) * 64
            };
            Rect { ptr: std::ptr::null_mut(), row: pitch as isize, col: width as isize }
        };
        for (input, operand) in operands[..tiled.inputs].iter().enumerate() {
            if copied.is_none() && !tile.is_dense(operand) && !tile.is_uniform(operand) {
                let rows = if !tile.flat && operand.tile_strides().0 == 0 { 1 } else { tile.rows };
                stages.push(Stage {
                    input,
                    buffer: buffer(operand),
                    rows,
                    holds: (std::ptr::null_mut(), 0, 0),
                });
            }
        }
        let strided = tiled
            .sinks
            .iter()
            .zip(&operands[tiled.inputs..])
            .filter(|(sink, _)| **sink == Sink::Strided && copied.is_none());
        let mut gathered: SmallVec<[Rect; 2]> =
            strided.map(|(_, operand)| buffer(operand)).collect();
        let temp_size = |temp: &Temp| match temp {
            Temp::Cell(item) => item.0.len(),
            Temp::Run(width) => width * tile.run(),
        };
        let stage_size = |stage: &Stage| stage.rows * stage.buffer.row as usize;
        let mut scratch = Scratch::new(
            tiled
                .steps
                .temps
                .iter()
                .map(temp_size)
                .chain(stages.iter().map(stage_size))
                .chain(gathered.iter().map(|buffer| tile.rows * buffer.row as usize)),
        );
        let mut slots: SmallVec<[*mut u8; 12]> = smallvec![std::ptr::null_mut(); operands.len()];
        for temp in &tiled.steps.temps {
            let slot = scratch.take(temp_size(temp));
            if let Temp::Cell(item) = temp {
                // SAFETY: the piece has the size of an item.
                unsafe { slot.cast::<[u8; 16]>().write(item.0) };
            }
            slots.push(slot);
        }
        for stage in &mut stages {
            stage.buffer.ptr = scratch.take(stage_size(stage));
        }
        for buffer in &mut gathered {
            buffer.ptr = scratch.take(tile.rows * buffer.row as usize);
        }
        let worker = Worker {
            tiled,
            slots,
            rects: SmallVec::new(),
            stages,
            gathered,
            copied,
            _scratch: scratch,
        };
        // SAFETY: the setup steps touch only temporaries, which have room for a run.
        unsafe { worker.steps(&tiled.steps.setup, tile.run()) };
        worker
    }

    /// Evaluates the tile at `at`, and calls `reduce` with the first row and the values of each run.
    ///
    /// # Safety
    ///
    /// The tile lies in the plan and within the tiled loop's tile size, the operands' memory is claimed
    /// (S2, S4), and no other thread has the same tile.
    pub unsafe fn tile(
        &mut self,
        at: &[usize],
        rows: usize,
        cols: usize,
        reduce: impl FnMut(usize, *const u8),
    ) {
        self.rects.clear();
        for operand in &self.tiled.plan.operands {
            let (row, col) = operand.tile_strides();
            self.rects.push(Rect { ptr: pointer(operand.at(at)), row, col });
        }
        // SAFETY: the caller's promise, and L2.
        unsafe { self.evaluate(rows, cols, reduce) }
    }

    /// Evaluates a [`Plan::run`] on the given memory.
    ///
    /// # Safety
    ///
    /// There is one pointer per operand, to `len` elements, and `len` is within the tile.
    pub unsafe fn run(&mut self, pointers: &[*mut u8], len: usize) {
        self.rects = pointers.iter().map(|&ptr| Rect { ptr, row: 0, col: 0 }).collect();
        for (rect, operand) in self.rects.iter_mut().zip(&self.tiled.plan.operands) {
            rect.col = operand.dtype.itemsize() as isize;
        }
        // SAFETY: the caller's promise.
        unsafe { self.evaluate(1, len, |_, _| ()) }
    }

    unsafe fn evaluate(
        &mut self,
        rows: usize,
        cols: usize,
        mut reduce: impl FnMut(usize, *const u8),
    ) {
        let TiledLoop { tile, isa, inputs, steps, sinks, plan } = self.tiled;
        if let Some(input) = self.copied {
            let (to, from, width) =
                (self.rects[*inputs], self.rects[input], plan.operands[input].dtype.itemsize());
            let copy = if sinks[0] == Sink::Stream { copy::stream_rect } else { copy::copy };
            // SAFETY: both are the tile, and they are apart (S4).
            return unsafe { copy(*isa, to, from, rows, cols, width) };
        }
        let mut scattered: SmallVec<[(Rect, Rect); 2]> = SmallVec::new();
        for (store, &buffer) in
            (0..sinks.len()).filter(|&store| sinks[store] == Sink::Strided).zip(&self.gathered)
        {
            scattered.push((std::mem::replace(&mut self.rects[inputs + store], buffer), buffer));
        }
        for stage in &mut self.stages {
            let (source, needed) = (self.rects[stage.input], rows.min(stage.rows));
            // A broadcast input is often the same from one tile to the next.
            if stage.holds.0 != source.ptr || stage.holds.1 < needed || stage.holds.2 != cols {
                // SAFETY: the source is in the tile, and the buffer has room for a tile.
                unsafe {
                    copy::copy(*isa, stage.buffer, source, needed, cols, stage.buffer.col as usize)
                };
                stage.holds = (source.ptr, needed, cols);
            }
            self.rects[stage.input] =
                Rect { row: if stage.rows == 1 { 0 } else { stage.buffer.row }, ..stage.buffer };
        }
        let (runs, run_rows) = if tile.flat { (1, rows) } else { (rows, 1) };
        // Short pieces of distant rows come too irregularly for the processor to foresee.
        let is_piece = |input: &usize| {
            runs > 8 && self.rects[*input].row.unsigned_abs() > 4096 && self.rects[*input].col != 0
        };
        let pieces: SmallVec<[Rect; 2]> =
            (0..*inputs).filter(is_piece).map(|input| self.rects[input]).collect();
        for row in 0..runs {
            for piece in &pieces {
                copy::fetch(piece.at(row + 4, 0), cols * piece.col as usize);
            }
            for (slot, rect) in self.slots.iter_mut().zip(&self.rects) {
                *slot = rect.at(row, 0);
            }
            // SAFETY: each slot that a step uses is now a dense run, or one element if uniform.
            unsafe { self.steps(&steps.each_run, run_rows * cols) };
            for (store, (from, &sink)) in steps.copies.iter().zip(sinks).enumerate() {
                let Some(from) = from.map(|from| self.slots[from]) else { continue };
                let (to, width) = (
                    self.rects[inputs + store].from(row, 0),
                    plan.operands[inputs + store].dtype.itemsize(),
                );
                let bytes = run_rows * cols * width;
                // SAFETY: `from` is a dense run and `to` is in the tile. They are the same or apart (S4).
                unsafe {
                    match sink {
                        _ if from == to.ptr => {}
                        Sink::Stream => copy::stream(to.ptr, from, bytes),
                        _ => to.ptr.copy_from_nonoverlapping(from, bytes),
                    }
                }
            }
            if let Some(slot) = steps.reduced {
                reduce(row, self.slots[slot]);
            }
        }
        for (to, buffer) in scattered {
            // SAFETY: the steps have filled the buffer with the tile.
            unsafe { copy::copy(*isa, to, buffer, rows, cols, buffer.col as usize) };
        }
    }

    unsafe fn steps(&self, steps: &[Step], len: usize) {
        let (isa, slot) = (self.tiled.isa, |slot: Slot| self.slots[slot]);
        for step in steps {
            // SAFETY: lowering gave each step slots of the types that it reads and writes, and the
            // caller made them `len` long.
            unsafe {
                match *step {
                    Step::Kernel { kernel, out, args, once } => {
                        let args = args.map(|arg| slot(arg).cast_const());
                        kernel(Run { out: slot(out), args, len: if once { 1 } else { len } });
                    }
                    Step::Fill { out, from, width } => {
                        let to = Rect { ptr: slot(out), row: 0, col: width as isize };
                        copy::copy(
                            isa,
                            to,
                            Rect { ptr: slot(from), row: 0, col: 0 },
                            1,
                            len,
                            width,
                        );
                    }
                    Step::Chain(ref part) => {
                        chain::run(isa, &self.tiled.steps.chain[part.clone()], &self.slots, len)
                    }
                }
            }
        }
    }

    /// Makes what this worker streamed visible, to later steps and to other threads.
    pub fn flush(&self) {
        if self.tiled.sinks.contains(&Sink::Stream) {
            copy::fence();
        }
    }
}
