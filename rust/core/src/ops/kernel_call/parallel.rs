//! Shares a kernel's operands among threads. Each share is moved to one thread, so none can race.

use crate::error::Result;
use crate::runtime::fork::lock;
use crate::runtime::{Isa, pool};
use ndrs_kernels::{Output, Plain, Tiles, Tiling};
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// What a kernel returns: `()`, or a `Result<()>` if it can fail.
pub(crate) trait Outcome {
    fn into_result(self) -> Result<()>;
}

impl Outcome for () {
    #[inline(always)]
    fn into_result(self) -> Result<()> {
        Ok(())
    }
}

impl Outcome for Result<()> {
    #[inline(always)]
    fn into_result(self) -> Result<()> {
        self
    }
}

/// The processor, as one kernel call may use it.
pub(crate) struct Cpu {
    pub isa: Isa,
    /// The cost of the call, in bytes moved.
    work: usize,
    /// The most threads that it has used at once.
    threads: AtomicUsize,
}

impl Cpu {
    #[inline(always)]
    pub(super) fn new(isa: Isa, work: usize) -> Cpu {
        Cpu { isa, work, threads: AtomicUsize::new(1) }
    }

    pub(super) fn threads(&self) -> usize {
        self.threads.load(Relaxed)
    }

    /// The same processor, for a stage of the kernel that has a cost of its own.
    pub fn with_work(&self, work: usize) -> Cpu {
        Cpu::new(self.isa, work)
    }

    /// The threads that the work repays, if it comes in this many independent pieces.
    #[inline]
    pub fn threads_for(&self, pieces: usize) -> usize {
        if pool::is_small(self.work) { 1 } else { pool::threads_for(pieces, self.work) }
    }

    /// Cuts `operands` into `rows` equal rows, and calls `kernel` on shares of consecutive rows. To learn
    /// which rows a share has, include `0..rows` among the operands.
    #[inline]
    pub fn par_rows<S: Split, R: Outcome>(
        &self,
        rows: usize,
        operands: S,
        kernel: impl Fn(S) -> R + Sync,
    ) -> Result<()> {
        match self.threads_for(rows) {
            1 => kernel(operands).into_result(),
            threads => {
                let shares = cut(operands, rows, pool::task_count(threads, rows));
                self.par_each(shares, kernel)
            }
        }
    }

    /// Cuts `out` into tiles, and calls `kernel` on shares of consecutive tiles.
    #[inline]
    pub fn par_tiles<'k, T: Plain, R: Outcome>(
        &self,
        tiling: Tiling,
        out: Output<'k, T>,
        kernel: impl Fn(Tiles<'k, T>) -> R + Sync,
    ) -> Result<()> {
        let tiles = Tiles::new(out, tiling);
        self.par_rows(tiles.remaining(), tiles, kernel)
    }

    /// Calls `kernel` on each of a few parts, which may differ in size. If some fail, it gives one error.
    pub fn par_each<P: Send, R: Outcome>(
        &self,
        parts: impl IntoIterator<Item = P, IntoIter: ExactSizeIterator>,
        kernel: impl Fn(P) -> R + Sync,
    ) -> Result<()> {
        let mut parts = parts.into_iter();
        let threads = self.threads_for(parts.len());
        if threads == 1 {
            return parts.try_for_each(|part| kernel(part).into_result());
        }
        self.threads.fetch_max(threads, Relaxed);
        let parts: Vec<_> = parts.map(|part| Mutex::new(Some(part))).collect();
        let failure = Mutex::new(None);
        pool::for_each(threads, parts.len(), &|numbers| {
            for slot in &parts[numbers] {
                let part = lock(slot).take().expect("the pool runs each part once");
                if let Err(error) = kernel(part).into_result() {
                    lock(&failure).get_or_insert(error);
                }
            }
        });
        lock(&failure).take().map_or(Ok(()), Err)
    }
}

/// Cuts `rows` rows into `count` shares that differ by at most a row.
fn cut<S: Split>(mut operands: S, mut rows: usize, count: usize) -> Vec<S> {
    let mut shares = Vec::with_capacity(count);
    for shares_left in (1..=count).rev() {
        let taken = rows / shares_left;
        shares.push(operands.split_off_rows(taken, rows));
        rows -= taken;
    }
    shares
}

/// An operand that is made of equal rows, or a tuple of operands that have the same number of rows.
pub(crate) trait Split: Send + Sized {
    /// Cuts off the first `taken` of its `rows` rows.
    fn split_off_rows(&mut self, taken: usize, rows: usize) -> Self;
}

/// The length of the first `taken` of the `rows` rows in `len` items.
fn front_len(len: usize, taken: usize, rows: usize) -> usize {
    assert!(len.is_multiple_of(rows), "{len} items do not make {rows} equal rows");
    len / rows * taken
}

impl<T: Sync> Split for &[T] {
    fn split_off_rows(&mut self, taken: usize, rows: usize) -> Self {
        let (front, back) = self.split_at(front_len(self.len(), taken, rows));
        *self = back;
        front
    }
}

impl<T: Send> Split for &mut [T] {
    fn split_off_rows(&mut self, taken: usize, rows: usize) -> Self {
        let len = front_len(self.len(), taken, rows);
        let (front, back) = std::mem::take(self).split_at_mut(len);
        *self = back;
        front
    }
}

impl<T: Plain> Split for Output<'_, T> {
    fn split_off_rows(&mut self, taken: usize, rows: usize) -> Self {
        self.split_off_front(front_len(self.remaining(), taken, rows))
    }
}

impl<T: Plain> Split for Tiles<'_, T> {
    fn split_off_rows(&mut self, taken: usize, rows: usize) -> Self {
        self.split_off_front(front_len(self.remaining(), taken, rows))
    }
}

impl Split for Range<usize> {
    fn split_off_rows(&mut self, taken: usize, rows: usize) -> Self {
        let first = self.start;
        self.start += front_len(self.len(), taken, rows);
        first..self.start
    }
}

macro_rules! tuples {
    ($(($($S:ident $index:tt),+))+) => {$(
        impl<$($S: Split),+> Split for ($($S,)+) {
            fn split_off_rows(&mut self, taken: usize, rows: usize) -> Self {
                ($(self.$index.split_off_rows(taken, rows),)+)
            }
        }
    )+};
}
tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));
