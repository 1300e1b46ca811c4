//! Short cuts for assignments to a row-major tensor on the CPU: of one number, by one array of positions
//! along the first axis, or by one mask over every axis.

use super::flags::{CountedFlags, WORK_PER_FLAG, bytes_of};
use super::kernel_call::KernelCall;
use super::pick::{WORK_PER_POSITION, out_of_bounds, unless_refused};
use crate::device::Device;
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::graph;
use crate::layout::{MAX_RANK, is_same_shape};
use crate::runtime::cache_size;
use crate::tensor::Tensor;
use ndrs_kernels::{put, runs};

/// Each thread reads all the positions, and writes only its own rows. For rows of up to this many
/// bytes, that reading is much of the work, so no more than [`MAX_THREADS_FOR_SHORT_ROWS`] do it.
const SHORT_ROW_BYTES: usize = 64;
const MAX_THREADS_FOR_SHORT_ROWS: usize = 4;

/// `x[index] = value`, unless it needs the general method, which also reports any error. Nothing is
/// written in that case.
pub(super) fn try_put(x: &Tensor, index: &Tensor, value: &Tensor) -> Result<Option<()>> {
    let on_cpu = [x, index, value].iter().all(|tensor| tensor.device() == Device::Cpu);
    if !on_cpu || x.ndim() == 0 || x.size() == 0 || x.dtype().is_record() {
        return Ok(None);
    }
    if !x.is_row_major(x.dtype())? || x.may_share_memory(index)? || x.may_share_memory(value)? {
        return Ok(None);
    }
    match index.dtype() {
        DType::Bool if index.shape() == x.shape() && value.ndim() == 1 => {
            put_masked(x, index, &value.cast(x.dtype())?)
        }
        DType::I64 if x.ndim() + index.ndim() <= MAX_RANK => put_rows(x, index, value),
        _ => Ok(None),
    }
}

/// `x[...] = value` for a numeric `x`, unless it is strided, or so large that the executor would write
/// past the cache.
pub(super) fn try_fill(x: &Tensor, value: Scalar) -> Result<Option<()>> {
    let dtype = x.dtype();
    if !graph::is_eager_on_cpu(x.device())
        || x.nbytes() >= cache_size()
        || !x.is_row_major(dtype)?
    {
        return Ok(None);
    }
    let item = value.encode("assign", dtype)?;
    let item = &item.0[..dtype.itemsize()];
    KernelCall::new("assign").in_place_bytes(x)?.run(|cpu, (), target| {
        cpu.par_rows(x.size(), target, |target| runs::overwrite(cpu.isa, item, target))
    })?;
    Ok(Some(()))
}

/// `x[mask] = value`, for a mask of the shape of `x`, unless that is better done as an elementwise op.
pub(super) fn try_fill_masked(x: &Tensor, mask: &Tensor, value: Scalar) -> Result<Option<()>> {
    let dtype = x.dtype();
    let has_kernel = !dtype.is_record() && dtype.itemsize() <= size_of::<u64>();
    if !has_kernel || !graph::is_eager_on_cpu(x.device()) || mask.device() != Device::Cpu {
        return Ok(None);
    }
    if !x.is_row_major(dtype)? || x.may_share_memory(mask)? {
        return Ok(None);
    }
    let item = value.encode("assign", dtype)?;
    let item = &item.0[..dtype.itemsize()];
    let call = KernelCall::new("assign").input_bytes(mask)?.in_place_bytes(x)?;
    call.par_rows(x.size(), |isa, flags, target| put::fill_masked(isa, target, flags, item))?;
    Ok(Some(()))
}

fn put_masked(x: &Tensor, mask: &Tensor, values: &Tensor) -> Result<Option<()>> {
    let itemsize = x.dtype().itemsize();
    let call = KernelCall::new("index").input_bytes(mask)?.input_bytes(values)?;
    let call = call.in_place_bytes(x)?.extra_work(WORK_PER_FLAG * x.size());
    unless_refused(call.run(|cpu, (flags, values), mut target| {
        let counted = CountedFlags::new(flags);
        if values.len() != counted.count * itemsize {
            bail!(Index, "index: the values do not match the mask");
        }
        let parts = counted.parts.iter().map(|part| {
            let own = target.split_off_mut(..part.flags.len() * itemsize);
            (part, own.expect("there is an element for each flag"))
        });
        cpu.par_each(parts, |(part, target)| {
            let values = &values[bytes_of(&part.ranks, itemsize)];
            put::masked(target, itemsize, &flags[part.flags.clone()], values)
        })
    }))
}

fn put_rows(x: &Tensor, positions: &Tensor, value: &Tensor) -> Result<Option<()>> {
    let extent = x.shape()[0];
    let row_shape = &x.shape()[1..];
    let has_row_for_each = value
        .shape()
        .split_at_checked(positions.ndim())
        .is_some_and(|(outer, inner)| outer == positions.shape() && inner == row_shape);
    let values = if has_row_for_each || is_same_shape(value.shape(), row_shape) {
        value.cast(x.dtype())?
    } else if let Ok(row) = value.broadcast_to(row_shape) {
        row.cast(x.dtype())?
    } else {
        return Ok(None);
    };
    let row_bytes = x.nbytes() / extent;
    let most_threads =
        if row_bytes > SHORT_ROW_BYTES { extent } else { MAX_THREADS_FOR_SHORT_ROWS };
    let work = positions.size().saturating_mul(2 * row_bytes + WORK_PER_POSITION);
    let call = KernelCall::new("index").input::<i64>(positions)?.input_bytes(&values)?;
    let call = call.in_place_bytes(x)?.total_work(work);
    unless_refused(call.run(|cpu, (positions, values), target| {
        if !put::are_in_bounds(cpu.isa, positions, extent) {
            return Err(out_of_bounds());
        }
        let rows_each = extent.div_ceil(cpu.threads_for(most_threads));
        let parts = target.chunks_mut(rows_each * row_bytes).enumerate();
        cpu.par_each(parts, |(number, bytes)| {
            let first = number * rows_each;
            put::rows(put::Rows { bytes, row_bytes, first, extent }, positions, values)
        })
    }))
}
