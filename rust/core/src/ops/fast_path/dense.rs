//! One kernel call over operands that are dense and of one shape.

use super::eligibility::new_result;
use super::kernel_op::{KernelOp, MAX_ARGS, NO_CLAIM};
use super::staged;
use crate::device::Device;
use crate::dtype::Item;
use crate::error::Result;
use crate::graph;
use crate::layout::is_same_shape;
use crate::ops::operand::Arg;
use crate::runtime::{self, Isa, locks, pool};
use crate::storage::pointer;
use crate::tensor::Tensor;
use ndrs_kernels::{Kernel, Run};

/// Runs a small op into `out` or a new tensor, if `find_kernel` has a kernel for it.
#[inline(always)]
pub(in crate::ops) fn try_run(
    op: &KernelOp,
    out: Option<&Tensor>,
    find_kernel: impl FnOnce(Isa) -> Option<Kernel>,
) -> Result<Option<Tensor>> {
    let mut largest: Option<&Tensor> = None;
    let mut len = 0;
    let mut is_dense = op.to == op.result;
    let mut has_number = false;
    let mut work_per_element = op.to.itemsize() + op.cost;
    for (arg, &dtype) in op.args.iter().zip(&op.from) {
        work_per_element += dtype.itemsize();
        let Arg::Tensor(tensor) = *arg else {
            has_number = true;
            continue;
        };
        if tensor.device() != Device::Cpu || graph::records_op_on(&tensor.0) {
            return Ok(None);
        }
        is_dense = is_dense && tensor.dtype() == dtype && tensor.is_contiguous();
        if let Some(other) = largest {
            if is_same_shape(other.shape(), tensor.shape()) {
                continue;
            }
            is_dense = false;
            if (tensor.size(), tensor.ndim()) <= (len, other.ndim()) {
                continue;
            }
        }
        largest = Some(tensor);
        len = tensor.size();
    }
    if let Some(out) = out {
        if out.dtype() != op.result || out.device() != Device::Cpu || !out.is_writable() {
            return Ok(None);
        }
        if graph::records_op_on(&out.0) {
            return Ok(None);
        }
        largest = Some(out);
        len = out.size();
        is_dense = false;
    }

    let Some(largest) = largest else { return Ok(None) };
    let work = len.saturating_mul(work_per_element);
    if len == 0 || !pool::is_small(work) {
        return Ok(None);
    }
    let Some(kernel) = find_kernel(runtime::isa()?) else { return Ok(None) };
    // A number is a dense run only beside tensors of one element.
    if !is_dense || has_number && len > 1 {
        return staged::try_run(op, kernel, largest.shape(), len, out, work);
    }

    let mut args = [std::ptr::null(); MAX_ARGS];
    let mut claims = [NO_CLAIM; MAX_ARGS];
    let mut numbers = [Item([0; 16]); MAX_ARGS];
    for (at, (arg, number)) in op.args.iter().zip(&mut numbers).enumerate() {
        match arg {
            Arg::Tensor(tensor) => {
                let address = tensor.address()?;
                args[at] = pointer(address).cast_const();
                claims[at].range = address..address + len * op.from[at].itemsize();
            }
            Arg::Scalar(scalar) => {
                *number = scalar.encode(op.name, op.from[at])?;
                args[at] = number.0.as_ptr();
            }
        }
    }
    let result = new_result(op.name, largest.shape(), len, op.to)?;
    let run = Run { out: pointer(result.address()?), args, len };
    locks::with_nonblocking(op.name, &claims[..op.args.len()], work, || {
        // SAFETY: each input is a run of `len` elements that is claimed or is in `numbers`, and the
        // result is new.
        unsafe { kernel(run) };
        Ok(())
    })?;
    Ok(Some(result))
}
