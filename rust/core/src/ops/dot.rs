//! NumPy's `dot`, `inner`, `outer` and `vdot`, mostly in terms of the other products.

use super::contract::try_row_dots;
use super::kernel_call::KernelCall;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::graph;
use crate::runtime::cache_size;
use crate::tensor::Tensor;
use ndrs_kernels::product;

/// A complex `vdot` is summed in parts of this many elements, which threads can share.
const PART_LEN: usize = 1 << 13;

/// The outer product of the flattened operands as `shape`, in one call of a kernel, if there is one.
pub(super) fn try_outer(
    op: &'static str,
    column: &Tensor,
    row: &Tensor,
    shape: &[usize],
) -> Result<Option<Tensor>> {
    let dtype = column.dtype();
    let has_kernel = matches!(dtype, DType::F32 | DType::F64) && row.dtype() == dtype;
    // Only the executor fuses, and only it writes past the cache.
    let fits_cache = column.size().saturating_mul(row.nbytes()) < cache_size();
    if !has_kernel || !fits_cache || !graph::is_eager_on_cpu(column.device()) {
        return Ok(None);
    }
    let call = KernelCall::new(op).input_bytes(column)?.input_bytes(row)?;
    let products = call.output_bytes(shape, dtype)?.run(|cpu, (factors, row), out| {
        cpu.par_rows(column.size(), (factors, out), |(factors, out)| {
            product::outer(cpu.isa, dtype.elem(), factors, row, out)
        })
    })?;
    Ok(Some(products))
}

/// `left @ right`. Two short vectors skip the planning of a matrix product.
fn multiply(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    if left.ndim() == 1
        && let Some(sum) = try_row_dots(left, right)?
    {
        return Ok(sum);
    }
    left.matmul(right)
}

/// `vdot` of two tensors in main memory that have one size and one complex dtype, and are not empty.
fn conjugate_dot(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    let dtype = left.dtype();
    let parts = left.size().div_ceil(PART_LEN);
    let shape: &[usize] = if parts == 1 { &[] } else { &[parts] };
    let call = KernelCall::new("vdot").input_bytes(left)?.input_bytes(right)?;
    let sums = call.output_bytes(shape, dtype)?.run(|cpu, (left, right), mut out| {
        let part_bytes = PART_LEN * dtype.itemsize();
        let pairs = left.chunks(part_bytes).zip(right.chunks(part_bytes));
        let work = pairs.map(|(left, right)| (left, right, out.split_off_front(dtype.itemsize())));
        cpu.par_each(work, |(left, right, out)| {
            product::conjugate_dot(cpu.isa, dtype.elem(), left, right, out)
        })
    })?;
    if parts == 1 { Ok(sums) } else { sums.sum(..) }
}

/// Refuses operands unless the last axis of `left` is as long as `right_axis` of `right`.
fn check_depth(op: &str, left: &Tensor, right: &Tensor, right_axis: usize) -> Result<()> {
    if left.shape().last() != right.shape().get(right_axis) {
        bail!(
            Value,
            "{op}: the last axis of shape {} does not match axis {right_axis} of shape {}",
            Tuple(left.shape()),
            Tuple(right.shape())
        );
    }
    Ok(())
}

impl Tensor {
    /// The sums of products over the last axis of this and the last but one of `other`, or its only axis.
    /// The result has the other axes of this, then of `other`. If either has no axes, it is their product.
    pub fn dot(&self, other: &Tensor) -> Result<Tensor> {
        if self.ndim() == 0 || other.ndim() == 0 {
            return self * other;
        }
        check_depth("dot", self, other, other.ndim().saturating_sub(2))?;
        if other.ndim() <= 2 { multiply(self, other) } else { self.tensordot(other, &[-1], &[-2]) }
    }

    /// As [`dot`](Self::dot), over the last axes of both.
    pub fn inner(&self, other: &Tensor) -> Result<Tensor> {
        if self.ndim() == 0 || other.ndim() == 0 {
            return self * other;
        }
        check_depth("inner", self, other, other.ndim() - 1)?;
        if other.ndim() <= 2 {
            multiply(self, &other.t())
        } else {
            self.tensordot(other, &[-1], &[-1])
        }
    }

    /// The matrix of each element of this times each of `other`. Both are flattened.
    pub fn outer(&self, other: &Tensor) -> Result<Tensor> {
        if let Some(products) = try_outer("outer", self, other, &[self.size(), other.size()])? {
            return Ok(products);
        }
        self.shaped(&[self.size(), 1])? * other.ravel()?
    }

    /// The sum of the conjugate of this times `other`. Both are flattened, and must have one size.
    pub fn vdot(&self, other: &Tensor) -> Result<Tensor> {
        if self.size() != other.size() {
            let shape = Tuple(self.shape());
            bail!(Value, "vdot: shapes {shape} and {} differ in size", Tuple(other.shape()));
        }
        let is_alike_complex = self.dtype().is_complex() && self.dtype() == other.dtype();
        if is_alike_complex && self.device() == Device::Cpu && self.size() > 0 {
            return conjugate_dot(self, other);
        }
        let left = if self.dtype().is_complex() { self.conj()?.ravel()? } else { self.ravel()? };
        multiply(&left, &other.ravel()?)
    }
}
