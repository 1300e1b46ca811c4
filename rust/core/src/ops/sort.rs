//! Sorting. A GPU's tensors are sorted on the host.

use super::kernel_call::parallel_for;
use crate::backend::task::on_cpu;
use crate::device::Device;
use crate::dtype::{DType, Kind};
use crate::error::Result;
use crate::explain;
use crate::layout::resolve_axis;
use crate::runtime::pool;
use crate::storage::pointer;
use crate::tensor::Tensor;
use ndrs_kernels::sort as kernels;
use smallvec::{SmallVec, smallvec};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

impl Tensor {
    /// The elements in order along an axis. NaN is the greatest, and −0 is below 0.
    pub fn sort(&self, axis: isize, descending: bool) -> Result<Tensor> {
        self.sorted("sort", axis, descending)
    }

    /// The positions that would sort an axis. Equal elements keep their order.
    pub fn argsort(&self, axis: isize, descending: bool) -> Result<Tensor> {
        self.sorted("argsort", axis, descending)
    }

    fn sorted(&self, op: &'static str, axis: isize, descending: bool) -> Result<Tensor> {
        let (len, dtype) = (self.shape()[resolve_axis(op, axis, self.ndim())?], self.dtype());
        if dtype.kind() > Kind::Float {
            bail!(Type, "{op}: not supported for {dtype}");
        }
        let rows = self.to(Device::Cpu)?.swap_axes(axis, -1)?;
        let values = if dtype == DType::Bool {
            rows.not_equal(false)?
        } else if op == "sort" {
            rows.copy()?
        } else {
            rows.to_row_major(dtype)?
        };
        let out = if op == "sort" {
            values.clone()
        } else {
            Tensor::zeroed(op, values.shape(), DType::I64)?
        };
        let (from, to, failed) = (values.address()?, out.address()?, AtomicBool::new(false));
        let isa = crate::runtime::isa()?;
        let (count, work) = (self.size() / len.max(1), 24 * self.size());
        let at = |element: usize| pointer(from + element * dtype.itemsize());
        let sort = |first: usize, rows: usize, len: usize| {
            let positions = (op != "sort").then_some(pointer(to + first * 8));
            // SAFETY: it is called under the claim below, on rows that are aligned and this thread's alone.
            let sort = || unsafe {
                kernels::sort(isa, dtype.elem(), descending, at(first), positions, rows, len)
            };
            failed.fetch_or(rows > 0 && sort().is_err(), Relaxed);
        };
        let threads = on_cpu(op, &[&values.0, &out.0], 1, work, || {
            if count != 1 || op != "sort" {
                return Ok(parallel_for(count, work, |rows| {
                    sort(rows.start * len, rows.len(), len)
                }));
            }
            // One row is shared out by splitting its longest part until each thread has one.
            let mut parts: SmallVec<[Range<usize>; 2]> = smallvec![0..len; 1];
            while parts.len() < pool::threads_for(len, work) {
                let longest =
                    parts.iter_mut().max_by_key(|part| part.len()).expect("there is a part");
                // SAFETY: the part is claimed and aligned.
                let below = unsafe {
                    kernels::split(isa, dtype.elem(), descending, at(longest.start), longest.len())
                };
                let Some(middle) = below.map(|below| longest.start + below) else { break };
                let upper = middle..std::mem::replace(&mut longest.end, middle);
                parts.push(upper);
            }
            Ok(parallel_for(parts.len(), work, |some| {
                parts[some].iter().for_each(|part| sort(part.start, 1, part.len()))
            }))
        })?;
        if failed.into_inner() {
            bail!(Memory, "{op}: cannot allocate room to sort {len} elements");
        }
        explain::log_kernel(op, &[&values.0, &out.0], isa.name(), threads);
        out.swap_axes(axis, -1)?.contiguous()?.to(self.device())
    }
}
