//! Runs the steps of a tiled loop on one thread.

use super::scratch::Scratch;
use super::steps::{Sink, Slot, Step, Temp};
use super::tiled_loop::TiledLoop;
use crate::plan::Operand;
use crate::storage::pointer;
use ndrs_kernels::copy::{self, Rect};
use ndrs_kernels::{Run, chain};
use smallvec::{SmallVec, smallvec};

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
