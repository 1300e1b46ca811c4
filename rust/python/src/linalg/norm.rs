//! Norms and condition numbers.

use crate::args::{Ints, axes, extract};
use crate::error::{Result, raise};
use crate::operand::Input;
use crate::tensor::{PyTensor, wrap_value};
use ndrs::Axes;
use ndrs::linalg::{self, MatrixNorm};
use pyo3::prelude::*;

/// An `ord` argument.
#[derive(Clone, Copy)]
enum Order {
    Number(f64),
    Frobenius,
    Nuclear,
}

extract!(Order, |object| match object.extract::<&str>() {
    Ok("fro" | "f") => Ok(Order::Frobenius),
    Ok("nuc") => Ok(Order::Nuclear),
    Ok(other) => raise!(PyValueError, "ord must be a number, 'fro' or 'nuc', not {other:?}"),
    Err(_) => Ok(Order::Number(object.extract()?)),
});

impl Order {
    fn of_vector(self, op: &str) -> Result<f64> {
        match self {
            Order::Number(order) => Ok(order),
            _ => {
                raise!(PyValueError, "{op}: 'fro' and 'nuc' are norms of matrices, not of vectors")
            }
        }
    }

    fn of_matrix(self, op: &str) -> Result<MatrixNorm> {
        Ok(match self {
            Order::Frobenius => MatrixNorm::Frobenius,
            Order::Nuclear => MatrixNorm::Nuclear,
            Order::Number(1.0) => MatrixNorm::GreatestColumnSum,
            Order::Number(-1.0) => MatrixNorm::LeastColumnSum,
            Order::Number(2.0) => MatrixNorm::GreatestSingularValue,
            Order::Number(-2.0) => MatrixNorm::LeastSingularValue,
            Order::Number(f64::INFINITY) => MatrixNorm::GreatestRowSum,
            Order::Number(f64::NEG_INFINITY) => MatrixNorm::LeastRowSum,
            Order::Number(other) => {
                raise!(PyValueError, "{op}: a matrix has no norm of order {other}")
            }
        })
    }
}

/// The norm of the vectors along `axis`, which is one axis, several, or by default all.
///
/// It is `sum(abs(x) ** ord) ** (1 / ord)`. An `ord` of `inf` gives the greatest magnitude, `-inf` the
/// least, and 0 the number of elements that are not zero.
#[pyfunction]
#[pyo3(signature = (x, /, *, axis=None, keepdims=false, ord=Order::Number(2.0)))]
#[pyo3(text_signature = "(x, /, *, axis=None, keepdims=False, ord=2)")]
fn vector_norm(x: Input, axis: Option<Ints>, keepdims: bool, ord: Order) -> Result<PyTensor> {
    let order = ord.of_vector("vector_norm")?;
    wrap_value(linalg::vector_norm(&x, order, Axes::new(axes(&axis), keepdims)))
}

/// A norm of each matrix.
///
/// `ord` is "fro" for the root of the sum of squares, or "nuc" for the sum of the singular values. It
/// is 1 for the greatest sum of a column's magnitudes, `inf` for that of a row's, or 2 for the greatest
/// singular value. -1, `-inf` and -2 give the least of those.
#[pyfunction]
#[pyo3(signature = (x, /, *, keepdims=false, ord=None))]
#[pyo3(text_signature = "(x, /, *, keepdims=False, ord='fro')")]
fn matrix_norm(x: Input, keepdims: bool, ord: Option<Order>) -> Result<PyTensor> {
    let norm = ord.unwrap_or(Order::Frobenius).of_matrix("matrix_norm")?;
    let norms = linalg::matrix_norm(&x, norm)?;
    wrap_value(if keepdims { norms.expand_dims(&[-2, -1]) } else { Ok(norms) })
}

/// The norm of the vectors along one axis, or of the matrices in a pair of axes.
///
/// With no `ord`, it is the root of the sum of squares, by default of all the elements. With an `ord`
/// and no `axis`, `x` must be one vector or one matrix. See `vector_norm` and `matrix_norm` for the
/// orders.
///
/// ```pycon
/// >>> ndrs.linalg.norm([[3, 4], [5, 12]], axis=1).tolist()
/// [5.0, 13.0]
/// ```
#[pyfunction]
#[pyo3(signature = (x, ord=None, axis=None, keepdims=false))]
fn norm(x: Input, ord: Option<Order>, axis: Option<Ints>, keepdims: bool) -> Result<PyTensor> {
    let given = axes(&axis);
    let vector_order = match (given.map_or(x.ndim(), <[isize]>::len), ord) {
        (_, None) if given.is_none() => 2.0,
        (1 | 2, None) | (2, Some(Order::Frobenius)) => 2.0,
        (1, Some(order)) => order.of_vector("norm")?,
        (2, Some(order)) => {
            let pair = given.unwrap_or(&[0, 1]);
            let matrices = x.move_axes(pair, &[-2, -1])?;
            let norms = linalg::matrix_norm(&matrices, order.of_matrix("norm")?)?;
            return wrap_value(if keepdims { norms.expand_dims(pair) } else { Ok(norms) });
        }
        (count, _) => raise!(PyValueError, "norm: expected 1 or 2 axes, not {count}"),
    };
    wrap_value(linalg::vector_norm(&x, vector_order, Axes::new(given, keepdims)))
}

/// The condition number of each matrix: its norm times that of its inverse.
///
/// `p` is an `ord` of `matrix_norm`. The default of 2 gives the greatest singular value over the least.
/// A singular matrix gives infinity, or a huge number if rounding hides that it is singular.
#[pyfunction]
#[pyo3(signature = (x, p=None))]
fn cond(x: Input, p: Option<Order>) -> Result<PyTensor> {
    wrap_value(linalg::cond(&x, p.unwrap_or(Order::Number(2.0)).of_matrix("cond")?))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, vector_norm, matrix_norm, norm, cond);
    Ok(())
}
