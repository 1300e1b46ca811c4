//! The GPU forms of the ops that are kernels of their own, with a file for each family.
//!
//! Each function makes its kernel's parameter from views, and panics unless those have the sizes that
//! the kernel will touch. So a [`GpuLaunch`] is safe to run.

pub(crate) mod lanes;
mod launch;
pub(crate) mod mask;
pub(crate) mod products;
pub(crate) mod random;
pub(crate) mod transfer;

pub(crate) use launch::GpuLaunch;
