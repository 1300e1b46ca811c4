//! `fuse` and `explain`.

use crate::error::{Error, Result};
use crate::explain::{self as report, Pass};
use crate::graph;
use crate::tensor::Tensor;

/// Runs `body`, and executes the ops in it in as few passes over memory as it can.
///
/// Values are those of running each op at once, apart from the order of floating-point sums. Results
/// that `body` drops are never stored. A nested call joins the outer one.
///
/// Memory that is shared with another library is read at once, which may cost a pass. [`fuse_over`]
/// avoids that.
///
/// ```
/// let x = ndrs::Tensor::from_vec(vec![1u8, 2, 3], &[3])?;
/// let y = ndrs::fuse(|| (x.astype(ndrs::DType::F32)? * 0.5)? + 1)?;
/// assert_eq!(y.to_vec::<f32>()?, [1.5, 2.0, 2.5]);
/// # Ok::<(), ndrs::Error>(())
/// ```
pub fn fuse<T, E: From<Error>>(body: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    fuse_over(&[], body)
}

/// As [`fuse`], for a function of `arguments` that no other library writes while it runs.
///
/// Those over 64 KiB are read only when their ops are computed, even if they are shared. In main
/// memory they are sampled at both times, and a change is an error.
pub fn fuse_over<T, E: From<Error>>(
    arguments: &[Tensor],
    body: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    graph::fuse_user_code(arguments.iter().map(|argument| &argument.0), body)
}

/// Runs `body` as [`fuse`] does, and returns the passes over memory that it made.
pub fn explain<T, E: From<Error>>(body: impl FnOnce() -> Result<T, E>) -> Result<Vec<Pass>, E> {
    explain_over(&[], body)
}

/// Runs `body` as [`fuse_over`] does, and returns the passes over memory that it made.
pub fn explain_over<T, E: From<Error>>(
    arguments: &[Tensor],
    body: impl FnOnce() -> Result<T, E>,
) -> Result<Vec<Pass>, E> {
    graph::flush()?;
    let (result, passes) = report::record(|| {
        let value = fuse_over(arguments, body)?;
        graph::flush()?;
        Ok(value)
    });
    result.map(|_| passes)
}
