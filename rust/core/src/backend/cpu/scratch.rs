//! A worker's temporary memory.

/// Uninitialised memory, handed out in aligned pieces.
pub(super) struct Scratch {
    _memory: Vec<u8>,
    next: *mut u8,
}

impl Scratch {
    /// Room for pieces of these sizes.
    pub fn new(sizes: impl Iterator<Item = usize>) -> Scratch {
        let bytes: usize = sizes.map(|size| size.next_multiple_of(64)).sum();
        let mut memory: Vec<u8> = Vec::with_capacity(if bytes == 0 { 0 } else { bytes + 64 });
        let base = memory.as_mut_ptr();
        Scratch { next: base.wrapping_add(base.addr().wrapping_neg() % 64), _memory: memory }
    }

    /// The next piece, whose size must be one of those given to `new`.
    pub fn take(&mut self, size: usize) -> *mut u8 {
        let piece = self.next;
        self.next = piece.wrapping_add(size.next_multiple_of(64));
        piece
    }
}
