//! Finding positions: of true elements, and in sorted data.

use super::flags::{CountedFlags, WORK_PER_FLAG};
use super::gpu_mask;
use super::kernel_call::{KernelCall, write_tensor};
use super::sort::complex_sort_keys;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::graph::fuse_built_in;
use crate::layout::Order;
use crate::tensor::Tensor;
use ndrs_kernels::bisect::{self, Side};
use ndrs_kernels::nonzero;

/// A step of a binary search costs about as much as moving this many bytes.
const WORK_PER_STEP: usize = 8;
/// Copying this many elements costs about as much as one step of a search that is composed of ops,
/// and [`COPIED_PER_VALUE`] more for each value that it seeks.
const COPIED_PER_STEP: usize = 4096;
const COPIED_PER_VALUE: usize = 16;

/// For each axis of `shape`, which has as many elements as there are flags, the positions along it of
/// those that are set.
fn nonzero_on_cpu(flags: &Tensor, shape: &[usize]) -> Result<Vec<Tensor>> {
    let call = KernelCall::new("nonzero").input_bytes(flags)?;
    call.extra_work(WORK_PER_FLAG * flags.size()).read(|cpu, flags| {
        let counted = CountedFlags::new(flags);
        let cpu = cpu.with_work(WORK_PER_FLAG * flags.len() + size_of::<i64>() * counted.count);
        let mut per_axis = Vec::with_capacity(shape.len());
        for (number, &extent) in shape.iter().enumerate() {
            let axis = nonzero::Axis { extent, stride: shape[number + 1..].iter().product() };
            per_axis.push(write_tensor("nonzero", &[counted.count], DType::I64, |out| {
                let mut out = out.cast::<i64>();
                let parts = counted.parts.iter();
                let parts = parts.map(|part| (part, out.split_off_front(part.ranks.len())));
                cpu.par_each(parts, |(part, out)| {
                    nonzero::positions(&flags[part.flags.clone()], part.flags.start, axis, out)
                })
            })?);
        }
        Ok(per_axis)
    })
}

/// Whether `a` sorts strictly before `b`. NaN is the greatest.
fn sorts_before(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if !a.dtype().is_complex() && !b.dtype().is_complex() {
        return a.less(b)? | (b.isnan()? & (!a.isnan()?)?)?;
    }
    let a_keys = complex_sort_keys(a)?;
    let b_keys = complex_sort_keys(b)?;
    let mut is_before = sorts_before(&a_keys[0], &b_keys[0])?;
    // Each later key decides, unless it ties.
    for (a, b) in a_keys.iter().zip(&b_keys).skip(1) {
        is_before = (sorts_before(a, b)? | (is_before & (!sorts_before(b, a)?)?)?)?;
    }
    Ok(is_before)
}

/// The real dtype in which two dtypes compare as they do in `less`, if there is one.
pub(super) fn comparison_dtype(a: DType, b: DType) -> Option<DType> {
    let common = a.promote(b);
    let loses_bits = a.is_integer() && b.is_integer() && !common.is_integer();
    if loses_bits || common.is_complex() || common.is_record() {
        return None;
    }
    Some(if common == DType::Bool { DType::U8 } else { common.widened() })
}

/// `searchsorted` in one pass, unless there is no kernel for it, or that would need a copy of the sorted
/// vector that costs more than the search.
fn try_bisect(sorted: &Tensor, values: &Tensor, side: Side) -> Result<Option<Tensor>> {
    let on_cpu = sorted.device() == Device::Cpu && values.device() == Device::Cpu;
    let Some(dtype) = comparison_dtype(sorted.dtype(), values.dtype()).filter(|_| on_cpu) else {
        return Ok(None);
    };
    let steps = (usize::BITS - sorted.size().leading_zeros()) as usize;
    let worth_copying =
        values.size().saturating_mul(COPIED_PER_VALUE).saturating_add(COPIED_PER_STEP);
    if !sorted.is_row_major(dtype)? && sorted.size() > worth_copying.saturating_mul(steps) {
        return Ok(None);
    }
    let sorted = sorted.cast(dtype)?;
    let values = values.cast(dtype)?;
    let count = values.size();
    let call = KernelCall::new("searchsorted").input_bytes(&sorted)?.input_bytes(&values)?;
    let call = call.output::<i64>(values.shape())?.total_work(count * (steps + 1) * WORK_PER_STEP);
    let positions = call.run(|cpu, (sorted, values), out| {
        cpu.par_rows(count, (values, out), |(values, out)| {
            bisect::positions(cpu.isa, dtype.elem(), side, sorted, values, out)
        })
    })?;
    Ok(Some(positions))
}

impl Tensor {
    /// The positions of the true elements of the flattened tensor.
    pub(crate) fn flat_nonzero(&self) -> Result<Tensor> {
        let flags = self.to_row_major(DType::Bool)?;
        if self.device() != Device::Cpu {
            return gpu_mask::pick("nonzero", &flags, None);
        }
        Ok(nonzero_on_cpu(&flags, &[flags.size()])?.remove(0))
    }

    /// For each axis, the positions along it of the elements that are not zero, in row-major order.
    pub fn nonzero(&self) -> Result<Vec<Tensor>> {
        let Some((_, inner_shape)) = self.shape().split_first() else {
            bail!(Value, "nonzero: the tensor has no axes")
        };
        if self.device() == Device::Cpu {
            return nonzero_on_cpu(&self.to_row_major(DType::Bool)?, self.shape());
        }
        // The flat positions are divided down from the last axis to the first.
        let mut flat = self.flat_nonzero()?;
        let mut per_axis = vec![];
        for &extent in inner_shape.iter().rev() {
            let quotient = flat.floor_divide(extent)?;
            per_axis.push(fuse_built_in(|| &flat - (&quotient * extent)?)?);
            flat = quotient;
        }
        per_axis.push(flat);
        per_axis.reverse();
        Ok(per_axis)
    }

    /// Where each of `values` would go in this ascending vector: before its equals, or after them if
    /// `right`. NaN is the greatest.
    pub fn searchsorted(&self, values: &Tensor, right: bool) -> Result<Tensor> {
        let &[len] = self.shape() else {
            bail!(Value, "searchsorted: shape {} is not a vector's", Tuple(self.shape()))
        };
        let side = if right { Side::After } else { Side::Before };
        if let Some(positions) = try_bisect(self, values, side)? {
            return Ok(positions);
        }
        // A binary search for all the values at once. `passed` elements are known to come before each.
        let mut passed =
            Tensor::full_in(values.shape(), 0, DType::I64, Order::RowMajor, values.device())?;
        for bit in (0..usize::BITS - len.leading_zeros()).rev() {
            let step = 1usize << bit;
            let probe_positions = fuse_built_in(|| (&passed + (step - 1))?.minimum(len - 1))?;
            let probes = self.take(&probe_positions, 0)?;
            passed = fuse_built_in(|| {
                let passes_probe = if right {
                    (!sorts_before(values, &probes)?)?
                } else {
                    sorts_before(&probes, values)?
                };
                passes_probe.r#where((&passed + step)?.minimum(len)?, &passed)
            })?;
        }
        Ok(passed)
    }
}
