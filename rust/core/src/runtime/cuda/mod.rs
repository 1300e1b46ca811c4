//! The CUDA driver, its devices, and each thread's current device and stream. Nothing is loaded
//! until it is first asked for.

mod context;
mod gpu;
pub(crate) mod libraries;
pub(crate) mod memory;
pub(crate) mod stream;

pub(crate) use context::Restoring;
pub(crate) use gpu::{Gpu, driver, started};
pub use gpu::{current_device, device_count, set_device};
