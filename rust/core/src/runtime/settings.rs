//! The instruction set and the number of threads, which a caller or the environment may choose.

use super::buffer;
use super::system::{cache_size, env_setting};
use crate::error::Result;
use ndrs_kernels::Isa;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The most threads that may be asked for.
const MAX_THREADS: usize = 1024;

/// The instruction sets that this processor has, best last.
static AVAILABLE: LazyLock<Vec<Isa>> = LazyLock::new(Isa::available);
/// An index into `AVAILABLE`, or past its end until one is chosen.
static ISA: AtomicUsize = AtomicUsize::new(usize::MAX);
/// The number of threads, or 0 until one is chosen.
static THREADS: AtomicUsize = AtomicUsize::new(0);

/// The instruction set in use: the best that the processor has, unless `NDRS_ISA` names another.
#[inline]
pub fn isa() -> Result<Isa> {
    match AVAILABLE.get(ISA.load(Relaxed)) {
        Some(&isa) => Ok(isa),
        None => choose_default_isa(),
    }
}

#[cold]
fn choose_default_isa() -> Result<Isa> {
    // Initialise the other lazy statics before the first op starts threads. A fork while another
    // thread is initialising one would leave it locked in the child.
    cache_size();
    LazyLock::force(&buffer::MAX_CACHED_BYTES);
    match env_setting("NDRS_ISA") {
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

/// The threads that a large op uses: one per available core, unless `NDRS_NUM_THREADS` is set.
pub fn num_threads() -> Result<usize> {
    if THREADS.load(Relaxed) == 0 {
        let cores = || std::thread::available_parallelism().map_or(1, |n| n.get().min(MAX_THREADS));
        let count = env_setting("NDRS_NUM_THREADS").unwrap_or_else(|| cores().to_string());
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
