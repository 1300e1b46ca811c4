//! The Cholesky, QR, eigenvalue and singular value decompositions.

use super::batch::{adjoint, compute, square_side};
use crate::error::Result;
use crate::tensor::Tensor;
use ndrs_linalg::{Task, Vectors};

/// The triangle of a Hermitian matrix that is read, with its diagonal. The other is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Triangle {
    Lower,
    Upper,
}

/// How many orthonormal vectors a decomposition gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// As many as the shorter side of the matrix, which is enough to rebuild it.
    Reduced,
    /// A square matrix of them.
    Full,
}

impl Basis {
    fn vectors(self) -> Vectors {
        match self {
            Basis::Reduced => Vectors::Reduced,
            Basis::Full => Vectors::Full,
        }
    }
}

/// The factors of `q @ r`.
#[derive(Clone, Debug)]
pub struct Qr {
    /// Orthonormal columns.
    pub q: Tensor,
    /// Upper triangular, with a real diagonal.
    pub r: Tensor,
}

/// The factors of `u @ diag(s) @ vh`.
#[derive(Clone, Debug)]
pub struct Svd {
    /// The left singular vectors, as columns.
    pub u: Tensor,
    /// The singular values, from the greatest.
    pub s: Tensor,
    /// The conjugates of the right singular vectors, as rows.
    pub vh: Tensor,
}

/// Eigenvalues and their vectors.
#[derive(Clone, Debug)]
pub struct Eigen {
    /// The eigenvalues.
    pub values: Tensor,
    /// A column of length 1 for each.
    pub vectors: Tensor,
}

/// The triangular factor of a positive-definite matrix: `L` of `L Lᴴ`, or `U` of `Uᴴ U`.
pub fn cholesky(x: &Tensor, triangle: Triangle) -> Result<Tensor> {
    square_side("cholesky", x)?;
    if triangle == Triangle::Lower {
        return Ok(compute("cholesky", Task::Cholesky, x)?.left);
    }
    cholesky(&x.swap_axes(-1, -2)?, Triangle::Lower)?.swap_axes(-1, -2)?.contiguous()
}

/// The QR decomposition, by Householder reflections.
pub fn qr(x: &Tensor, basis: Basis) -> Result<Qr> {
    let factors = compute("qr", Task::Qr(basis.vectors()), x)?;
    Ok(Qr { q: factors.left, r: factors.right })
}

/// The `r` of a reduced [`qr`], without the cost of `q`.
pub fn qr_r(x: &Tensor) -> Result<Tensor> {
    Ok(compute("qr", Task::Qr(Vectors::None), x)?.right)
}

/// The singular value decomposition.
pub fn svd(x: &Tensor, basis: Basis) -> Result<Svd> {
    let factors = compute("svd", Task::Svd(basis.vectors()), x)?;
    Ok(Svd { u: factors.left, s: factors.values, vh: factors.right })
}

/// The singular values, from the greatest.
pub fn svdvals(x: &Tensor) -> Result<Tensor> {
    Ok(compute("svdvals", Task::Svd(Vectors::None), x)?.values)
}

fn hermitian_eigen(
    op: &'static str,
    x: &Tensor,
    triangle: Triangle,
    vectors: Vectors,
) -> Result<Eigen> {
    square_side(op, x)?;
    let lower = if triangle == Triangle::Lower { x } else { &adjoint(x)? };
    let results = compute(op, Task::Eigh(vectors), lower)?;
    Ok(Eigen { values: results.values, vectors: results.left })
}

/// The real eigenvalues of a Hermitian matrix, from the least, and its orthonormal eigenvectors.
pub fn eigh(x: &Tensor, triangle: Triangle) -> Result<Eigen> {
    hermitian_eigen("eigh", x, triangle, Vectors::Full)
}

/// The eigenvalues of [`eigh`] alone.
pub fn eigvalsh(x: &Tensor, triangle: Triangle) -> Result<Tensor> {
    Ok(hermitian_eigen("eigvalsh", x, triangle, Vectors::None)?.values)
}

/// The eigenvalues of a square matrix, in no particular order, and its right eigenvectors. Both are
/// complex.
pub fn eig(x: &Tensor) -> Result<Eigen> {
    let results = compute("eig", Task::Eig(Vectors::Full), x)?;
    Ok(Eigen { values: results.values, vectors: results.left })
}

/// The eigenvalues of [`eig`] alone.
pub fn eigvals(x: &Tensor) -> Result<Tensor> {
    Ok(compute("eigvals", Task::Eig(Vectors::None), x)?.values)
}
