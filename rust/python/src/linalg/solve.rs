//! Determinants, inverses, ranks and the solutions of linear systems.

use crate::args::Object;
use crate::call::call_in;
use crate::error::{Result, raise};
use crate::operand::{Input, Operand};
use crate::tensor::{PyTensor, wrap, wrap_value};
use ndrs::Arg;
use ndrs::linalg::{self, Cutoff, LogDeterminant};
use pyo3::prelude::*;

/// The determinant of each square matrix.
#[pyfunction]
#[pyo3(signature = (a))]
fn det(a: Input) -> Result<PyTensor> {
    wrap_value(linalg::det(&a))
}

/// The determinant as the named tuple `(sign, logabsdet)`, which does not overflow.
///
/// The determinant is `sign * exp(logabsdet)`. A singular matrix gives 0 and -inf.
#[pyfunction]
#[pyo3(signature = (a))]
fn slogdet<'py>(py: Python<'py>, a: Input) -> Result<Object<'py>> {
    let LogDeterminant { sign, log_abs } = linalg::slogdet(&a)?;
    let fields = (wrap_value(Ok(sign))?, wrap_value(Ok(log_abs))?);
    Ok(call_in(py, "ndrs._results", "SlogdetResult", fields)?)
}

/// The inverse of each square matrix. It raises `LinAlgError` if one is singular.
#[pyfunction]
#[pyo3(signature = (a))]
fn inv(a: Input) -> Result<PyTensor> {
    wrap(linalg::inv(&a))
}

/// The `x` for which `a @ x` is `b`. It raises `LinAlgError` if a matrix of `a` is singular.
///
/// `b` is a vector only if it has one axis. Otherwise it holds matrices, and its batch broadcasts with
/// that of `a`. For a batch of vectors, write `solve(a, b[..., None])[..., 0]`.
///
/// ```pycon
/// >>> ndrs.linalg.solve([[2, 1], [0, 4]], [4, 8]).tolist()
/// [1.0, 2.0]
/// ```
#[pyfunction]
#[pyo3(signature = (a, b))]
fn solve(a: Input, mut b: Input) -> Result<PyTensor> {
    b.move_literal_to(a.device())?;
    wrap(linalg::solve(&a, &b))
}

/// Each square matrix to the integer power `n`.
///
/// A negative power is one of the inverse. Otherwise the dtype is kept, so integers may wrap.
#[pyfunction]
#[pyo3(signature = (a, n))]
fn matrix_power(a: Input, n: i64) -> Result<PyTensor> {
    wrap(linalg::matrix_power(&a, n))
}

/// The number of each matrix's singular values that are above a cutoff.
///
/// The cutoff is `tol`, or `rtol` times the greatest singular value. Either may have a value for each
/// matrix. By default, `rtol` is the longer side of the matrix times the dtype's epsilon. `hermitian`
/// has no effect.
#[pyfunction]
#[pyo3(signature = (a, /, tol=None, hermitian=false, *, rtol=None))]
fn matrix_rank(
    a: Input,
    tol: Option<Operand>,
    #[allow(unused_variables)] hermitian: bool,
    rtol: Option<Operand>,
) -> Result<PyTensor> {
    let cutoff = match (&tol, &rtol) {
        (None, None) => Cutoff::Rounding,
        (Some(tol), None) => Cutoff::Absolute(tol.arg()),
        (None, Some(rtol)) => Cutoff::Relative(rtol.arg()),
        (Some(_), Some(_)) => raise!(PyValueError, "matrix_rank: give tol or rtol, not both"),
    };
    wrap_value(linalg::matrix_rank(&a, cutoff))
}

/// The Moore-Penrose pseudo-inverse of each matrix.
///
/// Singular values of up to `rtol` times the greatest count as zero. By default, `rtol` is the longer
/// side of the matrix times the dtype's epsilon. `rcond` is NumPy's older name for it. `hermitian` has
/// no effect.
#[pyfunction]
#[pyo3(signature = (a, rcond=None, hermitian=false, *, rtol=None))]
fn pinv(
    a: Input,
    rcond: Option<Operand>,
    #[allow(unused_variables)] hermitian: bool,
    rtol: Option<Operand>,
) -> Result<PyTensor> {
    let cutoff = match (&rcond, &rtol) {
        (None, None) => Cutoff::Rounding,
        (Some(factor), None) | (None, Some(factor)) => Cutoff::Relative(factor.arg()),
        (Some(_), Some(_)) => raise!(PyValueError, "pinv: give rcond or rtol, not both"),
    };
    wrap(linalg::pinv(&a, cutoff))
}

/// The least-squares solution of `a @ x = b`, as the named tuple `(solution, residuals, rank,
/// singular_values)`.
///
/// `b` is as in `solve`. Of several solutions, it gives the shortest. `residuals` has the squared error
/// of each column of `b`, and is empty unless `a` is tall and has full rank. It is computed in double
/// precision, and singular values of up to `rcond` times the greatest count as zero. By default,
/// `rcond` is the longer side of `a` times float64's epsilon. A negative one means that epsilon.
///
/// ```pycon
/// >>> fit = ndrs.linalg.lstsq([[0, 1], [1, 1], [2, 1]], [1, 3, 5])
/// >>> fit.solution.round(6).tolist(), int(fit.rank)
/// ([2.0, 1.0], 2)
/// ```
#[pyfunction]
#[pyo3(signature = (a, b, rcond=None))]
fn lstsq<'py>(py: Python<'py>, a: Input, mut b: Input, rcond: Option<f64>) -> Result<Object<'py>> {
    b.move_literal_to(a.device())?;
    let cutoff = match rcond {
        None => Cutoff::Rounding,
        Some(..0.0) => Cutoff::Relative(Arg::Scalar(f64::EPSILON.into())),
        Some(factor) => Cutoff::Relative(Arg::Scalar(factor.into())),
    };
    let fit = linalg::lstsq(&a, &b, cutoff)?;
    let fields = (
        PyTensor(fit.solution),
        PyTensor(fit.residuals),
        wrap_value(Ok(fit.rank))?,
        PyTensor(fit.singular_values),
    );
    Ok(call_in(py, "ndrs._results", "LstsqResult", fields)?)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, det, slogdet, inv, solve, matrix_power, matrix_rank, pinv, lstsq);
    Ok(())
}
