//! The set functions. Integers that lie close together go in a table, and anything else is sorted.

use super::index::Index;
use super::kernel_call::{KernelCall, write_tensor};
use super::search::comparison_dtype;
use super::selection::Repeats;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::Order;
use crate::tensor::Tensor;
use ndrs_kernels::sort::{Histogram, Members, restore_first_bits};

/// Reaching an entry of a table costs about as much as moving this many bytes.
const WORK_PER_ENTRY: usize = 16;

/// The distinct values of a tensor, in ascending order. Each NaN is distinct.
#[derive(Clone, Debug)]
pub struct Unique {
    /// The values.
    pub values: Tensor,
    /// The first position of each in the flattened tensor.
    pub indices: Tensor,
    /// For each element of the tensor, the position of its value.
    pub inverse_indices: Tensor,
    /// How often each occurs.
    pub counts: Tensor,
}

/// The values of a [`Unique`] and their counts, which are quicker to find than its positions.
#[derive(Clone, Debug)]
pub struct UniqueCounts {
    /// The values.
    pub values: Tensor,
    /// How often each occurs.
    pub counts: Tensor,
}

/// What `finish` makes of the histogram of `x` and of its distinct values, if `x` has a small one.
fn with_histogram<R>(
    x: &Tensor,
    finish: impl FnOnce(Histogram, Tensor) -> Result<R>,
) -> Result<Option<R>> {
    let dtype = x.dtype();
    if x.device() != Device::Cpu || !dtype.is_integer() {
        return Ok(None);
    }
    let call = KernelCall::new("unique").input_bytes(x)?;
    call.extra_work(WORK_PER_ENTRY * x.size()).read(|cpu, elements| {
        let Some(histogram) = Histogram::new(cpu.isa, dtype.elem(), elements) else {
            return Ok(None);
        };
        let shape = [histogram.distinct()];
        let values = write_tensor("unique", &shape, dtype, |out| histogram.write_values(out))?;
        finish(histogram, values).map(Some)
    })
}

fn counts_from(histogram: &Histogram, values: &Tensor) -> Result<Tensor> {
    write_tensor("unique", values.shape(), DType::I64, |out| histogram.write_counts(out.cast()))
}

/// `isin` by a table, if both hold integers and those of `others` lie close together.
fn try_look_up(x: &Tensor, others: &Tensor) -> Result<Option<Tensor>> {
    let on_cpu = x.device() == Device::Cpu && others.device() == Device::Cpu;
    let common = comparison_dtype(x.dtype(), others.dtype());
    let Some(dtype) = common.filter(|dtype| on_cpu && dtype.is_integer()) else { return Ok(None) };
    let count = x.size();
    let x = x.cast(dtype)?;
    let others = others.cast(dtype)?;
    let call = KernelCall::new("isin").input_bytes(&x)?.input_bytes(&others)?;
    call.extra_work(WORK_PER_ENTRY * count).read(|cpu, (values, others)| {
        let Some(members) = Members::new(cpu.isa, dtype.elem(), others, count) else {
            return Ok(None);
        };
        let found = write_tensor("isin", x.shape(), DType::Bool, |out| {
            cpu.par_rows(count, (values, out), |(values, out)| members.look_up(values, out))
        })?;
        Ok(Some(found))
    })
}

/// The lengths of the runs that start at `starts`, of which the last ends at `end`.
fn run_lengths(starts: Tensor, end: usize) -> Result<Tensor> {
    let end = Tensor::full_in(&[1], end, DType::I64, Order::RowMajor, starts.device())?;
    Tensor::concat(&[starts, end], 0)?.diff(1, 0)
}

/// Whether each element of a vector, or each row of a matrix, starts a run of equal ones.
fn run_starts(items: &Tensor) -> Result<Tensor> {
    let first = [items.shape()[0].min(1)];
    let first = Tensor::full_in(&first, true, DType::Bool, Order::RowMajor, items.device())?;
    let later = items.index(&[(1..).into()])?;
    let earlier = items.index(&[(..-1).into()])?;
    let mut differs = later.not_equal(earlier)?;
    if items.ndim() > 1 {
        differs = differs.any(1)?;
    }
    Tensor::concat(&[first, differs], 0)
}

/// The distinct elements of a vector, or rows of a matrix, given the positions that sort them stably.
pub(super) fn unique_in_order(items: &Tensor, order: &Tensor) -> Result<Unique> {
    let is_run_start = run_starts(&items.take(order, 0)?)?;
    let starts = is_run_start.flat_nonzero()?;

    // The order is a permutation, so scattering by it writes every element.
    let run_numbers = (is_run_start.cumulative_sum(0, None, false)? - 1)?;
    let inverse_indices = Tensor::uninit("unique", order.shape(), DType::I64, items.device())?;
    inverse_indices.scatter(&[Index::from(order)], &run_numbers, Repeats::KeepAny)?;

    let indices = order.take(&starts, 0)?;
    let counts = run_lengths(starts, order.size())?;
    Ok(Unique { values: items.take(&indices, 0)?, indices, inverse_indices, counts })
}

impl Tensor {
    /// The distinct values in ascending order.
    pub fn unique_values(&self) -> Result<Tensor> {
        if let Some(values) = with_histogram(self, |_, values| Ok(values))? {
            return Ok(values);
        }
        let sorted = self.reshape(&[-1])?.sort(0, false)?;
        sorted.index(&[Index::from(run_starts(&sorted)?)])
    }

    /// The distinct values, and how often they occur.
    pub fn unique_counts(&self) -> Result<UniqueCounts> {
        let counted = with_histogram(self, |histogram, values| {
            Ok(UniqueCounts { counts: counts_from(&histogram, &values)?, values })
        })?;
        if let Some(counted) = counted {
            return Ok(counted);
        }
        let dtype = self.dtype();
        if self.device() != Device::Cpu || !(dtype.is_integer() || dtype.is_float()) {
            let Unique { values, counts, .. } = self.unique()?;
            return Ok(UniqueCounts { values, counts });
        }
        let flat = self.reshape(&[-1])?;
        let sorted = flat.sort(0, false)?;
        let starts = run_starts(&sorted)?.flat_nonzero()?;
        let values = sorted.take(&starts, 0)?;
        let call = KernelCall::new("unique").input_bytes(&flat)?.in_place_bytes(&values)?;
        call.run(|_, elements, values| restore_first_bits(dtype.elem(), elements, values))?;
        Ok(UniqueCounts { values, counts: run_lengths(starts, flat.size())? })
    }

    /// The distinct values, with where and how often they occur.
    pub fn unique(&self) -> Result<Unique> {
        let counted = with_histogram(self, |mut histogram, values| {
            let counts = counts_from(&histogram, &values)?;
            let indices = write_tensor("unique", values.shape(), DType::I64, |out| {
                histogram.write_first_positions(out.cast())
            })?;
            let inverse_indices = write_tensor("unique", self.shape(), DType::I64, |out| {
                histogram.write_ranks(out.cast())
            })?;
            Ok(Unique { values, indices, inverse_indices, counts })
        })?;
        if let Some(counted) = counted {
            return Ok(counted);
        }
        let flat = self.reshape(&[-1])?;
        let unique = unique_in_order(&flat, &flat.argsort(0, false)?)?;
        Ok(Unique { inverse_indices: unique.inverse_indices.shaped(self.shape())?, ..unique })
    }

    /// Whether each element equals one of `others`.
    pub fn isin(&self, others: &Tensor) -> Result<Tensor> {
        let others = others.reshape(&[-1])?;
        if others.size() == 0 {
            return Tensor::full_in(
                self.shape(),
                false,
                DType::Bool,
                Order::RowMajor,
                self.device(),
            );
        }
        if let Some(found) = try_look_up(self, &others)? {
            return Ok(found);
        }
        let sorted = others.sort(0, false)?;
        let nearest = sorted.searchsorted(self, false)?.minimum(sorted.size() - 1)?;
        sorted.take(&nearest, 0)?.equal(self)
    }
}
