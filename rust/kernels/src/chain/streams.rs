//! Prefetches the operands of a chain that lie in main memory.
//!
//! The machine reads a whole block of one operand before it turns to the next, so left to itself it
//! waits for one operand at a time. Asking for a line of each in turn keeps them all in flight, as a
//! plain loop does. The order matters: a block of prefetches for each operand gains nothing.

use crate::vector::prefetch;

const CACHE_LINE: usize = 64;
/// How many bytes past the current block are prefetched.
pub const PREFETCH_DISTANCE: usize = 4 << 10;
/// With more operands than this, those that come last are left to the processor.
const MAX_STREAMS: usize = 4;

/// The slots that a chain prefetches. Each holds elements as wide as the chain's lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Streams {
    slots: [u32; MAX_STREAMS],
    len: u8,
}

impl Streams {
    /// Adds a slot, if there is room.
    pub fn push(&mut self, slot: u32) {
        if let Some(free) = self.slots.get_mut(usize::from(self.len)) {
            *free = slot;
            self.len += 1;
        }
    }

    /// The slots, in the order in which they were added.
    pub fn slots(&self) -> &[u32] {
        &self.slots[..usize::from(self.len)]
    }
}

/// Where the prefetches for the first block of a run go.
#[derive(Clone, Copy)]
pub(super) struct Prefetcher {
    starts: [*const u8; MAX_STREAMS],
    len: usize,
}

impl Prefetcher {
    #[inline(always)]
    pub fn new(streams: &[u32], slots: &[*mut u8]) -> Prefetcher {
        let mut starts = [std::ptr::null(); MAX_STREAMS];
        for (start, &slot) in starts.iter_mut().zip(streams) {
            *start = slots[slot as usize].cast_const().wrapping_add(PREFETCH_DISTANCE);
        }
        Prefetcher { starts, len: streams.len() }
    }

    /// Prefetches ahead of the block of `bytes` that starts `offset` bytes into each stream.
    #[inline(always)]
    pub fn fetch(&self, offset: usize, bytes: usize) {
        match self.len {
            0 => {}
            1 => self.fetch_first::<1>(offset, bytes),
            2 => self.fetch_first::<2>(offset, bytes),
            3 => self.fetch_first::<3>(offset, bytes),
            _ => self.fetch_first::<MAX_STREAMS>(offset, bytes),
        }
    }

    #[inline(always)]
    fn fetch_first<const COUNT: usize>(&self, offset: usize, bytes: usize) {
        for line in 0..bytes / CACHE_LINE {
            for start in &self.starts[..COUNT] {
                prefetch::<true>(start.wrapping_add(offset + line * CACHE_LINE));
            }
        }
    }
}
