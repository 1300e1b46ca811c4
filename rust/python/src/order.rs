//! Order statistics: medians, quantiles, partitions and the greatest few.

use crate::args::{Ints, Object, Out, axes, copied_out, count};
use crate::call;
use crate::error::Result;
use crate::operand::{Input, Operand};
use crate::tensor::{PyTensor, wrap};
use ndrs::{Axes, Extreme, TopK};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

macro_rules! medians {
    ($($(#[$doc:meta])* $name:ident;)+) => {$(
        $(#[$doc])*
        #[pyfunction]
        #[pyo3(signature = (x, /, axis=None, *, keepdims=false, overwrite_input=false, out=None))]
        #[allow(unused_variables)] // `overwrite_input` only gives a permission, which is not needed.
        fn $name<'py>(
            py: Python<'py>,
            x: Input,
            axis: Option<Ints>,
            keepdims: bool,
            overwrite_input: bool,
            out: Out<'py>,
        ) -> Result<Bound<'py, PyTensor>> {
            copied_out(py, stringify!($name), x.$name(Axes::new(axes(&axis), keepdims)), out)
        }
    )+};
}

medians! {
    /// The middle element over some axes or all, or the mean of the middle two.
    ///
    /// Integers give float64. A lane that has a NaN, or is empty, gives NaN. `x` is never changed,
    /// whatever `overwrite_input` is.
    median;
    /// The `median` of the elements that are not NaN. A lane that has no others gives NaN.
    nanmedian;
}

macro_rules! quantiles {
    ($($(#[$doc:meta])* $name:ident;)+) => {$(
        $(#[$doc])*
        #[pyfunction]
        #[pyo3(signature = (
            x, /, q, axis=None, *, method="linear", keepdims=false, overwrite_input=false, out=None
        ))]
        #[allow(clippy::too_many_arguments)]
        #[allow(unused_variables)] // `overwrite_input` only gives a permission, which is not needed.
        fn $name<'py>(
            py: Python<'py>,
            x: Input,
            q: Operand,
            axis: Option<Ints>,
            method: &str,
            keepdims: bool,
            overwrite_input: bool,
            out: Out<'py>,
        ) -> Result<Bound<'py, PyTensor>> {
            let result = x.$name(q.arg(), Axes::new(axes(&axis), keepdims), method.parse()?);
            copied_out(py, stringify!($name), result, out)
        }
    )+};
}

quantiles! {
    /// The values below which the fractions `q` of the elements lie, over some axes or all.
    ///
    /// `q` is a number from 0 to 1, or an array of them, whose axes come first in the result. `method`
    /// says what to do between two elements: "linear", "lower", "higher", "nearest", "midpoint", or
    /// any other of NumPy's thirteen. A lane that has a NaN gives NaN. `x` is never changed, whatever
    /// `overwrite_input` is.
    ///
    /// ```pycon
    /// >>> ndrs.quantile([40, 10, 30, 20], [0.25, 0.75]).tolist()
    /// [17.5, 32.5]
    /// ```
    quantile;
    /// The `quantile` for percentages `q`, from 0 to 100.
    percentile;
    /// The `quantile` of the elements that are not NaN. A lane that has no others gives NaN.
    nanquantile;
    /// The `percentile` of the elements that are not NaN. A lane that has no others gives NaN.
    nanpercentile;
}

macro_rules! partitions {
    ($($(#[$doc:meta])* $name:ident;)+) => {$(
        $(#[$doc])*
        #[pyfunction]
        #[pyo3(signature = (x, /, kth, axis=Some(-1)), text_signature = "(x, /, kth, axis=-1)")]
        fn $name(x: Input, kth: Ints, axis: Option<isize>) -> Result<PyTensor> {
            wrap(match axis {
                Some(axis) => x.$name(&kth.0, axis),
                None => x.ravel()?.$name(&kth.0, 0),
            })
        }
    )+};
}

partitions! {
    /// A copy in which position `kth` of an axis holds what a sort would put there.
    ///
    /// Nothing greater comes before it, and nothing less after it, in no defined order. `kth` may be
    /// several positions. NaN is the greatest. An `axis` of `None` flattens the tensor.
    ///
    /// ```pycon
    /// >>> ndrs.partition([7, 1, 9, 3, 5], 2)[2].item()
    /// 5
    /// ```
    partition;
    /// The positions that would `partition` an axis. Of equal elements, the earlier counts as less.
    argpartition;
}

/// The `k` greatest elements along an axis and their positions, as the named tuple `(values, indices)`.
///
/// With `largest=False` they are the least. The most extreme comes first, even if `sorted` is false. NaN
/// counts as the greatest, and of equal elements the earlier comes first.
///
/// ```pycon
/// >>> values, indices = ndrs.topk([7, 1, 9, 7], 2)
/// >>> values.tolist(), indices.tolist()
/// ([9, 7], [2, 0])
/// ```
#[pyfunction]
#[pyo3(signature = (x, /, k, axis=-1, largest=true, sorted=true))]
#[pyo3(text_signature = "(x, /, k, axis=-1, largest=True, sorted=True)")]
#[allow(unused_variables)] // `sorted=False` allows any order.
fn topk<'py>(
    py: Python<'py>,
    x: Input,
    k: isize,
    axis: isize,
    largest: bool,
    sorted: bool,
) -> Result<Object<'py>> {
    let extreme = if largest { Extreme::Greatest } else { Extreme::Least };
    let TopK { values, indices } = x.topk(count("topk", k)?, axis, extreme)?;
    // Importing the class on each call would take a large part of a small one.
    static CLASS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let find_class = || call::import(py, "ndrs._results")?.getattr("TopK").map(Bound::unbind);
    let class = CLASS.get_or_try_init(py, find_class)?.bind(py);
    Ok(call::call(class, (PyTensor(values), PyTensor(indices)), None)?)
}

#[pymethods]
impl PyTensor {
    /// The quantiles `q` over some axes or all. See `ndrs.quantile`.
    #[pyo3(signature = (q, axis=None, *, method="linear", keepdims=false))]
    fn quantile<'py>(
        this: Bound<'py, Self>,
        q: Operand,
        axis: Option<Ints>,
        method: &str,
        keepdims: bool,
    ) -> Result<Bound<'py, PyTensor>> {
        quantile(this.py(), Input::Tensor(this), q, axis, method, keepdims, false, None)
    }

    /// The quantiles `q` of the elements that are not NaN. See `ndrs.nanquantile`.
    #[pyo3(signature = (q, axis=None, *, method="linear", keepdims=false))]
    fn nanquantile<'py>(
        this: Bound<'py, Self>,
        q: Operand,
        axis: Option<Ints>,
        method: &str,
        keepdims: bool,
    ) -> Result<Bound<'py, PyTensor>> {
        nanquantile(this.py(), Input::Tensor(this), q, axis, method, keepdims, false, None)
    }

    /// Partitions an axis in place, as NumPy's method does. See `ndrs.partition`.
    #[pyo3(signature = (kth, axis=-1), text_signature = "($self, kth, axis=-1)")]
    fn partition(&self, kth: Ints, axis: isize) -> Result<()> {
        Ok(self.0.partition(&kth.0, axis)?.copy_into("partition", &self.0)?)
    }

    /// The positions that would partition an axis. See `ndrs.argpartition`.
    #[pyo3(signature = (kth, axis=Some(-1)), text_signature = "($self, kth, axis=-1)")]
    fn argpartition(this: Bound<Self>, kth: Ints, axis: Option<isize>) -> Result<PyTensor> {
        argpartition(Input::Tensor(this), kth, axis)
    }

    /// The `k` greatest elements along an axis, and their positions. See `ndrs.topk`.
    #[pyo3(signature = (k, axis=-1, largest=true, sorted=true))]
    #[pyo3(text_signature = "($self, k, axis=-1, largest=True, sorted=True)")]
    fn topk<'py>(
        this: Bound<'py, Self>,
        k: isize,
        axis: isize,
        largest: bool,
        sorted: bool,
    ) -> Result<Object<'py>> {
        topk(this.py(), Input::Tensor(this), k, axis, largest, sorted)
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, median, quantile, percentile, nanmedian, nanquantile, nanpercentile);
    add_functions!(module, partition, argpartition, topk);
    Ok(())
}
