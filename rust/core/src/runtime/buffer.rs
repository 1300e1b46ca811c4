//! Main memory for tensors, and a bounded cache of it.
//!
//! Faulting in fresh pages costs more than most ops do, so freed large buffers are kept for reuse.
//! The cache gives way to its cap, to age, to a failed allocation and to `empty_cache`.

use super::fork::{PerProcess, lock};
use crate::error::Result;
use memmap2::MmapMut;
use std::alloc::{Layout, alloc, alloc_zeroed, dealloc};
use std::ptr::NonNull;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

const ALIGN: usize = 64;
const HUGE_PAGE: usize = 2 << 20;
/// Buffers from this size on are mapped and cached. The system allocator serves smaller ones well.
const LARGE: usize = 1 << 17;
const MAX_CACHED_BLOCKS: usize = 64;
/// A block unused for this long goes at the next allocation or release of a large buffer.
const MAX_AGE: Duration = Duration::from_secs(10);

/// `NDRS_CACHE_BYTES`, or else an eighth of the machine's memory and at most 2 GiB.
pub(super) static CAP: LazyLock<usize> = LazyLock::new(|| {
    let chosen = super::setting("NDRS_CACHE_BYTES").and_then(|bytes| bytes.parse().ok());
    chosen.unwrap_or((super::physical_memory() / 8).min(2 << 30))
});

/// Freed blocks, oldest first.
static CACHE: PerProcess<Mutex<Vec<(Block, Instant)>>> = PerProcess::new();

struct Block {
    map: MmapMut,
    /// Where the aligned part starts, and its size.
    start: usize,
    capacity: usize,
}

impl Block {
    fn map(capacity: usize) -> Option<Block> {
        let slack = if capacity >= HUGE_PAGE { HUGE_PAGE } else { 0 };
        let map = MmapMut::map_anon(capacity.checked_add(slack)?).ok()?;
        let start = map.as_ptr().align_offset(slack.max(ALIGN));
        #[cfg(target_os = "linux")]
        if slack > 0 {
            // Only advice: without huge pages the memory is slower, but as good.
            let _ = map.advise_range(memmap2::Advice::HugePage, start, capacity);
        }
        Some(Block { map, start, capacity })
    }
}

/// Takes out the blocks that the cache may not keep. The caller unmaps them outside the lock.
fn evict(cache: &mut Vec<(Block, Instant)>) -> Vec<(Block, Instant)> {
    let (now, mut bytes) = (Instant::now(), 0);
    let kept = cache.iter().rev().take(MAX_CACHED_BLOCKS).take_while(|(block, freed)| {
        bytes += block.capacity;
        bytes <= *CAP && now.duration_since(*freed) < MAX_AGE
    });
    let stale = cache.len() - kept.count();
    cache.drain(..stale).collect()
}

fn reuse(capacity: usize) -> Option<Block> {
    let mut cache = lock(CACHE.get());
    let fits = |block: &Block| (capacity..=capacity + capacity / 4).contains(&block.capacity);
    // The newest is the likeliest to be in the processor's cache.
    let found = cache.iter().rposition(|(block, _)| fits(block)).map(|at| cache.remove(at).0);
    let _stale = evict(&mut cache);
    drop(cache);
    found
}

pub(crate) fn empty_cache() {
    let _blocks = std::mem::take(&mut *lock(CACHE.get()));
}

pub(crate) fn cached_bytes() -> usize {
    lock(CACHE.get()).iter().map(|(block, _)| block.capacity).sum()
}

enum Source {
    /// The system allocator. It is asked for slack, since its aligned path is several times slower.
    Heap(NonNull<u8>, Layout),
    Pages(Option<Box<Block>>),
}

/// Owned bytes, aligned to 64.
pub(crate) struct Buffer {
    ptr: NonNull<u8>,
    source: Source,
}

// SAFETY: a `Buffer` owns its memory, and only hands out a raw pointer.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Bytes with any contents, which must be written before they are read or shown.
    #[inline]
    pub fn uninit(op: &str, bytes: usize) -> Result<Buffer> {
        (bytes < LARGE)
            .then(|| Buffer::heap(bytes, false))
            .flatten()
            .map_or_else(|| Buffer::new(op, bytes, false), Ok)
    }

    pub fn zeroed(op: &str, bytes: usize) -> Result<Buffer> {
        Buffer::new(op, bytes, true)
    }

    fn new(op: &str, bytes: usize, zeroed: bool) -> Result<Buffer> {
        let attempt = || {
            if bytes < LARGE { Buffer::heap(bytes, zeroed) } else { Buffer::pages(bytes, zeroed) }
        };
        let buffer = attempt().or_else(|| {
            empty_cache();
            attempt()
        });
        buffer.ok_or_else(|| error!(Memory, "{op}: cannot allocate {bytes} bytes"))
    }

    #[inline]
    fn heap(bytes: usize, zeroed: bool) -> Option<Buffer> {
        let layout = Layout::from_size_align(bytes + ALIGN, 1).ok()?;
        // SAFETY: the size is not zero.
        let base =
            NonNull::new(unsafe { if zeroed { alloc_zeroed(layout) } else { alloc(layout) } })?;
        // SAFETY: the offset is less than the slack.
        let ptr = unsafe { base.add(base.addr().get().wrapping_neg() % ALIGN) };
        Some(Buffer { ptr, source: Source::Heap(base, layout) })
    }

    fn pages(bytes: usize, zeroed: bool) -> Option<Buffer> {
        let capacity =
            bytes.checked_next_multiple_of(if bytes >= HUGE_PAGE { HUGE_PAGE } else { 1 << 14 })?;
        // Fresh pages are zero at no cost until touched, which beats clearing a big block.
        let reused = if zeroed && bytes >= HUGE_PAGE { None } else { reuse(capacity) };
        let dirty = reused.is_some();
        let mut block = Box::new(reused.or_else(|| Block::map(capacity))?);
        let data = &mut block.map[block.start..][..bytes];
        if zeroed && dirty {
            data.fill(0);
        }
        Some(Buffer { ptr: NonNull::from(data).cast(), source: Source::Pages(Some(block)) })
    }

    pub fn ptr(&self) -> *mut u8 {
        self.ptr.as_ptr()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        match &mut self.source {
            // SAFETY: `heap` allocated this with this layout.
            Source::Heap(base, layout) => unsafe { dealloc(base.as_ptr(), *layout) },
            Source::Pages(block) => {
                if let Some(block) = block.take().filter(|block| block.capacity <= *CAP) {
                    let mut cache = lock(CACHE.get());
                    cache.push((*block, Instant::now()));
                    let _stale = evict(&mut cache);
                    drop(cache);
                }
            }
        }
    }
}
