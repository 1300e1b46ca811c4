//! Writing to uninitialised memory from safe code, with proof that all of it was written.
//!
//! Whoever allocates the memory lends it as an [`Output`], and keeps a [`Tally`]. The output may be
//! cut into pieces and sent to other threads. Each piece adds the bytes that were written through it
//! to the tally. Pieces never overlap and count no byte twice, so the tally reaches the size of the
//! memory only if every byte was written.

use crate::plain::{Plain, count_of};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The bytes written through some outputs that have since been dropped.
#[derive(Debug, Default)]
pub struct Tally(AtomicUsize);

impl Tally {
    /// The count. Taking the tally by value proves that no output is still in use.
    #[inline]
    pub fn into_bytes(self) -> usize {
        self.0.into_inner()
    }

    #[inline(always)]
    pub(crate) fn add(&self, bytes: usize) {
        if bytes > 0 {
            self.0.fetch_add(bytes, Relaxed);
        }
    }
}

/// Uninitialised elements that are written from front to back, as a `Vec` of fixed capacity is.
///
/// Every method that writes panics if there is too little room.
pub struct Output<'a, T> {
    slots: &'a mut [MaybeUninit<T>],
    /// This many slots at the front are initialised.
    filled: usize,
    tally: &'a Tally,
}

impl<T> Drop for Output<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.tally.add(self.filled * size_of::<T>());
    }
}

impl<'a, T: Plain> Output<'a, T> {
    /// Lends `slots` to be written.
    #[inline]
    pub fn new(slots: &'a mut [MaybeUninit<T>], tally: &'a Tally) -> Self {
        Output { slots, filled: 0, tally }
    }

    /// The number of elements that are still to be written.
    #[inline(always)]
    pub fn remaining(&self) -> usize {
        self.slots.len() - self.filled
    }

    /// The elements written so far, for a kernel that makes a second pass over them.
    #[inline(always)]
    pub fn written(&mut self) -> &mut [T] {
        // SAFETY: the first `filled` slots exist and are initialised.
        unsafe { std::slice::from_raw_parts_mut(self.slots.as_mut_ptr().cast(), self.filled) }
    }

    /// Writes one element.
    #[inline(always)]
    pub fn push(&mut self, value: T) {
        self.slots[self.filled].write(value);
        self.filled += 1;
    }

    /// Writes `value(0)`, `value(1)`, … as the next `len` elements, and returns those.
    #[inline(always)]
    pub fn write_with(&mut self, len: usize, value: impl FnMut(usize) -> T) -> &mut [T] {
        let written = initialise(&mut self.slots[self.filled..][..len], value);
        self.filled += len;
        written
    }

    /// Writes a copy of `values`.
    #[inline(always)]
    pub fn write_slice(&mut self, values: &[T]) {
        let slots = &mut self.slots[self.filled..][..values.len()];
        // SAFETY: there is a slot for each value, and a unique borrow cannot overlap a shared one.
        unsafe { values.as_ptr().copy_to_nonoverlapping(slots.as_mut_ptr().cast(), values.len()) };
        self.filled += values.len();
    }

    /// Writes `value(i)` for each `flags[i]` that is not 0, until the flags or the room run out.
    #[inline(always)]
    pub fn write_flagged(&mut self, flags: &[u8], mut value: impl FnMut(usize) -> T) {
        let slots = &mut *self.slots;
        let mut filled = self.filled;
        #[allow(clippy::needless_range_loop)]
        // A range lets the compiler drop `value`'s bounds checks.
        for index in 0..flags.len() {
            let Some(slot) = slots.get_mut(filled) else { break };
            // Writing before knowing whether to keep it avoids a branch that cannot be predicted.
            slot.write(value(index));
            filled += usize::from(flags[index] != 0);
        }
        self.filled = filled;
    }

    /// Writes `value` to every element that remains.
    #[inline(always)]
    pub fn fill_remaining(&mut self, value: T) {
        self.write_with(self.remaining(), |_| value);
    }

    /// The slots that remain, for a kernel that writes through a pointer.
    #[inline(always)]
    pub fn spare(&mut self) -> &mut [MaybeUninit<T>] {
        &mut self.slots[self.filled..]
    }

    /// Counts the first `len` of the [`spare`](Self::spare) slots as written.
    ///
    /// # Safety
    ///
    /// There are that many, and each has been initialised.
    #[inline(always)]
    pub unsafe fn advance(&mut self, len: usize) {
        debug_assert!(len <= self.remaining());
        self.filled += len;
    }

    /// Cuts off the first `len` elements as an output of their own. Nothing may have been written.
    #[inline]
    pub fn split_off_front(&mut self, len: usize) -> Output<'a, T> {
        let (front, back) = self.take_slots().split_at_mut(len);
        self.slots = back;
        Output::new(front, self.tally)
    }

    /// The same memory as elements of another type. Nothing may have been written.
    ///
    /// # Panics
    ///
    /// If it is misaligned for `U`, or is not a whole number of elements.
    #[inline(always)]
    pub fn cast<U: Plain>(self) -> Output<'a, U> {
        let (slots, tally) = self.into_parts();
        if slots.is_empty() {
            return Output::new(&mut [], tally);
        }
        let bytes = size_of_val(slots);
        let start = slots.as_mut_ptr().cast::<MaybeUninit<U>>();
        let len = count_of(start, bytes);
        // SAFETY: these are the same bytes, they are aligned, and any bytes are values of both types.
        Output::new(unsafe { std::slice::from_raw_parts_mut(start, len) }, tally)
    }

    #[inline(always)]
    pub(crate) fn into_parts(mut self) -> (&'a mut [MaybeUninit<T>], &'a Tally) {
        (self.take_slots(), self.tally)
    }

    #[inline(always)]
    fn take_slots(&mut self) -> &'a mut [MaybeUninit<T>] {
        assert!(self.filled == 0, "an output is cut or cast before it is written");
        std::mem::take(&mut self.slots)
    }
}

/// Sets each slot from its index.
#[inline(always)]
#[allow(clippy::needless_range_loop)] // A range lets the compiler drop `value`'s bounds checks.
pub(crate) fn initialise<T>(
    slots: &mut [MaybeUninit<T>],
    mut value: impl FnMut(usize) -> T,
) -> &mut [T] {
    for index in 0..slots.len() {
        slots[index].write(value(index));
    }
    // SAFETY: the loop has written every slot.
    unsafe { std::slice::from_raw_parts_mut(slots.as_mut_ptr().cast(), slots.len()) }
}
