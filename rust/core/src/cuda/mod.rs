//! NVIDIA GPUs: streams, events, your own kernels, and access through cudarc.
//!
//! The driver, NVRTC and cuBLAS are loaded when first needed, so building needs no CUDA toolkit.
//! Ops are asynchronous, and run on the calling thread's current stream.

mod elementwise;
mod raw;
mod slice;
mod stream;

pub use crate::runtime::cuda::libraries::add_library_root;
pub use crate::runtime::cuda::memory::CudaBytes;
pub use crate::runtime::cuda::{StreamFinder, watch_for_captures};
pub use crate::runtime::cuda::{current_device, device_count, set_device};
pub use cudarc;
pub use elementwise::ElementwiseKernel;
pub use raw::{KernelArg, LaunchConfig, RawKernel};
pub use slice::{GpuSlice, GpuSliceMut};
pub use stream::{Event, Stream};

use crate::backend::cuda::nvrtc::Nvrtc;
use crate::error::Result;
use crate::graph;
use crate::runtime::cuda::{Freeing, Gpu, driver};
use cudarc::driver::sys::{CUpointer_attribute, cuPointerGetAttribute};

/// Whether ops can run on a GPU; if not, the error says what is missing.
pub fn check_available() -> Result<()> {
    let Some(&newest_arch) = driver()?.archs.iter().max() else {
        bail!(Device, "cuda: the NVIDIA driver found no GPU");
    };
    Nvrtc::get()?.nearest_arch(newest_arch)?;
    Ok(())
}

/// The name of a device.
pub fn device_name(ordinal: u32) -> Result<String> {
    Ok(Gpu::get(ordinal)?.context.name()?)
}

/// Waits for all work on a device.
pub fn synchronize(ordinal: u32) -> Result<()> {
    graph::flush()?;
    Gpu::get(ordinal)?.synchronize(Freeing::All)
}

/// The number of the device that holds an address.
pub fn device_at(address: usize) -> Result<u32> {
    let _entered = Gpu::get(current_device())?.enter()?;
    let mut ordinal = 0;
    let attribute = CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
    // SAFETY: this attribute is one integer, and the address is only looked up.
    unsafe { cuPointerGetAttribute((&raw mut ordinal).cast(), attribute, address as u64) }
        .result()?;
    Ok(ordinal)
}
