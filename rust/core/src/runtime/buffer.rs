//! Main memory for tensors: small buffers from the system allocator, and large ones from mappings.

mod block;
mod cache;
mod heap;

pub(super) use cache::MAX_CACHED_BYTES;
pub(crate) use cache::{cached_bytes, empty_cache};

use super::fork::lock;
use super::pool;
use crate::error::Result;
use block::Block;
use heap::Allocation;
use std::alloc::Layout;
use std::ptr::NonNull;
use std::sync::Mutex;

/// Whether this build runs under AddressSanitizer. That sees neither inside a mapping nor into padding,
/// so each buffer is then an allocation of exactly its size, and none is cached.
pub(crate) const SANITIZED: bool = cfg!(ndrs_sanitize);

const ALIGN: usize = 64;
/// Buffers from this size on are mapped and cached. The system allocator serves smaller ones well.
const LARGE: usize = 1 << 17;
/// Zeros up to this size are a cached block, cleared, which is far quicker than faulting in pages.
/// Larger ones are fresh pages, which cost nothing until they are touched.
const MAX_CLEARED: usize = 32 << 20;
/// Threads share the clearing of a block in pieces of this size.
const CLEARED_PIECE: usize = 1 << 17;

/// What a new buffer holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Contents {
    Any,
    Zeros,
}

/// Where a buffer's memory came from.
enum Source {
    /// The system allocator.
    Heap(Allocation),
    /// A mapping.
    Pages(Box<Block>),
}

/// Owned bytes, aligned to 64.
pub(crate) struct Buffer {
    ptr: NonNull<u8>,
    /// It is `None` only while the buffer is being dropped.
    source: Option<Source>,
}

// SAFETY: a `Buffer` owns its memory, which any thread may free.
unsafe impl Send for Buffer {}
// SAFETY: a shared `Buffer` only hands out a raw pointer, and never reads or writes through it.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Bytes with any contents, which must be written before they are read or shown.
    #[inline]
    pub fn uninit(op: &str, bytes: usize) -> Result<Buffer> {
        match Buffer::small(bytes) {
            Some(buffer) => Ok(buffer),
            None => Buffer::new(op, bytes, Contents::Any),
        }
    }

    /// As [`uninit`](Self::uninit), if the system allocator serves this size and has the memory.
    #[inline(always)]
    pub fn small(bytes: usize) -> Option<Buffer> {
        if bytes < LARGE { Buffer::heap(bytes, Contents::Any) } else { None }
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

    #[inline(always)]
    fn heap(bytes: usize, contents: Contents) -> Option<Buffer> {
        let layout = if SANITIZED {
            Layout::from_size_align(bytes.max(1), ALIGN).ok()?
        } else {
            // The allocator's aligned path is several times slower, so ask for more and align here.
            Layout::from_size_align(bytes + ALIGN, 1).ok()?
        };
        let allocation = match contents {
            Contents::Any => Allocation::uninit(layout)?,
            Contents::Zeros => Allocation::zeroed(layout)?,
        };
        let base = allocation.base;
        let padding = base.addr().get().wrapping_neg() % ALIGN;
        debug_assert!(padding + bytes <= layout.size());
        // SAFETY: the layout has room for the padding as well as the bytes.
        let ptr = unsafe { base.add(padding) };
        Some(Buffer { ptr, source: Some(Source::Heap(allocation)) })
    }

    fn pages(bytes: usize, contents: Contents) -> Option<Buffer> {
        let capacity = block::capacity_for(bytes)?;
        // A cached block that is too large to clear is unmapped, or else each call would add one.
        let reused = cache::take(capacity);
        let reused = reused.filter(|_| contents == Contents::Any || bytes <= MAX_CLEARED);
        let is_dirty = reused.is_some();
        let mut block = Box::new(reused.or_else(|| Block::map(capacity))?);
        let data = &mut block.bytes_mut()[..bytes];
        if is_dirty && contents == Contents::Zeros {
            clear(data);
        }
        Some(Buffer { ptr: NonNull::from(data).cast(), source: Some(Source::Pages(block)) })
    }

    #[inline]
    pub fn ptr(&self) -> *mut u8 {
        self.ptr.as_ptr()
    }
}

fn clear(bytes: &mut [u8]) {
    let size = bytes.len();
    let pieces: Vec<Mutex<&mut [u8]>> = bytes.chunks_mut(CLEARED_PIECE).map(Mutex::new).collect();
    pool::for_each(pool::threads_for(pieces.len(), size), pieces.len(), &|range| {
        for piece in &pieces[range] {
            lock(piece).fill(0);
        }
    });
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        match self.source.take() {
            Some(Source::Heap(allocation)) if !SANITIZED => allocation.recycle(),
            Some(Source::Pages(block)) => cache::put(*block),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests;
