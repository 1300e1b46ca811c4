//! The short cut for the commonest advanced indices on the CPU: one array of positions along the first
//! axis, one mask over every axis, or positions for each lane.

use super::fast_path;
use super::flags::{CountedFlags, WORK_PER_FLAG, bytes_of};
use super::kernel_call::{KernelCall, write_tensor};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::graph;
use crate::layout::{MAX_RANK, Order, inline_copy};
use crate::tensor::Tensor;
use ndrs_kernels::pick::{self, Lanes};

/// A tensor of up to this many elements is always cheaper to copy than to index by the general method.
const MAX_COPIED_SIZE: usize = 512;

/// Reaching a position costs about as much as moving this many bytes.
pub(super) const WORK_PER_POSITION: usize = 16;

/// The error with which a short cut gives up. The general method then finds which position it was.
pub(super) fn out_of_bounds() -> Error {
    error!(Index, "index: a position is out of bounds")
}

/// The result of a short cut, or `None` if it refused the index.
pub(super) fn unless_refused<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Index(_)) => Ok(None),
        other => other.map(Some),
    }
}

/// `x[index]`, unless it needs the general method, which also reports any error.
pub(super) fn try_pick(x: &Tensor, index: &Tensor) -> Result<Option<Tensor>> {
    let on_cpu = x.device() == Device::Cpu && index.device() == Device::Cpu;
    if !on_cpu || x.ndim() == 0 || x.size() == 0 {
        return Ok(None);
    }
    match index.dtype() {
        DType::Bool if index.shape() == x.shape() && is_cheap_to_make_dense(x) => {
            pick_masked(&x.contiguous()?, index).map(Some)
        }
        DType::I64 if x.ndim() + index.ndim() <= MAX_RANK => pick_rows(x, index),
        _ => Ok(None),
    }
}

fn is_cheap_to_make_dense(x: &Tensor) -> bool {
    x.is_contiguous() || fast_path::is_eligible(x, 2)
}

/// `x[mask]`, for a contiguous `x`, which need not be aligned.
fn pick_masked(x: &Tensor, mask: &Tensor) -> Result<Tensor> {
    let dtype = x.dtype();
    let itemsize = dtype.itemsize();
    let call = KernelCall::new("index").strided(x)?.input_bytes(mask)?;
    call.extra_work(WORK_PER_FLAG * x.size()).read(|cpu, (x, flags)| {
        let values = x.as_bytes().expect("the tensor is contiguous");
        let counted = CountedFlags::new(flags);
        write_tensor("index", &[counted.count], dtype, |mut out| {
            let parts = counted.parts.iter();
            let parts = parts.map(|part| (part, out.split_off_front(part.ranks.len() * itemsize)));
            cpu.par_each(parts, |(part, out)| {
                let values = &values[bytes_of(&part.flags, itemsize)];
                pick::masked(values, itemsize, &flags[part.flags.clone()], out)
            })
        })
    })
}

/// `take_along_axis` for integer positions, unless it needs the general method, as it does to broadcast.
pub(super) fn try_pick_along(
    x: &Tensor,
    positions: &Tensor,
    axis: usize,
) -> Result<Option<Tensor>> {
    let on_cpu = x.device() == Device::Cpu && positions.device() == Device::Cpu;
    let shape = positions.shape();
    let lanes_match = (0..x.ndim()).all(|other| other == axis || shape[other] == x.shape()[other]);
    // A uint64 position could wrap around to a negative one when it is cast.
    let has_kernel = !x.dtype().is_record() && positions.dtype() != DType::U64;
    let is_cheap = is_cheap_to_make_dense(x) || positions.size() >= x.size();
    if !(on_cpu && lanes_match && has_kernel && is_cheap) || x.size() == 0 {
        return Ok(None);
    }
    let inner = shape[axis + 1..].iter().product();
    let lanes = Lanes { extent: x.shape()[axis], picks: shape[axis], inner };
    let lines = positions.size() / inner;
    let itemsize = x.dtype().itemsize();
    let call = KernelCall::new("index").input_bytes(x)?.input::<i64>(positions)?;
    let call = call.output_bytes(shape, x.dtype())?;
    let call = call.total_work(positions.size() * (2 * itemsize + WORK_PER_POSITION));
    unless_refused(call.run(|cpu, (values, positions), out| {
        cpu.par_rows(lines, (0..lines, positions, out), |(lines, positions, out)| {
            pick::along_axis(values, itemsize, lanes, lines, positions, out)
                .map_err(|_| out_of_bounds())
        })
    }))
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
        .total_work(count * (2 * row_bytes + WORK_PER_POSITION))
        .run(|cpu, (x, positions), out| {
            cpu.par_rows(count, (positions, out), |(positions, out)| {
                pick::rows(x, positions, out).map_err(|_| out_of_bounds())
            })
        });
    unless_refused(picked)
}
