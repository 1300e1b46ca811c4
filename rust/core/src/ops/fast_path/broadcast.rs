//! Kernel calls over operands among which is a number, or a tensor that is strided or broadcast.

use super::copy::try_copy;
use super::eligibility::MAX_COPIED_BYTES;
use super::kernel_op::{KernelOp, MAX_ARGS, NO_CLAIM};
use crate::device::Device;
use crate::dtype::Item;
use crate::error::Result;
use crate::layout::{Dims, Order, is_same_shape};
use crate::ops::operand::Arg;
use crate::runtime::{self, locks};
use crate::storage::pointer;
use crate::tensor::Tensor;
use ndrs_kernels::copy::{Rect, copy};
use ndrs_kernels::{Kernel, Run};
use smallvec::SmallVec;
use std::mem::MaybeUninit;

/// A single value is repeated over a buffer of this many bytes, which the kernel reads many times.
const REPEATED_BYTES: usize = 2048;

#[repr(align(64))]
struct Repeated(MaybeUninit<[u8; REPEATED_BYTES]>);

/// Runs `op` for a result of `shape`, if its operands broadcast to that and are cheap to make dense.
pub(super) fn try_run(
    op: &KernelOp,
    kernel: Kernel,
    shape: &[usize],
    work: usize,
) -> Result<Option<Tensor>> {
    if is_better_transposed(op, shape) {
        return try_run_transposed(op, kernel, shape, work);
    }
    let len: usize = shape.iter().product();
    // What keeps each operand's elements alive, where they are not in the operand itself.
    let mut numbers = [Item([0; 16]); MAX_ARGS];
    let mut copies = [const { None }; MAX_ARGS];

    let mut starts = [std::ptr::null_mut(); MAX_ARGS];
    // The bytes from one element of each operand to the next, which is 0 for a single value.
    let mut steps = [0; MAX_ARGS];
    let mut claims = [NO_CLAIM; MAX_ARGS];
    let mut chunk = len;
    for (at, (arg, number)) in op.args.iter().zip(&mut numbers).enumerate() {
        let width = op.from[at].itemsize();
        let mut tensor = match *arg {
            Arg::Tensor(tensor) => tensor,
            Arg::Scalar(scalar) => {
                *number = scalar.encode(op.name, op.from[at])?;
                starts[at] = number.0.as_mut_ptr();
                chunk = chunk.min(REPEATED_BYTES / width);
                continue;
            }
        };
        let mut count = len;
        if is_same_shape(tensor.shape(), shape) && tensor.is_contiguous() {
            steps[at] = width;
        } else if tensor.size() == 1 && tensor.ndim() <= shape.len() {
            count = 1;
            chunk = chunk.min(REPEATED_BYTES / width);
        } else {
            let Some(copy) = materialise(tensor, shape)? else { return Ok(None) };
            tensor = copies[at].insert(copy);
            steps[at] = width;
        }
        let address = tensor.address()?;
        starts[at] = pointer(address);
        claims[at].range = address..address + count * width;
    }

    let isa = runtime::isa()?;
    let result = Tensor::uninit(op.name, shape, op.to, Device::Cpu)?;
    let out = pointer(result.address()?);
    let mut buffers = [const { Repeated(MaybeUninit::uninit()) }; MAX_ARGS];
    locks::with_nonblocking(op.name, &claims[..op.args.len()], work, || {
        for (at, buffer) in buffers[..op.args.len()].iter_mut().enumerate() {
            if steps[at] == 0 {
                let width = op.from[at].itemsize();
                let value = Rect { ptr: starts[at], row: 0, col: 0 };
                let run = Rect { ptr: buffer.0.as_mut_ptr().cast(), row: 0, col: width as isize };
                // SAFETY: the value is claimed or local, and the buffer has room for a chunk.
                unsafe { copy(isa, run, value, 1, chunk, width) };
                starts[at] = run.ptr;
            }
        }
        let mut done = 0;
        while done < len {
            let run = Run {
                out: out.wrapping_add(done * op.to.itemsize()),
                args: std::array::from_fn(|at| {
                    starts[at].wrapping_add(done * steps[at]).cast_const()
                }),
                len: chunk.min(len - done),
            };
            // SAFETY: each input is a claimed run of `len` elements, or a buffer that holds a chunk.
            // The result is new, and has `len` elements.
            unsafe { kernel(run) };
            done += chunk;
        }
        Ok(())
    })?;
    Ok(Some(result))
}

/// A dense tensor of `shape` that repeats `tensor`, if it broadcasts to that and the copy is small.
#[cold]
fn materialise(tensor: &Tensor, shape: &[usize]) -> Result<Option<Tensor>> {
    match tensor.broadcast_to(shape) {
        Ok(stretched) if stretched.nbytes() <= MAX_COPIED_BYTES => try_copy(&stretched),
        _ => Ok(None),
    }
}

/// Whether every tensor is column-major, and transposing the result is less work than transposing those.
#[inline]
fn is_better_transposed(op: &KernelOp, shape: &[usize]) -> bool {
    let is_transposed = |tensor: &Tensor| {
        !tensor.is_contiguous()
            && tensor.is_dense(Order::ColumnMajor)
            && is_same_shape(tensor.shape(), shape)
    };
    shape.len() > 1
        && op.args.iter().filter_map(Arg::tensor).all(is_transposed)
        && (op.args.len() > 1 || op.to.itemsize() <= op.from[0].itemsize())
}

/// Runs `op` on the transposes of its operands, and transposes the result.
fn try_run_transposed(
    op: &KernelOp,
    kernel: Kernel,
    shape: &[usize],
    work: usize,
) -> Result<Option<Tensor>> {
    let transposes: SmallVec<[Option<Tensor>; MAX_ARGS]> =
        op.args.iter().map(|arg| arg.tensor().map(Tensor::t)).collect();
    let mut args: SmallVec<[Arg; MAX_ARGS]> = SmallVec::new();
    for (&arg, transpose) in op.args.iter().zip(&transposes) {
        args.push(transpose.as_ref().map_or(arg, Arg::Tensor));
    }
    let shape: Dims = shape.iter().rev().copied().collect();
    match try_run(&KernelOp { args: &args, ..*op }, kernel, &shape, work)? {
        Some(result) => result.t().copy().map(Some),
        None => Ok(None),
    }
}
