//! Compiles and launches the kernels of `device/standalone/`, which are not generated.

use super::launch::{Kernels, on_views};
use super::nvrtc::Unit;
use super::params::{BLOCK, Params};
use super::source::{NARROW, PRELUDE};
use crate::error::Result;
use crate::storage::View;

const COMMON: &str = include_str!("device/standalone/common.cuh");

static KERNELS: Kernels<String> = Kernels::new();

/// The unit for a kernel of `source`. `name` has its template arguments, if it takes any.
pub(super) fn unit(source: &str, name: &str) -> Unit {
    Unit::own([PRELUDE, NARROW, COMMON, source].concat(), name)
}

/// Queues `threads` threads of the kernel called `name`.
///
/// # Safety
///
/// The kernel takes `params`. With them it touches only the elements of the views, and writes only
/// those from `first_written` on.
pub(super) unsafe fn launch(
    op: &str,
    name: String,
    params: &Params,
    threads: usize,
    views: &[&View],
    first_written: usize,
) -> Result<()> {
    on_views(op, views, first_written, |queue| {
        let function = KERNELS.get(queue.gpu, name, |name| unit(params.source(), name))?;
        // SAFETY: the struct mirrors the kernel's own, and the views that it touches are ready on this queue.
        unsafe { queue.launch(function, threads.div_ceil(BLOCK), params.as_struct()) }
    })
}
