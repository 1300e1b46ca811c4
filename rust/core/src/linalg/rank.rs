//! What follows from counting the small singular values as zero: the rank, the pseudo-inverse and
//! least squares.

use super::batch::{adjoint, compute, matrix_shape, result_dtype};
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::layout::{Dims, broadcast_with};
use crate::ops::Arg;
use crate::tensor::Tensor;
use ndrs_linalg::{Outputs, Task, Vectors};

/// The greatest singular value that counts as zero. A tensor has one value for each matrix.
#[derive(Clone, Copy, Default)]
pub enum Cutoff<'a> {
    /// The greatest singular value, times the longer side of the matrix, times the precision's epsilon.
    #[default]
    Rounding,
    /// The greatest singular value times this.
    Relative(Arg<'a>),
    /// This.
    Absolute(Arg<'a>),
}

/// `values` times `factor`, which is a number or has a value for each vector of them.
fn times_each(values: &Tensor, factor: Arg) -> Result<Tensor> {
    match factor {
        Arg::Tensor(factors) => values * factors.expand_dims(&[-1])?,
        Arg::Scalar(factor) => values * factor,
    }
}

/// Which of the singular `values` of `x` are above the cutoff.
fn above_cutoff(x: &Tensor, values: &Tensor, cutoff: Cutoff) -> Result<Tensor> {
    let last = values.ndim() - 1;
    let greatest = values.narrow(last, 0, values.shape()[last].min(1))?;
    match cutoff {
        Cutoff::Rounding => {
            let longer_side = x.shape()[last].max(x.shape()[last + 1]);
            let epsilon =
                if values.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
            values.greater((greatest * (longer_side as f64 * epsilon))?)
        }
        Cutoff::Relative(factor) => values.greater(times_each(&greatest, factor)?),
        Cutoff::Absolute(Arg::Tensor(bounds)) => values.greater(bounds.expand_dims(&[-1])?),
        Cutoff::Absolute(Arg::Scalar(bound)) => values.greater(bound),
    }
}

/// `x` in the dtype that it is computed in, so that no result is rounded to a narrow float.
fn widened(op: &str, x: &Tensor) -> Result<Tensor> {
    matrix_shape(op, x)?;
    x.cast(result_dtype(x.dtype()).widened())
}

/// The number of singular values above the cutoff. A vector has rank 1 unless it is zero.
pub fn matrix_rank(x: &Tensor, cutoff: Cutoff) -> Result<Tensor> {
    if x.ndim() < 2 {
        return x.any(..)?.astype(DType::I64);
    }
    let x = widened("matrix_rank", x)?;
    let values = compute("matrix_rank", Task::Svd(Vectors::None), &x)?.values;
    above_cutoff(&x, &values, cutoff)?.sum(-1)
}

/// `V S⁺ projected`, where `S⁺` has the reciprocals of the singular values that are kept.
fn unproject(svd: &Outputs<Tensor>, is_kept: &Tensor, projected: &Tensor) -> Result<Tensor> {
    let divisors = is_kept.r#where(&svd.values, f64::INFINITY)?.expand_dims(&[-1])?;
    adjoint(&svd.right)?.matmul(&(projected / divisors)?)
}

/// The Moore-Penrose pseudo-inverse.
pub fn pinv(x: &Tensor, cutoff: Cutoff) -> Result<Tensor> {
    let wide = widened("pinv", x)?;
    let svd = compute("pinv", Task::Svd(Vectors::Reduced), &wide)?;
    let is_kept = above_cutoff(x, &svd.values, cutoff)?;
    unproject(&svd, &is_kept, &adjoint(&svd.left)?)?.cast(result_dtype(x.dtype()))
}

/// The results of [`lstsq`].
#[derive(Clone, Debug)]
pub struct LeastSquares {
    /// The shortest `x` that minimises the length of `a @ x - b`.
    pub solution: Tensor,
    /// The squared length of each column of `a @ x - b`. It is empty unless every matrix is tall and
    /// has full rank.
    pub residuals: Tensor,
    /// The rank of `a`, as int32.
    pub rank: Tensor,
    /// The singular values of `a`.
    pub singular_values: Tensor,
}

/// A system with fewer rows and the same solution and residuals: the `R` of `a` beside `b`.
fn shortened(a: &Tensor, b: &Tensor) -> Result<[Tensor; 2]> {
    let both = Tensor::concat(&[a.clone(), b.clone()], -1)?;
    let r = compute("lstsq", Task::Qr(Vectors::None), &both)?.right;
    let last = a.ndim() - 1;
    let cols = a.shape()[last];
    Ok([r.narrow(last, 0, cols)?, r.narrow(last, cols, b.shape()[last])?])
}

/// The least-squares solution of `a @ x = b`. `b` is as in [`solve`](super::solve).
///
/// It is computed in double precision, since the default cutoff for a tall float32 matrix would drop
/// singular values that matter.
pub fn lstsq(a: &Tensor, b: &Tensor, cutoff: Cutoff) -> Result<LeastSquares> {
    let [rows, cols] = matrix_shape("lstsq", a)?;
    b.dtype().check_numeric("lstsq")?;
    a.device().check_same("lstsq", b.device())?;
    let (b_batch, right_cols) = match *b.shape() {
        [len] if len == rows => {
            let fit = lstsq(a, &b.expand_dims(&[1])?, cutoff)?;
            return Ok(LeastSquares { solution: fit.solution.squeeze(Some(&[-1]))?, ..fit });
        }
        [ref batch @ .., len, right_cols] if len == rows => (batch, right_cols),
        _ => bail!(
            LinAlg,
            "lstsq: shapes {} and {} do not match",
            Tuple(a.shape()),
            Tuple(b.shape())
        ),
    };
    let a_batch = &a.shape()[..a.ndim() - 2];
    broadcast_with("lstsq", &mut Dims::from_slice(a_batch), b_batch)?;
    let result = result_dtype(a.dtype()).promote(result_dtype(b.dtype()));
    let double = result.promote(DType::F64);
    let mut system = [a.cast(double)?, b.cast(double)?];
    if a_batch == b_batch && rows / 2 > cols + right_cols && right_cols <= cols {
        system = shortened(&system[0], &system[1])?;
    }
    let [matrix, right_side] = system;

    let svd = compute("lstsq", Task::Svd(Vectors::Reduced), &matrix)?;
    let is_kept = above_cutoff(a, &svd.values, cutoff)?;
    let solution = unproject(&svd, &is_kept, &adjoint(&svd.left)?.matmul(&right_side)?)?;
    let residuals = if rows > cols && is_kept.all(..)?.get::<bool>(&[])? {
        (matrix.matmul(&solution)? - right_side)?.abs()?.square()?.sum(-2)?
    } else {
        Tensor::zeros(&[0], DType::F64)?.to(a.device())?
    };
    Ok(LeastSquares {
        solution: solution.cast(result)?,
        residuals: residuals.cast(result.real())?,
        rank: is_kept.sum(-1)?.astype(DType::I32)?,
        singular_values: svd.values.cast(result.real())?,
    })
}
