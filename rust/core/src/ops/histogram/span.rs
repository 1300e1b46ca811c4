//! The edges of bins of equal width, exactly as NumPy computes them.

use crate::dtype::{DType, Kind, Scalar};
use crate::error::Result;
use crate::layout::checked_bytes;
use crate::ops::operand::Arg;
use crate::tensor::Tensor;

/// The ends of some bins of equal width, and the dtypes that NumPy uses for them.
pub(super) struct Span {
    pub low: f64,
    pub high: f64,
    /// The dtype in which the edges are computed, unless the ends are plain numbers.
    ends_dtype: Option<DType>,
    /// What the ends and the values promote to.
    common_dtype: DType,
}

impl Span {
    pub fn of_values(x: &Tensor) -> Result<Span> {
        let dtype = x.dtype();
        if x.size() == 0 {
            return Ok(Span { low: 0.0, high: 1.0, ends_dtype: None, common_dtype: dtype });
        }
        let low = x.min(..)?.item()?.to_f64();
        let high = x.max(..)?.item()?.to_f64();
        Ok(Span { low, high, ends_dtype: Some(dtype), common_dtype: dtype })
    }

    pub fn given(x: &Tensor, low: Arg, high: Arg) -> Result<Span> {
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
    pub fn edges(self, count: usize) -> Result<Tensor> {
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
