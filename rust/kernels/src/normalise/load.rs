//! The ways to read the 16 elements of a block as float32 vectors.

use super::gather::Round;
use super::layout::GROUP;
use crate::vector::Shuffle;
use std::marker::PhantomData;

/// The most vectors in a block, which the narrowest instruction set has.
pub(super) const MAX_VECTORS: usize = GROUP / 4;

/// A way to read a block that takes `ROUNDS` rounds.
pub(super) trait Load<const ROUNDS: usize> {
    /// # Safety
    ///
    /// The rounds' windows are readable from `group`, and the processor has `V`'s instruction set.
    unsafe fn load<V: Shuffle>(
        rounds: &[Round; ROUNDS],
        block: usize,
        group: *const u8,
    ) -> [V; MAX_VECTORS];
}

/// Sixteen `U8` in a row, which need no shuffle.
pub(super) struct DenseBytes;

impl Load<1> for DenseBytes {
    #[inline(always)]
    unsafe fn load<V: Shuffle>(
        [round]: &[Round; 1],
        _: usize,
        group: *const u8,
    ) -> [V; MAX_VECTORS] {
        // SAFETY: the 16 bytes are the block's first window.
        unsafe {
            let mut values = [V::splat(0.0); MAX_VECTORS];
            for (vector, value) in values.iter_mut().enumerate().take(GROUP / V::LANES) {
                *value = V::load_u8(group.offset(round.windows[0]).add(vector * V::LANES));
            }
            values
        }
    }
}

/// Elements that are shuffled into their lanes, and then widened by `W`.
pub(super) struct Shuffled<W>(PhantomData<W>);

impl<W: Widen, const ROUNDS: usize> Load<ROUNDS> for Shuffled<W> {
    #[inline(always)]
    unsafe fn load<V: Shuffle>(
        rounds: &[Round; ROUNDS],
        block: usize,
        group: *const u8,
    ) -> [V; MAX_VECTORS] {
        // SAFETY: the windows are readable. A round has a window for each quad of every vector, and
        // a pick for each of its bytes.
        unsafe {
            let mut values = [V::splat(0.0); MAX_VECTORS];
            for (vector, value) in values.iter_mut().enumerate().take(GROUP / V::LANES) {
                let lane = vector * V::LANES;
                let mut bits = V::splat(0.0);
                for round in rounds {
                    let picks = V::load_f32(round.picks[block][lane..].as_ptr().cast());
                    bits =
                        bits.or_bits(V::shuffle_windows(group, &round.windows[lane / 4..], picks));
                }
                *value = W::widen(bits);
            }
            values
        }
    }
}

/// A way to turn the bits of an element into its value.
pub(super) trait Widen {
    /// # Safety
    ///
    /// The processor has `V`'s instruction set.
    unsafe fn widen<V: Shuffle>(bits: V) -> V;
}

/// `U8` or `U16`.
pub(super) struct Integers;

impl Widen for Integers {
    #[inline(always)]
    unsafe fn widen<V: Shuffle>(bits: V) -> V {
        // SAFETY: the processor has `V`'s instruction set, and no memory is touched.
        unsafe { bits.widen_integer_bits() }
    }
}

/// `F32`, or `Bf16`, which the shuffles alone make into float32.
pub(super) struct Floats;

impl Widen for Floats {
    #[inline(always)]
    unsafe fn widen<V: Shuffle>(bits: V) -> V {
        bits
    }
}

/// `F16`.
pub(super) struct Halves;

impl Widen for Halves {
    #[inline(always)]
    unsafe fn widen<V: Shuffle>(bits: V) -> V {
        // SAFETY: the processor has `V`'s instruction set, and no memory is touched.
        unsafe { bits.widen_f16_bits() }
    }
}
