//! The inner loop, which loads, computes and stores some blocks of each group along some rows.

use super::formula::{
    Affine, Arithmetic, CONSTANTS, Exact, Form, Formula, SplitAffine, SplitFactors,
};
use super::gather::Gather;
use super::layout::{GROUP, Rows};
use super::load::{DenseBytes, Floats, Halves, Integers, Load, MAX_VECTORS, NearIntegers, Reader};
use super::store::{Store, StoreBf16, StoreF16, StoreF32};
use crate::vector::{Vector, VectorBody};
use crate::{Elem, Isa};
use std::marker::PhantomData;

/// How the 16 results of a block are made.
pub(super) struct Block {
    gather: Gather,
    /// Each constant of the formula, for each lane.
    constants: [[f32; GROUP]; CONSTANTS],
    /// Bytes from a group's first result to this block's.
    target_offset: isize,
}

/// The work for one call of a [`BlockLoop`].
pub(super) struct Stretch {
    pub blocks: *const [Block],
    /// Whole groups.
    pub rows: Rows,
    /// Bytes from one group to the next in the source.
    pub source_step: isize,
    /// Bytes from one group to the next in the target.
    pub target_step: isize,
}

/// # Safety
///
/// The blocks are alive, and are those that the loop was chosen for. Their windows are readable, and
/// their results writable, in every group of the stretch.
pub(super) type BlockLoop = unsafe fn(Stretch);

impl Block {
    pub fn new(gather: Gather, lane_formulas: [&Formula; GROUP], target_offset: isize) -> Block {
        let mut constants = [[0.0; GROUP]; CONSTANTS];
        for (lane, formula) in lane_formulas.iter().enumerate() {
            for (index, constant) in formula.constants().into_iter().enumerate() {
                constants[index][lane] = constant;
            }
        }
        Block { gather, constants, target_offset }
    }

    /// The loop for this block alone, if there is one for these element types.
    pub fn own_loop(&self, isa: Isa, source: Elem, form: Form, target: Elem) -> Option<BlockLoop> {
        let Form::Exact { divides_before, divides_after } = form else {
            // The fitted formulas are as quick as their loads, so each kind of load has a loop.
            return if source != Elem::U8 {
                None
            } else if self.gather.dense_offset.is_some() {
                fitted_loop::<DenseBytes, 1>(isa, form, target)
            } else if self.gather.rounds().len() == 1 {
                fitted_loop::<NearIntegers, 1>(isa, form, target)
            } else {
                fitted_loop::<Integers, 1>(isa, form, target)
            };
        };
        match (divides_before, divides_after) {
            (false, false) => exact_loop::<Exact<false, false>>(isa, source, target),
            (false, true) => exact_loop::<Exact<false, true>>(isa, source, target),
            (true, false) => exact_loop::<Exact<true, false>>(isa, source, target),
            (true, true) => exact_loop::<Exact<true, true>>(isa, source, target),
        }
    }
}

/// The loop for several blocks that have the same windows, and each the same constants in all lanes.
pub(super) fn shared_loop(
    isa: Isa,
    blocks: usize,
    source: Elem,
    form: Form,
    target: Elem,
) -> Option<BlockLoop> {
    match (source, blocks) {
        (Elem::U8, 3) => fitted_loop::<NearIntegers, 3>(isa, form, target),
        (Elem::U8, 4) => fitted_loop::<NearIntegers, 4>(isa, form, target),
        _ => None,
    }
}

fn fitted_loop<L: Load, const BLOCKS: usize>(
    isa: Isa,
    form: Form,
    target: Elem,
) -> Option<BlockLoop> {
    match form {
        Form::Affine => storing::<L, Affine, BLOCKS>(isa, target),
        Form::SplitAffine => storing::<L, SplitAffine, BLOCKS>(isa, target),
        Form::SplitFactors => storing::<L, SplitFactors, BLOCKS>(isa, target),
        Form::Exact { .. } => None,
    }
}

fn exact_loop<A: Arithmetic>(isa: Isa, source: Elem, target: Elem) -> Option<BlockLoop> {
    match source {
        Elem::U8 | Elem::U16 => storing::<Integers, A, 1>(isa, target),
        Elem::F32 | Elem::Bf16 => storing::<Floats, A, 1>(isa, target),
        Elem::F16 => storing::<Halves, A, 1>(isa, target),
        _ => None,
    }
}

fn storing<L: Load, A: Arithmetic, const BLOCKS: usize>(
    isa: Isa,
    target: Elem,
) -> Option<BlockLoop> {
    match target {
        Elem::F32 => Some(isa.vectorise::<Stretch, Loop<L, A, StoreF32, BLOCKS>>()),
        Elem::F16 => Some(isa.vectorise::<Stretch, Loop<L, A, StoreF16, BLOCKS>>()),
        Elem::Bf16 => Some(isa.vectorise::<Stretch, Loop<L, A, StoreBf16, BLOCKS>>()),
        _ => None,
    }
}

struct Loop<L, A, S, const BLOCKS: usize>(PhantomData<(L, A, S)>);

impl<L: Load, A: Arithmetic, S: Store, const BLOCKS: usize> VectorBody<Stretch>
    for Loop<L, A, S, BLOCKS>
{
    #[inline(always)]
    #[allow(clippy::needless_range_loop)] // The indices run over several arrays at once.
    unsafe fn run<V: Vector, const HALF: usize>(stretch: Stretch) {
        let Stretch { blocks, rows, source_step, target_step } = stretch;
        let vectors = GROUP / V::LANES;
        // SAFETY: by `BlockLoop`'s contract the blocks are alive, and the windows and results of each
        // group are valid. The constants have `GROUP` lanes, which is what the vectors cover.
        unsafe {
            let blocks = &(&*blocks)[..BLOCKS];
            // These are copies so that they stay in registers: a store could alias the blocks.
            let mut readers = [Reader::new(&blocks[0].gather); BLOCKS];
            let mut constants = [[[V::splat(0.0); CONSTANTS]; MAX_VECTORS]; BLOCKS];
            let mut target_offsets = [0; BLOCKS];
            for block in 0..BLOCKS {
                // Keeping the first block's windows lets the compiler load each of them once.
                readers[block].first_round.picks = blocks[block].gather.rounds()[0].picks;
                target_offsets[block] = blocks[block].target_offset;
                for vector in 0..vectors {
                    // Blocks that share a loop have the same constants in every vector.
                    let lane = if BLOCKS == 1 { vector * V::LANES } else { 0 };
                    for index in 0..CONSTANTS {
                        let lanes = &blocks[block].constants[index][lane..];
                        constants[block][vector][index] = V::load_f32(lanes.as_ptr().cast());
                    }
                }
            }

            for row in 0..rows.count as isize {
                let mut source = rows.source.wrapping_offset(row * rows.source_stride);
                let mut target = rows.target.wrapping_offset(row * rows.target_stride);
                for _ in 0..rows.pixels / GROUP {
                    let mut elements = [[V::splat(0.0); MAX_VECTORS]; BLOCKS];
                    for block in 0..BLOCKS {
                        elements[block] = L::load::<V>(&readers[block], source);
                    }
                    for block in 0..BLOCKS {
                        let results = target.wrapping_offset(target_offsets[block]);
                        for vector in 0..vectors {
                            let result =
                                A::apply(elements[block][vector], constants[block][vector]);
                            S::store::<V, A>(result, results.add(vector * V::LANES * S::WIDTH));
                        }
                    }
                    source = source.wrapping_offset(source_step);
                    target = target.wrapping_offset(target_step);
                }
            }
        }
    }
}
