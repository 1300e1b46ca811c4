//! Compiles and launches the kernels of `device/static_kernels.cuh`.

use super::expr::c_type;
use super::launch::{BLOCK, Kernels, on_views};
use super::nvrtc::Unit;
use super::params::Params;
use super::source::PRELUDE;
use crate::dtype::DType;
use crate::error::Result;
use crate::storage::View;

const SOURCE: &str = include_str!("device/static_kernels.cuh");

static KERNELS: Kernels<(&str, Option<DType>)> = Kernels::new();

/// The source of a kernel, given its template argument if it has one.
pub(super) fn unit(kernel: &str, dtype: Option<DType>) -> Unit {
    let name = match dtype {
        Some(dtype) => format!("{kernel}<{}>", c_type(dtype)),
        None => kernel.into(),
    };
    Unit::own([PRELUDE, SOURCE].concat(), &name)
}

/// Queues the kernel that takes `params`.
///
/// # Safety
///
/// With this parameter and template argument, the kernel touches only the elements of the views, and
/// writes only those of the last.
pub(super) unsafe fn launch(
    op: &str,
    params: &Params,
    dtype: Option<DType>,
    views: &[&View],
) -> Result<()> {
    on_views(op, views, views.len() - 1, |queue| {
        let key = (params.kernel(), dtype);
        let function = KERNELS.get(queue.gpu, key, |&(kernel, dtype)| unit(kernel, dtype))?;
        let blocks = params.threads().div_ceil(BLOCK);
        // SAFETY: the struct mirrors the kernel's own, and the views that it touches are ready on this queue.
        unsafe { queue.launch(function, blocks, params.as_struct()) }
    })
}
