//! Counting values in bins.

mod bincount;
mod span;
mod tables;

use super::operand::Arg;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::tensor::Tensor;
use ndrs_kernels::bins;
use ndrs_kernels::intervals::Intervals;
use span::Span;
use tables::{check_real_on_cpu, check_weights, count_labels, fill_table};

/// From here on, float64 does not tell every integer from its neighbours.
const FIRST_INEXACT_INTEGER: f64 = (1u64 << 53) as f64;

/// The bins of a [`histogram`](Tensor::histogram).
#[derive(Clone, Copy, Debug)]
pub enum Bins<'a> {
    /// This many of equal width, from the least element to the greatest.
    Count(usize),
    /// `count` of equal width from `low` to `high`, which are numbers or tensors of one element.
    #[allow(missing_docs)]
    Range { count: usize, low: Arg<'a>, high: Arg<'a> },
    /// Those between the elements of an ascending vector.
    Edges(&'a Tensor),
}

/// How many elements lie in each of some bins.
#[derive(Clone, Debug)]
pub struct Histogram {
    /// The number of elements in each bin, or the sum of their weights.
    pub counts: Tensor,
    /// The edges of the bins, of which there is one more.
    pub edges: Tensor,
}

impl Histogram {
    /// The counts over their sum and over the widths of their bins, so that they integrate to 1.
    pub fn density(&self) -> Result<Tensor> {
        let widths = self.edges.diff(1, 0)?.cast(DType::F64)?;
        (&self.counts / widths)? / self.counts.sum(..)?
    }
}

fn checked_edges(edges: &Tensor) -> Result<Tensor> {
    check_real_on_cpu("histogram", edges)?;
    let &[len] = edges.shape() else {
        bail!(Value, "histogram: the edges must be a vector, not of shape {}", Tuple(edges.shape()))
    };
    if len > 1 {
        let ascends = edges.narrow(0, 0, len - 1)?.less_equal(edges.narrow(0, 1, len - 1)?)?;
        if !ascends.all(..)?.item()?.is_true() {
            bail!(Value, "histogram: the edges must ascend");
        }
    }
    edges.contiguous()
}

fn is_inexact_integer(value: f64) -> bool {
    value.abs() >= FIRST_INEXACT_INTEGER
}

/// The values of `x` to count in a range. Huge integers that lie outside it become NaN, since they
/// could otherwise round to one of its ends.
fn values_in_range(x: Tensor, span: &Span, low: Arg, high: Arg) -> Result<Tensor> {
    if !x.dtype().is_integer() || !(is_inexact_integer(span.low) || is_inexact_integer(span.high)) {
        return Ok(x);
    }
    let is_inside = (x.greater_equal(low)? & x.less_equal(high)?)?;
    is_inside.r#where(x.astype(DType::F64)?, f64::NAN)
}

/// For each number of edges, how many values have reached just that many, or the sum of their real
/// weights. A value that equals the last edge has not reached it, so that the last bin is closed.
fn count_ranks(x: &Tensor, edges: &Tensor, weights: Option<&Tensor>) -> Result<Tensor> {
    let len = edges.size() + 1;
    let mut thresholds = edges.cast(DType::F64)?.to_vec::<f64>()?;
    let are_integers = x.dtype().is_integer() && edges.dtype().is_integer();
    if are_integers && thresholds.iter().any(|&edge| is_inexact_integer(edge)) {
        let inner_edges = edges.narrow(0, 0, edges.size() - 1)?;
        let is_above = x.greater(edges.index(&[(-1).into()])?)?;
        let ranks = (inner_edges.searchsorted(x, true)? + is_above)?;
        return count_labels("histogram", &ranks, weights, len);
    }
    if let Some(last) = thresholds.last_mut() {
        *last = if *last == f64::INFINITY { f64::NAN } else { last.next_up() };
    }
    let intervals = Intervals::new(&thresholds, x.size());
    let values = x.cast(x.dtype().widened())?;
    fill_table("histogram", &values, weights, len, &|isa, values, weights, table| {
        bins::add_ranks(isa, &intervals, values, weights, table)
    })
}

impl Tensor {
    /// How many elements lie in each bin, as int64; or the sum of their `weights`, in the dtype of those.
    ///
    /// A bin holds its lower edge, and the last holds its upper edge too. NaN is in no bin. The edges and
    /// the counts are NumPy's, except that bfloat16 and fp8 get edges of float32.
    ///
    /// ```
    /// use ndrs::{Bins, tensor};
    ///
    /// let histogram = tensor![0.0, 1.0, 1.5, 4.0].histogram(Bins::Count(2), None)?;
    /// assert_eq!(histogram.counts.to_vec::<i64>()?, [3, 1]);
    /// assert_eq!(histogram.edges.to_vec::<f64>()?, [0.0, 2.0, 4.0]);
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn histogram(&self, bins: Bins, weights: Option<&Tensor>) -> Result<Histogram> {
        check_real_on_cpu("histogram", self)?;
        if let Some(weights) = weights {
            check_weights("histogram", self, weights)?;
        }
        let dtype = if self.dtype() == DType::Bool { DType::U8 } else { self.dtype() };
        let mut x = self.to_row_major(dtype)?;
        let edges = match bins {
            Bins::Count(count) => Span::of_values(&x)?.edges(count)?,
            Bins::Range { count, low, high } => {
                let span = Span::given(&x, low, high)?;
                x = values_in_range(x, &span, low, high)?;
                span.edges(count)?
            }
            Bins::Edges(edges) => checked_edges(edges)?,
        };

        let bin_count = edges.size().saturating_sub(1);
        let count =
            |weights: Option<&Tensor>| count_ranks(&x, &edges, weights)?.narrow(0, 1, bin_count);
        let counts = match weights {
            None => count(None)?,
            Some(weights) if weights.dtype().is_complex() => {
                let real = count(Some(&weights.real()?))?;
                real.complex(count(Some(&weights.imag()?))?)?.cast(weights.dtype())?
            }
            Some(weights) => count(Some(weights))?.cast(weights.dtype())?,
        };
        Ok(Histogram { counts, edges })
    }
}
