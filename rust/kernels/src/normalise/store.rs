//! The ways to write a vector of results.

use super::formula::Arithmetic;
use crate::vector::Shuffle;

/// A way to write results.
pub(super) trait Store {
    /// The bytes in one result.
    const WIDTH: usize;

    /// # Safety
    ///
    /// `target` has room for `V::LANES` results, and is aligned to their size if they `STREAM` past
    /// the cache. The processor has `V`'s instruction set.
    unsafe fn store<V: Shuffle, A: Arithmetic, const STREAM: bool>(results: V, target: *mut u8);
}

pub(super) struct StoreF32;

impl Store for StoreF32 {
    const WIDTH: usize = 4;

    #[inline(always)]
    unsafe fn store<V: Shuffle, A: Arithmetic, const STREAM: bool>(results: V, target: *mut u8) {
        // SAFETY: `target` has room for a vector of float32, and is aligned if it streams.
        unsafe { results.store_f32::<STREAM>(target) }
    }
}

pub(super) struct StoreF16;

impl Store for StoreF16 {
    const WIDTH: usize = 2;

    #[inline(always)]
    unsafe fn store<V: Shuffle, A: Arithmetic, const STREAM: bool>(results: V, target: *mut u8) {
        // SAFETY: `target` has room for a vector of float16, and is aligned if it streams.
        unsafe { results.store_f16::<STREAM>(target) }
    }
}

pub(super) struct StoreBf16;

impl Store for StoreBf16 {
    const WIDTH: usize = 2;

    #[inline(always)]
    unsafe fn store<V: Shuffle, A: Arithmetic, const STREAM: bool>(results: V, target: *mut u8) {
        // SAFETY: `target` has room for a vector of bfloat16, and is aligned if it streams.
        unsafe {
            if A::ROUNDS_TIES_AWAY {
                results.store_bf16_ties_away::<STREAM>(target)
            } else {
                results.store_bf16::<STREAM>(target)
            }
        }
    }
}
