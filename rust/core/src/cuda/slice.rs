//! A tensor's device memory, for cudarc.

use crate::error::Result;
use crate::graph;
use crate::runtime::cuda::stream::Queue;
use crate::runtime::locks::{self, Lock};
use crate::storage::DataPtr;
use crate::tensor::Tensor;
use cudarc::driver::{CudaSlice, CudaViewMut};
use std::marker::PhantomData;
use std::ops::Deref;

/// A tensor's bytes on its device. Queue work on the slice's own `stream()`, which is the current one
/// and has been ordered after the tensor's earlier uses. It locks as [`CpuSlice`](crate::CpuSlice) does.
pub struct GpuSlice<'a> {
    /// The tensor owns the memory, so `drop` takes this and leaks it.
    slice: Option<CudaSlice<u8>>,
    _lock: Lock,
    tensor: PhantomData<&'a Tensor>,
}

/// A tensor's bytes on its device, to write.
pub struct GpuSliceMut<'a>(GpuSlice<'a>);

impl Drop for GpuSlice<'_> {
    fn drop(&mut self) {
        if let Some(slice) = self.slice.take() {
            slice.leak();
        }
    }
}

impl Deref for GpuSlice<'_> {
    type Target = CudaSlice<u8>;

    fn deref(&self) -> &CudaSlice<u8> {
        self.slice.as_ref().expect("only `drop` takes the slice")
    }
}

impl Deref for GpuSliceMut<'_> {
    type Target = CudaSlice<u8>;

    fn deref(&self) -> &CudaSlice<u8> {
        &self.0
    }
}

impl GpuSliceMut<'_> {
    /// A view that kernels and copies may write to.
    pub fn as_view_mut(&mut self) -> CudaViewMut<'_, u8> {
        self.0.slice.as_mut().expect("only `drop` takes the slice").as_view_mut()
    }
}

impl Tensor {
    /// The bytes of a CUDA tensor that is dense in either order.
    pub fn as_gpu_slice(&self) -> Result<GpuSlice<'_>> {
        self.gpu_guard("as_gpu_slice", false)
    }

    /// The bytes of a writable CUDA tensor that is dense in either order.
    pub fn as_gpu_slice_mut(&self) -> Result<GpuSliceMut<'_>> {
        self.check_writable("as_gpu_slice_mut")?;
        graph::flush()?;
        graph::prepare_write(&self.0)?;
        self.gpu_guard("as_gpu_slice_mut", true).map(GpuSliceMut)
    }

    fn gpu_guard(&self, op: &str, write: bool) -> Result<GpuSlice<'_>> {
        self.check_dense(op)?;
        let DataPtr::Cuda(bytes) = self.data_ptr()? else {
            bail!(Value, "{op}: the tensor is on the CPU")
        };
        let claim = self.0.claim(write)?;
        let range = claim.range.clone();
        let lock = locks::guard(op, claim)?;
        let queue = Queue::current(self.device().ordinal())?;
        bytes.prepare(&queue, write)?;
        bytes.share();
        // SAFETY: the range is the tensor's, and the guard leaks the slice instead of freeing it.
        let slice = unsafe { queue.stream.upgrade_device_ptr(range.start as u64, range.len()) };
        Ok(GpuSlice { slice: Some(slice), _lock: lock, tensor: PhantomData })
    }
}
