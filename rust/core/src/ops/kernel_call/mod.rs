//! Runs ops that are kernels of their own, and not programs, on either device.

use crate::backend::task::on_cpu;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::explain;
use crate::runtime::{self, Isa, pool};
use crate::storage::{View, pointer};
use crate::tensor::Tensor;
use ndrs_kernels::Lanes;
use smallvec::SmallVec;

/// A kernel of `cuda/device/static_kernels.cuh`, its template arguments, its threads, and its parameters.
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub(crate) struct GpuLaunch {
    pub kernel: &'static str,
    pub types: SmallVec<[DType; 2]>,
    pub threads: usize,
    pub params: SmallVec<[usize; 12]>,
}

impl GpuLaunch {
    pub fn new(
        kernel: &'static str,
        types: &[DType],
        threads: usize,
        params: &[usize],
    ) -> GpuLaunch {
        GpuLaunch { kernel, types: types.into(), threads, params: params.into() }
    }
}

/// Claims the tensors, of which the last is written, and runs the form that suits their device.
/// `cpu` is given the instruction set and the work in bytes, and returns the threads that it used.
///
/// # Safety
///
/// Both forms touch only those tensors' elements, and the last overlaps none of the others.
pub(crate) unsafe fn run(
    op: &'static str,
    tensors: &[&Tensor],
    cost: usize,
    cpu: impl FnOnce(Isa, usize) -> Result<usize>,
    gpu: impl FnOnce() -> GpuLaunch,
) -> Result<()> {
    let work = tensors.iter().fold(cost, |work, tensor| work.saturating_add(tensor.nbytes()));
    // SAFETY: the caller's promise.
    unsafe { run_for(op, tensors, work, cpu, gpu) }
}

/// As [`run`], given all the work in bytes, for an op that does not touch every element.
///
/// # Safety
///
/// As there.
#[inline]
pub(crate) unsafe fn run_for(
    op: &'static str,
    tensors: &[&Tensor],
    work: usize,
    cpu: impl FnOnce(Isa, usize) -> Result<usize>,
    gpu: impl FnOnce() -> GpuLaunch,
) -> Result<()> {
    let views: SmallVec<[&View; 4]> = tensors.iter().map(|tensor| &tensor.0).collect();
    let (last, isa) = (views.len() - 1, runtime::isa()?);
    let (isa, threads) = match tensors[last].device() {
        _ if tensors[last].size() == 0 => return Ok(()),
        Device::Cpu => (isa.name(), on_cpu(op, &views, last, work, || cpu(isa, work))?),
        _ => (
            "cuda",
            // SAFETY: the caller's promise.
            with_cuda!(unsafe { crate::backend::cuda::static_kernels::run(op, &views, gpu()) })?,
        ),
    };
    explain::log_kernel(op, &views, isa, threads);
    Ok(())
}

/// Calls `work` on ranges of `items`, on as many threads as `bytes` of work repay, and counts those.
#[inline]
pub(crate) fn parallel_for(
    items: usize,
    bytes: usize,
    work: impl Fn(std::ops::Range<usize>) + Sync,
) -> usize {
    if pool::is_small(bytes) {
        work(0..items);
        return 1;
    }
    let threads = pool::threads_for(items, bytes);
    pool::for_each(threads, items, &work);
    threads
}

/// Runs a lane kernel on a dense input of these extents. Each lane gives `out_len` results.
///
/// # Safety
///
/// The input and the output are claimed, aligned, and of those sizes.
pub(crate) unsafe fn each_lane(
    kernel: unsafe fn(Lanes),
    input: &Tensor,
    out: &Tensor,
    extents: [usize; 3],
    out_len: usize,
    work: usize,
) -> Result<usize> {
    const MOST: usize = 1024;
    let ([outer, len, inner], from, to) = (extents, input.address()?, out.address()?);
    let (blocks, widths) =
        (inner.div_ceil(MOST), [input, out].map(|tensor| tensor.dtype().itemsize()));
    Ok(parallel_for(outer * blocks, work, |tasks| {
        for (at, first) in tasks
            .map(|task| if blocks == 1 { (task, 0) } else { (task / blocks, task % blocks * MOST) })
        {
            let (input, out) = (
                pointer(from + (at * len * inner + first) * widths[0]),
                pointer(to + (at * out_len * inner + first) * widths[1]),
            );
            // SAFETY: the caller's promise, and each task has lanes of its own.
            unsafe {
                kernel(Lanes { out, input, len, count: MOST.min(inner - first), pitch: inner })
            }
        }
    }))
}
