//! Counting values in bins. The values are cut into parts, each of which fills a table of its own.

use super::kernel_call::KernelCall;
use super::operand::Arg;
use crate::dtype::{DType, Kind, Scalar};
use crate::error::{Result, Tuple};
use crate::layout::checked_bytes;
use crate::tensor::Tensor;
use ndrs_kernels::Isa;
use ndrs_kernels::bins::{self, Weights};
use ndrs_kernels::intervals::{Intervals, Reals};

/// Adding a value to its bin costs about as much as moving this many bytes.
const WORK_PER_VALUE: usize = 16;
const MIN_PART_LEN: usize = 1 << 15;
const MAX_PARTS: usize = 64;
/// The tables of the parts start a multiple of this many bins apart, so that they share no cache line.
const TABLE_STEP: usize = 16;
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

fn check_real_on_cpu(op: &str, x: &Tensor) -> Result<()> {
    if x.dtype().kind() > Kind::Float {
        bail!(Type, "{op}: not supported for {}", x.dtype());
    }
    x.device().check_cpu(op)
}

fn check_weights(op: &str, x: &Tensor, weights: &Tensor) -> Result<()> {
    if weights.shape() != x.shape() {
        let shape = Tuple(weights.shape());
        bail!(Value, "{op}: the weights have shape {shape}, and the values {}", Tuple(x.shape()));
    }
    weights.dtype().check_numeric(op)
}

/// The number of parts for some values. It does not depend on the threads, so neither does a sum.
/// Clearing and adding up the tables must stay a small share of the work.
fn part_count(value_count: usize, table_len: usize) -> usize {
    let affordable = (value_count / table_len.max(1)).isqrt().min(value_count / MIN_PART_LEN);
    1 << affordable.clamp(1, MAX_PARTS).ilog2()
}

/// Adds some values, with their weights, to a table.
type AddToTable<'a> = &'a (dyn Fn(Isa, Reals, Weights, &mut [u8]) + Sync);

/// A table of `len` bins to which `add` has added all the values. It has float64 if the weights are
/// floats, and otherwise int64.
fn fill_table(
    op: &'static str,
    values: &Tensor,
    weights: Option<&Tensor>,
    len: usize,
    add: AddToTable,
) -> Result<Tensor> {
    let float_weights = weights.filter(|weights| weights.dtype().is_float());
    let integer_weights = weights.filter(|weights| !weights.dtype().is_float());
    let dtype = if float_weights.is_some() { DType::F64 } else { DType::I64 };
    let elem = values.dtype().elem();
    let count = values.size();
    let parts = part_count(count, len);
    let pitch = if parts == 1 { len } else { len.next_multiple_of(TABLE_STEP) };
    let tables = Tensor::zeroed(op, &[parts * pitch], dtype)?;
    KernelCall::new(op)
        .input_bytes(values)?
        .optional_input::<f64>(float_weights)?
        .optional_input::<i64>(integer_weights)?
        .in_place_bytes(&tables)?
        .extra_work(count.saturating_mul(WORK_PER_VALUE))
        .run(|cpu, (values, floats, integers), tables| {
            let weights = floats.map(Weights::Floats).or(integers.map(Weights::Integers));
            let weights = weights.unwrap_or(Weights::Ones);
            let part_len = count.div_ceil(parts);
            let tables = tables.chunks_exact_mut(pitch * dtype.itemsize());
            cpu.par_each(tables.enumerate(), |(part, table)| {
                let start = part * part_len;
                let end = count.min(start + part_len);
                let bytes = &values[start * elem.width()..end * elem.width()];
                add(cpu.isa, Reals { elem, bytes }, weights.part(start..end), table)
            })
        })?;
    if parts == 1 {
        return Ok(tables);
    }
    tables.shaped(&[parts, pitch])?.narrow(1, 0, len)?.sum(0)
}

/// A table of `len` bins, in which each of `labels` has been added to the bin of that number.
fn count_labels(
    op: &'static str,
    labels: &Tensor,
    weights: Option<&Tensor>,
    len: usize,
) -> Result<Tensor> {
    fill_table(op, labels, weights, len, &|_, labels, weights, table| {
        bins::add_labels(labels.elem.width(), labels.bytes, weights, table)
    })
}

/// One more than the greatest of some integers, none of which may be negative.
fn label_count(labels: &Tensor) -> Result<usize> {
    if labels.size() == 0 {
        return Ok(0);
    }
    // Read as unsigned, a negative label is greater than any other, so one pass finds both.
    let dtype = labels.dtype();
    let unsigned = DType::of(Kind::Unsigned, dtype.itemsize()).expect("each width has both signs");
    let greatest = labels.view(unsigned)?.max(..)?.item()?;
    if greatest.overflows(dtype) {
        bail!(
            Value,
            "bincount: the values must not be negative, but one is {}",
            labels.min(..)?.item()?
        );
    }
    // A count that float64 rounds is far too great to allocate anyway.
    Ok((greatest.to_f64() as usize).saturating_add(1))
}

/// The ends of some bins of equal width, and the dtypes that NumPy uses for them.
struct Span {
    low: f64,
    high: f64,
    /// The dtype in which the edges are computed, unless the ends are plain numbers.
    ends_dtype: Option<DType>,
    /// What the ends and the values promote to.
    common_dtype: DType,
}

impl Span {
    fn of_values(x: &Tensor) -> Result<Span> {
        let dtype = x.dtype();
        if x.size() == 0 {
            return Ok(Span { low: 0.0, high: 1.0, ends_dtype: None, common_dtype: dtype });
        }
        let low = x.min(..)?.item()?.to_f64();
        let high = x.max(..)?.item()?.to_f64();
        Ok(Span { low, high, ends_dtype: Some(dtype), common_dtype: dtype })
    }

    fn given(x: &Tensor, low: Arg, high: Arg) -> Result<Span> {
        let value = |end: Arg| match end {
            Arg::Scalar(scalar) => Ok(scalar),
            Arg::Tensor(tensor) => tensor.item(),
        };
        let common_dtype = Arg::promote(&[low, high, Arg::Tensor(x)]);
        if common_dtype.kind() > Kind::Float {
            bail!(Type, "histogram: the range must be real, not {common_dtype}");
        }
        let has_tensor = low.tensor().is_some() || high.tensor().is_some();
        Ok(Span {
            low: value(low)?.to_f64(),
            high: value(high)?.to_f64(),
            ends_dtype: has_tensor.then(|| Arg::promote(&[low, high])),
            common_dtype,
        })
    }

    /// The edges of `count` bins, rounded at each step as NumPy's `linspace` rounds them.
    fn edges(self, count: usize) -> Result<Tensor> {
        let Span { mut low, mut high, ends_dtype, mut common_dtype } = self;
        if count == 0 {
            bail!(Value, "histogram: there must be at least one bin");
        }
        if !(low.is_finite() && high.is_finite() && low <= high) {
            bail!(Value, "histogram: the range from {low} to {high} is not finite and ascending");
        }
        if low == high {
            low -= 0.5;
            high += 0.5;
            if ends_dtype.is_some_and(|dtype| !dtype.is_float()) {
                common_dtype = DType::F64;
            }
        }
        let dtype = edge_dtype(common_dtype);
        let arithmetic = ends_dtype.map_or(DType::F64, edge_dtype);
        let round = |value: f64| round_to(arithmetic, value);
        let start = round(low);
        let stop = round(high);
        let step = round(round(stop - start) / round(count as f64));
        let edge = |position: usize| {
            let computed = round(round(round(position as f64) * step) + start);
            round_to(dtype, if position == count { stop } else { computed })
        };
        let len = count.saturating_add(1);
        checked_bytes("histogram", &[len], dtype.itemsize())?;
        let edges = Tensor::from_fn("histogram", &[len], dtype, |at| Scalar::Float(edge(at)))?;
        let is_finite = edge(0).is_finite() && edge(count).is_finite();
        if !(is_finite && (0..count).all(|at| edge(at) < edge(at + 1))) {
            bail!(Value, "histogram: {dtype} cannot divide {low:?} to {high:?} into {count} bins");
        }
        Ok(edges)
    }
}

/// The float in which edges are computed for values of `dtype`.
fn edge_dtype(dtype: DType) -> DType {
    match dtype {
        DType::F16 => DType::F16,
        _ if dtype.is_float() => dtype.widened(),
        _ => DType::F64,
    }
}

fn round_to(dtype: DType, value: f64) -> f64 {
    match dtype {
        DType::F64 => value,
        DType::F32 => f64::from(value as f32),
        _ => Scalar::Float(value).rounded("histogram", dtype).map_or(f64::NAN, Scalar::to_f64),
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
    /// How often each of 0, 1, 2, … occurs in this vector of integers, as int64. With `weights`, it is
    /// the float64 sum of the weights at those positions. The result has at least `min_len` elements.
    ///
    /// ```
    /// let labels = ndrs::tensor![1, 3, 1];
    /// assert_eq!(labels.bincount(None, 5)?.to_vec::<i64>()?, [0, 2, 0, 1, 0]);
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn bincount(&self, weights: Option<&Tensor>, min_len: usize) -> Result<Tensor> {
        check_real_on_cpu("bincount", self)?;
        if self.ndim() != 1 {
            bail!(Value, "bincount: shape {} is not a vector's", Tuple(self.shape()));
        }
        // An empty list has no dtype of its own.
        if self.dtype().is_float() && self.size() > 0 {
            bail!(Type, "bincount: the values must be integers, not {}", self.dtype());
        }
        if let Some(weights) = weights {
            check_weights("bincount", self, weights)?;
            weights.dtype().check_cast("bincount", DType::F64)?;
        }
        let weights = weights.map(|weights| weights.cast(DType::F64)).transpose()?;
        let dtype = if self.dtype().is_integer() { self.dtype() } else { DType::U8 };
        let labels = self.to_row_major(dtype)?;
        let len = label_count(&labels)?.max(min_len);
        count_labels("bincount", &labels, weights.as_ref(), len)
    }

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
