//! Finding positions: of true elements, and in sorted data.

use super::index::Index;
use super::kernel_call::{KernelCall, write_tensor};
use super::selection::Repeats;
use super::sort::complex_sort_keys;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::graph::fuse_built_in;
use crate::layout::Order;
use crate::tensor::Tensor;
use ndrs_kernels::nonzero;

/// Threads share flags in parts of this many.
const PART_LEN: usize = 1 << 18;
/// Finding a position costs about as much as moving this many bytes.
const WORK_PER_FLAG: usize = 4;

fn nonzero_on_cpu(flags: &Tensor) -> Result<Tensor> {
    KernelCall::new("nonzero").input_bytes(flags)?.read(|cpu, flags| {
        let counts: Vec<usize> = flags.chunks(PART_LEN).map(nonzero::count).collect();
        write_tensor("nonzero", &[counts.iter().sum()], DType::I64, |out| {
            let mut out = out.cast::<i64>();
            let mut parts = Vec::with_capacity(counts.len());
            for (number, flags) in flags.chunks(PART_LEN).enumerate() {
                parts.push((number * PART_LEN, flags, out.split_off_front(counts[number])));
            }
            let cpu = cpu.with_work(WORK_PER_FLAG * flags.len());
            cpu.par_each(parts, |(first, flags, out)| nonzero::positions(flags, first, out))
        })
    })
}

/// Each true element's position is scattered to its rank, and each false one's to a spare place in front.
fn nonzero_on_gpu(flags: &Tensor) -> Result<Tensor> {
    let device = flags.device();
    let flags = flags.reshape(&[-1])?;
    let ranks = flags.cumulative_sum(0, None, true)?;
    let count = ranks.index(&[(-1).into()])?.item()?.to_f64() as usize;
    let places = flags.r#where(ranks.index(&[(1..).into()])?, 0)?;
    let positions = Tensor::positions(flags.size(), device)?;
    let out = Tensor::uninit("nonzero", &[count + 1], DType::I64, device)?;
    out.scatter(&[Index::from(places)], &positions, Repeats::KeepAny)?;
    out.index(&[(1..).into()])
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

impl Tensor {
    /// The positions of the true elements of the flattened tensor.
    pub(crate) fn flat_nonzero(&self) -> Result<Tensor> {
        let flags = self.to_row_major(DType::Bool)?;
        if self.device() == Device::Cpu { nonzero_on_cpu(&flags) } else { nonzero_on_gpu(&flags) }
    }

    /// For each axis, the positions along it of the elements that are not zero, in row-major order.
    pub fn nonzero(&self) -> Result<Vec<Tensor>> {
        let Some((_, inner_shape)) = self.shape().split_first() else {
            bail!(Value, "nonzero: the tensor has no axes")
        };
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
