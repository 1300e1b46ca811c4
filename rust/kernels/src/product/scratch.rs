//! The memory into which a thread decodes parts of the operands.

use super::element::Element;
use crate::plain::cast_mut;
use std::cell::Cell;

/// Room for the panels that are multiplied together, which stay in the second cache.
pub(super) const PANEL_BYTES: usize = 384 << 10;
/// Room for rows of the left operand, or for a few inputs.
pub(super) const ROW_BYTES: usize = 256 << 10;
/// Room for values on their way to being transposed.
const STAGING_BYTES: usize = 128 << 10;

const CACHE_LINE: usize = 64;

thread_local! {
    /// It is kept, since faulting in new pages costs more than a mid-sized product.
    static MEMORY: Cell<Vec<u64>> = const { Cell::new(Vec::new()) };
}

/// Each part starts a cache line, and holds whatever was last put there.
pub(super) struct Scratch<'a, T> {
    pub panels: &'a mut [T],
    pub rows: &'a mut [T],
    pub staging: &'a mut [T],
}

/// Lends this thread's scratch space to `body`.
#[inline]
pub(super) fn with_scratch<T: Element>(body: impl FnOnce(&mut Scratch<T>)) {
    let mut memory = MEMORY.try_with(Cell::take).unwrap_or_default();
    if memory.is_empty() {
        memory = vec![0; (PANEL_BYTES + ROW_BYTES + STAGING_BYTES + CACHE_LINE) / size_of::<u64>()];
    }
    let values: &mut [T] = cast_mut(&mut memory);
    let misalignment = values.as_ptr().addr().wrapping_neg() % CACHE_LINE;
    let aligned = &mut values[misalignment / size_of::<T>()..];
    let (panels, rest) = aligned.split_at_mut(PANEL_BYTES / size_of::<T>());
    let (rows, staging) = rest.split_at_mut(ROW_BYTES / size_of::<T>());
    body(&mut Scratch { panels, rows, staging });
    // A thread that is exiting has nowhere to keep it.
    let _ = MEMORY.try_with(|kept| kept.set(memory));
}
