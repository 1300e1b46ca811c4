//! Counting values in bins, and interpolating between points.

use crate::args::{Object, count, extract};
use crate::call;
use crate::error::{Result, raise};
use crate::numpy;
use crate::operand::{Input, Number, Operand};
use crate::tensor::{PyTensor, wrap, wrap_value};
use ndrs::{Bins, Outside, Tensor};
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyString};

const DEFAULT_BIN_COUNT: usize = 10;

/// Counts how often each of 0, 1, 2, … occurs in a vector of integers, none of them negative.
///
/// The int64 result reaches the greatest value, and has at least `minlength` elements. With
/// `weights`, which has the shape of `x`, it holds the float64 sum of each value's weights.
///
/// ```pycon
/// >>> ndrs.bincount([1, 3, 1]).tolist()
/// [0, 2, 0, 1]
/// >>> ndrs.bincount([1, 0, 1], weights=[0.5, 2, 0.25], minlength=3).tolist()
/// [2.0, 0.75, 0.0]
/// ```
#[pyfunction]
#[pyo3(signature = (x, /, weights=None, minlength=0))]
fn bincount(x: Input, weights: Option<Input>, minlength: isize) -> Result<PyTensor> {
    wrap(x.bincount(weights.as_deref(), count("bincount", minlength)?))
}

/// The two ends of a histogram's range.
struct Ends<'py>([Operand<'py>; 2]);

extract!(Ends<'py>, |object| {
    let items = object.try_iter()?;
    match [call::next(&items)?, call::next(&items)?, call::next(&items)?] {
        [Some(low), Some(high), None] => Ok(Ends([low.extract()?, high.extract()?])),
        _ => raise!(PyValueError, "histogram: range must be a pair of numbers"),
    }
});

/// What the `bins` of a histogram asks for.
enum BinsArg {
    Count(usize),
    Edges(Tensor),
}

impl BinsArg {
    fn new(bins: &Object) -> Result<BinsArg> {
        if !bins.is_instance_of::<PyInt>() {
            let edges: Input = bins.extract()?;
            if edges.ndim() > 0 {
                return Ok(BinsArg::Edges(edges.clone()));
            }
        }
        Ok(BinsArg::Count(count("histogram", bins.extract()?)?))
    }

    /// The edges that one of NumPy's rules chooses, such as "auto".
    fn by_rule(rule: &Object, a: &Tensor, range: Option<&Object>) -> Result<BinsArg> {
        let arguments = (PyTensor(a.clone()), rule, range);
        let numpy = numpy::module(rule.py())?;
        BinsArg::new(&call::call_method(numpy, "histogram_bin_edges", arguments, None)?)
    }
}

/// Counts the elements in each of some bins, and returns the counts and the edges of the bins.
///
/// `bins` is a vector of ascending edges, or a number of equal bins. Those cover `range`, a pair
/// `(low, high)`, or else run from the least element to the greatest. A name such as "auto" has
/// NumPy's `histogram_bin_edges` choose them. A bin holds its lower edge, and the last bin holds
/// its upper edge too. NaN and elements outside the edges are left out.
///
/// The counts are int64. With `weights`, which has the shape of `a`, they are sums of weights in
/// the dtype of those. `density=True` scales them so that their integral over the bins is 1.
///
/// ```pycon
/// >>> counts, edges = ndrs.histogram([0, 1, 2, 2, 4], bins=2)
/// >>> counts.tolist(), edges.tolist()
/// ([2, 3], [0.0, 2.0, 4.0])
/// >>> ndrs.histogram([0, 1, 2, 2, 4], bins=[0, 1, 3])[0].tolist()
/// [1, 3]
/// ```
#[pyfunction]
#[pyo3(signature = (a, bins=None, range=None, density=None, weights=None))]
#[pyo3(text_signature = "(a, bins=10, range=None, density=None, weights=None)")]
fn histogram(
    a: Input,
    bins: Option<Object>,
    range: Option<Object>,
    density: Option<Object>,
    weights: Option<Input>,
) -> Result<(PyTensor, PyTensor)> {
    let bins = match bins {
        None => BinsArg::Count(DEFAULT_BIN_COUNT),
        Some(rule) if rule.is_instance_of::<PyString>() => {
            if weights.is_some() {
                raise!(PyTypeError, "histogram: the rule '{rule}' cannot choose bins for weights");
            }
            BinsArg::by_rule(&rule, &a, range.as_ref())?
        }
        Some(bins) => BinsArg::new(&bins)?,
    };
    let ends: Option<Ends> = range.map(|range| range.extract()).transpose()?;
    let bins = match (&bins, &ends) {
        (BinsArg::Edges(edges), _) => Bins::Edges(edges),
        (&BinsArg::Count(count), None) => Bins::Count(count),
        (&BinsArg::Count(count), Some(Ends([low, high]))) => {
            Bins::Range { count, low: low.arg(), high: high.arg() }
        }
    };
    let histogram = a.histogram(bins, weights.as_deref())?;
    let is_density = density.map_or(Ok(false), |density| density.is_truthy())?;
    let counts = if is_density { histogram.density()? } else { histogram.counts };
    Ok((PyTensor(counts), PyTensor(histogram.edges)))
}

/// Interpolates linearly at each element of `x`, between the points `(xp[i], fp[i])`.
///
/// `xp` must ascend, which is not checked. Before the first point the result is `left`, and after
/// the last it is `right`; by default those are the values at the two points. With a `period`, the
/// function repeats, `xp` may be in any order, and `left` and `right` are ignored. The result is
/// float64, or complex128 if `fp` is complex.
///
/// ```pycon
/// >>> ndrs.interp([-1, 0.5, 1.5, 9], [0, 1, 2], [10, 20, 0], right=-1).tolist()
/// [10.0, 15.0, 10.0, -1.0]
/// ```
#[pyfunction]
#[pyo3(signature = (x, xp, fp, left=None, right=None, period=None))]
fn interp(
    x: Input,
    xp: Input,
    fp: Input,
    left: Option<Number>,
    right: Option<Number>,
    period: Option<f64>,
) -> Result<PyTensor> {
    let outside = match period {
        Some(period) => Outside::Periodic(period),
        None => Outside::Constant { left: left.map(|end| end.0), right: right.map(|end| end.0) },
    };
    wrap_value(x.interp(&xp, &fp, outside))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    add_functions!(module, bincount, histogram, interp);
    Ok(())
}
