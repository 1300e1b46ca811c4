//! The steps that a program is lowered to.

use crate::dtype::Item;
use ndrs_kernels::{Kernel, chain};
use smallvec::SmallVec;
use std::ops::Range;

/// An index into a worker's pointers: the loop's operands, and then the [`Temp`]s.
pub(super) type Slot = usize;

pub(super) enum Temp {
    /// One element, with its first contents.
    Cell(Item),
    /// A run of elements of a width.
    Run(usize),
}

pub(super) enum Step {
    /// A slice kernel, over one element if `once`.
    Kernel { kernel: Kernel, out: Slot, args: [Slot; 3], once: bool },
    /// Repeats one element along a run.
    Fill { out: Slot, from: Slot, width: usize },
    /// A part of [`Steps::chain`].
    Chain(Range<usize>),
}

/// How a store may be written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sink {
    /// Each run is dense, and can be computed in place.
    Dense,
    /// Dense, and too large for the cache.
    Stream,
    /// Dense, and also an input, so it may only be written after the last read.
    Aliased,
    /// It is computed into a dense buffer, and scattered from there a tile at a time.
    Strided,
}

#[derive(Default)]
pub(super) struct Steps {
    pub temps: SmallVec<[Temp; 4]>,
    /// Run once by each worker.
    pub setup: SmallVec<[Step; 1]>,
    pub each_run: SmallVec<[Step; 2]>,
    pub chain: SmallVec<[chain::Instr; 8]>,
    /// For each store, the slot to copy it from after a run, unless the steps write it themselves.
    pub copies: SmallVec<[Option<Slot>; 2]>,
    /// Where the value to reduce is after a run.
    pub reduced: Option<Slot>,
}
