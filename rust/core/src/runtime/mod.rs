//! What a process shares: the instruction set, threads, the buffer cache and the lock table.

pub(crate) mod buffer;
#[cfg(target_os = "linux")]
mod cgroup;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
pub(crate) mod fork;
pub mod host;
pub(crate) mod locks;
pub(crate) mod pool;
pub(crate) mod range_set;
mod settings;
mod system;

pub use ndrs_kernels::Isa;
pub use settings::{isa, num_threads, set_isa, set_num_threads};
pub(crate) use system::cache_size;
#[cfg(feature = "files")]
pub(crate) use system::physical_memory;

use crate::error::Result;

/// Returns the memory that is kept for reuse to the system, on every device that has been used.
pub fn empty_cache() -> Result<()> {
    buffer::empty_cache();
    #[cfg(feature = "cuda")]
    for gpu in cuda::started() {
        gpu.empty_cache(cuda::Freeing::All)?;
    }
    Ok(())
}

/// The bytes of main memory that are kept for reuse.
pub fn cached_bytes() -> usize {
    buffer::cached_bytes()
}
