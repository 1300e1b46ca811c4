//! Norms of vectors and matrices, and condition numbers.

use super::batch::{compute, matrix_shape, result_dtype, square_side};
use crate::error::{Result, Tuple};
use crate::graph::fuse_built_in;
use crate::ops::Axes;
use crate::tensor::Tensor;
use ndrs_linalg::{Task, Vectors};

/// A norm of a matrix. Those that take the least of something are not true norms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixNorm {
    /// The root of the sum of the squared magnitudes.
    Frobenius,
    /// The sum of the singular values.
    Nuclear,
    /// The greatest sum of a column's magnitudes, which is order 1.
    GreatestColumnSum,
    /// Order −1.
    LeastColumnSum,
    /// The greatest sum of a row's magnitudes, which is order ∞.
    GreatestRowSum,
    /// Order −∞.
    LeastRowSum,
    /// The spectral norm, which is order 2.
    GreatestSingularValue,
    /// Order −2.
    LeastSingularValue,
}

/// The greatest of some values that are not negative, which is 0 if there are none.
fn greatest<'a>(values: &Tensor, axes: impl Into<Axes<'a>>) -> Result<Tensor> {
    if values.size() == 0 { values.sum(axes) } else { values.max(axes) }
}

/// `sum(abs(x)^order)^(1/order)` over some axes.
///
/// Order ∞ is the greatest magnitude, −∞ the least, and 0 the number of elements that are not zero.
/// Order 2 overflows or underflows only if the result does.
pub fn vector_norm<'a>(x: &Tensor, order: f64, axes: impl Into<Axes<'a>>) -> Result<Tensor> {
    x.dtype().check_numeric("vector_norm")?;
    let axes = axes.into();
    let element = result_dtype(x.dtype());
    if order == 2.0 && x.size() > 0 {
        return x.euclidean_norm("vector_norm", axes);
    }
    if order == 0.0 {
        return x.count_nonzero(axes)?.astype(element.real());
    }
    fuse_built_in(|| {
        let magnitudes = x.cast(element.widened())?.abs()?;
        let norms = match order {
            1.0 => magnitudes.sum(axes)?,
            f64::INFINITY => greatest(&magnitudes, axes)?,
            f64::NEG_INFINITY => magnitudes.min(axes)?,
            _ => magnitudes.pow(order)?.sum(axes)?.pow(order.recip())?,
        };
        norms.cast(element.real())
    })
}

fn singular_values(op: &'static str, x: &Tensor) -> Result<Tensor> {
    Ok(compute(op, Task::Svd(Vectors::None), x)?.values)
}

/// A norm of each matrix.
pub fn matrix_norm(x: &Tensor, norm: MatrixNorm) -> Result<Tensor> {
    const OP: &str = "matrix_norm";
    matrix_shape(OP, x)?;
    match norm {
        MatrixNorm::Frobenius => vector_norm(x, 2.0, &[-2, -1]),
        MatrixNorm::Nuclear => singular_values(OP, x)?.sum(-1),
        MatrixNorm::GreatestColumnSum => greatest(&vector_norm(x, 1.0, -2)?, -1),
        MatrixNorm::LeastColumnSum => vector_norm(x, 1.0, -2)?.min(-1),
        MatrixNorm::GreatestRowSum => greatest(&vector_norm(x, 1.0, -1)?, -1),
        MatrixNorm::LeastRowSum => vector_norm(x, 1.0, -1)?.min(-1),
        MatrixNorm::GreatestSingularValue => greatest(&singular_values(OP, x)?, -1),
        MatrixNorm::LeastSingularValue => singular_values(OP, x)?.min(-1),
    }
}

/// The norm of each matrix times that of its inverse, which is infinite for a singular one. The
/// matrices must be square, unless the norm is the greatest or the least singular value.
pub fn cond(x: &Tensor, norm: MatrixNorm) -> Result<Tensor> {
    if matrix_shape("cond", x)?.contains(&0) {
        bail!(LinAlg, "cond: the matrices of shape {} are empty", Tuple(x.shape()));
    }
    let result = result_dtype(x.dtype());
    let x = x.cast(result.widened())?;
    let numbers = match norm {
        MatrixNorm::GreatestSingularValue | MatrixNorm::LeastSingularValue => {
            let values = singular_values("cond", &x)?;
            let greatest = values.max(-1)?;
            let least = values.min(-1)?;
            let is_usual = norm == MatrixNorm::GreatestSingularValue;
            let ratios = if is_usual { &greatest / least } else { least / &greatest }?;
            greatest.equal(0)?.r#where(f64::INFINITY, ratios)?
        }
        _ => {
            // An identity stands in for each singular matrix, so that the others can be inverted.
            let side = square_side("cond", &x)?;
            let is_singular = compute("cond", Task::LogDeterminant, &x)?.left.equal(0)?;
            let identity = Tensor::eye(side, side, 0, x.dtype(), x.device())?;
            let invertible = is_singular.expand_dims(&[-2, -1])?.r#where(identity, &x)?;
            let inverse = compute("cond", Task::Inverse, &invertible)?.left;
            let products = (matrix_norm(&x, norm)? * matrix_norm(&inverse, norm)?)?;
            is_singular.r#where(f64::INFINITY, products)?
        }
    };
    numbers.cast(result.real())
}
