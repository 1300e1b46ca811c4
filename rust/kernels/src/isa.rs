//! Instruction sets, and compiling one body for each of them.

/// An instruction set that this processor has. Only detection makes one, so code compiled for it is
/// safe to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(pub(crate) Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

impl Isa {
    /// What every processor of the target architecture has.
    pub const BASELINE: Isa = Isa(Level::Baseline);

    /// The sets that this processor has, slowest first.
    pub fn available() -> Vec<Isa> {
        let mut found = vec![Isa::BASELINE];
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2") && has!("fma") && has!("f16c") && has!("popcnt") {
                found.push(Isa(Level::Avx2));
                if has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl") {
                    found.push(Isa(Level::Avx512));
                }
            }
        }
        #[cfg(target_arch = "aarch64")]
        found.push(Isa(Level::Neon));
        found
    }

    /// `baseline`, `avx2`, `avx512` or `neon`.
    pub fn name(self) -> &'static str {
        match self.0 {
            Level::Baseline => "baseline",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => "avx512",
            #[cfg(target_arch = "aarch64")]
            Level::Neon => "neon",
        }
    }

    /// The float32 lanes in one vector.
    pub fn lanes(self) -> usize {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => 8,
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => 16,
            _ => 4,
        }
    }

    /// Whether this is AVX-512.
    #[cfg(target_arch = "x86_64")]
    pub(crate) fn is_avx512(self) -> bool {
        self.0 == Level::Avx512
    }

    /// `B`, compiled for this instruction set.
    pub(crate) fn compile<A, B: Body<A>>(self) -> unsafe fn(A) {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => avx2::<A, B>,
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => avx512::<A, B>,
            _ => B::run::<{ cfg!(target_arch = "aarch64") }>,
        }
    }
}

/// Code to compile once per instruction set. `run` must be `#[inline(always)]`, as must all that
/// it calls, or it is compiled for the baseline alone.
pub(crate) trait Body<A> {
    /// `FMA` says whether `mul_add` is one instruction.
    ///
    /// # Safety
    ///
    /// `args` must meet the contract of the public function or type that hands this body out.
    unsafe fn run<const FMA: bool>(args: A);
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,f16c,popcnt")]
pub(crate) unsafe fn avx2<A, B: Body<A>>(args: A) {
    // SAFETY: this wrapper only enables the features, so it has `B`'s own contract for `args`.
    unsafe { B::run::<true>(args) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,popcnt")]
pub(crate) unsafe fn avx512<A, B: Body<A>>(args: A) {
    // SAFETY: this wrapper only enables the features, so it has `B`'s own contract for `args`.
    unsafe { B::run::<true>(args) }
}
