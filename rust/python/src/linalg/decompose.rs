//! The Cholesky, QR, eigenvalue and singular value decompositions.

// `UPLO` is NumPy's name for a parameter.
#![allow(non_snake_case)]

use crate::args::{Object, extract};
use crate::call::call_in;
use crate::error::{Result, raise};
use crate::operand::Input;
use crate::tensor::{PyTensor, wrap};
use ndrs::linalg::{self, Basis, Eigen, Qr, Svd, Triangle};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

/// The lower triangular `L` for which `L @ L.mT.conj()` is the positive-definite matrix `a`.
///
/// Only the lower triangle of `a` is read. With `upper=True`, the upper one is read, and the result
/// is `L.mT.conj()`. It raises `LinAlgError` if a matrix is not positive definite.
#[pyfunction]
#[pyo3(signature = (a, /, *, upper=false))]
fn cholesky(a: Input, upper: bool) -> Result<PyTensor> {
    wrap(linalg::cholesky(&a, if upper { Triangle::Upper } else { Triangle::Lower }))
}

/// The named tuple `(Q, R)` for which `Q @ R` is `a`, `Q` has orthonormal columns, and `R` is upper
/// triangular.
///
/// For m × n matrices, `Q` has min(m, n) columns in the mode "reduced", and m in "complete". The
/// mode "r" returns the reduced `R` alone.
#[pyfunction]
#[pyo3(signature = (a, mode="reduced"))]
fn qr<'py>(py: Python<'py>, a: Input, mode: &str) -> Result<Object<'py>> {
    let basis = match mode {
        "reduced" => Basis::Reduced,
        "complete" => Basis::Full,
        "r" => return Ok(wrap(linalg::qr_r(&a))?.into_bound_py_any(py)?),
        _ => raise!(PyValueError, "qr: mode must be 'reduced', 'complete' or 'r', not {mode:?}"),
    };
    let Qr { q, r } = linalg::qr(&a, basis)?;
    Ok(call_in(py, "ndrs._results", "QRResult", (PyTensor(q), PyTensor(r)))?)
}

/// The singular value decomposition, as the named tuple `(U, S, Vh)`.
///
/// `S` is in descending order. `U` and `Vh` are square, unless `full_matrices=False`, when
/// `(U * S[..., None, :]) @ Vh` is `a`. With `compute_uv=False` it returns `S` alone. `hermitian` has
/// no effect. NaN or infinity raises `LinAlgError`.
///
/// ```pycon
/// >>> U, S, Vh = ndrs.linalg.svd([[0, 2], [3, 0], [0, 0]], full_matrices=False)
/// >>> U.shape, S.tolist(), Vh.shape
/// ((3, 2), [3.0, 2.0], (2, 2))
/// ```
#[pyfunction]
#[pyo3(signature = (a, full_matrices=Flag(true), compute_uv=Flag(true), hermitian=false))]
#[pyo3(text_signature = "(a, full_matrices=True, compute_uv=True, hermitian=False)")]
fn svd<'py>(
    py: Python<'py>,
    a: Input,
    full_matrices: Flag,
    compute_uv: Flag,
    #[allow(unused_variables)] hermitian: bool,
) -> Result<Object<'py>> {
    if !compute_uv.0 {
        return Ok(svdvals(a)?.into_bound_py_any(py)?);
    }
    let basis = if full_matrices.0 { Basis::Full } else { Basis::Reduced };
    let Svd { u, s, vh } = linalg::svd(&a, basis)?;
    Ok(call_in(py, "ndrs._results", "SVDResult", (PyTensor(u), PyTensor(s), PyTensor(vh)))?)
}

/// Any object as a truth value, since `full_matrices=0` is common in code for NumPy.
struct Flag(bool);

extract!(Flag, |object| Ok(Flag(object.is_truthy()?)));

/// The singular values of each matrix, in descending order.
#[pyfunction]
#[pyo3(signature = (x, /))]
fn svdvals(x: Input) -> Result<PyTensor> {
    wrap(linalg::svdvals(&x))
}

fn triangle(op: &str, name: &str) -> Result<Triangle> {
    match name {
        "L" | "l" => Ok(Triangle::Lower),
        "U" | "u" => Ok(Triangle::Upper),
        _ => raise!(PyValueError, "{op}: UPLO must be 'L' or 'U', not {name:?}"),
    }
}

/// The named tuple `(eigenvalues, eigenvectors)` of a symmetric or Hermitian matrix.
///
/// The eigenvalues are real and ascend, and the eigenvectors are orthonormal columns. Only the lower
/// triangle is read, or the upper one with `UPLO="U"`. NaN or infinity raises `LinAlgError`.
#[pyfunction]
#[pyo3(signature = (a, UPLO="L"))]
fn eigh<'py>(py: Python<'py>, a: Input, UPLO: &str) -> Result<Object<'py>> {
    let Eigen { values, vectors } = linalg::eigh(&a, triangle("eigh", UPLO)?)?;
    Ok(call_in(py, "ndrs._results", "EighResult", (PyTensor(values), PyTensor(vectors)))?)
}

/// The eigenvalues of a symmetric or Hermitian matrix, in ascending order. See `eigh`.
#[pyfunction]
#[pyo3(signature = (a, UPLO="L"))]
fn eigvalsh(a: Input, UPLO: &str) -> Result<PyTensor> {
    wrap(linalg::eigvalsh(&a, triangle("eigvalsh", UPLO)?))
}

/// The named tuple `(eigenvalues, eigenvectors)` of any square matrix.
///
/// Both are complex, even if every eigenvalue is real, and they are in no particular order. The
/// eigenvectors are columns of length 1. NaN or infinity raises `LinAlgError`.
#[pyfunction]
#[pyo3(signature = (a))]
fn eig<'py>(py: Python<'py>, a: Input) -> Result<Object<'py>> {
    let Eigen { values, vectors } = linalg::eig(&a)?;
    Ok(call_in(py, "ndrs._results", "EigResult", (PyTensor(values), PyTensor(vectors)))?)
}

/// The eigenvalues of any square matrix, as complex numbers in no particular order.
#[pyfunction]
#[pyo3(signature = (a))]
fn eigvals(a: Input) -> Result<PyTensor> {
    wrap(linalg::eigvals(&a))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, cholesky, qr, svd, svdvals, eigh, eigvalsh, eig, eigvals);
    Ok(())
}
