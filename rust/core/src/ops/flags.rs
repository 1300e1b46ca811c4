//! Counted parts of a mask, which threads can share because each knows where its results start.

use ndrs_kernels::nonzero;
use smallvec::SmallVec;
use std::ops::Range;

/// Threads share flags in parts of this many.
const PART_LEN: usize = 1 << 17;
/// Testing a flag costs about as much as moving this many bytes.
pub(super) const WORK_PER_FLAG: usize = 4;

/// Some neighbouring flags.
pub(super) struct Part {
    /// Where they are among all the flags.
    pub flags: Range<usize>,
    /// Where those that are set are among all that are set.
    pub ranks: Range<usize>,
}

pub(super) struct CountedFlags {
    pub parts: SmallVec<[Part; 1]>,
    /// How many are set in all.
    pub count: usize,
}

impl CountedFlags {
    #[inline]
    pub fn new(flags: &[u8]) -> CountedFlags {
        let mut parts = SmallVec::new();
        let mut count = 0;
        for start in (0..flags.len()).step_by(PART_LEN) {
            let own = start..flags.len().min(start + PART_LEN);
            let first_rank = count;
            count += nonzero::count(&flags[own.clone()]);
            parts.push(Part { flags: own, ranks: first_rank..count });
        }
        CountedFlags { parts, count }
    }
}

/// The bytes of some elements.
pub(super) fn bytes_of(elements: &Range<usize>, itemsize: usize) -> Range<usize> {
    elements.start * itemsize..elements.end * itemsize
}
