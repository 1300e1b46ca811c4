//! Bringing tensors to the dense, aligned form that kernels of their own take.

use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::storage::View;
use crate::tensor::Tensor;

impl Tensor {
    /// A row-major tensor whose elements must all be written before it is read or shown (S1). A kernel
    /// gets its outputs from a `KernelCall` instead, which checks that.
    #[inline(always)]
    pub(crate) fn uninit(
        op: &str,
        shape: &[usize],
        dtype: DType,
        device: Device,
    ) -> Result<Tensor> {
        View::uninit(op, shape, dtype, device).map(Tensor)
    }

    /// The address of element zero, computed first if it is pending.
    #[inline(always)]
    pub(crate) fn address(&self) -> Result<usize> {
        self.0.address()
    }

    /// This tensor if it has `dtype`, and otherwise a cast of it.
    pub(crate) fn cast(&self, dtype: DType) -> Result<Tensor> {
        if self.dtype() == dtype { Ok(self.clone()) } else { self.astype(dtype) }
    }

    /// The values as `dtype`: row-major, dense and aligned, and copied only if need be.
    pub(crate) fn to_row_major(&self, dtype: DType) -> Result<Tensor> {
        if self.is_row_major(dtype)? { Ok(self.clone()) } else { self.astype(dtype) }
    }

    /// Whether it has `dtype`, and is row-major, dense and aligned.
    #[inline(always)]
    pub(crate) fn is_row_major(&self, dtype: DType) -> Result<bool> {
        // An alignment is a power of two, so a mask saves a division.
        Ok(self.dtype() == dtype
            && self.is_contiguous()
            && self.address()? & (dtype.alignment() - 1) == 0)
    }
}
