//! Finding positions: of extremes, of true elements, and in sorted data.

use super::kernel_call::{self, GpuLaunch, each_lane, parallel_for};
use crate::backend::task::on_cpu;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::graph::fuse;
use crate::layout::{Dims, Order};
use crate::ops::Index;
use crate::storage::pointer;
use crate::tensor::Tensor;
use ndrs_kernels::search;

/// A lane longer than this is searched in parts on a GPU, or if there are few lanes to share out.
const PART: usize = 1 << 18;
const GPU_PART: usize = 128;

impl Tensor {
    /// The position of the first greatest element along an axis, or in the flattened tensor. NaN wins.
    pub fn argmax(&self, axis: Option<isize>, keepdims: bool) -> Result<Tensor> {
        self.arg_extreme("argmax", axis, keepdims)
    }

    /// As [`argmax`](Self::argmax), for the least element.
    pub fn argmin(&self, axis: Option<isize>, keepdims: bool) -> Result<Tensor> {
        self.arg_extreme("argmin", axis, keepdims)
    }

    fn arg_extreme(&self, op: &'static str, axis: Option<isize>, keepdims: bool) -> Result<Tensor> {
        let (extents, own) = axis.map_or(Ok(([1, self.size(), 1], None)), |axis| {
            self.split_extents(op, axis).map(|(extents, axis)| (extents, Some(axis)))
        })?;
        if self.dtype().kind() > crate::Kind::Float {
            bail!(Type, "{op}: not supported for {}", self.dtype());
        }
        if extents[1] == 0 {
            bail!(Value, "{op}: there are no elements to reduce in shape {}", Tuple(self.shape()));
        }
        let dtype = if self.dtype() == DType::Bool { DType::U8 } else { self.dtype().widened() };
        if let Some(own) =
            own.filter(|_| !self.is_contiguous() && self.is_dense(Order::ColumnMajor))
        {
            return self.t().arg_extreme(op, Some(-1 - own as isize), keepdims)?.t().contiguous();
        }
        let extent = |axis: usize| {
            if own.is_none_or(|own| own == axis) {
                keepdims.then_some(1)
            } else {
                Some(self.shape()[axis])
            }
        };
        let mut shape = Dims::new();
        (0..self.ndim()).filter_map(extent).for_each(|extent| shape.push(extent));
        if self.is_row_major(dtype)? {
            self.best_positions(op, extents, &shape)
        } else {
            self.astype(dtype)?.best_positions(op, extents, &shape)
        }
    }

    /// The best position along the middle of three extents of a dense tensor, as a tensor of `shape`.
    fn best_positions(
        &self,
        op: &'static str,
        [outer, len, inner]: [usize; 3],
        shape: &[usize],
    ) -> Result<Tensor> {
        let (dtype, greatest) = (self.dtype(), op == "argmax");
        let part = match self.device() {
            Device::Cpu if outer * inner == 1 && self.nbytes() > 8 * PART => PART,
            Device::Cpu => len,
            _ => GPU_PART,
        };
        let parts = len.div_ceil(part);
        let (by_parts, is_final) = ([outer, parts, inner], parts == 1 || outer * inner == 0);
        let out = Tensor::uninit(
            op,
            if is_final { shape } else { &by_parts },
            DType::I64,
            self.device(),
        )?;
        let words @ [to, from, ..] =
            [out.address()?, self.address()?, len, inner, part, greatest.into()];
        // SAFETY: the tensors are dense and aligned, with these extents.
        unsafe {
            let cpu = |isa, work| {
                // Less than a vector is quicker to compare one by one.
                let kernel = search::extreme(
                    dtype.elem(),
                    greatest,
                    inner == 1 && len * dtype.itemsize() >= 64,
                    isa,
                )
                .expect("each real type has a search");
                if parts == 1 {
                    return each_lane(kernel, self, &out, [outer, len, inner], 1, work);
                }
                Ok(parallel_for(parts, work, |parts| {
                    for at in parts {
                        let (out, input) =
                            (pointer(to + 8 * at), pointer(from + at * part * dtype.itemsize()));
                        kernel(ndrs_kernels::Lanes {
                            out,
                            input,
                            len: part.min(len - at * part),
                            count: 1,
                            pitch: 1,
                        });
                        *out.cast::<i64>() += (at * part) as i64;
                    }
                }))
            };
            kernel_call::run(op, &[self, &out], 0, cpu, || {
                GpuLaunch::new("best_position", &[dtype], out.size(), &words)
            })?;
        }
        if is_final {
            return Ok(out);
        }
        let bests = self.shaped(&[outer, len, inner])?.take_along_axis(&out, 1)?;
        out.take_along_axis(&bests.best_positions(op, by_parts, &[outer, 1, inner])?, 1)?
            .shaped(shape)
    }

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
