//! The executors, which run planned loops, and the tasks that are handed to them.

mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
pub(crate) mod parts;
pub(crate) mod task;
