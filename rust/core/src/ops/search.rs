//! Finding positions: of true elements, and in sorted data.

use super::kernel_call::parallel_for;
use crate::backend::task::on_cpu;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::graph::fuse;
use crate::layout::Order;
use crate::ops::Index;
use crate::storage::pointer;
use crate::tensor::Tensor;
use ndrs_kernels::search;

/// Threads share flags in parts of this many.
const PART: usize = 1 << 18;

impl Tensor {
    /// The positions of the true elements of the flattened tensor.
    pub(crate) fn flat_nonzero(&self) -> Result<Tensor> {
        let (flags, device) = (self.to_row_major(DType::Bool)?.reshape(&[-1])?, self.device());
        if device != Device::Cpu {
            // Each true element goes to its rank, and each false one to a spare place at the front.
            let ranks = flags.cumulative_sum(0, None, true)?;
            let count = ranks.index(&[(-1).into()])?.item()?.to_f64() as usize;
            let out = Tensor::uninit("nonzero", &[count + 1], DType::I64, device)?;
            let places = flags.r#where(ranks.index(&[(1..).into()])?, 0)?;
            out.scatter(&[Index::from(places)], &Tensor::positions(flags.size(), device)?, true)?;
            return out.index(&[(1..).into()]);
        }
        let (from, len, parts) = (flags.address()?, flags.size(), flags.size().div_ceil(PART));
        // SAFETY: it is used under the claim below, on a part of the flags.
        let part = |at: usize| unsafe {
            std::slice::from_raw_parts(pointer(from + at * PART), PART.min(len - at * PART))
        };
        on_cpu("nonzero", &[&flags.0], 1, len, || {
            let mut starts = vec![0];
            (0..parts).for_each(|at| starts.push(starts[at] + search::count(part(at))));
            // Zeroed, in case another library changes the flags between the two passes.
            let out = Tensor::zeroed("nonzero", &[starts[parts]], DType::I64)?;
            let to = out.address()?;
            parallel_for(parts, 4 * len, |parts| {
                for at in parts {
                    // SAFETY: each part has its own range of the new tensor.
                    let positions = unsafe {
                        std::slice::from_raw_parts_mut(
                            pointer(to + 8 * starts[at]).cast(),
                            starts[at + 1] - starts[at],
                        )
                    };
                    search::nonzero(part(at), at * PART, positions);
                }
            });
            Ok(out)
        })
    }

    /// For each axis, the positions along it of the elements that are not zero, in row-major order.
    pub fn nonzero(&self) -> Result<Vec<Tensor>> {
        let Some((_, inner)) = self.shape().split_first() else {
            bail!(Value, "nonzero: the tensor has no axes")
        };
        let (mut rest, mut axes) = (self.flat_nonzero()?, vec![]);
        for &extent in inner.iter().rev() {
            let outer = rest.floor_divide(extent)?;
            axes.push(fuse(|| &rest - (&outer * extent)?)?);
            rest = outer;
        }
        Ok([rest].into_iter().chain(axes.into_iter().rev()).collect())
    }

    /// Where each of `values` would go in this ascending vector: before its equals, or after them if
    /// `right`. NaN is the greatest.
    pub fn searchsorted(&self, values: &Tensor, right: bool) -> Result<Tensor> {
        let &[len] = self.shape() else {
            bail!(Value, "searchsorted: shape {} is not a vector's", Tuple(self.shape()))
        };
        let mut found =
            Tensor::full_in(values.shape(), 0, DType::I64, Order::RowMajor, values.device())?;
        // A binary search for all the values at once. `found` elements are known to come before each.
        for step in (0..usize::BITS - len.leading_zeros()).rev().map(|bit| 1usize << bit) {
            let probe = self.take(&fuse(|| (&found + (step - 1))?.minimum(len - 1))?, 0)?;
            found = fuse(|| {
                let before = |a: &Tensor, b: &Tensor| a.less(b)? | (b.isnan()? & (!a.isnan()?)?)?;
                let passes =
                    if right { (!before(values, &probe)?)? } else { before(&probe, values)? };
                passes.r#where((&found + step)?.minimum(len)?, &found)
            })?;
        }
        Ok(found)
    }
}
