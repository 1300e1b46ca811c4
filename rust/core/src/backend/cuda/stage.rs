//! Turns a planned loop into what a kernel is made from, and what it is launched with.
//!
//! A [`Stage`] holds only structure, so one kernel serves all shapes and scalars. Its parameter is
//! `struct Loop` of `device/loops.cuh` and then the constants. The size of that depends on the stage,
//! so it is built as words and has no Rust struct.

use super::params::{BLOCK, VECTOR_BYTES};
use crate::dtype::{DType, Item};
use crate::layout::{Dims, byte_bounds};
use crate::plan::{Class, Loop, Operand, Plan};
use crate::program::{Expr, Fold, Program, Value};
use smallvec::SmallVec;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// The most inputs that go through shared memory.
const MAX_TILES: usize = 2;
/// A transposed input is worth shared memory if its loop has this many rows and columns.
const MIN_TILED_EXTENT: usize = 16;
/// The numbers of interleaved channels that a thread splits in registers.
const CHANNELS: RangeInclusive<usize> = 2..=4;
/// That needs rows that can be cut into this many pixels at least.
const MIN_CHANNELS_WIDTH: usize = 4;

/// The 8-byte words of a generated kernel's parameter.
pub(crate) type ParamWords = SmallVec<[u64; 32]>;

/// The skeleton in `device/loops.cuh` that runs the stages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    Map,
    Transposed,
    Channels,
    Reduce,
    Rows,
}

impl Form {
    /// The form for a loop that has no reduction.
    pub fn of_map(plan: &Plan, inputs: usize) -> Form {
        let is_transposed = |input: &Operand| plan.is_transposed(input) && !is_position(input);
        let is_large = plan.rows().min(plan.cols()) >= MIN_TILED_EXTENT;
        if is_large && plan.operands[..inputs].iter().any(is_transposed) {
            return Form::Transposed;
        }
        let width = thread_width(plan, inputs, Form::Channels);
        let has_pixels = |input: &Operand| is_interleaved(plan, input, width);
        if width >= MIN_CHANNELS_WIDTH && plan.operands[..inputs].iter().any(has_pixels) {
            return Form::Channels;
        }
        Form::Map
    }

    /// Whether a thread loops over an axis. The other axes tell threads apart.
    fn is_inner(self, plan: &Plan, axis: usize) -> bool {
        let rank = plan.shape.len();
        match self {
            Form::Map => false,
            Form::Transposed => axis + 2 >= rank,
            Form::Channels => axis + 2 == rank,
            Form::Reduce => plan.reduced.has(axis),
            Form::Rows => axis + 1 == rank,
        }
    }
}

/// How a thread reaches an operand's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Mode {
    /// All at once.
    Vector,
    /// They are one element.
    Uniform,
    /// One by one.
    Each,
    /// Byte by byte.
    Unaligned,
    /// Through shared memory.
    Tile,
    /// With the other channels of their pixels, as whole vectors.
    Interleaved,
    /// There is no memory: the value is the offset itself.
    Position,
}

/// What a stage computes for one element.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(clippy::large_enum_variant)] // The large one is the usual one.
pub(crate) enum Body {
    /// A program without the values of its constants, and the values that it stores.
    Program { program: Program, stores: SmallVec<[Value; 2]> },
    /// A user's statements over `x0[j]`, `x1[j]`, …, and `k`.
    Text(Arc<str>),
}

/// How a stage reduces a value of its program.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StageReduction {
    pub fold: Fold,
    pub value: Value,
    /// From the total to the result, without the values of its constants.
    pub finish: Program,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StageOperand {
    pub dtype: DType,
    pub mode: Mode,
}

/// All of a loop that decides its source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Stage {
    pub body: Body,
    pub reduction: Option<Box<StageReduction>>,
    /// The inputs, then the stores, then the reduction's result.
    pub operands: SmallVec<[StageOperand; 4]>,
    pub inputs: usize,
    /// The number of axes that tell threads apart.
    pub outer_rank: usize,
    /// The number of axes that a thread loops over.
    pub inner_rank: usize,
    /// The neighbouring elements that a thread takes at once.
    pub width: usize,
    /// Whether those are always in one row.
    pub same_row: bool,
    /// Whether the columns are an inner axis.
    pub columns_inner: bool,
    /// The channels that a thread takes, which are 1 in any form but [`Form::Channels`].
    pub channels: usize,
    /// The words that its constants take.
    pub constant_words: usize,
}

impl Stage {
    /// The side of a transposed tile, which keeps two of them within shared memory.
    pub fn tile_side(&self) -> usize {
        let is_wide_tile =
            |operand: &StageOperand| operand.mode == Mode::Tile && operand.dtype.itemsize() > 4;
        if self.operands.iter().any(is_wide_tile) { 32 } else { 64 }
    }
}

/// How the threads of a block share the inner axes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sharing {
    /// The threads that work on one outer position.
    pub lanes: usize,
    /// The blocks that work on one outer position.
    pub parts: usize,
    /// The inner steps of each of those blocks.
    pub span: usize,
    /// The bytes between their results.
    pub part_stride: usize,
}

/// Appends the words of a constant.
pub(crate) fn push_constant(words: &mut ParamWords, item: Item, dtype: DType) {
    let (all_words, _) = item.0.as_chunks::<8>();
    for &word in &all_words[..dtype.itemsize().div_ceil(8)] {
        words.push(u64::from_ne_bytes(word));
    }
}

/// A copy of a program with zeros for its constants, whose values are appended to `words`.
fn extract_constants(program: &Program, words: &mut ParamWords) -> Program {
    let mut program = program.clone();
    for instr in &mut program.instrs {
        if let Expr::Const(item) = &mut instr.expr {
            push_constant(words, std::mem::replace(item, Item([0; 16])), instr.dtype);
        }
    }
    program
}

/// An operand at address 0 has no memory, and is read as [`Mode::Position`].
fn is_position(operand: &Operand) -> bool {
    operand.address == 0
}

/// Whether every position on the first `axes` axes is at a multiple of `bytes` in an operand.
fn is_aligned(plan: &Plan, operand: &Operand, axes: usize, bytes: usize) -> bool {
    let mut bits = operand.address;
    for axis in (0..axes).filter(|&axis| plan.shape[axis] > 1) {
        bits |= operand.strides[axis] as usize;
    }
    bits.is_multiple_of(bytes)
}

/// Whether the rows of a loop are the channels of an operand's pixels, and its columns those pixels,
/// which are aligned for vectors of `width` elements.
fn is_interleaved(plan: &Plan, operand: &Operand, width: usize) -> bool {
    let itemsize = operand.dtype.itemsize();
    let pixel_bytes = plan.rows() * itemsize;
    CHANNELS.contains(&plan.rows())
        && !is_position(operand)
        && operand.tile_strides() == (itemsize as isize, pixel_bytes as isize)
        && is_aligned(plan, operand, plan.shape.len() - 2, width * itemsize)
}

/// The neighbouring elements that a thread takes at once. Only a map's may run past the end of a row.
fn thread_width(plan: &Plan, inputs: usize, form: Form) -> usize {
    if form == Form::Transposed {
        return 1;
    }
    let mut widest = 1;
    for (position, operand) in plan.operands.iter().enumerate() {
        // An input that is the same along a row is loaded once, however many elements a thread takes.
        if position < inputs && operand.tile_strides().1 == 0 && !is_position(operand) {
            continue;
        }
        // A result that holds a plain and a scaled sum should not halve the width of the loads.
        let is_result = form == Form::Reduce && position + 1 == plan.operands.len();
        let dtype = if is_result { operand.dtype.real() } else { operand.dtype };
        widest = widest.max(dtype.itemsize());
    }
    let mut width = (VECTOR_BYTES / widest).max(1);
    while form != Form::Map && !plan.cols().is_multiple_of(width) {
        width /= 2;
    }
    width
}

/// The mode for the stage's next operand, given those of the ones before it.
fn next_mode(stage: &Stage, plan: &Plan, form: Form) -> Mode {
    let operand = &plan.operands[stage.operands.len()];
    let is_input = stage.operands.len() < stage.inputs;
    let rank = plan.shape.len();
    if is_position(operand) {
        return Mode::Position;
    }
    if !is_aligned(plan, operand, rank, operand.dtype.alignment()) {
        return Mode::Unaligned;
    }
    if form == Form::Transposed && is_input && plan.is_transposed(operand) {
        let tiles = stage.operands.iter().filter(|earlier| earlier.mode == Mode::Tile).count();
        if tiles < MAX_TILES {
            return Mode::Tile;
        }
    }
    if form == Form::Channels && is_input && is_interleaved(plan, operand, stage.width) {
        return Mode::Interleaved;
    }
    if stage.width == 1 {
        return Mode::Each;
    }
    let itemsize = operand.dtype.itemsize();
    let vector_bytes = stage.width * itemsize;
    let column_stride = operand.strides[rank - 1];
    let is_dense_vectors =
        plan.class(operand) == Class::Contiguous && operand.address.is_multiple_of(vector_bytes);
    let is_rows_of_vectors = stage.same_row
        && column_stride == itemsize as isize
        && is_aligned(plan, operand, rank - 1, vector_bytes);
    if is_dense_vectors || is_rows_of_vectors {
        Mode::Vector
    } else if stage.same_row && column_stride == 0 && is_input {
        Mode::Uniform
    } else {
        Mode::Each
    }
}

/// The word with which a kernel divides by `extent`: a magic number, and above it a shift. For `n`
/// below 2³¹, `n / extent` is (`n` + the high half of `n` × magic) >> shift.
fn divisor_word(extent: usize) -> u64 {
    let extent = extent.min(1 << 31) as u64;
    let shift = extent.next_power_of_two().ilog2();
    let magic = (((1 << shift) - extent) << 32) / extent + 1;
    magic | u64::from(shift) << 32
}

/// A stage with its sizes, addresses and constants.
pub(crate) struct BoundStage<'a> {
    pub stage: Stage,
    pub plan: &'a Plan,
    outer_axes: Dims,
    inner_axes: Dims,
    constants: ParamWords,
}

impl<'a> BoundStage<'a> {
    pub fn of_loop(planned: &'a Loop, form: Form) -> BoundStage<'a> {
        let mut constants = ParamWords::new();
        let program = extract_constants(planned.program, &mut constants);
        let body = Body::Program { program, stores: planned.stores.clone() };
        let reduction = planned.reduce.map(|reduce| {
            let finish = extract_constants(&reduce.finish, &mut constants);
            Box::new(StageReduction { fold: reduce.fold, value: reduce.value, finish })
        });
        BoundStage::new(&planned.plan, planned.inputs, body, reduction, constants, form)
    }

    pub fn new(
        plan: &'a Plan,
        inputs: usize,
        body: Body,
        reduction: Option<Box<StageReduction>>,
        constants: ParamWords,
        form: Form,
    ) -> BoundStage<'a> {
        let columns = plan.shape.len() - 1;
        let (inner_axes, outer_axes): (Dims, Dims) = (0..=columns)
            .filter(|&axis| axis == columns || plan.shape[axis] > 1)
            .partition(|&axis| form.is_inner(plan, axis));
        let width = thread_width(plan, inputs, form);
        let mut stage = Stage {
            body,
            reduction,
            operands: SmallVec::new(),
            inputs,
            outer_rank: outer_axes.len(),
            inner_rank: inner_axes.len(),
            width,
            same_row: plan.cols().is_multiple_of(width) || outer_axes.len() == 1,
            columns_inner: form.is_inner(plan, columns),
            channels: if form == Form::Channels { plan.rows() } else { 1 },
            constant_words: constants.len(),
        };
        for operand in &plan.operands {
            let mode = next_mode(&stage, plan, form);
            stage.operands.push(StageOperand { dtype: operand.dtype, mode });
        }
        BoundStage { stage, plan, outer_axes, inner_axes, constants }
    }

    fn positions(&self, axes: &[usize]) -> usize {
        axes.iter().map(|&axis| self.plan.shape[axis]).product()
    }

    /// The outer positions, counting a thread's neighbouring columns as one.
    pub fn outer_groups(&self) -> usize {
        let positions = self.positions(&self.outer_axes);
        if self.stage.columns_inner { positions } else { positions.div_ceil(self.stage.width) }
    }

    /// The inner positions, counting a thread's neighbouring columns as one.
    pub fn inner_groups(&self) -> usize {
        let positions = self.positions(&self.inner_axes);
        if self.stage.columns_inner { positions / self.stage.width } else { positions }
    }

    /// Whether positions or offsets need 64 bits.
    pub fn needs_wide_indices(&self) -> bool {
        // The margin leaves room for the threads past the end of the last block.
        const LIMIT: isize = i32::MAX as isize - (1 << 20);
        let reaches_far = |operand: &Operand| {
            byte_bounds(&self.plan.shape, &operand.strides, operand.dtype.itemsize())
                .is_none_or(|bounds| bounds.start < -LIMIT || bounds.end > LIMIT)
        };
        self.plan.size() > LIMIT as usize || self.plan.operands.iter().any(reaches_far)
    }

    /// Appends its `struct Loop`, and then its constants. C++ has no empty arrays, so zeros stand in.
    pub fn push_params(&self, sharing: Sharing, words: &mut ParamWords) {
        let Sharing { lanes, parts, span, part_stride } = sharing;
        debug_assert!(BLOCK.is_multiple_of(lanes.max(1)));
        words.extend(self.plan.operands.iter().map(|operand| operand.address as u64));
        let outer_count = self.positions(&self.outer_axes);
        let inner_count = self.positions(&self.inner_axes);
        for count in [outer_count, inner_count, lanes, parts, span, part_stride] {
            words.push(count as u64);
        }
        for axes in [&self.outer_axes, &self.inner_axes] {
            for &axis in axes {
                self.push_axis(axis, words);
            }
            if axes.is_empty() {
                words.extend(std::iter::repeat_n(0, 2 + self.plan.operands.len()));
            }
        }
        words.extend_from_slice(&self.constants);
        if self.constants.is_empty() {
            words.push(0);
        }
    }

    /// Appends a `struct Axis`.
    fn push_axis(&self, axis: usize, words: &mut ParamWords) {
        let extent = self.plan.shape[axis];
        words.push(extent as u64);
        words.push(divisor_word(extent));
        for operand in &self.plan.operands {
            words.push(if extent > 1 { operand.strides[axis] as u64 } else { 0 });
        }
    }
}
