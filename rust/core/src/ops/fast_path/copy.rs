//! Copies of small tensors: to new ones, to existing ones, or end to end.

use super::eligibility::{claimed, is_eligible, new_result};
use super::kernel_op::NO_CLAIM;
use super::strided::{Elements, copy_strided};
use crate::device::Device;
use crate::error::Result;
use crate::graph;
use crate::layout::broadcasts_to;
use crate::ops::operand::Arg;
use crate::runtime::locks::{self, Claim, intersect};
use crate::runtime::{self, pool};
use crate::storage::pointer;
use crate::tensor::Tensor;
use smallvec::SmallVec;

/// A copy reads and writes each byte.
const COST: usize = 2;

/// A row-major copy of a small tensor.
#[inline]
pub(in crate::ops) fn try_copy(x: &Tensor) -> Result<Option<Tensor>> {
    if !is_eligible(x, COST) || x.size() == 0 {
        return Ok(None);
    }
    let out = new_result("copy", x.shape(), x.size(), x.dtype())?;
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
            let source = Elements::new(from, x.layout());
            let target = Elements::new(to, out.layout());
            // SAFETY: the tensor is claimed, and the copy is new and of the same shape and dtype.
            unsafe { copy_strided(isa, &target, &source, x.dtype().itemsize()) };
            Ok(())
        })?;
    }
    Ok(Some(out))
}

/// Sets a small tensor from a number, or from a tensor of its dtype that it does not overlap. Says
/// whether it did.
pub(in crate::ops) fn try_assign(target: &Tensor, value: Arg) -> Result<bool> {
    let dtype = target.dtype();
    let width = dtype.itemsize();
    let bytes = target.nbytes();
    if bytes == 0 || !is_eligible(target, COST) || !target.is_writable() {
        return Ok(false);
    }
    let mut claims = [target.0.write_claim()?, NO_CLAIM];
    let number;
    let source = match value {
        Arg::Scalar(scalar) => {
            number = scalar.encode("assign", dtype)?;
            Elements::single(number.0.as_ptr().expose_provenance())
        }
        Arg::Tensor(source) => {
            if source.dtype() != dtype
                || source.device() != Device::Cpu
                || !broadcasts_to(source.shape(), target.shape())
            {
                return Ok(false);
            }
            claims[1].range = source.0.addresses()?;
            if intersect(&claims[0].range, &claims[1].range) {
                return Ok(false);
            }
            Elements::new(source.address()?, source.layout())
        }
    };
    graph::prepare_write(&target.0)?;
    let target = Elements::new(target.address()?, target.layout());
    let isa = runtime::isa()?;
    locks::with_nonblocking("assign", &claims, bytes, || {
        // SAFETY: the target is claimed for writing. The source is claimed or is `number`, broadcasts
        // to the target, and is apart from it.
        unsafe { copy_strided(isa, &target, &source, width) };
        Ok(true)
    })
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
    parts: &[&Tensor],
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
            let source = Elements::new(from, part.layout());
            let target = Elements { address: to, shape: part.shape(), strides };
            copy_strided(isa, &target, &source, dtype.itemsize());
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
