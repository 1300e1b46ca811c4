//! Repeating a whole tensor, or each of its elements.

use super::kernel_call::KernelCall;
use super::reduce::Reduction;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result, Tuple};
use crate::layout::{Dims, Layout, Strides, checked_bytes, inline_copy, resolve_axis};
use crate::tensor::Tensor;
use ndrs_kernels::repeat;
use smallvec::{SmallVec, smallvec};

/// Threads share the items of one axis in parts of about this many bytes.
const PART_BYTES: usize = 1 << 18;

/// What is repeated along an axis.
#[derive(Clone, Copy)]
enum Unit {
    /// `a b` becomes `a b a b`.
    WholeAxis,
    /// `a b` becomes `a a b b`.
    Element,
}

fn bad_counts(counts: &Tensor, extent: usize) -> Error {
    let shape = Tuple(counts.shape());
    error!(Value, "repeat: expected one count or {extent}, none negative, not shape {shape}")
}

/// Repeats each position of an axis by its own count. `x` is not empty.
fn repeat_on_cpu(x: &Tensor, given_counts: &Tensor, axis: usize) -> Result<Tensor> {
    let extent = x.shape()[axis];
    let blocks: usize = x.shape()[..axis].iter().product();
    let item_bytes = x.nbytes() / blocks / extent;
    let part_len = PART_BYTES.div_ceil(item_bytes);
    let totals = KernelCall::new("repeat").input::<i64>(given_counts)?.read(|_, counts| {
        let totals: Option<SmallVec<[usize; 1]>> =
            counts.chunks(part_len).map(repeat::total).collect();
        totals.ok_or_else(|| bad_counts(given_counts, extent))
    })?;
    let mut shape = inline_copy(x.shape());
    shape[axis] = totals.iter().copied().fold(0, usize::saturating_add);
    let call = KernelCall::new("repeat").input_bytes(x)?.input::<i64>(given_counts)?;
    call.output_bytes(&shape, x.dtype())?.run(|cpu, (items, counts), mut out| {
        if blocks > 1 {
            return cpu.par_rows(blocks, (items, out), |(items, out)| {
                repeat::by_counts(cpu.isa, items, item_bytes, counts, out)
            });
        }
        let outs = totals.iter().map(|total| out.split_off_front(total * item_bytes));
        let parts = items.chunks(part_len * item_bytes).zip(counts.chunks(part_len));
        cpu.par_each(parts.zip(outs), |((items, counts), out)| {
            repeat::by_counts(cpu.isa, items, item_bytes, counts, out)
        })
    })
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
        if !fits {
            return Err(bad_counts(&counts, extent));
        }
        if counts.size() == 1 {
            let count = counts.to_vec::<i64>()?[0];
            let mut per_axis: Dims = smallvec![1; self.ndim()];
            per_axis[resolved] = count.try_into().map_err(|_| bad_counts(&counts, extent))?;
            return self.repeat_evenly("repeat", &per_axis, Unit::Element);
        }
        if self.device() == Device::Cpu && counts.device() == Device::Cpu && self.size() > 0 {
            return repeat_on_cpu(self, &counts, resolved);
        }
        if counts.less(0)?.any(..)?.item()?.is_true() {
            return Err(bad_counts(&counts, extent));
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
