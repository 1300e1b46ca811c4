//! Cuts one tile of a product into parts that fit the caches, decodes those, and hands them to a kernel.

use super::codec::{Blocks, Codes, Uncoded};
use super::coded::Coded;
use super::dot_kernel::Inputs;
use super::element::{Arithmetic, Element, MAX_LANES};
use super::panel_kernel::{Block, PanelKernel, Panels, STRIP_ROWS, panel_cols, vector_cols};
use super::plan::Method;
use super::scratch::{PANEL_BYTES, ROW_BYTES, Scratch};
use super::source::{Order, Part, Room, Source, Window, fetch, padded_pitch};
use super::sums::{Sums, Write};
use crate::isa::Isa;
use std::ops::Range;

/// The bytes of a line in one block of panels. A strip of such lines stays in the first cache.
const BLOCK_DEPTH_BYTES: usize = 2048;
/// The rows on the left that are decoded at a time.
const FETCHED_ROWS: usize = 8 * STRIP_ROWS;
/// Up to this many rows on the left do not repay copying the right operand to panels. Instead it is swept
/// from top to bottom, [`SWEEP_DEPTH`] rows at a time, in the order that the processor prefetches.
const MAX_SWEEP_ROWS: usize = 4 * STRIP_ROWS;
const SWEEP_DEPTH: usize = 16;
/// A right operand of up to this size is read in place, since it stays in the first cache.
const CACHED_BYTES: usize = 24 << 10;
/// Weights that have no dot kernel are decoded in parts of this many lines and steps.
const FETCHED_LINES: usize = 32;
const FETCHED_STEPS: usize = 1024;
/// Every source's grain divides this.
const COARSEST_GRAIN: usize = 256;

/// Some lines of an operand.
#[derive(Clone)]
pub(super) struct Lines<'a, T> {
    pub source: &'a dyn Source<T>,
    pub range: Range<usize>,
}

/// One tile's work: the dot products of some lines on the left with some on the right, over some steps.
///
/// It is *valid* if the sources have those lines and steps, none of which are empty, the steps start at a
/// multiple of each source's grain, and `out` may be written and has a row and a column for the lines.
#[derive(Clone)]
pub(super) struct Job<'a, T> {
    pub isa: Isa,
    pub left: Lines<'a, T>,
    pub right: Lines<'a, T>,
    pub steps: Range<usize>,
    pub out: Sums<T>,
}

/// Consecutive parts of a range, each of `len` but the last.
#[inline]
fn chunks(mut range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let chunk = range.start..range.end.min(range.start.saturating_add(len));
        range.start = chunk.end;
        (!chunk.is_empty()).then_some(chunk)
    })
}

/// The length that cuts `len` most evenly into parts of at most `most`, which `grain` divides.
#[inline]
fn even_len(len: usize, most: usize, grain: usize) -> usize {
    if len <= most { len } else { len.div_ceil(len.div_ceil(most)).next_multiple_of(grain) }
}

impl<T: Element> Job<'_, T> {
    /// Writes every result.
    ///
    /// # Safety
    ///
    /// The job is valid, and the rows of its results are dense.
    #[inline(always)]
    pub unsafe fn run(self, method: Method, scratch: &mut Scratch<T>) {
        // SAFETY: the job is valid, and so is its transpose. Every processor has `T`'s arithmetic.
        unsafe {
            match method {
                Method::FewRows => self.run_dots(scratch),
                Method::FewCols => self.transposed().run_dots(scratch),
                Method::Panels | Method::Tiny => self.run_panels::<T>(scratch),
            }
        }
    }

    /// The same work with the operands exchanged.
    fn transposed(self) -> Self {
        Job { left: self.right, right: self.left, out: self.out.transposed(), ..self }
    }

    /// Where the sums go for the lines that start at `row` and `col`, and the steps that start at `step`.
    #[inline]
    fn sums_at(&self, row: usize, col: usize, step: usize) -> Sums<T> {
        let write = if step == self.steps.start { self.out.write } else { Write::Add };
        let sums = self.out.starting_at(row - self.left.range.start, col - self.right.range.start);
        Sums { write, ..sums }
    }

    /// Some lines of the left operand as dense rows, which are in `room` if they had to be decoded.
    ///
    /// # Safety
    ///
    /// The part is one that the left source takes.
    #[inline]
    unsafe fn left_rows(&self, part: &Part, room: &mut [T], staging: &mut [T]) -> Inputs<T> {
        let source = self.left.source;
        let count = part.lines.len();
        if source.order() == Order::ByLine
            && let Some(stored) = source.in_place()
        {
            let rows = stored.at(&part.stored(Order::ByLine));
            return Inputs { start: rows.start, pitch: rows.pitch, count };
        }
        let pitch = padded_pitch(part.steps.len());
        // SAFETY: the source takes the part.
        unsafe {
            fetch(self.isa, source, part, Order::ByLine, Room { values: room, pitch }, staging)
        };
        Inputs { start: room.as_ptr(), pitch: pitch as isize, count }
    }

    /// Writes every result with the dot kernel, whose inputs are the few lines on the left.
    ///
    /// # Safety
    ///
    /// The job is valid.
    unsafe fn run_dots(&self, scratch: &mut Scratch<T>) {
        let weights = self.right.source;
        let mut chunk_len = self.steps.len();
        if chunk_len > COARSEST_GRAIN {
            let mut most = ROW_BYTES / size_of::<T>() / self.left.range.len() - MAX_LANES;
            if !weights.has_dots() || self.left.source.order() == Order::ByStep {
                most = most.min(FETCHED_STEPS);
            }
            chunk_len = even_len(chunk_len, most - most % COARSEST_GRAIN, COARSEST_GRAIN);
        }
        for steps in chunks(self.steps.clone(), chunk_len) {
            let part = Part { lines: self.left.range.clone(), steps: steps.clone() };
            // SAFETY: the part is within the job, and each chunk starts at a multiple of any grain.
            let inputs = unsafe { self.left_rows(&part, scratch.rows, scratch.staging) };
            let group = if weights.has_dots() { usize::MAX } else { FETCHED_LINES };
            for lines in chunks(self.right.range.clone(), group) {
                let out = self.sums_at(self.left.range.start, lines.start, steps.start);
                let part = Part { lines, steps: steps.clone() };
                if weights.has_dots() {
                    // SAFETY: the part is within the job, and the inputs and the sums match it.
                    unsafe { weights.dots(part.stored(Order::ByLine), inputs, out) };
                    continue;
                }
                let pitch = padded_pitch(steps.len());
                let room = Room { values: scratch.panels, pitch };
                // SAFETY: the part is within the job. Once it is fetched, the scratch space has its values,
                // and the inputs and the sums match those.
                unsafe {
                    fetch(self.isa, weights, &part, Order::ByLine, room, scratch.staging);
                    let fetched = Codes {
                        start: scratch.panels.as_ptr().cast(),
                        pitch: (pitch * size_of::<T>()) as isize,
                        blocks: Blocks::NONE,
                    };
                    let window = Window { rows: 0..part.lines.len(), cols: 0..steps.len() };
                    Coded::<Uncoded<T>>::new(self.isa, fetched, Order::ByLine)
                        .dots(window, inputs, out);
                }
            }
        }
    }

    /// Writes every result with the panel kernel.
    ///
    /// # Safety
    ///
    /// The job is valid, the rows of its results are dense, and the processor has `A`.
    pub unsafe fn run_panels<A: Arithmetic<Value = T>>(&self, scratch: &mut Scratch<T>) {
        let right = self.right.source;
        let cols = self.right.range.clone();
        let depth = self.steps.len();
        let is_by_step = right.order() == Order::ByStep;
        let is_cached = depth * cols.len() * size_of::<T>() <= CACHED_BYTES;
        let is_swept = is_by_step
            && !is_cached
            && self.left.range.len() <= MAX_SWEEP_ROWS
            && cols.len() > 2 * panel_cols::<T>(self.isa);
        let block_depth = if is_swept {
            SWEEP_DEPTH
        } else {
            let most = BLOCK_DEPTH_BYTES / size_of::<T>();
            even_len(depth, most, right.grain())
        };

        // The kernel reads whole vectors, so a last part of one is always copied.
        let odd_cols = cols.len() & (vector_cols::<T>(self.isa) - 1);
        let mut copied = cols.clone();
        if is_by_step
            && (is_swept || is_cached && odd_cols == 0)
            && let Some(stored) = right.in_place()
        {
            copied.start = cols.end - odd_cols;
            for steps in chunks(self.steps.clone(), block_depth) {
                let part = Part { lines: cols.start..copied.start, steps };
                let rows = stored.at(&part.stored(Order::ByStep));
                let stride = panel_cols::<T>(self.isa);
                let panels = Panels { start: rows.start, pitch: rows.pitch, stride };
                // SAFETY: the part is within the job, and its rows are whole vectors.
                unsafe { self.multiply::<A>(&part, panels, scratch.rows, scratch.staging) };
            }
        }
        if copied.is_empty() {
            return;
        }

        let panel_cols = panel_cols::<T>(self.isa);
        let mut block_cols = copied.len();
        if block_depth * block_cols.next_multiple_of(panel_cols) * size_of::<T>() > PANEL_BYTES {
            let most_panels = PANEL_BYTES / (block_depth * panel_cols * size_of::<T>());
            block_cols = even_len(block_cols, most_panels * panel_cols, panel_cols);
        }
        for lines in chunks(copied, block_cols) {
            for steps in chunks(self.steps.clone(), block_depth) {
                let part = Part { lines: lines.clone(), steps };
                // SAFETY: the part is within the job, and starts at a multiple of the grain.
                unsafe {
                    let panels = self.copy_panels(&part, scratch);
                    self.multiply::<A>(&part, panels, scratch.rows, scratch.staging);
                }
            }
        }
    }

    /// Decodes a part of the right operand to panels in the scratch space.
    ///
    /// # Safety
    ///
    /// The part is one that the right source takes.
    unsafe fn copy_panels(&self, part: &Part, scratch: &mut Scratch<T>) -> Panels<T> {
        let source = self.right.source;
        let vector_cols = vector_cols::<T>(self.isa);
        let pitch = panel_cols::<T>(self.isa).min(part.lines.len().next_multiple_of(vector_cols));
        let stride = pitch * part.steps.len();
        let copies_whole_vectors = source.order() == Order::ByStep && source.in_place().is_some();
        for (number, lines) in chunks(part.lines.clone(), pitch).enumerate() {
            let values = &mut scratch.panels[number * stride..][..stride];
            // Spare lanes are multiplied too, and old bits that are subnormal would be slow.
            if lines.len() & (vector_cols - 1) != 0 && !copies_whole_vectors {
                values.fill(T::default());
            }
            let panel = Part { lines, steps: part.steps.clone() };
            let room = Room { values, pitch };
            // SAFETY: the panel has the part's steps, and some of its lines.
            unsafe { fetch(self.isa, source, &panel, Order::ByStep, room, scratch.staging) };
        }
        Panels { start: scratch.panels.as_ptr(), pitch: pitch as isize, stride }
    }

    /// Multiplies every line on the left by the panels of a part of the right operand.
    ///
    /// # Safety
    ///
    /// As [`run_panels`](Self::run_panels). The part is within the job, and the panels have its values.
    #[inline]
    unsafe fn multiply<A: Arithmetic<Value = T>>(
        &self,
        right: &Part,
        panels: Panels<T>,
        room: &mut [T],
        staging: &mut [T],
    ) {
        for lines in chunks(self.left.range.clone(), FETCHED_ROWS) {
            let out = self.sums_at(lines.start, right.lines.start, right.steps.start);
            let part = Part { lines, steps: right.steps.clone() };
            // SAFETY: the part is within the job, and the block describes its rows, the panels and their
            // results. `isa` proves that the processor has the vectors.
            unsafe {
                let left = self.left_rows(&part, room, staging);
                self.isa.vectorise::<&Block<T>, PanelKernel<A>>()(&Block {
                    rows: left.count,
                    depth: right.steps.len(),
                    cols: right.lines.len(),
                    left: left.start,
                    left_pitch: left.pitch,
                    panels,
                    out,
                });
            }
        }
    }
}
