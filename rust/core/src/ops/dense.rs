//! The short cut for small, dense operands: one kernel call, with no program and no plan.

use super::elementwise::Arg;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph;
use crate::runtime::locks::{self, Claim};
use crate::runtime::{self, Isa};
use crate::storage::{View, pointer};
use crate::tensor::Tensor;
use ndrs_kernels::copy::{Rect, copy};
use ndrs_kernels::{Kernel, Run};
use std::mem::MaybeUninit;

/// Past this many elements, planning costs little and may gain much.
const SMALL: usize = 512;

/// Runs the kernel that `find` gives on one or two operands of type `from`, if they allow it.
#[inline]
pub(super) fn try_run(
    op: &str,
    args: &[Arg],
    (from, to): (DType, DType),
    find: impl FnOnce(Isa) -> Option<Kernel>,
) -> Result<Option<Tensor>> {
    let Some(first) = args.iter().find_map(Arg::tensor) else { return Ok(None) };
    let suits = |tensor: &Tensor| {
        tensor.dtype() == from
            && tensor.device() == Device::Cpu
            && tensor.shape() == first.shape()
            && tensor.is_contiguous()
    };
    let (len, isa) = (first.size(), runtime::isa()?);
    if len > SMALL
        || args.len() > 2
        || graph::is_recording()
        || !args.iter().filter_map(Arg::tensor).all(suits)
    {
        return Ok(None);
    }
    let Some(kernel) = find(isa) else { return Ok(None) };
    let (mut pointers, mut claims) =
        ([std::ptr::null(); 3], [const { Claim { range: 0..0, write: false } }; 2]);
    let (width, mut repeated) = (from.itemsize(), MaybeUninit::<[u128; SMALL]>::uninit());
    for (at, arg) in args.iter().enumerate() {
        pointers[at] = match arg {
            Arg::Tensor(tensor) => {
                let address = tensor.0.address()?;
                claims[at].range = address..address.wrapping_add(len * width);
                pointer(address)
            }
            Arg::Scalar(scalar) => {
                let (mut item, run) = (scalar.encode(op, from)?, repeated.as_mut_ptr().cast());
                let (to, from) = (
                    Rect { ptr: run, row: 0, col: width as isize },
                    Rect { ptr: item.0.as_mut_ptr(), row: 0, col: 0 },
                );
                // SAFETY: `repeated` has room for `SMALL` of the widest elements.
                unsafe { copy(isa, to, from, 1, len, width) };
                run
            }
        };
    }
    let result = View::uninit(op, first.shape(), to, Device::Cpu)?;
    let run = Run { out: pointer(result.address()?), args: pointers, len };
    locks::with(op, &claims[..args.len()], 0, || {
        // SAFETY: each input is a claimed or local run of `len` elements, and the result is new.
        unsafe { kernel(run) };
        Ok(Some(Tensor(result)))
    })
}
