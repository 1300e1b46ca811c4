//! One kernel over operands that are dense and of one shape, of which one may be a number.

use super::eligibility::{MAX_COPIED_BYTES, new_result};
use super::kernel_op::{KernelOp, MAX_ARGS, NO_CLAIM};
use super::staged;
use super::strided::repeat_element;
use crate::device::Device;
use crate::error::Result;
use crate::graph;
use crate::layout::is_same_shape;
use crate::ops::operand::Arg;
use crate::runtime::{self, Isa, locks, pool};
use crate::storage::pointer;
use crate::tensor::Tensor;
use ndrs_kernels::{Kernel, Run};
use std::mem::MaybeUninit;

/// A number is repeated over at most this many bytes, and the kernel runs on that much at a time.
const REPEATED_BYTES: usize = 2048;

/// Runs a small op into `out` or a new tensor, if `find_kernel` has a kernel for it.
#[inline(always)]
pub(in crate::ops) fn try_run(
    op: &KernelOp,
    out: Option<&Tensor>,
    find_kernel: impl FnOnce(Isa) -> Option<Kernel>,
) -> Result<Option<Tensor>> {
    let isa = runtime::isa()?;
    let Some(kernel) = find_kernel(isa) else { return Ok(None) };
    if out.is_some() || op.to != op.result {
        return staged::try_run(op, kernel, out);
    }
    // With the arity as a constant, the loops over the operands are unrolled.
    match op.args.len() {
        1 => try_run_dense::<1>(op, kernel, isa),
        2 => try_run_dense::<2>(op, kernel, isa),
        _ => try_run_dense::<MAX_ARGS>(op, kernel, isa),
    }
}

/// As [`try_run`], for a new result in the kernel's own dtype.
#[inline(always)]
fn try_run_dense<const ARITY: usize>(
    op: &KernelOp,
    kernel: Kernel,
    isa: Isa,
) -> Result<Option<Tensor>> {
    let mut first: Option<&Tensor> = None;
    let mut number = None;
    let mut args = [std::ptr::null(); MAX_ARGS];
    for (at, arg) in op.args[..ARITY].iter().enumerate() {
        match arg {
            Arg::Scalar(scalar) if number.is_none() => number = Some((at, scalar)),
            Arg::Tensor(tensor)
                if tensor.dtype() == op.from[at]
                    && tensor.device() == Device::Cpu
                    && !graph::is_pending(&tensor.0)
                    && tensor.is_contiguous()
                    && first.is_none_or(|first| is_same_shape(first.shape(), tensor.shape())) =>
            {
                first = first.or(Some(tensor));
                args[at] = pointer(tensor.address()?).cast_const();
            }
            _ => return staged::try_run(op, kernel, None),
        }
    }
    let Some(first) = first else { return Ok(None) };
    let len = first.size();
    let mut widths = [0; MAX_ARGS];
    for (width, dtype) in widths.iter_mut().zip(&op.from[..ARITY]) {
        *width = dtype.itemsize();
    }
    let work = op.work(len);
    if len == 0 || !pool::is_small(work) || graph::records_op_on(&first.0) {
        return Ok(None);
    }

    let mut claims = [NO_CLAIM; ARITY];
    for at in 0..ARITY {
        if !args[at].is_null() {
            claims[at].range = args[at].addr()..args[at].addr() + len * widths[at];
        }
    }
    let item;
    if let Some((at, scalar)) = number {
        // The general path keeps a number in a register, which repays its planning for more than this.
        if len * widths[at] > MAX_COPIED_BYTES {
            return Ok(None);
        }
        item = scalar.encode(op.name, op.from[at])?;
        args[at] = item.0.as_ptr();
    }
    let result = new_result(op.name, first.shape(), len, op.to)?;
    let run = Run { out: pointer(result.address()?), args, len };
    locks::with_nonblocking(op.name, &claims, work, || {
        match number {
            // SAFETY: each tensor is a claimed run of `len` elements, the number is `item`, and the
            // result is new.
            Some((at, _)) if len > 1 => unsafe {
                run_beside_number(isa, kernel, run, at, &widths, op.to.itemsize())
            },
            // SAFETY: each tensor is a claimed run of `len` elements, and so is `item` if `len` is 1.
            // The result is new.
            _ => unsafe { kernel(run) },
        }
        Ok(())
    })?;
    Ok(Some(result))
}

/// Runs `kernel` with the input at `number_at` repeated for every element. `widths` are those of the
/// inputs' elements.
///
/// # Safety
///
/// `run` keeps the contract of [`Kernel`], except that the input at `number_at` is one element.
#[inline(never)]
unsafe fn run_beside_number(
    isa: Isa,
    kernel: Kernel,
    run: Run,
    number_at: usize,
    widths: &[usize; MAX_ARGS],
    out_width: usize,
) {
    #[repr(align(64))]
    struct Repeated(MaybeUninit<[u8; REPEATED_BYTES]>);

    let mut repeated = Repeated(MaybeUninit::uninit());
    let repeated = repeated.0.as_mut_ptr().cast::<u8>();
    let width = widths[number_at];
    debug_assert!(width.is_power_of_two() && width <= 16);
    let piece_len = run.len.min(REPEATED_BYTES >> width.trailing_zeros());
    // SAFETY: the number is readable, and the buffer has room for a piece.
    unsafe { repeat_element(isa, repeated, run.args[number_at], piece_len, width) };

    let mut done = 0;
    while done < run.len {
        let input = |at: usize| {
            if at == number_at {
                repeated.cast_const()
            } else {
                run.args[at].wrapping_add(done * widths[at])
            }
        };
        let out = run.out.wrapping_add(done * out_width);
        let len = piece_len.min(run.len - done);
        // SAFETY: the piece lies within each run, and is no longer than the repeated number.
        unsafe { kernel(Run { out, args: std::array::from_fn(input), len }) };
        done += len;
    }
}
