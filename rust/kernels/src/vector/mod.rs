//! Float32 vectors, for the kernels that the compiler cannot vectorise well by itself.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod interface;
mod lanes;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86_lanes;

pub(crate) use interface::{Shuffle, Vector};
pub use lanes::LaneType;
pub(crate) use lanes::{Comparison, LaneOp};

use crate::isa::{Body, Isa, Level};

/// Code to compile once per instruction set, under the rules of [`Body`].
pub(crate) trait VectorBody<A> {
    /// `HALF` is half the number of vector registers.
    unsafe fn run<V: Vector, const HALF: usize>(args: A);
}

struct With<B, V, const HALF: usize>(B, V);

impl<A, B: VectorBody<A>, V: Vector, const HALF: usize> Body<A> for With<B, V, HALF> {
    #[inline(always)]
    unsafe fn run<const FMA: bool>(args: A) {
        // SAFETY: the caller upholds `B`'s contract.
        unsafe { B::run::<V, HALF>(args) }
    }
}

/// As [`VectorBody`], for code that needs byte shuffles.
pub(crate) trait ShuffleBody<A> {
    unsafe fn run<V: Shuffle>(args: A);
}

struct WithShuffles<B, V>(B, V);

impl<A, B: ShuffleBody<A>, V: Shuffle> Body<A> for WithShuffles<B, V> {
    #[inline(always)]
    unsafe fn run<const FMA: bool>(args: A) {
        // SAFETY: the caller upholds `B`'s contract.
        unsafe { B::run::<V>(args) }
    }
}

impl Isa {
    /// `B`, compiled for this instruction set and its vectors, unless it is the baseline.
    pub(crate) fn vectorise_shuffles<A, B: ShuffleBody<A>>(self) -> Option<unsafe fn(A)> {
        match self.0 {
            Level::Baseline => None,
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => Some(crate::isa::avx2::<A, WithShuffles<B, avx2::F32x8>>),
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => Some(crate::isa::avx512::<A, WithShuffles<B, avx512::F32x16>>),
            #[cfg(target_arch = "aarch64")]
            Level::Neon => Some(WithShuffles::<B, neon::F32x4>::run::<true>),
        }
    }

    /// `B`, compiled for this instruction set and its vectors.
    #[inline]
    pub(crate) fn vectorise<A, B: VectorBody<A>>(self) -> unsafe fn(A) {
        match self.0 {
            Level::Baseline => With::<B, portable::F32x4, 8>::run::<false>,
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => crate::isa::avx2::<A, With<B, avx2::F32x8, 8>>,
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => crate::isa::avx512::<A, With<B, avx512::F32x16, 16>>,
            #[cfg(target_arch = "aarch64")]
            Level::Neon => With::<B, neon::F32x4, 16>::run::<true>,
        }
    }
}

/// Asks for the line of any address, valid or not: into the first cache if `NEAR`, or else the second.
#[inline(always)]
pub(crate) fn prefetch<const NEAR: bool>(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has this instruction, which never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        if NEAR {
            _mm_prefetch::<_MM_HINT_T0>(address.cast())
        } else {
            _mm_prefetch::<_MM_HINT_T1>(address.cast())
        }
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: every AArch64 processor has this instruction, which never faults.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}
