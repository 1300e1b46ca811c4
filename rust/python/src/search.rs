//! Taking, searching, sorting and sets.

use crate::args::{Object, extract, tuple_of};
use crate::call::call_in;
use crate::error::{Result, raise};
use crate::operand::{Input, Operand};
use crate::tensor::{PyTensor, wrap, wrap_value};
use ndrs::{Unique, UniqueCounts};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// The elements at `indices` along `axis`, by default in the flattened tensor.
///
/// A negative index counts from the end, and one that is out of range raises IndexError.
///
/// ```pycon
/// >>> ndrs.take(ndrs.asarray([[1, 2, 3], [4, 5, 6]]), [2, 0], axis=1)
/// Tensor([[3, 1],
///         [6, 4]], dtype=int64)
/// ```
#[pyfunction]
#[pyo3(signature = (x, /, indices, axis=None))]
fn take(x: Input, mut indices: Input, axis: Option<isize>) -> Result<PyTensor> {
    indices.move_literal_to(x.device())?;
    wrap_value(match axis {
        Some(axis) => x.take(&indices, axis),
        None => x.reshape(&[-1])?.take(&indices, 0),
    })
}

/// Picks elements along an axis, with separate indices for each position on the other axes.
///
/// `indices` has the rank of `x`, as the result of `argsort` does. PyTorch calls this `gather`.
///
/// ```pycon
/// >>> ndrs.take_along_axis(ndrs.asarray([[1, 2, 3], [4, 5, 6]]), [[2], [0]], axis=1).tolist()
/// [[3], [4]]
/// ```
#[pyfunction]
#[pyo3(signature = (x, indices, /, axis=-1), text_signature = "(x, indices, /, axis=-1)")]
fn take_along_axis(x: Input, mut indices: Input, axis: isize) -> Result<PyTensor> {
    indices.move_literal_to(x.device())?;
    wrap(x.take_along_axis(&indices, axis))
}

/// The indices of the elements that are not zero, as a tuple with one vector for each axis.
///
/// ```pycon
/// >>> rows, columns = ndrs.nonzero(ndrs.asarray([[0, 7, 0], [8, 0, 9]]))
/// >>> rows.tolist(), columns.tolist()
/// ([0, 1, 1], [1, 0, 2])
/// ```
#[pyfunction]
#[pyo3(signature = (x, /))]
fn nonzero<'py>(py: Python<'py>, x: Input) -> Result<Bound<'py, PyTuple>> {
    tuple_of(py, x.nonzero()?)
}

/// Whether a value goes before or after the elements that equal it.
#[derive(PartialEq)]
enum Side {
    Left,
    Right,
}

extract!(Side, |object| match object.extract::<&str>()? {
    "left" => Ok(Side::Left),
    "right" => Ok(Side::Right),
    other => raise!(PyValueError, "searchsorted: side must be 'left' or 'right', not {other:?}"),
});

/// The index at which to insert each value of `x2` in the ascending vector `x1`, to keep it sorted.
///
/// With `side="left"` a value goes before the elements that equal it, and with "right" after them.
/// If `x1` is not sorted, `sorter` gives the indices that sort it.
///
/// ```pycon
/// >>> ndrs.searchsorted(ndrs.asarray([10, 20, 30]), [5, 20, 35], side="right")
/// Tensor([0, 2, 3], dtype=int64)
/// ```
#[pyfunction]
#[pyo3(signature = (x1, x2, /, side=Side::Left, sorter=None))]
#[pyo3(text_signature = "(x1, x2, /, side='left', sorter=None)")]
fn searchsorted(x1: Input, x2: Operand, side: Side, sorter: Option<Input>) -> Result<PyTensor> {
    let sorted = match sorter {
        Some(sorter) => x1.take(&sorter, 0)?,
        None => x1.clone(),
    };
    wrap_value(sorted.searchsorted(&x2.to_tensor_like(&x1)?, side == Side::Right))
}

/// The name of one of NumPy's sorting algorithms. ndrs's own sort is stable, so it serves for each.
struct SortKind;

extract!(SortKind, |object| match object.extract::<&str>()? {
    "quicksort" | "mergesort" | "heapsort" | "stable" => Ok(SortKind),
    other => raise!(PyValueError, "sort: {other:?} is not a kind of sort"),
});

macro_rules! sorts {
    ($($(#[$doc:meta])* $name:ident;)+) => {$(
        $(#[$doc])*
        #[pyfunction]
        #[pyo3(signature = (x, /, axis=Some(-1), kind=None, *, descending=false, stable=true))]
        #[pyo3(text_signature = "(x, /, axis=-1, kind=None, *, descending=False, stable=True)")]
        #[allow(unused_variables)] // Every sort is stable.
        fn $name(
            x: Input,
            axis: Option<isize>,
            kind: Option<SortKind>,
            descending: bool,
            stable: bool,
        ) -> Result<PyTensor> {
            match axis {
                Some(axis) => wrap(x.$name(axis, descending)),
                None => wrap(x.ravel()?.$name(0, descending)),
            }
        }
    )+};
}

sorts! {
    /// A copy of `x` that is sorted along an axis. NaN counts as the greatest value.
    ///
    /// With `axis=None`, `x` is flattened first. The sort is stable, whatever `kind` and `stable` are.
    sort;
    /// The indices that would sort `x` along an axis. Equal elements keep their order.
    argsort;
}

/// Whether each element of `x1` equals any element of `x2`. `invert=True` gives the opposite.
///
/// ```pycon
/// >>> ndrs.isin(ndrs.arange(4), [1, 3, 5])
/// Tensor([False,  True, False,  True], dtype=bool)
/// ```
#[pyfunction]
#[pyo3(signature = (x1, x2, /, *, invert=false))]
fn isin(x1: Operand, x2: Operand, invert: bool) -> Result<PyTensor> {
    let Some(reference) = x1.arg().tensor().or(x2.arg().tensor()).cloned() else {
        raise!(PyTypeError, "isin: one argument must be a tensor")
    };
    let found = x1.to_tensor_like(&reference)?.isin(&x2.to_tensor_like(&reference)?)?;
    if invert { wrap(found.bitwise_invert()) } else { Ok(PyTensor(found)) }
}

/// The distinct values of `x` as an ascending vector. Each NaN counts as distinct.
#[pyfunction]
#[pyo3(signature = (x, /))]
fn unique_values(x: Input) -> Result<PyTensor> {
    wrap(x.unique_values())
}

/// A named tuple of the distinct `values` of `x`, in ascending order, and their `counts`.
#[pyfunction]
#[pyo3(signature = (x, /))]
fn unique_counts<'py>(py: Python<'py>, x: Input) -> Result<Object<'py>> {
    let UniqueCounts { values, counts } = x.unique_counts()?;
    Ok(call_in(py, "ndrs._results", "UniqueCounts", (PyTensor(values), PyTensor(counts)))?)
}

/// Defines functions that return some fields of [`Unique`] as a named tuple of `ndrs._results`.
macro_rules! uniques {
    ($($(#[$doc:meta])* $name:ident $class:literal ($($field:ident),+);)+) => {$(
        $(#[$doc])*
        #[pyfunction]
        #[pyo3(signature = (x, /))]
        fn $name<'py>(py: Python<'py>, x: Input) -> Result<Object<'py>> {
            let Unique { $($field,)+ .. } = x.unique()?;
            Ok(call_in(py, "ndrs._results", $class, ($(PyTensor($field),)+))?)
        }
    )+};
}

uniques! {
    /// The distinct values of `x` in ascending order, with where and how often they occur.
    ///
    /// The result is a named tuple of `values`, `indices` (where each first occurs in the flattened
    /// `x`), `inverse_indices` (for which `values[inverse_indices]` is `x`) and `counts`.
    ///
    /// ```pycon
    /// >>> [part.tolist() for part in ndrs.unique_all(ndrs.asarray([30, 10, 30]))]
    /// [[10, 30], [1, 0], [1, 0, 1], [1, 2]]
    /// ```
    unique_all "UniqueAll" (values, indices, inverse_indices, counts);
    /// A named tuple of the distinct `values` of `x`, in ascending order, and `inverse_indices`.
    ///
    /// `values[inverse_indices]` is `x`.
    unique_inverse "UniqueInverse" (values, inverse_indices);
}

#[pymethods]
impl PyTensor {
    /// The elements at `indices`. See `ndrs.take`.
    #[pyo3(signature = (indices, axis=None))]
    fn take(this: Bound<Self>, indices: Input, axis: Option<isize>) -> Result<PyTensor> {
        take(Input::Tensor(this), indices, axis)
    }

    /// The positions of the elements that are not zero. See `ndrs.nonzero`.
    fn nonzero<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyTuple>> {
        tuple_of(py, self.0.nonzero()?)
    }

    /// The positions that would sort an axis. See `ndrs.argsort`.
    #[pyo3(signature = (axis=Some(-1), kind=None, *, descending=false, stable=true))]
    #[pyo3(text_signature = "($self, axis=-1, kind=None, *, descending=False, stable=True)")]
    fn argsort(
        this: Bound<Self>,
        axis: Option<isize>,
        kind: Option<SortKind>,
        descending: bool,
        stable: bool,
    ) -> Result<PyTensor> {
        argsort(Input::Tensor(this), axis, kind, descending, stable)
    }

    /// Sorts the elements in place along an axis, and returns None. `ndrs.sort` gives a sorted copy.
    #[pyo3(signature = (axis=-1, kind=None, *, descending=false, stable=true))]
    #[pyo3(text_signature = "($self, axis=-1, kind=None, *, descending=False, stable=True)")]
    #[allow(unused_variables)] // Every sort is stable.
    fn sort(
        &self,
        axis: isize,
        kind: Option<SortKind>,
        descending: bool,
        stable: bool,
    ) -> Result<()> {
        Ok(self.0.sort(axis, descending)?.copy_into("sort", &self.0)?)
    }

    /// The index at which to insert each of `v` in this ascending vector. See `ndrs.searchsorted`.
    #[pyo3(signature = (v, side=Side::Left, sorter=None))]
    #[pyo3(text_signature = "($self, v, side='left', sorter=None)")]
    fn searchsorted(
        this: Bound<Self>,
        v: Operand,
        side: Side,
        sorter: Option<Input>,
    ) -> Result<PyTensor> {
        searchsorted(Input::Tensor(this), v, side, sorter)
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(
        module,
        take,
        take_along_axis,
        nonzero,
        searchsorted,
        sort,
        argsort,
        isin,
        unique_values,
        unique_all,
        unique_counts,
        unique_inverse
    );
    Ok(())
}
