//! Padding the ends of axes.

use super::kernel_call::KernelCall;
use crate::dtype::{DType, Scalar};
use crate::error::{Result, Tuple};
use crate::graph;
use crate::layout::Dims;
use crate::tensor::Tensor;
use ndrs_kernels::pad;
use smallvec::SmallVec;

/// The kernel copies each added position by itself, so wider ends are quicker to gather.
const MAX_COPIED_WIDTH: usize = 1 << 10;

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
        let shape = self.padded_shape(widths)?;
        if let Some(padded) = self.try_pad_in_one_pass(&shape, widths, padding)? {
            return Ok(padded);
        }
        let out = Tensor::uninit("pad", &shape, self.dtype(), self.device())?;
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

    fn try_pad_in_one_pass(
        &self,
        shape: &[usize],
        widths: &[[usize; 2]],
        padding: Padding,
    ) -> Result<Option<Tensor>> {
        let dtype = self.dtype();
        let Some(last_padded) = widths.iter().rposition(|&width| width != [0, 0]) else {
            return Ok(None);
        };
        let is_constant = matches!(padding, Padding::Constant(_));
        let is_narrow = widths.as_flattened().iter().all(|&width| width <= MAX_COPIED_WIDTH);
        let has_kernel = self.is_contiguous() && !dtype.is_record() && (is_constant || is_narrow);
        if !has_kernel || self.size() == 0 || !graph::is_eager_on_cpu(self.device()) {
            return Ok(None);
        }
        let item = match padding {
            Padding::Constant(value) => Some(value.encode("pad", dtype)?),
            _ => None,
        };
        let constant = item.as_ref().map(|item| &item.0[..dtype.itemsize()]);

        // Threads share the first axis, so those of length 1 are left out.
        let mut axes: SmallVec<[pad::Axis; 4]> = SmallVec::new();
        for axis in (0..=last_padded).filter(|&axis| shape[axis] > 1) {
            let extent = self.shape()[axis];
            let [before, after] = widths[axis];
            let mut sources = vec![];
            if !is_constant {
                let added = (0..before).chain(before + extent..shape[axis]);
                let source =
                    |at: usize| padding.source(at as i128 - before as i128, extent as i128);
                sources = added.map(|at| source(at) as usize).collect();
            }
            axes.push(pad::Axis { extent, before, after, sources });
        }
        let rows = axes[0].padded_extent();
        let call = KernelCall::new("pad").input_bytes(self)?.output_bytes(shape, dtype)?;
        let padded = call.run(|cpu, source, out| {
            cpu.par_rows(rows, (0..rows, out), |(rows, mut out)| {
                pad::pad(cpu.isa, &axes, constant, source, rows, &mut out)
            })
        })?;
        Ok(Some(padded))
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
