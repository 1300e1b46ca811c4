//! A worker's temporary memory.

use crate::runtime::buffer::{Buffer, SANITIZED};

/// Each piece starts on a cache line.
const ALIGN: usize = 64;

/// Uninitialised memory, handed out in aligned pieces that stay valid until this is dropped.
pub(super) struct Scratch {
    /// Only its capacity is used.
    memory: Vec<u8>,
    next: *mut u8,
    /// Under the sanitizer each piece is a buffer of its own, so that an overrun of one is seen.
    separate_pieces: Vec<Buffer>,
}

impl Scratch {
    /// Room for pieces of these sizes.
    pub fn new(sizes: impl Iterator<Item = usize>) -> Scratch {
        let bytes: usize = sizes.map(|size| size.next_multiple_of(ALIGN)).sum();
        let mut memory: Vec<u8> = Vec::with_capacity(if bytes == 0 { 0 } else { bytes + ALIGN });
        let base = memory.as_mut_ptr();
        let next = base.wrapping_add(base.addr().wrapping_neg() % ALIGN);
        Scratch { memory, next, separate_pieces: Vec::new() }
    }

    /// The next piece, whose size must be one of those given to `new`.
    pub fn take(&mut self, size: usize) -> *mut u8 {
        let piece = self.next;
        let end = self.memory.as_ptr().addr() + self.memory.capacity();
        debug_assert!(size == 0 || piece.addr() + size <= end);
        self.next = piece.wrapping_add(size.next_multiple_of(ALIGN));
        if SANITIZED {
            let buffer = Buffer::uninit("scratch", size).expect("scratch is small");
            let piece = buffer.ptr();
            self.separate_pieces.push(buffer);
            return piece;
        }
        piece
    }
}
