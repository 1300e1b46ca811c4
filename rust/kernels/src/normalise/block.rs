//! The inner loop, which loads, computes and stores some blocks of each group along some rows.

use super::formula::{Arithmetic, CONSTANTS, Divisions};
use super::gather::{Gather, Round};
use super::layout::{GROUP, MAX_CHANNELS, Rows};
use super::load::{Load, MAX_VECTORS};
use super::store::Store;
use crate::vector::{Shuffle, ShuffleBody};
use std::marker::PhantomData;

/// The blocks of a group that one loop takes. If there are several, each is one plane of the target,
/// and so has the same constants in all its lanes.
pub(super) struct Blocks {
    pub gather: Gather,
    /// For each block, each constant of the formula, and each lane.
    pub constants: [[[f32; GROUP]; CONSTANTS]; MAX_CHANNELS],
    pub divisions: Divisions,
    /// Bytes from one block's results to the next's.
    pub block_stride: isize,
    /// Bytes from one group to the next in the source.
    pub source_step: isize,
    /// Bytes from one group to the next in the target.
    pub target_step: isize,
}

/// The work for one call of a [`BlockLoop`].
pub(super) struct Stretch {
    pub blocks: *const Blocks,
    /// Whole groups. The target is that of the first of the blocks.
    pub rows: Rows,
    /// Whether to write past the cache.
    pub streams: bool,
}

/// # Safety
///
/// The blocks are alive, and are those that the loop was chosen for. In every group of the stretch
/// their windows are readable, and their results are writable and, if streamed, aligned to a block.
pub(super) type BlockLoop = unsafe fn(Stretch);

pub(super) struct Loop<L, A, S, const ROUNDS: usize, const BLOCKS: usize>(PhantomData<(L, A, S)>);

impl<L: Load<ROUNDS>, A: Arithmetic, S: Store, const ROUNDS: usize, const BLOCKS: usize>
    ShuffleBody<Stretch> for Loop<L, A, S, ROUNDS, BLOCKS>
{
    #[inline(always)]
    #[allow(clippy::needless_range_loop)] // Each index runs over several arrays at once.
    unsafe fn run<V: Shuffle>(Stretch { blocks, rows, streams }: Stretch) {
        let vectors = GROUP / V::LANES;
        // SAFETY: by `BlockLoop`'s contract the blocks are alive, and the windows and results of each
        // group are valid. The constants have `GROUP` lanes, which is what the vectors cover.
        unsafe {
            let blocks = &*blocks;
            debug_assert!(blocks.gather.round_count <= ROUNDS);
            // These are copies so that they stay in registers: a store could alias the blocks.
            let Blocks { divisions, block_stride, source_step, target_step, .. } = *blocks;
            let rounds: [Round; ROUNDS] = *blocks.gather.rounds.first_chunk().unwrap();
            let mut constants = [[[V::splat(0.0); CONSTANTS]; MAX_VECTORS]; BLOCKS];
            for block in 0..BLOCKS {
                for vector in 0..vectors {
                    let lane = if BLOCKS == 1 { vector * V::LANES } else { 0 };
                    for index in 0..CONSTANTS {
                        let lanes = &blocks.constants[block][index][lane..];
                        constants[block][vector][index] = V::load_f32(lanes.as_ptr().cast());
                    }
                }
            }

            for row in 0..rows.count as isize {
                let mut source = rows.source.wrapping_offset(row * rows.source_stride);
                let mut target = rows.target.wrapping_offset(row * rows.target_stride);
                for _ in 0..rows.pixels / GROUP {
                    // All the loads come before any store, so that each window is loaded once.
                    let mut results = [[V::splat(0.0); MAX_VECTORS]; BLOCKS];
                    for block in 0..BLOCKS {
                        let elements = L::load::<V>(&rounds, block, source);
                        for vector in 0..vectors {
                            results[block][vector] =
                                A::apply(elements[vector], constants[block][vector], divisions);
                        }
                    }
                    if streams {
                        store::<V, A, S, true>(&results, target, block_stride);
                    } else {
                        store::<V, A, S, false>(&results, target, block_stride);
                    }
                    source = source.wrapping_offset(source_step);
                    target = target.wrapping_offset(target_step);
                }
            }
        }
    }
}

/// # Safety
///
/// Each block's results are writable, and aligned to their size if they `STREAM`.
#[inline(always)]
unsafe fn store<V: Shuffle, A: Arithmetic, S: Store, const STREAM: bool>(
    blocks: &[[V; MAX_VECTORS]],
    mut target: *mut u8,
    block_stride: isize,
) {
    for results in blocks {
        for (vector, &results) in results.iter().enumerate().take(GROUP / V::LANES) {
            // SAFETY: this vector lies in its block, and is aligned if the block is.
            unsafe { S::store::<V, A, STREAM>(results, target.add(vector * V::LANES * S::WIDTH)) };
        }
        target = target.wrapping_offset(block_stride);
    }
}
