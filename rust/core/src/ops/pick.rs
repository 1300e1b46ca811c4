//! The short cut for the commonest advanced indices on the CPU: one array of positions along the first
//! axis, or one mask over every axis.

use super::fast_path;
use super::kernel_call::{KernelCall, write_tensor};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::graph;
use crate::layout::{MAX_RANK, Order, inline_copy};
use crate::tensor::Tensor;
use ndrs_kernels::{nonzero, pick};

/// A tensor of up to this many elements is always cheaper to copy than to index by the general method.
const MAX_COPIED_SIZE: usize = 512;

/// `x[index]`, unless it needs the general method, which also reports any error.
pub(super) fn try_pick(x: &Tensor, index: &Tensor) -> Result<Option<Tensor>> {
    let on_cpu = x.device() == Device::Cpu && index.device() == Device::Cpu;
    if !on_cpu || x.ndim() == 0 || x.size() == 0 {
        return Ok(None);
    }
    match index.dtype() {
        DType::Bool if index.shape() == x.shape() && fast_path::is_eligible(x, 2) => {
            pick_masked(&x.contiguous()?, index).map(Some)
        }
        DType::I64 if x.ndim() + index.ndim() <= MAX_RANK => pick_rows(x, index),
        _ => Ok(None),
    }
}

/// `x[mask]`, for a contiguous `x`, which need not be aligned.
fn pick_masked(x: &Tensor, mask: &Tensor) -> Result<Tensor> {
    let dtype = x.dtype();
    KernelCall::new("index").strided(x)?.input_bytes(mask)?.read(|_, (x, flags)| {
        let values = x.as_bytes().expect("the tensor is contiguous");
        write_tensor("index", &[nonzero::count(flags)], dtype, |out| {
            pick::masked(values, dtype.itemsize(), flags, out)
        })
    })
}

fn pick_rows(x: &Tensor, positions: &Tensor) -> Result<Option<Tensor>> {
    let row_shape = &x.shape()[1..];
    let itemsize = x.dtype().itemsize();
    let rows_are_dense =
        row_shape.is_empty() || x.layout().select(1..x.ndim()).is_dense(itemsize, Order::RowMajor);
    if !rows_are_dense {
        // A dense copy is the cheapest way if it is small, or no larger than the result.
        let is_cheap = x.size() <= MAX_COPIED_SIZE || positions.size() >= x.shape()[0];
        if is_cheap && !graph::is_recording() {
            return pick_rows(&x.copy()?, positions);
        }
        return Ok(None);
    }
    let mut shape = inline_copy(positions.shape());
    for &extent in row_shape {
        shape.push(extent);
    }
    let count = positions.size();
    let row_bytes = row_shape.iter().product::<usize>() * itemsize;
    let picked = KernelCall::new("index")
        .strided(x)?
        .input::<i64>(positions)?
        .output_bytes(&shape, x.dtype())?
        .total_work(count * (2 * row_bytes + size_of::<i64>()))
        .run(|cpu, (x, positions), out| {
            cpu.par_rows(count, (positions, out), |(positions, out)| {
                pick::rows(x, positions, out)
                    .map_err(|_| error!(Index, "index: a position is out of bounds"))
            })
        });
    match picked {
        // The general method finds which position it was.
        Err(Error::Index(_)) => Ok(None),
        other => other.map(Some),
    }
}
