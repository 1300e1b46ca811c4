//! When a short cut may be taken, and the claims and the memory that it needs.

use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph;
use crate::runtime::locks::{self, Claim};
use crate::runtime::{self, Isa, pool};
use crate::storage::{Storage, View};
use crate::tensor::Tensor;
use smallvec::SmallVec;

/// A short cut copies up to this many bytes to make its operands dense, or to convert them.
pub(super) const MAX_COPIED_BYTES: usize = 32 << 10;

/// Whether work of `cost` times a tensor's bytes is small, and can be done now.
#[inline]
pub(in crate::ops) fn is_eligible(tensor: &Tensor, cost: usize) -> bool {
    tensor.device() == Device::Cpu
        && pool::is_small(tensor.nbytes().saturating_mul(cost))
        && !graph::records_op_on(&tensor.0)
}

/// A row-major tensor in main memory, whose elements must all be written before it is shown (S1).
/// `len` is the size of the shape, which is that of another tensor, and is small.
#[inline(always)]
pub(super) fn new_result(op: &str, shape: &[usize], len: usize, dtype: DType) -> Result<Tensor> {
    let bytes = len * dtype.itemsize();
    let storage = if shape.is_empty() {
        Storage::uninit_element(op, bytes)?
    } else {
        Storage::uninit(op, Device::Cpu, bytes)?
    };
    Ok(Tensor(View::dense(storage, shape, dtype)))
}

/// Runs `body` with the tensors claimed for reading.
#[inline]
pub(super) fn claimed<T>(
    op: &str,
    tensors: &[&Tensor],
    body: impl FnOnce(Isa) -> Result<T>,
) -> Result<T> {
    let mut claims: SmallVec<[Claim; 3]> = SmallVec::new();
    let mut bytes = 0;
    for tensor in tensors {
        claims.push(tensor.0.read_claim()?);
        bytes += tensor.nbytes();
    }
    locks::with_nonblocking(op, &claims, bytes, || body(runtime::isa()?))
}
