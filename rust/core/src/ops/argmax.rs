//! The positions of the greatest and least elements.

use super::kernel_call::{self, GpuLaunch, each_lane, parallel_for};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::layout::{Dims, Order};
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
}
