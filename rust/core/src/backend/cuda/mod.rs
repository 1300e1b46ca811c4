//! The CUDA executor: it writes a kernel for each planned loop, compiles it with NVRTC and launches it.

pub(crate) mod blas;
pub(crate) mod cache;
pub(crate) mod execute;
pub(crate) mod expr;
pub(crate) mod gpu_launch;
pub(crate) mod launch;
pub(crate) mod nvrtc;
mod params;
pub(crate) mod source;
pub(crate) mod stage;
mod standalone;
#[cfg(test)]
mod tests;
pub(crate) mod transfer;
pub(crate) mod types;

pub(crate) use execute::run;
