//! Determinants, inverses, solutions and powers of square matrices.

use super::batch::{compute, compute_with, square_side};
use crate::error::{Result, Tuple};
use crate::layout::{Dims, broadcast_with};
use crate::tensor::Tensor;
use ndrs_linalg::Task;

/// A determinant as `sign * exp(log_abs)`.
#[derive(Clone, Debug)]
pub struct LogDeterminant {
    /// A number of magnitude 1, or 0 for a singular matrix.
    pub sign: Tensor,
    /// The natural logarithm of the magnitude.
    pub log_abs: Tensor,
}

/// The determinant. It overflows or underflows only if the result does.
pub fn det(x: &Tensor) -> Result<Tensor> {
    Ok(compute("det", Task::Determinant, x)?.left)
}

/// The determinant in a form that does not overflow.
pub fn slogdet(x: &Tensor) -> Result<LogDeterminant> {
    let results = compute("slogdet", Task::LogDeterminant, x)?;
    Ok(LogDeterminant { sign: results.left, log_abs: results.values })
}

/// The inverse, by elimination with partial pivoting.
pub fn inv(x: &Tensor) -> Result<Tensor> {
    Ok(compute("inv", Task::Inverse, x)?.left)
}

/// The `x` of `a @ x = b`. `b` is one vector if it has one axis, and otherwise matrices, whose batch
/// broadcasts with that of `a`.
pub fn solve(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let side = square_side("solve", a)?;
    b.dtype().check_numeric("solve")?;
    a.device().check_same("solve", b.device())?;
    let (b_batch, cols) = match *b.shape() {
        [rows] if rows == side => return solve(a, &b.expand_dims(&[1])?)?.squeeze(Some(&[-1])),
        [ref batch @ .., rows, cols] if rows == side => (batch, cols),
        _ => {
            bail!(Value, "solve: shapes {} and {} do not match", Tuple(a.shape()), Tuple(b.shape()))
        }
    };
    let a_batch = &a.shape()[..a.ndim() - 2];
    if a_batch == b_batch {
        return Ok(compute_with("solve", Task::Solve(cols), a, Some(b))?.left);
    }

    let mut batch = Dims::from_slice(a_batch);
    broadcast_with("solve", &mut batch, b_batch)?;
    let b = b.broadcast_to(&[&batch[..], &[side, cols]].concat())?;
    if a.size() == side * side && b.size() > 0 {
        // One matrix is factored once, with the whole batch as its right-hand side.
        let rows_first = b.move_axes(&[-2], &[0])?;
        let columns = rows_first.shaped(&[side, b.size() / side])?;
        let solution = solve(&a.shaped(&[side, side])?, &columns)?;
        return solution.shaped(rows_first.shape())?.move_axes(&[0], &[-2])?.contiguous();
    }
    solve(&a.broadcast_to(&[&batch[..], &[side, side]].concat())?, &b)
}

/// A matrix times itself `exponent` times. A negative power is one of the inverse, and otherwise the
/// dtype is kept.
pub fn matrix_power(x: &Tensor, exponent: i64) -> Result<Tensor> {
    let side = square_side("matrix_power", x)?;
    let mut square = match exponent {
        0 => {
            return Tensor::eye(side, side, 0, x.dtype(), x.device())?
                .broadcast_to(x.shape())?
                .copy();
        }
        1 => return x.copy(),
        ..0 => compute("matrix_power", Task::Inverse, x)?.left,
        _ => x.clone(),
    };
    let mut bits = exponent.unsigned_abs();
    while bits.is_multiple_of(2) {
        square = square.matmul(&square)?;
        bits /= 2;
    }
    let mut product = square.clone();
    while bits > 1 {
        square = square.matmul(&square)?;
        bits /= 2;
        if bits % 2 == 1 {
            product = product.matmul(&square)?;
        }
    }
    Ok(product)
}
