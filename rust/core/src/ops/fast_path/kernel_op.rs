//! An elementwise op that is one kernel call.

use crate::dtype::DType;
use crate::ops::operand::Arg;
use crate::runtime::locks::Claim;

/// The most operands that a kernel has.
pub(super) const MAX_ARGS: usize = 3;

/// A claim on nothing, for an operand that is missing or is not in a tensor.
pub(super) const NO_CLAIM: Claim = Claim { range: 0..0, write: false };

#[derive(Clone, Copy)]
pub(in crate::ops) struct KernelOp<'a> {
    pub name: &'a str,
    pub args: &'a [Arg<'a>],
    /// The dtype that the kernel takes for each operand.
    pub from: [DType; MAX_ARGS],
    /// The dtype that it gives.
    pub to: DType,
    /// The dtype that `to` is rounded to, which the caller sees.
    pub result: DType,
    /// The rough cost of one element, where a float32 addition is 1.
    pub cost: usize,
}

impl KernelOp<'_> {
    /// The cost of `len` elements, in bytes moved.
    #[inline(always)]
    pub(super) fn work(&self, len: usize) -> usize {
        let mut per_element = self.to.itemsize() + self.cost;
        for dtype in &self.from[..self.args.len()] {
            per_element += dtype.itemsize();
        }
        len.saturating_mul(per_element)
    }
}
