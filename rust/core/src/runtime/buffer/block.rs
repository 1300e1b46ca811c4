//! Anonymous mappings, with huge pages where those waste little memory.

use memmap2::MmapMut;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(super) const HUGE_PAGE: usize = 2 << 20;
/// Capacities are multiples of this, so that similar sizes match.
pub(super) const SIZE_STEP: usize = 16 << 10;
/// A size is rounded up to whole huge pages if that adds at most one part in this many, which
/// keeps the waste under 10%.
const WASTE_RATIO: usize = 11;
/// Linux allows a process 65,530 memory areas. Plain mappings that adjoin count as one, but each
/// block with huge pages takes two. So blocks past this many are plain.
const MAX_HUGE_BLOCKS: usize = 8192;

/// The live blocks that have huge pages.
static HUGE_BLOCKS: AtomicUsize = AtomicUsize::new(0);

/// The capacity of a new block for `bytes`.
pub(super) fn capacity_for(bytes: usize) -> Option<usize> {
    let whole_huge_pages = bytes.checked_next_multiple_of(HUGE_PAGE)?;
    if whole_huge_pages - bytes <= bytes / WASTE_RATIO {
        return Some(whole_huge_pages);
    }
    bytes.checked_next_multiple_of(SIZE_STEP)
}

/// An anonymous mapping.
pub(super) struct Block {
    map: MmapMut,
    /// The offset in `map` of the part that is used, which starts on a page.
    start: usize,
    /// The bytes in that part.
    pub capacity: usize,
    /// Whether this block counts in [`HUGE_BLOCKS`].
    is_huge: bool,
}

impl Block {
    pub fn map(capacity: usize) -> Option<Block> {
        let is_huge = capacity >= HUGE_PAGE && HUGE_BLOCKS.load(Relaxed) < MAX_HUGE_BLOCKS;
        if !is_huge {
            let map = MmapMut::map_anon(capacity).ok()?;
            return Some(Block { map, start: 0, capacity, is_huge });
        }
        let map = MmapMut::map_anon(capacity.checked_add(HUGE_PAGE)?).ok()?;
        let start = map.as_ptr().align_offset(HUGE_PAGE);
        #[cfg(target_os = "linux")]
        {
            use memmap2::Advice;
            // Failures are ignored: without huge pages the memory still works, only slower.
            let tail = capacity % HUGE_PAGE;
            if tail > 0 {
                // A system that uses huge pages unasked would spend a whole one on the tail.
                let _ = map.advise(Advice::NoHugePage);
            }
            let _ = map.advise_range(Advice::HugePage, start, capacity - tail);
        }
        HUGE_BLOCKS.fetch_add(1, Relaxed);
        Some(Block { map, start, capacity, is_huge })
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.map[self.start..][..self.capacity]
    }

    /// Lets the system take the pages when it is short of memory. Until a page is written again, it
    /// may turn to zeros at any time.
    pub fn mark_reclaimable(&mut self) {
        #[cfg(any(target_os = "linux", target_os = "macos"))]
        // SAFETY: the exclusive borrow shows that nothing refers to the bytes, and a buffer that reuses
        // them writes each before it is read. A failure only leaves the pages where they are.
        let _ = unsafe { self.map.unchecked_advise(memmap2::UncheckedAdvice::Free) };
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.is_huge {
            HUGE_BLOCKS.fetch_sub(1, Relaxed);
        }
    }
}
