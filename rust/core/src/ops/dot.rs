//! NumPy's `dot`, `inner`, `outer` and `vdot`, in terms of the other products.

use crate::error::{Result, Tuple};
use crate::tensor::Tensor;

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
        if other.ndim() <= 2 { self.matmul(other) } else { self.tensordot(other, &[-1], &[-2]) }
    }

    /// As [`dot`](Self::dot), over the last axes of both.
    pub fn inner(&self, other: &Tensor) -> Result<Tensor> {
        if self.ndim() == 0 || other.ndim() == 0 {
            return self * other;
        }
        check_depth("inner", self, other, other.ndim() - 1)?;
        if other.ndim() <= 2 {
            self.matmul(&other.t())
        } else {
            self.tensordot(other, &[-1], &[-1])
        }
    }

    /// The matrix of each element of this times each of `other`. Both are flattened.
    pub fn outer(&self, other: &Tensor) -> Result<Tensor> {
        self.shaped(&[self.size(), 1])? * other.ravel()?
    }

    /// The sum of the conjugate of this times `other`. Both are flattened, and must have one size.
    pub fn vdot(&self, other: &Tensor) -> Result<Tensor> {
        if self.size() != other.size() {
            let shape = Tuple(self.shape());
            bail!(Value, "vdot: shapes {shape} and {} differ in size", Tuple(other.shape()));
        }
        let left = if self.dtype().is_complex() { self.conj()?.ravel()? } else { self.ravel()? };
        left.matmul(&other.ravel()?)
    }
}
