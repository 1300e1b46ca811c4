//! Running safe code that is compiled once for each instruction set.

use crate::isa::{Body, Isa};

/// The arguments of a kernel that is safe to call with any of them.
///
/// `run` must be `#[inline(always)]`, as must the functions and large closures that it calls. What is
/// not inlined is compiled for the baseline alone.
pub(crate) trait SafeKernel {
    /// `FMA` says whether `mul_add` is one instruction.
    fn run<const FMA: bool>(self);
}

struct Safely;

impl<K: SafeKernel> Body<K> for Safely {
    #[inline(always)]
    unsafe fn run<const FMA: bool>(kernel: K) {
        kernel.run::<FMA>()
    }
}

impl Isa {
    /// Runs the form of a kernel that is compiled for this instruction set.
    #[inline]
    pub(crate) fn run<K: SafeKernel>(self, kernel: K) {
        // SAFETY: the kernel is safe code, and holding an `Isa` proves that the processor has it.
        unsafe { self.compile::<K, Safely>()(kernel) }
    }
}
