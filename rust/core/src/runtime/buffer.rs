//! Main memory for tensors, and a bounded cache of it.
//!
//! Faulting in fresh pages costs more than most ops do, so freed large buffers are kept for reuse.
//! A block leaves the cache when the cache is full, when the block grows old, when an allocation
//! fails, or on `empty_cache`.

mod block;

use super::fork::{PerProcess, lock};
use super::system::{env_setting, physical_memory};
use crate::error::Result;
use block::{Block, HUGE_PAGE};
use std::alloc::{Layout, alloc, alloc_zeroed, dealloc};
use std::ptr::NonNull;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

/// Whether this build runs under AddressSanitizer. That sees neither inside a mapping nor into padding,
/// so each buffer is then an allocation of exactly its size, and none is cached.
pub(crate) const SANITIZED: bool = cfg!(ndrs_sanitize);

const ALIGN: usize = 64;
/// Buffers from this size on are mapped and cached. The system allocator serves smaller ones well.
const LARGE: usize = 1 << 17;
const MAX_CACHED_BLOCKS: usize = 64;
/// A block unused for this long is unmapped at the next allocation or release of a large buffer.
const MAX_AGE: Duration = Duration::from_secs(10);

/// `NDRS_CACHE_BYTES`, or else an eighth of the machine's memory and at most 2 GiB.
pub(super) static MAX_CACHED_BYTES: LazyLock<usize> = LazyLock::new(|| {
    let chosen = env_setting("NDRS_CACHE_BYTES").and_then(|bytes| bytes.parse().ok());
    chosen.unwrap_or((physical_memory() / 8).min(2 << 30))
});

static CACHE: PerProcess<Mutex<Cache>> = PerProcess::new();

struct FreeBlock {
    block: Block,
    freed_at: Instant,
}

/// Blocks that are kept for reuse.
#[derive(Default)]
struct Cache {
    oldest_first: Vec<FreeBlock>,
}

impl Cache {
    fn insert(&mut self, block: Block, now: Instant) {
        self.oldest_first.push(FreeBlock { block, freed_at: now });
    }

    /// Removes a block that holds `capacity` bytes and is at most a quarter larger.
    fn take(&mut self, capacity: usize) -> Option<Block> {
        let fitting = capacity..=capacity + capacity / 4;
        // The newest is the likeliest to be in the processor's cache.
        let newest =
            self.oldest_first.iter().rposition(|free| fitting.contains(&free.block.capacity))?;
        Some(self.oldest_first.remove(newest).block)
    }

    /// Removes the oldest blocks until the limits on count, bytes and age all hold. They are returned
    /// so that the caller can unmap them after it unlocks the cache.
    fn evict(&mut self, max_bytes: usize, now: Instant) -> Vec<FreeBlock> {
        let mut bytes = 0;
        let mut kept = 0;
        for free in self.oldest_first.iter().rev().take(MAX_CACHED_BLOCKS) {
            bytes += free.block.capacity;
            if bytes > max_bytes || now.duration_since(free.freed_at) >= MAX_AGE {
                break;
            }
            kept += 1;
        }
        let evicted = self.oldest_first.len() - kept;
        self.oldest_first.drain(..evicted).collect()
    }

    fn bytes(&self) -> usize {
        self.oldest_first.iter().map(|free| free.block.capacity).sum()
    }
}

fn take_from_cache(capacity: usize) -> Option<Block> {
    let mut cache = lock(CACHE.get());
    let found = cache.take(capacity);
    let evicted = cache.evict(*MAX_CACHED_BYTES, Instant::now());
    drop(cache);
    drop(evicted);
    found
}

fn return_to_cache(block: Block) {
    if block.capacity > *MAX_CACHED_BYTES {
        return;
    }
    let mut cache = lock(CACHE.get());
    let now = Instant::now();
    cache.insert(block, now);
    let evicted = cache.evict(*MAX_CACHED_BYTES, now);
    drop(cache);
    drop(evicted);
}

pub(crate) fn empty_cache() {
    // The blocks are unmapped after the cache is unlocked.
    let emptied = std::mem::take(&mut *lock(CACHE.get()));
    drop(emptied);
}

pub(crate) fn cached_bytes() -> usize {
    lock(CACHE.get()).bytes()
}

/// What a new buffer holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Contents {
    Any,
    Zeros,
}

/// Where a buffer's memory came from.
enum Source {
    /// The system allocator.
    Heap { base: NonNull<u8>, layout: Layout },
    /// A mapping, which is `None` only while the buffer is being dropped.
    Pages(Option<Box<Block>>),
}

/// Owned bytes, aligned to 64.
pub(crate) struct Buffer {
    ptr: NonNull<u8>,
    source: Source,
}

// SAFETY: a `Buffer` owns its memory, which any thread may free.
unsafe impl Send for Buffer {}
// SAFETY: a shared `Buffer` only hands out a raw pointer, and never reads or writes through it.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Bytes with any contents, which must be written before they are read or shown.
    #[inline]
    pub fn uninit(op: &str, bytes: usize) -> Result<Buffer> {
        if bytes < LARGE
            && let Some(buffer) = Buffer::heap(bytes, Contents::Any)
        {
            return Ok(buffer);
        }
        Buffer::new(op, bytes, Contents::Any)
    }

    pub fn zeroed(op: &str, bytes: usize) -> Result<Buffer> {
        Buffer::new(op, bytes, Contents::Zeros)
    }

    fn new(op: &str, bytes: usize, contents: Contents) -> Result<Buffer> {
        let allocate = if bytes < LARGE || SANITIZED { Buffer::heap } else { Buffer::pages };
        if let Some(buffer) = allocate(bytes, contents) {
            return Ok(buffer);
        }
        empty_cache();
        allocate(bytes, contents)
            .ok_or_else(|| error!(Memory, "{op}: cannot allocate {bytes} bytes"))
    }

    #[inline]
    fn heap(bytes: usize, contents: Contents) -> Option<Buffer> {
        let layout = if SANITIZED {
            Layout::from_size_align(bytes.max(1), ALIGN).ok()?
        } else {
            // The allocator's aligned path is several times slower, so ask for more and align here.
            Layout::from_size_align(bytes + ALIGN, 1).ok()?
        };
        // SAFETY: the layout's size is not zero.
        let base = NonNull::new(unsafe {
            match contents {
                Contents::Any => alloc(layout),
                Contents::Zeros => alloc_zeroed(layout),
            }
        })?;
        let padding = base.addr().get().wrapping_neg() % ALIGN;
        debug_assert!(padding + bytes <= layout.size());
        // SAFETY: the layout has room for the padding as well as the bytes.
        let ptr = unsafe { base.add(padding) };
        Some(Buffer { ptr, source: Source::Heap { base, layout } })
    }

    fn pages(bytes: usize, contents: Contents) -> Option<Buffer> {
        let capacity = block::capacity_for(bytes)?;
        // Fresh pages are zero at no cost until touched, which beats clearing a big block.
        let wants_fresh_pages = bytes >= HUGE_PAGE && contents == Contents::Zeros;
        let reused = if wants_fresh_pages { None } else { take_from_cache(capacity) };
        let is_dirty = reused.is_some();
        let mut block = Box::new(reused.or_else(|| Block::map(capacity))?);
        let data = &mut block.bytes_mut()[..bytes];
        if is_dirty && contents == Contents::Zeros {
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
            // SAFETY: `Buffer::heap` allocated `base` with `layout`, and only this frees it.
            Source::Heap { base, layout } => unsafe { dealloc(base.as_ptr(), *layout) },
            Source::Pages(block) => {
                if let Some(block) = block.take() {
                    return_to_cache(*block);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests;
