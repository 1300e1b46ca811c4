//! The inner loop: one block of each group is loaded, computed and stored, along some rows.

use super::formula::{self, Arithmetic, CONSTANTS, Form};
use super::gather::{Gather, Round};
use super::{Formula, GROUP, Rows};
use crate::vector::{Vector, VectorBody};
use crate::{Elem, Isa};
use std::marker::PhantomData;

/// The most vectors in a block, which the narrowest instruction set has.
const MAX_VECTORS: usize = GROUP / 4;

/// How the 16 results of a block are made.
pub(super) struct Block {
    gather: Gather,
    /// Each constant of the formula, for each lane.
    constants: [[f32; GROUP]; CONSTANTS],
}

/// The work for one call of a [`BlockLoop`].
pub(super) struct Stretch {
    pub block: *const Block,
    /// Whole groups. The target is that of the block, not of its group.
    pub rows: Rows,
    /// Bytes from one group to the next in the source.
    pub source_step: isize,
    /// Bytes from one group to the next in the target.
    pub target_step: isize,
}

/// # Safety
///
/// The block is alive and is the one that the loop was compiled for. Its windows are readable, and
/// its results writable, in every group of the stretch.
pub(super) type BlockLoop = unsafe fn(Stretch);

impl Block {
    pub fn new(gather: Gather, lane_formulas: [&Formula; GROUP]) -> Block {
        let mut constants = [[0.0; GROUP]; CONSTANTS];
        for (lane, formula) in lane_formulas.iter().enumerate() {
            for (index, constant) in formula.constants().into_iter().enumerate() {
                constants[index][lane] = constant;
            }
        }
        Block { gather, constants }
    }

    /// The loop for this block, if there is one for these element types.
    pub fn compile(&self, isa: Isa, source: Elem, form: Form, target: Elem) -> Option<BlockLoop> {
        use formula::{Affine, Exact, SplitAffine, SplitFactors};
        let choose = match form {
            Form::Affine => Block::for_bytes::<Affine>,
            Form::SplitAffine => Block::for_bytes::<SplitAffine>,
            Form::SplitFactors => Block::for_bytes::<SplitFactors>,
            Form::Exact { divides_before, divides_after } => {
                match (divides_before, divides_after) {
                    (false, false) => Block::for_any_source::<Exact<false, false>>,
                    (false, true) => Block::for_any_source::<Exact<false, true>>,
                    (true, false) => Block::for_any_source::<Exact<true, false>>,
                    (true, true) => Block::for_any_source::<Exact<true, true>>,
                }
            }
        };
        choose(self, isa, source, target)
    }

    /// The cheap formulas are as quick as their loads, so each has a loop for each kind of load.
    fn for_bytes<A: Arithmetic>(&self, isa: Isa, source: Elem, target: Elem) -> Option<BlockLoop> {
        if source != Elem::U8 {
            None
        } else if self.gather.dense_offset.is_some() {
            for_target::<DenseBytes, A>(isa, target)
        } else if self.gather.rounds().len() == 1 {
            for_target::<NearIntegers, A>(isa, target)
        } else {
            for_target::<Integers, A>(isa, target)
        }
    }

    fn for_any_source<A: Arithmetic>(
        &self,
        isa: Isa,
        source: Elem,
        target: Elem,
    ) -> Option<BlockLoop> {
        match source {
            Elem::U8 | Elem::U16 => for_target::<Integers, A>(isa, target),
            Elem::F32 | Elem::Bf16 => for_target::<Floats, A>(isa, target),
            Elem::F16 => for_target::<Halves, A>(isa, target),
            _ => None,
        }
    }
}

fn for_target<L: Load, A: Arithmetic>(isa: Isa, target: Elem) -> Option<BlockLoop> {
    match target {
        Elem::F32 => Some(isa.vectorise::<Stretch, Loop<L, A, StoreF32>>()),
        Elem::F16 => Some(isa.vectorise::<Stretch, Loop<L, A, StoreF16>>()),
        Elem::Bf16 => Some(isa.vectorise::<Stretch, Loop<L, A, StoreBf16>>()),
        _ => None,
    }
}

struct Loop<L, A, S>(PhantomData<(L, A, S)>);

impl<L: Load, A: Arithmetic, S: Store> VectorBody<Stretch> for Loop<L, A, S> {
    #[inline(always)]
    unsafe fn run<V: Vector, const HALF: usize>(stretch: Stretch) {
        let Stretch { block, rows, source_step, target_step } = stretch;
        let vectors = GROUP / V::LANES;
        // SAFETY: by `BlockLoop`'s contract the block is alive, and the windows and results of each
        // group are valid. The constants have `GROUP` lanes, which is what the vectors cover.
        unsafe {
            let block = &*block;
            // These are copies so that they stay in registers: a store could alias the block.
            let reader = Reader::new(&block.gather);
            let mut constants = [[V::splat(0.0); CONSTANTS]; MAX_VECTORS];
            for (vector, constants) in constants.iter_mut().enumerate().take(vectors) {
                for (constant, lanes) in constants.iter_mut().zip(&block.constants) {
                    *constant = V::load_f32(lanes[vector * V::LANES..].as_ptr().cast());
                }
            }

            for row in 0..rows.count as isize {
                let mut source = rows.source.wrapping_offset(row * rows.source_stride);
                let mut target = rows.target.wrapping_offset(row * rows.target_stride);
                for _ in 0..rows.pixels / GROUP {
                    let elements = L::load::<V>(&reader, source);
                    for vector in 0..vectors {
                        let result = A::apply(elements[vector], constants[vector]);
                        S::store::<V, A>(result, target.add(vector * V::LANES * S::WIDTH));
                    }
                    source = source.wrapping_offset(source_step);
                    target = target.wrapping_offset(target_step);
                }
            }
        }
    }
}

/// The part of a [`Gather`] that a loop keeps in registers, and a reference to the rest.
struct Reader<'a> {
    dense_offset: isize,
    first_round: Round,
    later_rounds: &'a [Round],
}

impl Reader<'_> {
    #[inline(always)]
    fn new(gather: &Gather) -> Reader<'_> {
        Reader {
            dense_offset: gather.dense_offset.unwrap_or(0),
            first_round: gather.rounds()[0],
            later_rounds: &gather.rounds()[1..],
        }
    }

    /// The bits of each of the block's elements, in its lane.
    ///
    /// # Safety
    ///
    /// The windows of every round are readable from `group`.
    #[inline(always)]
    unsafe fn gather<V: Vector>(&self, group: *const u8) -> [V; MAX_VECTORS] {
        // SAFETY: each round reads only its own windows.
        unsafe {
            let mut bits = shuffle::<V>(&self.first_round, group);
            for round in self.later_rounds {
                let more = shuffle::<V>(round, group);
                for vector in 0..GROUP / V::LANES {
                    bits[vector] = bits[vector].or_bits(more[vector]);
                }
            }
            bits
        }
    }
}

/// The bytes that one round picks, for each vector of a block.
///
/// # Safety
///
/// The round's windows are readable from `group`.
#[inline(always)]
unsafe fn shuffle<V: Vector>(round: &Round, group: *const u8) -> [V; MAX_VECTORS] {
    // SAFETY: the windows are readable, and the round has a window for each quad and a pick for
    // each byte of every vector.
    unsafe {
        let mut bits = [V::splat(0.0); MAX_VECTORS];
        for (vector, bits) in bits.iter_mut().enumerate().take(GROUP / V::LANES) {
            let lane = vector * V::LANES;
            let picks = V::load_f32(round.picks[lane..].as_ptr().cast());
            *bits = V::shuffle_windows(group, &round.windows[lane / 4..], picks);
        }
        bits
    }
}

/// A way to read the elements of a block as float32.
trait Load {
    /// # Safety
    ///
    /// The block's windows are readable from `group`, and the processor has `V`'s instruction set.
    unsafe fn load<V: Vector>(reader: &Reader, group: *const u8) -> [V; MAX_VECTORS];
}

/// Sixteen `U8` in a row.
struct DenseBytes;

impl Load for DenseBytes {
    #[inline(always)]
    unsafe fn load<V: Vector>(reader: &Reader, group: *const u8) -> [V; MAX_VECTORS] {
        // SAFETY: the 16 bytes from the dense offset are the block's one window.
        unsafe {
            let mut values = [V::splat(0.0); MAX_VECTORS];
            for (vector, value) in values.iter_mut().enumerate().take(GROUP / V::LANES) {
                *value = V::load_u8(group.offset(reader.dense_offset).add(vector * V::LANES));
            }
            values
        }
    }
}

/// Unsigned integers that one round brings.
struct NearIntegers;

impl Load for NearIntegers {
    #[inline(always)]
    unsafe fn load<V: Vector>(reader: &Reader, group: *const u8) -> [V; MAX_VECTORS] {
        // SAFETY: only the first round's windows are read.
        unsafe {
            let mut values = shuffle::<V>(&reader.first_round, group);
            for value in &mut values[..GROUP / V::LANES] {
                *value = value.widen_integer_bits();
            }
            values
        }
    }
}

/// `U8` or `U16`, however far apart.
struct Integers;

impl Load for Integers {
    #[inline(always)]
    unsafe fn load<V: Vector>(reader: &Reader, group: *const u8) -> [V; MAX_VECTORS] {
        // SAFETY: only the block's windows are read.
        unsafe {
            let mut values = reader.gather::<V>(group);
            for value in &mut values[..GROUP / V::LANES] {
                *value = value.widen_integer_bits();
            }
            values
        }
    }
}

/// `F32`, or `Bf16`, which the shuffles alone make into float32.
struct Floats;

impl Load for Floats {
    #[inline(always)]
    unsafe fn load<V: Vector>(reader: &Reader, group: *const u8) -> [V; MAX_VECTORS] {
        // SAFETY: only the block's windows are read.
        unsafe { reader.gather::<V>(group) }
    }
}

/// `F16`.
struct Halves;

impl Load for Halves {
    #[inline(always)]
    unsafe fn load<V: Vector>(reader: &Reader, group: *const u8) -> [V; MAX_VECTORS] {
        // SAFETY: only the block's windows are read.
        unsafe {
            let mut values = reader.gather::<V>(group);
            for value in &mut values[..GROUP / V::LANES] {
                *value = value.widen_f16_bits();
            }
            values
        }
    }
}

/// A way to write results.
trait Store {
    /// The bytes in one result.
    const WIDTH: usize;

    /// # Safety
    ///
    /// `target` has room for `V::LANES` results, and the processor has `V`'s instruction set.
    unsafe fn store<V: Vector, A: Arithmetic>(results: V, target: *mut u8);
}

struct StoreF32;

impl Store for StoreF32 {
    const WIDTH: usize = 4;

    #[inline(always)]
    unsafe fn store<V: Vector, A: Arithmetic>(results: V, target: *mut u8) {
        // SAFETY: `target` has room for a vector of float32.
        unsafe { results.store_f32::<false>(target) }
    }
}

struct StoreF16;

impl Store for StoreF16 {
    const WIDTH: usize = 2;

    #[inline(always)]
    unsafe fn store<V: Vector, A: Arithmetic>(results: V, target: *mut u8) {
        // SAFETY: `target` has room for a vector of float16.
        unsafe { results.store_f16::<false>(target) }
    }
}

struct StoreBf16;

impl Store for StoreBf16 {
    const WIDTH: usize = 2;

    #[inline(always)]
    unsafe fn store<V: Vector, A: Arithmetic>(results: V, target: *mut u8) {
        // SAFETY: `target` has room for a vector of bfloat16.
        unsafe {
            if A::ROUNDS_TIES_AWAY {
                results.store_bf16_ties_away::<false>(target)
            } else {
                results.store_bf16::<false>(target)
            }
        }
    }
}
