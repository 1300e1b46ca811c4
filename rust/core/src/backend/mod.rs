//! The executors, which run planned loops, and the tasks that are handed to them.

pub(crate) mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
/// Without the feature, ops can still describe their GPU kernels. Running one is an error.
#[cfg(not(feature = "cuda"))]
#[allow(dead_code)]
pub(crate) mod cuda {
    pub(crate) mod gpu_launch;
    mod params;
    mod types;
}
pub(crate) mod parts;
pub(crate) mod task;
