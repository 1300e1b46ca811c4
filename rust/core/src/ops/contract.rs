//! Sums of products over chosen axes.

use crate::error::{Result, Tuple};
use crate::graph::fuse;
use crate::layout::{AxisSet, Dims, resolve_axis};
use crate::tensor::Tensor;

impl Tensor {
    /// The sum along an axis of the conjugate of this times `other`. The other axes broadcast.
    pub fn vecdot(&self, other: &Tensor, axis: isize) -> Result<Tensor> {
        let (a, b) = (self.move_axes(&[axis], &[-1])?, other.move_axes(&[axis], &[-1])?);
        if a.shape().last() != b.shape().last() {
            bail!(
                Value,
                "vecdot: shapes {} and {} differ along axis {axis}",
                Tuple(self.shape()),
                Tuple(other.shape())
            );
        }
        let dtype = crate::Op::Multiply.signature(a.dtype().promote(b.dtype())).result;
        fuse(|| {
            (a.cast(dtype.widened())?.conj()? * b)?
                .reduce(super::Reduction::Sum, Some(&[-1]), false, Some(dtype.widened()))?
                .cast(dtype)
        })
    }

    /// The sums of products over pairs of axes. The result has the other axes of this, then of `other`.
    pub fn tensordot(
        &self,
        other: &Tensor,
        own_axes: &[isize],
        other_axes: &[isize],
    ) -> Result<Tensor> {
        let split = |x: &Tensor, axes: &[isize]| {
            let summed = AxisSet::new("tensordot", Some(axes), x.ndim())?;
            let chosen = axes
                .iter()
                .map(|&axis| resolve_axis("tensordot", axis, x.ndim()))
                .collect::<Result<Dims>>()?;
            let moved = x.with(
                x.layout().select((0..x.ndim()).filter(|&axis| !summed.has(axis)).chain(chosen)),
            );
            let (free, summed) = moved.shape().split_at(x.ndim() - axes.len());
            Ok::<_, crate::Error>((
                moved.shaped(&[free.iter().product(), summed.iter().product()])?,
                free.to_vec(),
                summed.to_vec(),
            ))
        };
        let ((a, left, ours), (b, right, theirs)) =
            (split(self, own_axes)?, split(other, other_axes)?);
        if ours != theirs {
            bail!(
                Value,
                "tensordot: axes of lengths {} and {} do not match",
                Tuple(&ours),
                Tuple(&theirs)
            );
        }
        a.matmul(&b.t())?.shaped(&[left, right].concat())
    }
}
