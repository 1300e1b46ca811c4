//! A kernel with its parameter, and the checks that the families of kernels share.

use crate::backend::cuda::params::{DevicePtr, Params};
use crate::dtype::DType;
use crate::error::Result;
use crate::explain;
use crate::layout::Order;
use crate::storage::View;
use smallvec::SmallVec;
use std::sync::Arc;

/// A kernel of `device/standalone/`, bound to the views that it touches.
pub(crate) struct GpuLaunch {
    /// The kernel's name, with its template arguments.
    kernel: String,
    params: Params,
    threads: usize,
    read: SmallVec<[View; 3]>,
    written: SmallVec<[View; 2]>,
    /// Whether every element of those is.
    writes_all: bool,
}

/// The address of a view that must be row-major, dense and aligned, with this dtype and size.
pub(super) fn dense(view: &View, dtype: DType, size: usize) -> Result<DevicePtr> {
    let address = view.address()?;
    let is_dense = view.layout.is_dense(dtype.itemsize(), Order::RowMajor);
    let is_aligned = address.is_multiple_of(dtype.alignment());
    assert!(
        view.dtype == dtype && view.layout.size() == size && is_dense && is_aligned,
        "a GPU kernel needs {size} dense, aligned elements of {dtype}"
    );
    Ok(DevicePtr(address as u64))
}

/// As [`dense`], for a view that may be absent.
pub(super) fn dense_or_null(view: Option<&View>, dtype: DType, size: usize) -> Result<DevicePtr> {
    view.map_or(Ok(DevicePtr::NULL), |view| dense(view, dtype, size))
}

impl GpuLaunch {
    /// A launch whose views have yet to be listed.
    pub(super) fn new(kernel: String, params: Params, threads: usize) -> GpuLaunch {
        let read = SmallVec::new();
        let written = SmallVec::new();
        GpuLaunch { kernel, params, threads, read, written, writes_all: true }
    }

    pub(super) fn reading<'a>(mut self, views: impl IntoIterator<Item = &'a View>) -> GpuLaunch {
        self.read.extend(views.into_iter().cloned());
        self
    }

    /// Adds a view whose every element the kernel writes.
    pub(super) fn filling(mut self, view: &View) -> GpuLaunch {
        self.written.push(view.clone());
        self
    }

    /// Adds a view of which the kernel writes some elements.
    pub(super) fn changing(mut self, view: &View) -> GpuLaunch {
        self.writes_all = false;
        self.filling(view)
    }

    /// Whether it writes every element of `view`.
    pub fn fills(&self, view: &View) -> bool {
        let is_same =
            |own: &View| Arc::ptr_eq(&own.storage, &view.storage) && own.layout == view.layout;
        self.writes_all && self.written.iter().any(is_same)
    }

    /// Queues it on the current stream of its views' device. It must have some work.
    pub fn run(self, op: &'static str) -> Result<()> {
        let GpuLaunch { kernel, params, threads, read, written, .. } = self;
        let views: SmallVec<[&View; 4]> = read.iter().chain(&written).collect();
        with_cuda!({
            use crate::backend::cuda::standalone::launch;
            // SAFETY: the parameter was made from these views, with checks that the kernel stays within
            // them. It writes only those that are listed as written.
            unsafe { launch(op, kernel, &params, threads, &views, read.len()) }
        })?;
        let (read, written) = views.split_at(read.len());
        explain::log_kernel(op, read, written, "cuda", threads);
        Ok(())
    }
}
