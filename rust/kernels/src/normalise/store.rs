//! The ways to write a vector of results.

use super::formula::Arithmetic;
use crate::vector::Vector;

/// A way to write results.
pub(super) trait Store {
    /// The bytes in one result.
    const WIDTH: usize;

    /// # Safety
    ///
    /// `target` has room for `V::LANES` results, and the processor has `V`'s instruction set.
    unsafe fn store<V: Vector, A: Arithmetic>(results: V, target: *mut u8);
}

pub(super) struct StoreF32;

impl Store for StoreF32 {
    const WIDTH: usize = 4;

    #[inline(always)]
    unsafe fn store<V: Vector, A: Arithmetic>(results: V, target: *mut u8) {
        // SAFETY: `target` has room for a vector of float32.
        unsafe { results.store_f32::<false>(target) }
    }
}

pub(super) struct StoreF16;

impl Store for StoreF16 {
    const WIDTH: usize = 2;

    #[inline(always)]
    unsafe fn store<V: Vector, A: Arithmetic>(results: V, target: *mut u8) {
        // SAFETY: `target` has room for a vector of float16.
        unsafe { results.store_f16::<false>(target) }
    }
}

pub(super) struct StoreBf16;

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
