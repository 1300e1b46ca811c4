//! Sorting, and the set functions that are built on it. A GPU's tensors are sorted on the host.

use super::index::Index;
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

    /// The order of a vector. Complex numbers go by their real parts, and then their imaginary ones.
    fn order(&self) -> Result<Tensor> {
        if !self.dtype().is_complex() {
            return self.argsort(0, false);
        }
        let by_imaginary = self.imag()?.argsort(0, false)?;
        by_imaginary.take(&self.real()?.take(&by_imaginary, 0)?.argsort(0, false)?, 0)
    }

    /// Whether each element of a vector differs from the one before.
    fn starts(&self) -> Result<Tensor> {
        let starts =
            Tensor::full_in(self.shape(), true, DType::Bool, Default::default(), self.device())?;
        starts
            .index(&[(1..).into()])?
            .assign(self.index(&[(1..).into()])?.not_equal(self.index(&[(..-1).into()])?)?)?;
        Ok(starts)
    }

    /// The distinct values in ascending order.
    pub fn unique_values(&self) -> Result<Tensor> {
        let flat = self.reshape(&[-1])?;
        let sorted = if self.dtype().is_complex() {
            flat.take(&flat.order()?, 0)?
        } else {
            flat.sort(0, false)?
        };
        sorted.index(&[Index::from(sorted.starts()?)])
    }

    /// The distinct values, with where and how often they occur.
    pub fn unique(&self) -> Result<Unique> {
        let flat = self.reshape(&[-1])?;
        let order = flat.order()?;
        let starts = flat.take(&order, 0)?.starts()?;
        let firsts = starts.flat_nonzero()?;
        let inverse = Tensor::uninit("unique", flat.shape(), DType::I64, self.device())?;
        inverse.scatter(
            &[Index::from(order.clone())],
            &(starts.cumulative_sum(0, None, false)? - 1)?,
            true,
        )?;
        let end =
            Tensor::full_in(&[1], flat.size(), DType::I64, Default::default(), self.device())?;
        let (indices, counts) =
            (order.take(&firsts, 0)?, Tensor::concat(&[firsts, end], 0)?.diff(1, 0)?);
        Ok(Unique {
            values: flat.take(&indices, 0)?,
            indices,
            inverse_indices: inverse.shaped(self.shape())?,
            counts,
        })
    }

    /// Whether each element equals one of `others`.
    pub fn isin(&self, others: &Tensor) -> Result<Tensor> {
        let others = others.reshape(&[-1])?;
        if others.size() == 0 {
            return Tensor::full_in(
                self.shape(),
                false,
                DType::Bool,
                Default::default(),
                self.device(),
            );
        }
        if self.dtype().promote(others.dtype()).is_complex() {
            let labels =
                Tensor::concat(&[self.reshape(&[-1])?, others], 0)?.unique()?.inverse_indices;
            return labels
                .index(&[(..self.size()).into()])?
                .isin(&labels.index(&[(self.size()..).into()])?)?
                .shaped(self.shape());
        }
        let sorted = others.sort(0, false)?;
        sorted.take(&sorted.searchsorted(self, false)?.minimum(sorted.size() - 1)?, 0)?.equal(self)
    }
}
