//! Runs the steps of a tiled loop on one thread.
//!
//! Steps see only contiguous runs. An input that is not dense is first gathered into a buffer that
//! stays in the cache, and an output that is not dense is scattered from one afterwards.

use super::buffers::{GatheredInputs, TileBuffer};
use super::scratch::Scratch;
use super::steps::{Sink, Step, Temp};
use super::tile::tile_of;
use super::tiled_loop::TiledLoop;
use ndrs_kernels::copy::{self, Rect};
use ndrs_kernels::{Run, chain};
use smallvec::{SmallVec, smallvec};
use std::ptr::null_mut;

/// The processor does not prefetch across pages, so rows further apart than this are prefetched here.
const PAGE: usize = 4096;
/// A tile with no more rows than this is not prefetched.
const FEW_ROWS: usize = 8;
/// How many rows ahead to prefetch.
const PREFETCH_DISTANCE: usize = 4;

/// The buffer of an output that is not dense, and where its current tile goes.
struct ScatteredOutput {
    buffer: TileBuffer,
    target: Rect,
}

/// One thread's state for a [`TiledLoop`].
pub(super) struct Worker<'a> {
    pub tiled: &'a TiledLoop<'a>,
    /// The current run of each operand, and then the temporaries.
    slots: SmallVec<[*mut u8; 12]>,
    /// Where each operand's rows are for the current tile.
    rects: SmallVec<[Rect; 4]>,
    gathered: GatheredInputs,
    scattered: SmallVec<[ScatteredOutput; 2]>,
    /// The result of [`TiledLoop::copied_input`].
    copied_input: Option<usize>,
    _scratch: Scratch,
}

impl<'a> Worker<'a> {
    pub fn new(tiled: &'a TiledLoop<'a>) -> Worker<'a> {
        let tile = tiled.tile;
        let operands = &tiled.plan.operands;
        let copied_input = tiled.copied_input();

        let mut gathered = GatheredInputs::default();
        let mut scattered: SmallVec<[ScatteredOutput; 2]> = SmallVec::new();
        if copied_input.is_none() {
            gathered.plan(tiled);
            for (position, &sink) in (tiled.inputs..).zip(&tiled.sinks) {
                if sink == Sink::Strided {
                    let buffer = TileBuffer::new(position, &operands[position], tile, tile.rows);
                    scattered.push(ScatteredOutput { target: buffer.rect, buffer });
                }
            }
        }

        let temp_bytes = |temp: &Temp| match temp {
            Temp::Scalar(item) => item.0.len(),
            Temp::Run(width) => width * tile.run(),
            Temp::Block => chain::BLOCK_BYTES,
        };
        let temp_sizes = tiled.steps.temps.iter().map(temp_bytes);
        let output_sizes = scattered.iter().map(|output| output.buffer.bytes());
        let mut scratch = Scratch::new(temp_sizes.chain(gathered.sizes()).chain(output_sizes));
        let mut slots: SmallVec<[*mut u8; 12]> = smallvec![null_mut(); operands.len()];
        for temp in &tiled.steps.temps {
            let slot = scratch.take(temp_bytes(temp));
            if let Temp::Scalar(item) = temp {
                // SAFETY: the piece of scratch has the size of an item.
                unsafe { slot.cast::<[u8; 16]>().write(item.0) };
            }
            slots.push(slot);
        }
        gathered.assign_memory(&mut scratch);
        for output in &mut scattered {
            output.buffer.rect.ptr = scratch.take(output.buffer.bytes());
        }

        let rects = SmallVec::new();
        let worker =
            Worker { tiled, slots, rects, gathered, scattered, copied_input, _scratch: scratch };
        // SAFETY: the setup steps touch only temporaries, which have room for a run.
        unsafe { worker.run_steps(&tiled.steps.setup, tile.run()) };
        worker
    }

    /// Evaluates the tile at `corner`. If the loop reduces a value, `reduce` is called for each run with
    /// the run's first row within the tile, and a pointer to its values.
    ///
    /// # Safety
    ///
    /// The tile lies in the plan and within the loop's tile size, the operands' memory is claimed
    /// (S2, S4), and no other thread has the same tile.
    pub unsafe fn tile(
        &mut self,
        corner: &[usize],
        rows: usize,
        cols: usize,
        reduce: impl FnMut(usize, *const u8),
    ) {
        let plan = self.tiled.plan;
        debug_assert!(corner[corner.len() - 2] + rows <= plan.rows());
        debug_assert!(corner[corner.len() - 1] + cols <= plan.cols());
        self.rects.clear();
        for operand in &plan.operands {
            self.rects.push(tile_of(operand, corner));
        }
        // SAFETY: the tile lies in the plan, so each rect holds only elements of its operand (L2), which
        // the caller has claimed and given to this thread alone.
        unsafe { self.evaluate(rows, cols, reduce) }
    }

    /// Evaluates a loop that was planned by `Plan::run`, on the given memory.
    ///
    /// # Safety
    ///
    /// There is one pointer per operand, to `len` elements that only this thread uses. The pointers
    /// keep S4, and `len` is within the tile.
    pub unsafe fn run(&mut self, pointers: &[*mut u8], len: usize) {
        debug_assert_eq!(pointers.len(), self.tiled.plan.operands.len());
        self.rects.clear();
        for (&ptr, operand) in pointers.iter().zip(&self.tiled.plan.operands) {
            self.rects.push(Rect { ptr, row: 0, col: operand.dtype.itemsize() as isize });
        }
        // SAFETY: each rect is one dense row of the `len` elements that the caller provides.
        unsafe { self.evaluate(1, len, |_, _| ()) }
    }

    /// Evaluates the tile that `self.rects` describe.
    ///
    /// # Safety
    ///
    /// Each rect is valid for `rows` by `cols` elements, the rects keep S4, and no other thread writes
    /// them or reads the outputs. `rows` and `cols` are within the loop's tile size.
    unsafe fn evaluate(
        &mut self,
        rows: usize,
        cols: usize,
        mut reduce: impl FnMut(usize, *const u8),
    ) {
        let TiledLoop { tile, isa, inputs, steps, sinks, plan } = self.tiled;
        debug_assert!(rows <= tile.rows && cols <= tile.cols);
        if let Some(input) = self.copied_input {
            let width = plan.operands[input].dtype.itemsize();
            let copy = if sinks[0] == Sink::Stream { copy::stream_rect } else { copy::copy };
            // SAFETY: both rects are valid for the tile, and they are apart (S4). `copied_input` checked
            // the alignment that streaming needs.
            return unsafe {
                copy(*isa, self.rects[*inputs], self.rects[input], rows, cols, width)
            };
        }
        for output in &mut self.scattered {
            output.target = self.rects[output.buffer.operand];
            self.rects[output.buffer.operand] = output.buffer.rect;
        }
        // SAFETY: the rects are the claimed inputs' tiles, which are within the tile size. A loop that
        // was planned by `Plan::run` has no input to gather.
        unsafe { self.gathered.gather(*isa, &mut self.rects, rows, cols) };

        let runs = if tile.flat { 1 } else { rows };
        let run_len = if tile.flat { rows * cols } else { cols };
        let has_distant_rows =
            |rect: &Rect| runs > FEW_ROWS && rect.row.unsigned_abs() > PAGE && rect.col != 0;
        let prefetched: SmallVec<[Rect; 2]> =
            self.rects[..*inputs].iter().copied().filter(has_distant_rows).collect();
        let each_run = &steps.each_run[..];
        let has_copies = steps.copies.iter().any(Option::is_some);
        for row in 0..runs {
            for rect in &prefetched {
                copy::fetch(rect.at(row + PREFETCH_DISTANCE, 0), cols * rect.col as usize);
            }
            for (slot, rect) in self.slots.iter_mut().zip(&self.rects) {
                *slot = rect.at(row, 0);
            }
            // SAFETY: each operand's slot is now a dense run of `run_len` elements, or one element if the
            // operand is uniform.
            unsafe {
                if !each_run.is_empty() {
                    self.run_steps(each_run, run_len);
                }
                if has_copies {
                    self.copy_outputs(run_len);
                }
            }
            if let Some(slot) = steps.reduced {
                reduce(row, self.slots[slot]);
            }
        }
        for ScatteredOutput { buffer, target } in &self.scattered {
            // SAFETY: the steps have filled the buffer with the tile, for which `target` is valid.
            unsafe { copy::copy(*isa, *target, buffer.rect, rows, cols, buffer.width()) };
        }
    }

    /// Copies the current run to each output that the steps did not write themselves.
    ///
    /// # Safety
    ///
    /// The steps have just run on `len` elements, and each output's slot has room for that many.
    #[inline(always)]
    unsafe fn copy_outputs(&self, len: usize) {
        let TiledLoop { inputs, steps, sinks, plan, .. } = self.tiled;
        for (output, (source, &sink)) in (*inputs..).zip(steps.copies.iter().zip(sinks)) {
            let Some(source) = *source else { continue };
            let from = self.slots[source];
            let to = self.slots[output];
            if from == to {
                continue;
            }
            let bytes = len * plan.operands[output].dtype.itemsize();
            // SAFETY: both are dense runs of `len` elements. They are not the same, so they are apart (S4).
            unsafe {
                if sink == Sink::Stream {
                    copy::stream(to, from, bytes);
                } else {
                    to.copy_from_nonoverlapping(from, bytes);
                }
            }
        }
    }

    /// # Safety
    ///
    /// Each slot that `steps` use points to `len` elements, or to one if its value is uniform.
    unsafe fn run_steps(&self, steps: &[Step], len: usize) {
        let isa = self.tiled.isa;
        let slots = &self.slots[..];
        for step in steps {
            // SAFETY: lowering gave each step slots of the types that it reads and writes, and the
            // caller made them `len` long.
            unsafe {
                match *step {
                    Step::Kernel { kernel, out, args, once } => {
                        let args = args.map(|arg| slots[arg].cast_const());
                        kernel(Run { out: slots[out], args, len: if once { 1 } else { len } });
                    }
                    Step::Fill { out, from, width: 1 } => {
                        slots[out].write_bytes(slots[from].read(), len)
                    }
                    Step::Fill { out, from, width } => {
                        let run = Rect { ptr: slots[out], row: 0, col: width as isize };
                        let repeated = Rect { ptr: slots[from], row: 0, col: 0 };
                        copy::copy(isa, run, repeated, 1, len, width);
                    }
                    Step::Chain { lane, ref instrs, ref streams } => {
                        let instrs = &self.tiled.steps.chain[instrs.clone()];
                        chain::run(isa, lane, instrs, streams, slots, len)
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
