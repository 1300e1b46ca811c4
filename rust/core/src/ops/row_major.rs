//! Bringing tensors to the dense, aligned form that kernels of their own take.

use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::resolve_axis;
use crate::storage::View;
use crate::tensor::Tensor;

impl Tensor {
    #[inline]
    pub(crate) fn uninit(
        op: &str,
        shape: &[usize],
        dtype: DType,
        device: Device,
    ) -> Result<Tensor> {
        View::uninit(op, shape, dtype, device).map(Tensor)
    }

    #[inline]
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

    #[inline]
    pub(crate) fn is_row_major(&self, dtype: DType) -> Result<bool> {
        Ok(self.dtype() == dtype
            && self.is_contiguous()
            && self.address()? & (dtype.alignment() - 1) == 0)
    }

    /// The elements before, along and after an axis, and that axis.
    pub(crate) fn split_extents(
        &self,
        op: &'static str,
        axis: isize,
    ) -> Result<([usize; 3], usize)> {
        let (axis, shape) = (resolve_axis(op, axis, self.ndim())?, self.shape());
        Ok((
            [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()],
            axis,
        ))
    }
}
