//! The steps that a program is lowered to.

use crate::dtype::Item;
use ndrs_kernels::{Kernel, chain};
use smallvec::SmallVec;
use std::ops::Range;

/// An index into a worker's pointers: the loop's operands, and then the [`Temp`]s.
pub(super) type Slot = usize;

/// A buffer that each worker has for itself.
pub(super) enum Temp {
    /// One element, with its initial contents.
    Scalar(Item),
    /// A run of elements that are this many bytes wide.
    Run(usize),
    /// One block of the register machine.
    Block,
}

/// One call that a worker makes.
pub(super) enum Step {
    /// A slice kernel, over the whole run, or over one element if `once`.
    Kernel { kernel: Kernel, out: Slot, args: [Slot; 3], once: bool },
    /// Repeats the one element at `from`, which is `width` bytes wide, along the run at `out`.
    Fill { out: Slot, from: Slot, width: usize },
    /// Runs these instructions of [`Steps::chain`] on the register machine.
    Chain { lane: chain::LaneType, instrs: Range<usize>, streams: chain::Streams },
}

/// How an output lies in memory, which decides how it may be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sink {
    /// Each run is dense, and can be computed in place.
    Dense,
    /// Dense, and too large for the cache, so streaming stores write it.
    Stream,
    /// Dense, and also an input, so it may only be written after the last read.
    Aliased,
    /// Not dense. It is computed into a dense buffer, and scattered from there a tile at a time.
    Strided,
}

/// A lowered program.
#[derive(Default)]
pub(super) struct Steps {
    pub temps: SmallVec<[Temp; 4]>,
    /// The steps that depend only on constants, which each worker runs once.
    pub setup: SmallVec<[Step; 1]>,
    /// The steps for every run.
    pub each_run: SmallVec<[Step; 2]>,
    /// The instructions of every [`Step::Chain`].
    pub chain: SmallVec<[chain::Instr; 8]>,
    /// For each store, the slot to copy it from after a run, unless the steps write it themselves.
    pub copies: SmallVec<[Option<Slot>; 2]>,
    /// Where the value to reduce is after a run.
    pub reduced: Option<Slot>,
}
