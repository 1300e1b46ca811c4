//! Sorting. A GPU's tensors are copied to main memory for it, and back.

use super::kernel_call::{Cpu, KernelCall};
use crate::device::Device;
use crate::dtype::{DType, Kind};
use crate::error::{Error, Result};
use crate::layout::resolve_axis;
use crate::tensor::Tensor;
use ndrs_kernels::Elem;
use ndrs_kernels::sort::{self, Direction};

/// Sorting an element costs about as much as moving this many bytes.
const WORK_PER_ELEMENT: usize = 24;

fn direction(descending: bool) -> Direction {
    if descending { Direction::Descending } else { Direction::Ascending }
}

fn out_of_memory(op: &str, len: usize) -> Error {
    error!(Memory, "{op}: cannot allocate room to sort {len} elements")
}

/// `x` in main memory, with the axis to sort last.
fn rows_to_sort(op: &'static str, x: &Tensor, axis: isize) -> Result<Tensor> {
    resolve_axis(op, axis, x.ndim())?;
    if x.dtype().kind() > Kind::Float {
        bail!(Type, "{op}: not supported for {}", x.dtype());
    }
    x.to(Device::Cpu)?.swap_axes(axis, -1)
}

/// A new tensor of the same bools as 0 and 1. Any byte but 0 is true, and those must tie.
fn canonical_bools(x: &Tensor) -> Result<Tensor> {
    x.not_equal(false)?.contiguous()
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

impl Tensor {
    /// The elements in order along an axis. NaN is the greatest, and −0 is below 0.
    pub fn sort(&self, axis: isize, descending: bool) -> Result<Tensor> {
        let rows = rows_to_sort("sort", self, axis)?;
        let sorted =
            if rows.dtype() == DType::Bool { canonical_bools(&rows)? } else { rows.copy()? };
        let elem = rows.dtype().elem();
        let direction = direction(descending);
        let row_len = rows.shape()[rows.ndim() - 1];
        let size = rows.size();
        let call = KernelCall::new("sort").in_place_bytes(&sorted)?;
        call.total_work(WORK_PER_ELEMENT * size).run(|cpu, (), values| {
            let sort_rows = |values: &mut [u8], len: usize| {
                sort::sort(cpu.isa, elem, direction, values, len)
                    .map_err(|_| out_of_memory("sort", row_len))
            };
            if size == row_len && cpu.threads_for(size) > 1 {
                let parts = partition_for_threads(cpu, elem, direction, values);
                return cpu.par_each(parts, |part| sort_rows(part, part.len() / elem.width()));
            }
            cpu.par_rows(size / row_len, values, |values| sort_rows(values, row_len))
        })?;
        sorted.swap_axes(axis, -1)?.contiguous()?.to(self.device())
    }

    /// The positions that would sort an axis. Equal elements keep their order.
    pub fn argsort(&self, axis: isize, descending: bool) -> Result<Tensor> {
        let rows = rows_to_sort("argsort", self, axis)?;
        let rows = if rows.dtype() == DType::Bool { canonical_bools(&rows)? } else { rows };
        let elem = rows.dtype().elem();
        let row_len = rows.shape()[rows.ndim() - 1];
        let positions = KernelCall::new("argsort")
            .input_bytes(&rows)?
            .output::<i64>(rows.shape())?
            .total_work(WORK_PER_ELEMENT * rows.size())
            .par_rows(rows.size() / row_len.max(1), |isa, values, out| {
                sort::argsort(isa, elem, direction(descending), values, row_len, out)
                    .map_err(|_| out_of_memory("argsort", row_len))
            })?;
        positions.swap_axes(axis, -1)?.contiguous()?.to(self.device())
    }
}
