//! Allocations from the system allocator, of which each thread keeps a few freed ones.
//!
//! The system allocator has such a cache only up to about 1 KiB. Past that, allocating and freeing
//! the result takes a quarter of a small op's time.

use std::alloc::{Layout, alloc, alloc_zeroed, dealloc};
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::ops::RangeInclusive;
use std::ptr::NonNull;

/// The sizes that are kept, and the most allocations that a thread keeps.
const KEPT_SIZES: RangeInclusive<usize> = 1000..=40 << 10;
const MAX_KEPT: usize = 8;

thread_local! {
    static KEPT: RefCell<Vec<Allocation>> = const { RefCell::new(Vec::new()) };
}

/// Memory from the system allocator, which gets it back when this is dropped.
pub(super) struct Allocation {
    pub base: NonNull<u8>,
    layout: Layout,
}

/// Kept memory of this layout, which the caller then owns.
#[inline]
fn take_kept(layout: Layout) -> Option<NonNull<u8>> {
    if !KEPT_SIZES.contains(&layout.size()) {
        return None;
    }
    let take = |kept: &RefCell<Vec<Allocation>>| {
        let mut kept = kept.borrow_mut();
        // The newest is the likeliest to be in the processor's cache.
        let newest = kept.iter().rposition(|allocation| allocation.layout == layout)?;
        let taken = if newest + 1 == kept.len() { kept.pop()? } else { kept.remove(newest) };
        Some(ManuallyDrop::new(taken).base)
    };
    KEPT.try_with(take).ok()?
}

impl Allocation {
    /// Memory with any contents, for a layout whose size is not zero.
    #[inline(always)]
    pub fn uninit(layout: Layout) -> Option<Allocation> {
        assert!(layout.size() > 0);
        // SAFETY: the layout's size is not zero.
        let base = take_kept(layout).or_else(|| NonNull::new(unsafe { alloc(layout) }))?;
        Some(Allocation { base, layout })
    }

    /// Zeros, for a layout whose size is not zero.
    pub fn zeroed(layout: Layout) -> Option<Allocation> {
        assert!(layout.size() > 0);
        if let Some(base) = take_kept(layout) {
            // SAFETY: the memory has this layout, and nothing else refers to it.
            unsafe { base.write_bytes(0, layout.size()) };
            return Some(Allocation { base, layout });
        }
        // SAFETY: the layout's size is not zero.
        Some(Allocation { base: NonNull::new(unsafe { alloc_zeroed(layout) })?, layout })
    }

    /// Keeps this for reuse on this thread, or frees it.
    #[inline]
    pub fn recycle(self) {
        if !KEPT_SIZES.contains(&self.layout.size()) {
            return;
        }
        // A thread that is ending has no list, and then the allocation is dropped with the closure.
        let _ = KEPT.try_with(|kept| {
            let mut kept = kept.borrow_mut();
            if kept.len() == MAX_KEPT {
                kept.remove(0);
            }
            kept.push(self);
        });
    }
}

impl Drop for Allocation {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `base` was allocated with `layout`, and only this frees it.
        unsafe { dealloc(self.base.as_ptr(), self.layout) }
    }
}
