//! The CUDA driver, its devices, and each thread's current device and stream. Nothing is loaded
//! until it is first asked for.

mod capture;
mod context;
mod gpu;
pub(crate) mod libraries;
pub(crate) mod memory;
mod retired;
pub(crate) mod stream;

pub use capture::{StreamFinder, watch_for_captures};
pub(crate) use context::Restoring;
pub(crate) use gpu::{Gpu, driver, started};
pub use gpu::{current_device, device_count, set_device};
pub(crate) use retired::Freeing;
