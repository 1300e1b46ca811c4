//! The short cut for the commonest advanced indices on the CPU: one array of positions along the first
//! axis, or one mask over every axis.

use super::fast_path;
use super::kernel_call::{self, parallel_for};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{MAX_RANK, Order, inline_copy};
use crate::storage::pointer;
use crate::tensor::Tensor;
use ndrs_kernels::copy::Rect;
use ndrs_kernels::{pick, search};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// `x[index]`, unless it needs the general method, which also reports any error.
pub(super) fn try_pick(x: &Tensor, index: &Tensor) -> Result<Option<Tensor>> {
    let is_eligible =
        x.device() == Device::Cpu && index.device() == Device::Cpu && x.ndim() > 0 && x.size() > 0;
    match index.dtype() {
        DType::Bool
            if is_eligible && index.shape() == x.shape() && fast_path::is_eligible(x, 2) =>
        {
            masked(x, index).map(Some)
        }
        DType::I64 if is_eligible && x.ndim() + index.ndim() <= MAX_RANK => rows(x, index),
        _ => Ok(None),
    }
}

fn masked(x: &Tensor, mask: &Tensor) -> Result<Tensor> {
    let (x, mask, width) = (x.contiguous()?, mask.contiguous()?, x.dtype().itemsize());
    let (from, flags) = (pointer(x.address()?), pointer(mask.address()?));
    fast_path::claimed("index", &[&x, &mask], |_| {
        // SAFETY: both are claimed and dense, and the result has room for `count` elements.
        unsafe {
            let flags = std::slice::from_raw_parts(flags, x.size());
            let count = search::count(flags);
            let out = Tensor::uninit("index", &[count], x.dtype(), Device::Cpu)?;
            pick::masked(pointer(out.address()?), count, from, flags, width);
            Ok(out)
        }
    })
}

fn rows(x: &Tensor, positions: &Tensor) -> Result<Option<Tensor>> {
    let (row, width) = (&x.shape()[1..], x.dtype().itemsize());
    if !row.is_empty() && !x.layout().select(1..x.ndim()).is_dense(width, Order::RowMajor) {
        // A dense copy is the cheapest way if it is small, or no larger than the result.
        let cheap =
            !crate::graph::is_recording() && (x.size() <= 512 || positions.size() >= x.shape()[0]);
        return if cheap { rows(&x.copy()?, positions) } else { Ok(None) };
    }
    let mut shape = inline_copy(positions.shape());
    row.iter().for_each(|&extent| shape.push(extent));
    if !positions.is_row_major(DType::I64)? {
        return rows(x, &positions.copy()?);
    }
    let out = Tensor::uninit("index", &shape, x.dtype(), Device::Cpu)?;
    let (bytes, bad) = (row.iter().product::<usize>() * width, AtomicBool::new(false));
    let [to, from, list] = [out.address()?, x.address()?, positions.address()?];
    // SAFETY: the tensors are claimed, the kernel checks each position, and each thread has its own rows
    // of the result, which is not shown unless they are all written.
    unsafe {
        let cpu = |_, work| {
            Ok(parallel_for(positions.size(), work, |part| {
                let source = Rect { ptr: pointer(from), row: x.strides()[0], col: 0 };
                let list = std::slice::from_raw_parts(
                    pointer(list).cast::<i64>().add(part.start),
                    part.len(),
                );
                if !pick::rows(pointer(to + part.start * bytes), source, x.shape()[0], list, bytes)
                {
                    bad.store(true, Relaxed);
                }
            }))
        };
        kernel_call::run_for(
            "index",
            &[x, positions, &out],
            2 * out.nbytes() + 8 * positions.size(),
            cpu,
            || unreachable!("the tensors are on the CPU"),
        )?;
    }
    Ok((!bad.into_inner()).then_some(out))
}
