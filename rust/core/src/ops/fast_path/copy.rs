//! Copies of small tensors, alone or end to end.

use super::eligibility::{claimed, is_eligible};
use crate::device::Device;
use crate::error::Result;
use crate::plan::is_one_axis;
use crate::runtime::locks::{self, Claim};
use crate::runtime::{self, Isa, pool};
use crate::storage::pointer;
use crate::tensor::Tensor;
use ndrs_kernels::copy::{Rect, copy};
use smallvec::SmallVec;

/// A copy reads and writes each byte.
const COST: usize = 2;

/// A row-major copy of a small tensor.
#[inline]
pub(in crate::ops) fn try_copy(x: &Tensor) -> Result<Option<Tensor>> {
    if !is_eligible(x, COST) || x.size() == 0 {
        return Ok(None);
    }
    let out = Tensor::uninit("copy", x.shape(), x.dtype(), Device::Cpu)?;
    let from = x.address()?;
    let to = out.address()?;
    if x.is_contiguous() {
        let bytes = x.nbytes();
        let claim = Claim { range: from..from + bytes, write: false };
        locks::with_nonblocking("copy", &[claim], bytes, || {
            // SAFETY: the tensor is dense and claimed, and the copy is new and of the same size.
            unsafe { pointer(to).copy_from_nonoverlapping(pointer(from), bytes) };
            Ok(())
        })?;
    } else {
        claimed("copy", &[x], |isa| {
            // SAFETY: the tensor is claimed, and the copy is new and of the same shape and dtype.
            unsafe { copy_strided(isa, x, from, to, out.strides()) };
            Ok(())
        })?;
    }
    Ok(Some(out))
}

/// A part of a concatenation, with the addresses of its element zero and of that element's copy.
struct Placed<'a> {
    part: &'a Tensor,
    from: usize,
    to: usize,
}

/// Small tensors of one dtype, end to end along `axis`, in a new tensor of `shape`. Any number of
/// them may be given, and many are shared among threads.
pub(in crate::ops) fn try_concat(
    parts: &[Tensor],
    axis: usize,
    shape: &[usize],
) -> Result<Option<Tensor>> {
    let dtype = parts[0].dtype();
    if !parts.iter().all(|part| part.dtype() == dtype && is_eligible(part, COST)) {
        return Ok(None);
    }
    let out = Tensor::uninit("concat", shape, dtype, Device::Cpu)?;
    let strides = out.strides();
    let mut to = out.address()?;
    let mut placed: SmallVec<[Placed; 4]> = SmallVec::with_capacity(parts.len());
    let mut claims: SmallVec<[Claim; 4]> = SmallVec::with_capacity(parts.len());
    for part in parts.iter().filter(|part| part.size() > 0) {
        placed.push(Placed { part, from: part.address()?, to });
        claims.push(part.0.read_claim()?);
        to += part.shape()[axis] * strides[axis] as usize;
    }

    let isa = runtime::isa()?;
    // SAFETY: this is called with the parts claimed, and once for each. Each has a place of its own
    // in the new tensor, which along axis 0 is dense.
    let copy_part = |&Placed { part, from, to }: &Placed| unsafe {
        if axis == 0 && part.is_contiguous() {
            pointer(to).copy_from_nonoverlapping(pointer(from), part.nbytes());
        } else {
            copy_strided(isa, part, from, to, strides);
        }
    };
    let bytes = out.nbytes();
    locks::with_nonblocking("concat", &claims, bytes, || {
        if pool::is_small(bytes.saturating_mul(COST)) {
            placed.iter().for_each(copy_part);
        } else {
            let work: Vec<usize> = placed.iter().map(|one| one.part.nbytes() * COST).collect();
            let output_spread = placed[placed.len() - 1].to - placed[0].to;
            pool::for_each_part(&work, output_spread, &|at| copy_part(&placed[at]));
        }
        Ok(())
    })?;
    Ok(Some(out))
}

/// An axis of a copy, with its stride on each side.
#[derive(Clone, Copy)]
struct Axis {
    extent: usize,
    from: isize,
    to: isize,
}

const UNIT_AXIS: Axis = Axis { extent: 1, from: 0, to: 0 };

/// Copies `source`, whose element zero is at `from`, to the layout with `to_strides` at `to`.
///
/// # Safety
///
/// The source is claimed and not empty. The destination is valid to write, and apart from it.
unsafe fn copy_strided(isa: Isa, source: &Tensor, from: usize, to: usize, to_strides: &[isize]) {
    let mut axes: SmallVec<[Axis; 6]> = SmallVec::new();
    for ((extent, from), &to) in source.layout().axes().zip(to_strides) {
        match axes.last_mut() {
            _ if extent == 1 => {}
            Some(outer)
                if is_one_axis(outer.from, from, extent) && is_one_axis(outer.to, to, extent) =>
            {
                *outer = Axis { extent: outer.extent * extent, from, to };
            }
            _ => axes.push(Axis { extent, from, to }),
        }
    }
    // The kernel takes two axes. The longest as its rows makes for the fewest calls.
    let cols = axes.pop().unwrap_or(UNIT_AXIS);
    let longest = (0..axes.len()).max_by_key(|&at| axes[at].extent);
    let rows = longest.map_or(UNIT_AXIS, |at| axes.remove(at));
    let width = source.dtype().itemsize();
    for_each_position(&axes, from, to, &|from, to| {
        let from = Rect { ptr: pointer(from), row: rows.from, col: cols.from };
        let to = Rect { ptr: pointer(to), row: rows.to, col: cols.to };
        // SAFETY: both rectangles are elements of their layouts, which are valid and apart.
        unsafe { copy(isa, to, from, rows.extent, cols.extent, width) }
    });
}

/// Calls `visit` with the address on each side of every position along `axes`.
fn for_each_position(axes: &[Axis], from: usize, to: usize, visit: &impl Fn(usize, usize)) {
    let Some((axis, inner)) = axes.split_first() else { return visit(from, to) };
    for at in 0..axis.extent as isize {
        let from = from.wrapping_add_signed(at * axis.from);
        let to = to.wrapping_add_signed(at * axis.to);
        for_each_position(inner, from, to, visit);
    }
}
