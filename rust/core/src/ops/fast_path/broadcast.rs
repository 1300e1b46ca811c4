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

    let mut runs = Runs { starts: [std::ptr::null_mut(); MAX_ARGS], steps: [0; MAX_ARGS], len };
    let mut claims = [NO_CLAIM; MAX_ARGS];
    for (at, (arg, number)) in op.args.iter().zip(&mut numbers).enumerate() {
        let mut tensor = match *arg {
            Arg::Tensor(tensor) => tensor,
            Arg::Scalar(scalar) => {
                *number = scalar.encode(op.name, op.from[at])?;
                runs.starts[at] = number.0.as_mut_ptr();
                continue;
            }
        };
        let width = op.from[at].itemsize();
        let mut bytes = len * width;
        if is_same_shape(tensor.shape(), shape) && tensor.is_contiguous() {
            runs.steps[at] = width;
        } else if tensor.size() == 1 && tensor.ndim() <= shape.len() {
            bytes = width;
        } else {
            let Some(copy) = materialise(tensor, shape)? else { return Ok(None) };
            tensor = copies[at].insert(copy);
            runs.steps[at] = width;
        }
        let address = tensor.address()?;
        runs.starts[at] = pointer(address);
        claims[at].range = address..address + bytes;
    }

    let result = Tensor::uninit(op.name, shape, op.to, Device::Cpu)?;
    let out = pointer(result.address()?);
    let runs = &runs;
    // SAFETY: each operand is claimed or is in `numbers`, and the result is new and of `len` elements.
    let run = move || unsafe { runs.run(op, kernel, out) };
    locks::with_nonblocking(op.name, &claims[..op.args.len()], work, run)?;
    Ok(Some(result))
}

/// Operands of which each is a dense run of `len` elements, or a single value.
struct Runs {
    starts: [*mut u8; MAX_ARGS],
    /// The bytes from one element of each operand to the next, which is 0 for a single value.
    steps: [usize; MAX_ARGS],
    len: usize,
}

impl Runs {
    /// Calls the kernel a chunk at a time, with each single value repeated over a chunk.
    ///
    /// # Safety
    ///
    /// The operands may be read and have the op's dtypes. `out` is apart from them, and has room for
    /// `len` results.
    #[inline]
    unsafe fn run(&self, op: &KernelOp, kernel: Kernel, out: *mut u8) -> Result<()> {
        let isa = runtime::isa()?;
        let mut buffers = [const { Repeated(MaybeUninit::uninit()) }; MAX_ARGS];
        let mut args = [std::ptr::null(); MAX_ARGS];
        let mut chunk = self.len;
        for (at, buffer) in buffers[..op.args.len()].iter_mut().enumerate() {
            args[at] = self.starts[at].cast_const();
            if self.steps[at] == 0 {
                let width = op.from[at].itemsize();
                chunk = chunk.min(REPEATED_BYTES / width);
                let value = Rect { ptr: self.starts[at], row: 0, col: 0 };
                let run = Rect { ptr: buffer.0.as_mut_ptr().cast(), row: 0, col: width as isize };
                // SAFETY: the value may be read, and the buffer has room for a chunk.
                unsafe { copy(isa, run, value, 1, chunk, width) };
                args[at] = run.ptr.cast_const();
            }
        }
        let mut done = 0;
        while done < self.len {
            let len = chunk.min(self.len - done);
            // SAFETY: each operand has `len` elements from here on, in its run or in its buffer, and
            // `out` has room for as many.
            unsafe { kernel(Run { out: out.add(done * op.to.itemsize()), args, len }) };
            done += len;
            for (arg, step) in args.iter_mut().zip(&self.steps) {
                *arg = arg.wrapping_add(len * step);
            }
        }
        Ok(())
    }
}

/// A dense tensor of `shape` that repeats `tensor`, if it broadcasts to that and the copy is small.
#[cold]
fn materialise(tensor: &Tensor, shape: &[usize]) -> Result<Option<Tensor>> {
    match tensor.broadcast_to(shape) {
        Ok(stretched) if stretched.nbytes() <= MAX_COPIED_BYTES => try_copy(&stretched),
        _ => Ok(None),
    }
}

/// Whether there are several tensors and all are column-major, so that transposing the result is less
/// work than transposing each.
#[inline]
fn is_better_transposed(op: &KernelOp, shape: &[usize]) -> bool {
    let is_transposed = |tensor: &Tensor| {
        !tensor.is_contiguous()
            && tensor.is_dense(Order::ColumnMajor)
            && is_same_shape(tensor.shape(), shape)
    };
    let tensors = || op.args.iter().filter_map(Arg::tensor);
    shape.len() > 1 && tensors().count() > 1 && tensors().all(is_transposed)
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
