//! The cross product.

use crate::error::{Result, Tuple};
use crate::graph::fuse_built_in;
use crate::layout::resolve_axis;
use crate::tensor::Tensor;

fn components(x: &Tensor, axis: isize) -> Result<Vec<Tensor>> {
    if x.shape()[resolve_axis("cross", axis, x.ndim())?] != 3 {
        bail!(Value, "cross: axis {axis} of shape {} does not have length 3", Tuple(x.shape()));
    }
    x.unstack(axis)
}

/// The cross products of the vectors along an axis of length 3. The other axes broadcast.
pub fn cross(a: &Tensor, b: &Tensor, axis: isize) -> Result<Tensor> {
    let a = components(a, axis)?;
    let b = components(b, axis)?;
    fuse_built_in(|| {
        let component = |i: usize, j: usize| (&a[i] * &b[j])? - (&a[j] * &b[i])?;
        Tensor::stack(&[component(1, 2)?, component(2, 0)?, component(0, 1)?], axis)
    })
}
