//! Sorting. A GPU's tensors are copied to main memory for it, and back.

use super::kernel_call::{Cpu, KernelCall};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::graph::fuse_built_in;
use crate::layout::resolve_axis;
use crate::tensor::Tensor;
use ndrs_kernels::Elem;
use ndrs_kernels::sort::{self, Direction};

/// Sorting an element costs about as much as moving this many bytes.
const WORK_PER_ELEMENT: usize = 24;

fn direction(descending: bool) -> Direction {
    if descending { Direction::Descending } else { Direction::Ascending }
}

pub(super) fn out_of_memory(op: &str, len: usize) -> Error {
    error!(Memory, "{op}: cannot allocate room to sort {len} elements")
}

/// `x` in main memory, with the axis to sort last.
pub(super) fn rows_to_sort(op: &'static str, x: &Tensor, axis: isize) -> Result<Tensor> {
    resolve_axis(op, axis, x.ndim())?;
    x.dtype().check_numeric(op)?;
    x.to(Device::Cpu)?.swap_axes(axis, -1)
}

/// Undoes [`rows_to_sort`].
pub(super) fn restore_axis(rows: &Tensor, axis: isize, device: Device) -> Result<Tensor> {
    rows.swap_axes(axis, -1)?.contiguous()?.to(device)
}

/// A new tensor of the same bools as 0 and 1. Any byte but 0 is true, and those must tie.
fn canonical_bools(x: &Tensor) -> Result<Tensor> {
    x.not_equal(false)?.contiguous()
}

/// A row-major copy of real elements, for a kernel to reorder.
pub(super) fn copy_to_reorder(x: &Tensor) -> Result<Tensor> {
    if x.dtype() == DType::Bool { canonical_bools(x) } else { x.copy() }
}

/// The keys that order complex numbers as NumPy does, from the least significant to the most: the
/// imaginary part, the real part, and which of those are NaN.
pub(super) fn complex_sort_keys(x: &Tensor) -> Result<[Tensor; 3]> {
    fuse_built_in(|| {
        let real = x.real()?;
        let imag = x.imag()?;
        let nan_rank = ((real.isnan()?.cast(DType::U8)? * 2)? + imag.isnan()?)?;
        Ok([imag, real, nan_rank])
    })
}

/// The positions that sort complex rows. Each sort is stable, so it keeps the order of the one before
/// among its ties.
fn argsort_complex(rows: &Tensor, descending: bool) -> Result<Tensor> {
    let [first_key, later_keys @ ..] = complex_sort_keys(rows)?;
    let mut order = first_key.argsort(-1, descending)?;
    for key in later_keys {
        let refined = key.take_along_axis(&order, -1)?.argsort(-1, descending)?;
        order = order.take_along_axis(&refined, -1)?;
    }
    Ok(order)
}

/// Partitions the longest part of a row until each thread has a part to sort, or that stops helping.
fn partition_for_threads<'a>(
    cpu: &Cpu,
    elem: Elem,
    direction: Direction,
    row: &'a mut [u8],
) -> Vec<&'a mut [u8]> {
    let threads = cpu.threads_for(row.len() / elem.width());
    let mut parts = vec![row];
    while parts.len() < threads {
        let longest = parts.iter_mut().max_by_key(|part| part.len()).expect("there is a part");
        let Some(in_front) = sort::partition(cpu.isa, elem, direction, longest) else { break };
        let (front, back) = std::mem::take(longest).split_at_mut(in_front * elem.width());
        *longest = front;
        parts.push(back);
    }
    parts
}

/// Sorts one row on as many threads as its work repays.
fn sort_shared(cpu: &Cpu, elem: Elem, direction: Direction, row: &mut [u8]) -> Result<()> {
    let row_len = row.len() / elem.width();
    cpu.par_each(partition_for_threads(cpu, elem, direction, row), |part| {
        sort::sort(cpu.isa, elem, direction, part, part.len() / elem.width())
            .map_err(|_| out_of_memory("sort", row_len))
    })
}

impl Tensor {
    /// The elements in order along an axis. NaN is the greatest, and −0 is below 0.
    ///
    /// Complex numbers go by their real parts and then their imaginary ones, and those with a NaN
    /// come after the rest.
    pub fn sort(&self, axis: isize, descending: bool) -> Result<Tensor> {
        let rows = rows_to_sort("sort", self, axis)?;
        if rows.dtype().is_complex() {
            let sorted = rows.take_along_axis(&argsort_complex(&rows, descending)?, -1)?;
            return restore_axis(&sorted, axis, self.device());
        }
        let sorted = copy_to_reorder(&rows)?;
        let elem = rows.dtype().elem();
        let direction = direction(descending);
        let row_len = rows.shape()[rows.ndim() - 1];
        let size = rows.size();
        let call = KernelCall::new("sort").in_place_bytes(&sorted)?;
        call.total_work(WORK_PER_ELEMENT * size).run(|cpu, (), values| {
            if size == row_len && cpu.threads_for(size) > 1 {
                return sort_shared(cpu, elem, direction, values);
            }
            cpu.par_rows(size / row_len, values, |values| {
                sort::sort(cpu.isa, elem, direction, values, row_len)
                    .map_err(|_| out_of_memory("sort", row_len))
            })
        })?;
        restore_axis(&sorted, axis, self.device())
    }

    /// The positions that would sort an axis. Equal elements keep their order.
    pub fn argsort(&self, axis: isize, descending: bool) -> Result<Tensor> {
        let rows = rows_to_sort("argsort", self, axis)?;
        if rows.dtype().is_complex() {
            return restore_axis(&argsort_complex(&rows, descending)?, axis, self.device());
        }
        let rows = if rows.dtype() == DType::Bool { canonical_bools(&rows)? } else { rows };
        let elem = rows.dtype().elem();
        let row_len = rows.shape()[rows.ndim() - 1];
        let positions = KernelCall::new("argsort")
            .input_bytes(&rows)?
            .output::<i64>(rows.shape())?
            .total_work(WORK_PER_ELEMENT * rows.size())
            .run(|cpu, values, out| {
                let row_count = rows.size() / row_len;
                let sort_pairs = |pairs: &mut [u8]| {
                    sort_shared(cpu, Elem::U64, Direction::Ascending, pairs)
                        .expect("a sort of 64-bit keys allocates nothing")
                };
                let shares_row = row_count == 1 && cpu.threads_for(row_len) > 1;
                cpu.par_rows(row_count, (values, out), |(values, out)| {
                    let shared_sort = shares_row.then_some(&sort_pairs as sort::SharedSort);
                    let direction = direction(descending);
                    sort::argsort(cpu.isa, elem, direction, values, row_len, shared_sort, out)
                        .map_err(|_| out_of_memory("argsort", row_len))
                })
            })?;
        restore_axis(&positions, axis, self.device())
    }
}
