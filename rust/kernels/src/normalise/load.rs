//! The ways to read the 16 elements of a block as float32 vectors.

use super::gather::{Gather, Round};
use super::layout::GROUP;
use crate::vector::Vector;

/// The most vectors in a block, which the narrowest instruction set has.
pub(super) const MAX_VECTORS: usize = GROUP / 4;

/// The part of a [`Gather`] that a loop keeps in registers, and a reference to the rest.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    dense_offset: isize,
    pub first_round: Round,
    later_rounds: &'a [Round],
}

impl Reader<'_> {
    #[inline(always)]
    pub fn new(gather: &Gather) -> Reader<'_> {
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
pub(super) trait Load {
    /// # Safety
    ///
    /// The block's windows are readable from `group`, and the processor has `V`'s instruction set.
    unsafe fn load<V: Vector>(reader: &Reader, group: *const u8) -> [V; MAX_VECTORS];
}

/// Sixteen `U8` in a row.
pub(super) struct DenseBytes;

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
pub(super) struct NearIntegers;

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
pub(super) struct Integers;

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
pub(super) struct Floats;

impl Load for Floats {
    #[inline(always)]
    unsafe fn load<V: Vector>(reader: &Reader, group: *const u8) -> [V; MAX_VECTORS] {
        // SAFETY: only the block's windows are read.
        unsafe { reader.gather::<V>(group) }
    }
}

/// `F16`.
pub(super) struct Halves;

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
