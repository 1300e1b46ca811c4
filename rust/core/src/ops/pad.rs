//! Padding the ends of axes.

use crate::dtype::{DType, Scalar};
use crate::error::{Result, Tuple};
use crate::layout::Dims;
use crate::tensor::Tensor;

/// What [`Tensor::pad`] puts beyond the edges.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Padding {
    /// One value.
    Constant(Scalar),
    /// The nearest element.
    Edge,
    /// A mirror image that does not repeat the edge.
    Reflect,
    /// A mirror image that does.
    Symmetric,
    /// The other end.
    Wrap,
}

impl Padding {
    /// The position whose element is copied to `at`, which lies beyond an axis of `extent`.
    fn source(self, at: i128, extent: i128) -> i128 {
        match self {
            Padding::Reflect => {
                let period = 2 * extent - 2;
                let phase = at.rem_euclid(period.max(1));
                phase.min(period - phase)
            }
            Padding::Symmetric => {
                let period = 2 * extent;
                let phase = at.rem_euclid(period);
                phase.min(period - 1 - phase)
            }
            Padding::Wrap => at.rem_euclid(extent),
            Padding::Edge | Padding::Constant(_) => at.clamp(0, extent - 1),
        }
    }
}

impl Tensor {
    /// The tensor with `widths[axis]` elements added before and after each axis.
    pub fn pad(&self, widths: &[[usize; 2]], padding: Padding) -> Result<Tensor> {
        let out = Tensor::uninit("pad", &self.padded_shape(widths)?, self.dtype(), self.device())?;
        // The part of the result in which only the first `count` axes are padded.
        let padded_up_to = |count: usize| -> Result<Tensor> {
            let mut part = out.clone();
            for (axis, [before, _]) in widths.iter().enumerate().skip(count) {
                part = part.narrow(axis, *before, self.shape()[axis])?;
            }
            Ok(part)
        };
        padded_up_to(0)?.assign(self)?;
        for (axis, &width) in widths.iter().enumerate() {
            if width != [0, 0] {
                padded_up_to(axis + 1)?.fill_ends(axis, width, padding)?;
            }
        }
        Ok(out)
    }

    fn padded_shape(&self, widths: &[[usize; 2]]) -> Result<Dims> {
        if widths.len() != self.ndim() {
            let shape = Tuple(self.shape());
            bail!(Value, "pad: {} pairs of widths do not match shape {shape}", widths.len());
        }
        let mut shape = Dims::new();
        for (extent, &[before, after]) in self.shape().iter().zip(widths) {
            let Some(padded) = extent.checked_add(before).and_then(|sum| sum.checked_add(after))
            else {
                bail!(Value, "pad: the result is too big to address");
            };
            shape.push(padded);
        }
        Ok(shape)
    }

    /// Writes the first `before` and the last `after` positions of an axis, given those between.
    fn fill_ends(&self, axis: usize, [before, after]: [usize; 2], padding: Padding) -> Result<()> {
        let extent = self.shape()[axis] - before - after;
        for (start, len) in [(0, before), (before + extent, after)] {
            let end = self.narrow(axis, start, len)?;
            if let Padding::Constant(value) = padding {
                end.assign(value)?;
                continue;
            }
            if extent == 0 {
                bail!(Value, "pad: axis {axis} is empty, so it can only be padded with a constant");
            }
            let source = |at: usize| {
                let from_edge = (start + at) as i128 - before as i128;
                Scalar::Int(before as i128 + padding.source(from_edge, extent as i128))
            };
            let sources = Tensor::from_fn("pad", &[len], DType::I64, source)?.to(self.device())?;
            end.assign(self.take(&sources, axis as isize)?)?;
        }
        Ok(())
    }
}
