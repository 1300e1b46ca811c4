//! Repeating a whole tensor, or each of its elements.

use super::reduce::Reduction;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::layout::{Dims, Layout, Strides, checked_bytes, resolve_axis};
use crate::tensor::Tensor;
use smallvec::smallvec;

/// What is repeated along an axis.
#[derive(Clone, Copy)]
enum Unit {
    /// `a b` becomes `a b a b`.
    WholeAxis,
    /// `a b` becomes `a a b b`.
    Element,
}

impl Tensor {
    /// The whole tensor repeated along each axis. The shorter of the two shapes is padded in front.
    pub fn tile(&self, counts: &[usize]) -> Result<Tensor> {
        let rank = self.ndim().max(counts.len());
        let padded = |extents: &[usize]| -> Dims {
            std::iter::repeat_n(1, rank - extents.len()).chain(extents.iter().copied()).collect()
        };
        let x = self.broadcast_to(&padded(self.shape()))?;
        x.repeat_evenly("tile", &padded(counts), Unit::WholeAxis)
    }

    /// Each element of an axis repeated: `counts` has one count, or one for each.
    pub fn repeat(&self, counts: &Tensor, axis: isize) -> Result<Tensor> {
        let resolved = resolve_axis("repeat", axis, self.ndim())?;
        let extent = self.shape()[resolved];
        if !counts.dtype().is_integer() {
            bail!(Type, "repeat: counts must be integers, not {}", counts.dtype());
        }
        let counts = counts.cast(DType::I64)?;
        let fits = counts.ndim() <= 1 && (counts.size() == 1 || counts.size() == extent);
        if !fits || counts.less(0)?.any(None, false)?.item()?.is_true() {
            let shape = Tuple(counts.shape());
            bail!(
                Value,
                "repeat: expected one count or {extent}, none negative, not shape {shape}"
            );
        }
        if counts.size() == 1 {
            let mut per_axis: Dims = smallvec![1; self.ndim()];
            per_axis[resolved] = counts.to_vec::<i64>()?[0] as usize;
            return self.repeat_evenly("repeat", &per_axis, Unit::Element);
        }
        // A float64 sum cannot wrap around, so a hopeless total fails when it is allocated.
        let total = counts.reduce(Reduction::Sum, None, false, Some(DType::F64))?.item()?;
        let positions = Tensor::positions(total.to_f64() as usize, self.device())?;
        let ends = counts.cumulative_sum(0, None, false)?;
        self.take(&ends.searchsorted(&positions, true)?, axis)
    }

    /// Repeats along each axis by its count, as a copy of a view with an extra, broadcast axis.
    fn repeat_evenly(&self, op: &str, counts: &[usize], unit: Unit) -> Result<Tensor> {
        let mut shape = Dims::new();
        let mut view =
            Layout { offset: self.offset(), shape: Dims::new(), strides: Strides::new() };
        for ((extent, stride), &count) in self.layout().axes().zip(counts) {
            let Some(repeated) = extent.checked_mul(count) else {
                bail!(Value, "{op}: the result is too big to address");
            };
            shape.push(repeated);
            let axes = match unit {
                Unit::WholeAxis => [(count, 0), (extent, stride)],
                Unit::Element => [(extent, stride), (count, 0)],
            };
            for (extent, stride) in axes {
                if extent != 1 {
                    view.shape.push(extent);
                    view.strides.push(stride);
                }
            }
        }
        if checked_bytes(op, &shape, self.dtype().itemsize())? == 0 {
            return Tensor::uninit(op, &shape, self.dtype(), self.device());
        }
        self.with(view).copy()?.shaped(&shape)
    }
}
