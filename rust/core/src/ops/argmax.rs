//! The positions of the greatest and least elements.

use super::axes::Axes;
use super::kernel_call::KernelCall;
use crate::backend::cuda::gpu_launch::lanes::{Teams, best_positions};
use crate::device::Device;
use crate::dtype::{DType, Kind};
use crate::error::{Result, Tuple};
use crate::layout::{Dims, Order, resolve_axis};
use crate::tensor::Tensor;
use ndrs_kernels::Extents;
use ndrs_kernels::search::{self, Extreme};

/// Threads share a lone lane in parts of this many elements.
const PART_LEN: usize = 1 << 18;
/// A lone lane of up to this many bytes is left to one thread.
const MAX_UNSHARED_BYTES: usize = 2 << 20;

fn op_name(extreme: Extreme) -> &'static str {
    match extreme {
        Extreme::Greatest => "argmax",
        Extreme::Least => "argmin",
    }
}

/// As [`search_lanes`], on a GPU. Each round keeps the best row of each part, until a lane has one.
fn search_on_gpu(
    x: &Tensor,
    extreme: Extreme,
    extents: Extents,
    shape: &[usize],
) -> Result<Tensor> {
    if extents.size() == 0 {
        return Tensor::uninit(op_name(extreme), shape, DType::I64, x.device());
    }
    let x = x.to_row_major(x.dtype())?;
    let mut teams = Teams::new(extents);
    let mut candidates = None;
    loop {
        let parts = teams.parts();
        let call = KernelCall::new(op_name(extreme)).input_bytes(&x)?;
        let call = call.optional_input::<i64>(candidates.as_ref())?;
        let best = call.output::<i64>(&[parts.size()])?.launch(|(input, candidates), out| {
            // SAFETY: the candidates are what the last round found in this input, and are private.
            unsafe { best_positions(extreme, teams, input, candidates, out) }
        })?;
        if parts.len == 1 {
            return best.shaped(shape);
        }
        candidates = Some(best);
        teams = Teams::new(parts);
    }
}

/// The position of the best element of each lane of `x`, as a tensor of `shape`.
fn search_lanes(x: &Tensor, extreme: Extreme, extents: Extents, shape: &[usize]) -> Result<Tensor> {
    let is_shared = extents.outer * extents.inner == 1 && x.nbytes() > MAX_UNSHARED_BYTES;
    let part_len = if is_shared { PART_LEN } else { extents.len };
    if extents.len <= part_len {
        return search_parts(x, extreme, extents, part_len, shape);
    }
    // The best of each part is found first, and then the best of those.
    let Extents { outer, len, inner } = extents;
    let parts = len.div_ceil(part_len);
    let candidates = search_parts(x, extreme, extents, part_len, &[outer, parts, inner])?;
    let values = x.shaped(&[outer, len, inner])?.take_along_axis(&candidates, 1)?;
    let among_parts = Extents { len: parts, ..extents };
    let winners = search_lanes(&values, extreme, among_parts, &[outer, 1, inner])?;
    candidates.take_along_axis(&winners, 1)?.shaped(shape)
}

/// The position in its lane of the best element of each part of each lane, as a tensor of `shape`.
fn search_parts(
    x: &Tensor,
    extreme: Extreme,
    extents: Extents,
    part_len: usize,
    shape: &[usize],
) -> Result<Tensor> {
    let call = KernelCall::new(op_name(extreme)).input_bytes(x)?.output::<i64>(shape)?;
    let elem = x.dtype().elem();
    call.run(|cpu, input, out| {
        if extents.inner > 1 {
            let tiling = Extents { len: 1, ..extents }.tiling();
            return cpu.par_tiles(tiling, out, |tiles| {
                search::along_columns(cpu.isa, elem, extreme, input, extents.len, tiles)
            });
        }
        if part_len == extents.len {
            return cpu.par_rows(extents.outer, (input, out), |(input, mut out)| {
                search::along_rows(cpu.isa, elem, extreme, input, extents.len, &mut out)
            });
        }
        // Only a lone lane is cut into parts.
        let parts = out.remaining();
        cpu.par_rows(parts, (0..parts, out), |(numbers, mut out)| {
            for (index, number) in numbers.enumerate() {
                let first = number * part_len;
                let len = part_len.min(extents.len - first);
                let part = &input[first * elem.width()..][..len * elem.width()];
                search::along_rows(cpu.isa, elem, extreme, part, len, &mut out);
                out.written()[index] += first as i64;
            }
        })
    })
}

fn arg_extreme(x: &Tensor, extreme: Extreme, axes: Axes) -> Result<Tensor> {
    let op = op_name(extreme);
    let keepdims = axes.keepdims;
    let axis = match axes.list() {
        None => None,
        Some(&[axis]) => Some(resolve_axis(op, axis, x.ndim())?),
        Some(list) => bail!(Value, "{op}: takes one axis or all, and not {}", Tuple(list)),
    };
    let extents = match axis {
        Some(axis) => Extents::around(x.shape(), axis),
        None => Extents { outer: 1, len: x.size(), inner: 1 },
    };
    if x.dtype().kind() > Kind::Float {
        bail!(Type, "{op}: not supported for {}", x.dtype());
    }
    if extents.len == 0 {
        bail!(Value, "{op}: there are no elements to reduce in shape {}", Tuple(x.shape()));
    }
    // The transpose of a column-major tensor can be searched without a copy.
    if let Some(axis) = axis
        && !x.is_contiguous()
        && x.is_dense(Order::ColumnMajor)
    {
        let mirrored_axis = [-1 - axis as isize];
        return arg_extreme(&x.t(), extreme, Axes::new(Some(&mirrored_axis), keepdims))?
            .t()
            .contiguous();
    }
    let mut shape = Dims::new();
    for (index, &extent) in x.shape().iter().enumerate() {
        let is_reduced = axis.is_none_or(|axis| axis == index);
        if !is_reduced {
            shape.push(extent);
        } else if keepdims {
            shape.push(1);
        }
    }
    if x.device() != Device::Cpu {
        return search_on_gpu(x, extreme, extents, &shape);
    }
    let dtype = if x.dtype() == DType::Bool { DType::U8 } else { x.dtype().widened() };
    if x.dtype() == dtype && x.is_contiguous() {
        search_lanes(x, extreme, extents, &shape)
    } else {
        search_lanes(&x.astype(dtype)?, extreme, extents, &shape)
    }
}

impl Tensor {
    /// The position of the first greatest element along an axis, or for `..` in the flattened tensor. NaN wins.
    pub fn argmax<'a>(&self, axis: impl Into<Axes<'a>>) -> Result<Tensor> {
        arg_extreme(self, Extreme::Greatest, axis.into())
    }

    /// As [`argmax`](Self::argmax), for the least element.
    pub fn argmin<'a>(&self, axis: impl Into<Axes<'a>>) -> Result<Tensor> {
        arg_extreme(self, Extreme::Least, axis.into())
    }
}
