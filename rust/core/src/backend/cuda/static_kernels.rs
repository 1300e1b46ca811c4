//! Launches the kernels of `device/static_kernels.cuh`.

use super::expr::c_type;
use super::launch::{BLOCK, Kernels, on_views};
use super::nvrtc::Unit;
use super::source::PRELUDE;
use crate::dtype::DType;
use crate::error::Result;
use crate::ops::kernel_call::GpuLaunch;
use crate::storage::View;
use smallvec::SmallVec;

/// The size of each kernel's parameter, which it may fill only in part.
const WORDS: usize = 16;

static KERNELS: Kernels<(&str, SmallVec<[DType; 2]>)> = Kernels::new();

pub(crate) fn unit(kernel: &str, types: &[DType]) -> Unit {
    let types: Vec<String> = types.iter().map(|&dtype| c_type(dtype)).collect();
    let name =
        if types.is_empty() { kernel.into() } else { format!("{kernel}<{}>", types.join(", ")) };
    Unit::own([PRELUDE, include_str!("device/static_kernels.cuh")].concat(), &name)
}

/// Queues a kernel that writes the last of `views`, and returns its number of threads.
///
/// # Safety
///
/// With these params, the kernel touches only the elements of the views.
pub(crate) unsafe fn run(
    op: &str,
    views: &[&View],
    GpuLaunch { kernel, types, threads, params }: GpuLaunch,
) -> Result<usize> {
    let mut block = [0; WORDS];
    block[0] = threads;
    block[1..=params.len()].copy_from_slice(&params);
    on_views(op, views, views.len() - 1, |queue| {
        let function =
            KERNELS.get(queue.gpu, (kernel, types), |(kernel, types)| unit(kernel, types))?;
        // SAFETY: the caller's promise.
        unsafe { queue.launch(function, threads.div_ceil(BLOCK), &block) }.map(|()| threads)
    })
}
