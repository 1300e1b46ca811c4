//! What a process shares: the instruction set, threads, the buffer cache and the lock table.

pub(crate) mod buffer;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
pub(crate) mod fork;
pub mod host;
pub(crate) mod locks;
pub(crate) mod pool;
pub(crate) mod range_set;

use crate::error::Result;
pub use ndrs_kernels::Isa;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The most threads that may be asked for.
const MAX_THREADS: usize = 1024;

static AVAILABLE: LazyLock<Vec<Isa>> = LazyLock::new(Isa::available);
/// An index into `AVAILABLE`, or past its end until one is chosen.
static ISA: AtomicUsize = AtomicUsize::new(usize::MAX);
/// 0 until a count is chosen.
static THREADS: AtomicUsize = AtomicUsize::new(0);

fn setting(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .map(|value| value.trim().to_lowercase())
        .filter(|value| !value.is_empty())
}

/// The instruction set in use: the best that the processor has, unless `NDRS_ISA` names another.
#[inline]
pub fn isa() -> Result<Isa> {
    AVAILABLE.get(ISA.load(Relaxed)).map_or_else(first_isa, |&isa| Ok(isa))
}

#[cold]
fn first_isa() -> Result<Isa> {
    // Settled now, so that a fork cannot catch another thread in the middle of it.
    let _ = (cache_size(), LazyLock::force(&buffer::CAP));
    match setting("NDRS_ISA") {
        Some(name) => choose_isa("NDRS_ISA", &name)?,
        None => ISA.store(AVAILABLE.len() - 1, Relaxed),
    }
    isa()
}

/// Uses the named instruction set from now on.
pub fn set_isa(name: &str) -> Result<()> {
    choose_isa("set_isa", name)
}

fn choose_isa(op: &str, name: &str) -> Result<()> {
    let names: Vec<&str> = AVAILABLE.iter().map(|isa| isa.name()).collect();
    let Some(index) = names.iter().position(|&available| available == name) else {
        bail!(Value, "{op}: this processor has {}, not {name:?}", names.join(", "));
    };
    ISA.store(index, Relaxed);
    Ok(())
}

/// The threads that a large op uses: one per available core, unless `NDRS_NUM_THREADS` says.
pub fn num_threads() -> Result<usize> {
    if THREADS.load(Relaxed) == 0 {
        let cores = || std::thread::available_parallelism().map_or(1, |n| n.get().min(MAX_THREADS));
        let count = setting("NDRS_NUM_THREADS").unwrap_or_else(|| cores().to_string());
        choose_threads("NDRS_NUM_THREADS", &count)?;
    }
    Ok(THREADS.load(Relaxed))
}

/// Sets the threads that a large op uses, the caller's included. No result depends on it.
pub fn set_num_threads(count: usize) -> Result<()> {
    choose_threads("set_num_threads", &count.to_string())
}

fn choose_threads(op: &str, count: &str) -> Result<()> {
    let Ok(count @ 1..=MAX_THREADS) = count.parse() else {
        bail!(Value, "{op}: expected a whole number from 1 to {MAX_THREADS}, not {count:?}");
    };
    THREADS.store(count, Relaxed);
    Ok(())
}

/// Returns the memory that is kept for reuse to the system, on every device that has been used.
pub fn empty_cache() -> Result<()> {
    buffer::empty_cache();
    #[cfg(feature = "cuda")]
    cuda::started().try_for_each(cuda::Gpu::empty_cache)?;
    Ok(())
}

/// The bytes of main memory that are kept for reuse.
pub fn cached_bytes() -> usize {
    buffer::cached_bytes()
}

/// The size from which an output will not stay in the processor's cache.
pub(crate) fn cache_size() -> usize {
    static SIZE: LazyLock<usize> = LazyLock::new(|| {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: `sysconf` has no preconditions.
        let last_level = unsafe { libc::sysconf(libc::_SC_LEVEL3_CACHE_SIZE) }.max(0) as usize;
        #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
        let last_level = 16usize << 20;
        // A server's whole cache is reported, but one process gets only a share of it.
        last_level.clamp(4 << 20, 32 << 20)
    });
    *SIZE
}

/// The bytes of main memory, or 16 GiB where the system does not say.
pub(crate) fn physical_memory() -> usize {
    #[cfg(unix)]
    // SAFETY: `sysconf` has no preconditions.
    return unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE) }
        as usize;
    #[cfg(not(unix))]
    return 16 << 30;
}
