//! Threads, the instruction set, and the buffer cache.

use crate::error::Result;
use crate::gil;
use ndrs::runtime::{self, Isa};
use pyo3::prelude::*;

/// Sets the number of threads that a large op uses. No result depends on it.
#[pyfunction]
#[pyo3(signature = (count, /))]
fn set_num_threads(count: isize) -> Result<()> {
    Ok(runtime::set_num_threads(count.max(0) as usize)?)
}

/// The number of threads that a large op uses. The default is NDRS_NUM_THREADS, or one for each
/// core.
#[pyfunction]
fn get_num_threads() -> Result<usize> {
    Ok(runtime::num_threads()?)
}

/// Chooses the instruction set for later ops. `name` is one of `available_isas()`.
#[pyfunction]
#[pyo3(signature = (name, /))]
fn set_isa(name: &str) -> Result<()> {
    Ok(runtime::set_isa(name)?)
}

/// The instruction set in use: the processor's best, unless NDRS_ISA names another.
#[pyfunction]
fn get_isa() -> Result<&'static str> {
    Ok(runtime::isa()?.name())
}

/// The instruction sets that this processor has, slowest first.
#[pyfunction]
fn available_isas() -> Vec<&'static str> {
    Isa::available().into_iter().map(Isa::name).collect()
}

/// Gives the freed memory that ndrs keeps for reuse back to the system.
#[pyfunction]
fn empty_cache() -> Result<()> {
    Ok(runtime::empty_cache()?)
}

/// The number of bytes of freed main memory that ndrs keeps for reuse.
#[pyfunction]
fn cached_bytes() -> usize {
    runtime::cached_bytes()
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    // A bad setting in the environment is reported at import, not at some later op.
    get_isa()?;
    get_num_threads()?;
    runtime::host::set_release(gil::release);
    runtime::host::set_acquire(gil::acquire);
    add_functions!(
        module,
        set_num_threads,
        get_num_threads,
        set_isa,
        get_isa,
        available_isas,
        empty_cache,
        cached_bytes
    );
    Ok(())
}
