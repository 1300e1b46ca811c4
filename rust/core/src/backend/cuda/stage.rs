//! Turns a planned loop into what a kernel is made from, and what it is launched with.
//!
//! A [`Stage`] holds only structure, so one kernel serves all shapes and scalars. The parameter words
//! follow `struct Loop` in `device/loops.cuh`, and then the constants.

use super::launch::BLOCK;
use crate::dtype::{DType, Item};
use crate::layout::{Dims, byte_bounds};
use crate::plan::{Loop, Operand, Plan};
use crate::program::{Expr, Fold, Program, Value};
use smallvec::SmallVec;
use std::sync::Arc;

/// The most inputs that go through shared memory.
const MAX_TILES: usize = 2;

pub(crate) type Words = SmallVec<[u64; 32]>;

/// The skeleton in `device/loops.cuh` that runs the stages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    Map,
    Transposed,
    Reduce,
    Rows,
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
    /// There is no memory: the value is the offset itself.
    Position,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(clippy::large_enum_variant)] // The large one is the usual one.
pub(crate) enum Body {
    /// A program without the values of its constants, and what it stores.
    Program(Program, SmallVec<[Value; 2]>),
    /// A user's statements over `x0[j]`, `x1[j]`, …, and `k`.
    Text(Arc<str>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Stage {
    pub body: Body,
    pub fold: Option<Box<(Fold, Value, Program)>>,
    pub operands: SmallVec<[(DType, Mode); 4]>,
    pub inputs: usize,
    /// The numbers of axes that tell threads apart, and that a thread loops over.
    pub ranks: (usize, usize),
    /// The neighbouring elements that a thread takes at once.
    pub width: usize,
    /// Whether those are always in one row, and whether the columns are an inner axis.
    pub same_row: bool,
    pub columns_inner: bool,
    pub constants: usize,
}

/// A stage with its sizes, addresses and constants.
pub(crate) struct Bound<'a> {
    pub stage: Stage,
    pub plan: &'a Plan,
    pub outer: Dims,
    pub inner: Dims,
    pub constants: Words,
}

/// How the threads of a block share the inner axes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sharing {
    /// The threads that work on one outer position.
    pub lanes: usize,
    /// The blocks that do, the inner steps of each, and the bytes between their results.
    pub parts: usize,
    pub span: usize,
    pub part_stride: usize,
}

pub(crate) fn push_item(words: &mut Words, item: Item, dtype: DType) {
    words.extend(
        item.0.as_chunks::<8>().0[..dtype.itemsize().div_ceil(8)]
            .iter()
            .map(|word| u64::from_ne_bytes(*word)),
    );
}

/// Moves a program's constants to `words`.
fn strip(program: &Program, words: &mut Words) -> Program {
    let mut program = program.clone();
    for instr in &mut program.instrs {
        if let Expr::Const(item) = &mut instr.expr {
            push_item(words, std::mem::replace(item, Item([0; 16])), instr.dtype);
        }
    }
    program
}

/// The side of a transposed tile, which keeps two of them within shared memory.
pub(crate) fn tile_side(stage: &Stage) -> usize {
    let narrow =
        stage.operands.iter().all(|&(dtype, mode)| mode != Mode::Tile || dtype.itemsize() <= 4);
    if narrow { 64 } else { 32 }
}

/// Whether every element, or every group of elements, starts at a multiple of `bytes`. The columns
/// count only if `with_columns`.
fn is_aligned(plan: &Plan, operand: &Operand, bytes: usize, with_columns: bool) -> bool {
    let axes =
        plan.shape.iter().zip(&operand.strides).take(plan.shape.len() - usize::from(!with_columns));
    axes.filter(|&(&extent, _)| extent > 1)
        .fold(operand.address, |bits, (_, &stride)| bits | stride as usize)
        .is_multiple_of(bytes)
}

impl Form {
    /// The form for a loop that has no reduction.
    pub fn of_map(plan: &Plan, inputs: usize) -> Form {
        let crosses = |input: &Operand| plan.is_transposed(input) && input.address != 0;
        if plan.rows().min(plan.cols()) >= 16 && plan.operands[..inputs].iter().any(crosses) {
            Form::Transposed
        } else {
            Form::Map
        }
    }
}

impl<'a> Bound<'a> {
    pub fn of_loop(task: &'a Loop, form: Form) -> Bound<'a> {
        let mut constants = Words::new();
        let body = Body::Program(strip(task.program, &mut constants), task.stores.clone());
        let fold = task.reduce.map(|reduce| {
            Box::new((reduce.fold, reduce.value, strip(&reduce.finish, &mut constants)))
        });
        Bound::new(&task.plan, task.inputs, body, fold, constants, form)
    }

    /// An operand at address 0 is a [`Mode::Position`].
    pub fn new(
        plan: &'a Plan,
        inputs: usize,
        body: Body,
        fold: Option<Box<(Fold, Value, Program)>>,
        constants: Words,
        form: Form,
    ) -> Bound<'a> {
        let last = plan.shape.len() - 1;
        let is_inner = |axis: usize| match form {
            Form::Map => false,
            Form::Transposed => axis + 1 >= last,
            Form::Reduce => plan.reduced.has(axis),
            Form::Rows => axis == last,
        };
        let (inner, outer): (Dims, Dims) = (0..=last)
            .filter(|&axis| axis == last || plan.shape[axis] > 1)
            .partition(|&axis| is_inner(axis));
        let widest =
            plan.operands.iter().map(|operand| operand.dtype.itemsize()).max().unwrap_or(1);
        let mut width = if form == Form::Transposed { 1 } else { (16 / widest).max(1) };
        while form != Form::Map && !plan.cols().is_multiple_of(width) {
            width /= 2;
        }
        let same_row = plan.cols().is_multiple_of(width) || outer.len() == 1;
        let mut tiles = 0;
        let mut mode = |at: usize, operand: &Operand| {
            let (bytes, step) = (operand.dtype.itemsize(), operand.tile_strides().1);
            let dense = plan.class(operand) == crate::plan::Class::Contiguous;
            match () {
                _ if operand.address == 0 => Mode::Position,
                _ if !is_aligned(plan, operand, operand.dtype.alignment(), true) => Mode::Unaligned,
                _ if form == Form::Transposed
                    && at < inputs
                    && tiles < MAX_TILES
                    && plan.is_transposed(operand) =>
                {
                    tiles += 1;
                    Mode::Tile
                }
                _ if width == 1 => Mode::Each,
                _ if dense && operand.address.is_multiple_of(width * bytes) => Mode::Vector,
                _ if same_row
                    && step == bytes as isize
                    && is_aligned(plan, operand, width * bytes, false) =>
                {
                    Mode::Vector
                }
                _ if same_row && step == 0 && at < inputs => Mode::Uniform,
                _ => Mode::Each,
            }
        };
        let operands = plan
            .operands
            .iter()
            .enumerate()
            .map(|(at, operand)| (operand.dtype, mode(at, operand)))
            .collect();
        let (ranks, columns_inner) = ((outer.len(), inner.len()), is_inner(last));
        let stage = Stage {
            body,
            fold,
            operands,
            inputs,
            ranks,
            width,
            same_row,
            columns_inner,
            constants: constants.len(),
        };
        Bound { stage, plan, outer, inner, constants }
    }

    pub fn count(&self, axes: &[usize]) -> usize {
        axes.iter().map(|&axis| self.plan.shape[axis]).product()
    }

    /// The outer and inner positions, in groups of a thread's width along the columns.
    pub fn groups(&self) -> (usize, usize) {
        let (outer, inner, width) =
            (self.count(&self.outer), self.count(&self.inner), self.stage.width);
        if self.stage.columns_inner {
            (outer, inner / width)
        } else {
            (outer.div_ceil(width), inner)
        }
    }

    /// Whether positions or offsets need 64 bits.
    pub fn is_wide(&self) -> bool {
        // The margin leaves room for the threads past the end of the last block.
        const LIMIT: isize = i32::MAX as isize - (1 << 20);
        let far = |operand: &Operand| {
            byte_bounds(&self.plan.shape, &operand.strides, operand.dtype.itemsize())
                .is_none_or(|reach| reach.start < -LIMIT || reach.end > LIMIT)
        };
        self.plan.size() > LIMIT as usize || self.plan.operands.iter().any(far)
    }

    pub fn pack(&self, sharing: Sharing, words: &mut Words) {
        let Plan { shape, operands, .. } = self.plan;
        words.extend(operands.iter().map(|operand| operand.address as u64));
        let Sharing { lanes, parts, span, part_stride } = sharing;
        debug_assert!(BLOCK.is_multiple_of(lanes.max(1)));
        words.extend(
            [self.count(&self.outer), self.count(&self.inner), lanes, parts, span, part_stride]
                .map(|word| word as u64),
        );
        for axes in [&self.outer, &self.inner] {
            for &axis in axes {
                // n / extent is (n + the high half of n × magic) >> shift, for n below 2³¹.
                let extent = shape[axis].min(1 << 31) as u64;
                let shift = extent.next_power_of_two().ilog2();
                let magic = (((1 << shift) - extent) << 32) / extent + 1;
                words.extend([shape[axis] as u64, magic | u64::from(shift) << 32]);
                words.extend(
                    operands.iter().map(|operand| {
                        if shape[axis] > 1 { operand.strides[axis] as u64 } else { 0 }
                    }),
                );
            }
            // C++ has no empty arrays.
            words.extend(std::iter::repeat_n(
                0,
                if axes.is_empty() { 2 + operands.len() } else { 0 },
            ));
        }
        words.extend(self.constants.iter().copied().chain(self.constants.is_empty().then_some(0)));
    }
}
