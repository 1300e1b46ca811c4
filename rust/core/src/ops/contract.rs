//! Sums of products over chosen axes.

use super::kernel_call::KernelCall;
use super::reduce::Reduction;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::graph::{self, fuse_built_in};
use crate::layout::{AxisSet, Dims, resolve_axis};
use crate::program::Op;
use crate::tensor::Tensor;
use ndrs_kernels::product::row_dots;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Longer rows are left to the reduction, which adds pairwise and can share one row among threads.
const MAX_DOT_LEN: usize = 4096;

/// `vecdot` along the last axis in one call of a kernel, if there is one for these operands.
pub(super) fn try_row_dots(left: &Tensor, right: &Tensor) -> Result<Option<Tensor>> {
    let dtype = left.dtype();
    let Some((&len, shape)) = left.shape().split_last() else { return Ok(None) };
    let is_dense =
        |x: &Tensor| x.dtype() == dtype && x.device() == Device::Cpu && x.is_contiguous();
    let has_kernel = matches!(dtype, DType::F32 | DType::F64)
        && (1..=MAX_DOT_LEN).contains(&len)
        && left.shape() == right.shape()
        && is_dense(left)
        && is_dense(right);
    if !has_kernel || graph::is_recording() {
        return Ok(None);
    }
    let is_finite = AtomicBool::new(true);
    let sums = KernelCall::new("vecdot")
        .input_bytes(left)?
        .input_bytes(right)?
        .output_bytes(shape, dtype)?
        .par_rows(shape.iter().product(), |isa, (left, right), out| {
            if !row_dots(isa, dtype.elem(), [left, right], len, out) {
                is_finite.store(false, Relaxed);
            }
        })?;
    // A sum may have overflowed on the way, which the reduction avoids.
    Ok(is_finite.into_inner().then_some(sums))
}

/// An operand of `tensordot` as a matrix, whose columns are the axes to sum over.
struct Flattened {
    matrix: Tensor,
    free_shape: Dims,
    summed_shape: Dims,
}

impl Flattened {
    fn new(x: &Tensor, summed_axes: &[isize]) -> Result<Flattened> {
        let summed = AxisSet::new("tensordot", Some(summed_axes), x.ndim())?;
        let mut order: Dims = (0..x.ndim()).filter(|&axis| !summed.has(axis)).collect();
        for &axis in summed_axes {
            order.push(resolve_axis("tensordot", axis, x.ndim())?);
        }
        let permuted = x.with(x.layout().select(order.into_iter()));
        let (free_shape, summed_shape) = permuted.shape().split_at(x.ndim() - summed_axes.len());
        Ok(Flattened {
            matrix: permuted
                .shaped(&[free_shape.iter().product(), summed_shape.iter().product()])?,
            free_shape: free_shape.into(),
            summed_shape: summed_shape.into(),
        })
    }
}

impl Tensor {
    /// The sum along an axis of the conjugate of this times `other`. The other axes broadcast.
    pub fn vecdot(&self, other: &Tensor, axis: isize) -> Result<Tensor> {
        let is_last_axis = axis == -1 || axis == self.ndim() as isize - 1;
        if is_last_axis && let Some(sums) = try_row_dots(self, other)? {
            return Ok(sums);
        }
        let left = self.move_axes(&[axis], &[-1])?;
        let right = other.move_axes(&[axis], &[-1])?;
        if left.shape().last() != right.shape().last() {
            bail!(
                Value,
                "vecdot: shapes {} and {} differ along axis {axis}",
                Tuple(self.shape()),
                Tuple(other.shape())
            );
        }
        let dtype = Op::Multiply.signature(left.dtype().promote(right.dtype())).result;
        let wide = dtype.widened();
        fuse_built_in(|| {
            let products = (left.cast(wide)?.conj()? * right)?;
            products.reduce(Reduction::Sum, Some(&[-1]), false, Some(wide))?.cast(dtype)
        })
    }

    /// The sums of products over pairs of axes. The result has the other axes of this, then of `other`.
    pub fn tensordot(
        &self,
        other: &Tensor,
        own_axes: &[isize],
        other_axes: &[isize],
    ) -> Result<Tensor> {
        let left = Flattened::new(self, own_axes)?;
        let right = Flattened::new(other, other_axes)?;
        if left.summed_shape != right.summed_shape {
            bail!(
                Value,
                "tensordot: axes of lengths {} and {} do not match",
                Tuple(&left.summed_shape),
                Tuple(&right.summed_shape)
            );
        }
        let shape = [&left.free_shape[..], &right.free_shape[..]].concat();
        left.matrix.matmul(&right.matrix.t())?.shaped(&shape)
    }
}
