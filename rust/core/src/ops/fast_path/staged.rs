//! One kernel call whose operands or result are not dense runs of the kernel's own dtypes.
//!
//! Such an operand is first gathered or cast into scratch memory, and such a result is cast or
//! scattered from there.

use super::eligibility::{MAX_COPIED_BYTES, new_result};
use super::kernel_op::{KernelOp, MAX_ARGS, NO_CLAIM};
use super::strided::{Elements, copy_strided, repeat_element};
use crate::device::Device;
use crate::dtype::{DType, Item};
use crate::error::Result;
use crate::graph;
use crate::layout::{Layout, Order, broadcasts_to, is_same_shape};
use crate::ops::operand::Arg;
use crate::program::Cast;
use crate::runtime::buffer::Buffer;
use crate::runtime::locks::{self, Claim, intersect};
use crate::runtime::{self, Isa, pool};
use crate::storage::pointer;
use crate::tensor::Tensor;
use ndrs_kernels::{Kernel, Run};

/// Each run in scratch memory has room for a multiple of this many elements, and so starts on a
/// cache line.
const RUN_STEP: usize = 64;

/// An operand or the destination, and what lies between it and the kernel.
#[derive(Clone, Copy)]
struct Side<'a> {
    elements: Elements<'a>,
    width: usize,
    /// Whether the elements are a run already.
    is_dense: bool,
    /// Whether they go through a run in scratch memory.
    is_copied: bool,
    /// The cast between its dtype and the kernel's, if those differ.
    cast: Option<Kernel>,
    /// The width of the kernel's dtype.
    kernel_width: usize,
}

impl Side<'_> {
    const NONE: Side<'static> = Side {
        elements: Elements::single(0),
        width: 0,
        is_dense: false,
        is_copied: false,
        cast: None,
        kernel_width: 0,
    };

    /// The bytes of scratch memory that it needs for each element.
    #[inline]
    fn scratch_width(&self) -> usize {
        let copied = if self.is_copied { self.width } else { 0 };
        let cast = if self.cast.is_some() { self.kernel_width } else { 0 };
        copied + cast
    }
}

/// The dense runs that the kernel works on.
struct Runs<'a> {
    isa: Isa,
    shape: &'a [usize],
    /// The order of the elements in a run.
    order: Order,
    len: usize,
    /// The scratch memory that is still unused.
    scratch: usize,
}

impl Runs<'_> {
    /// The address of a new run in scratch memory.
    #[inline]
    fn take(&mut self, width: usize) -> usize {
        let address = self.scratch;
        self.scratch += self.len.next_multiple_of(RUN_STEP) * width;
        address
    }

    /// The address of an operand as a run of the kernel's dtype.
    ///
    /// # Safety
    ///
    /// The operand is readable and broadcasts to the shape. The scratch memory has room for it.
    #[inline]
    unsafe fn load(&mut self, input: &Side) -> usize {
        let mut address = input.elements.address;
        if input.is_copied {
            let run = self.take(input.width);
            if input.elements.shape.is_empty() {
                // Filling the padding too spares the loop its slow last elements.
                let len = self.len.next_multiple_of(RUN_STEP);
                // SAFETY: the one element is readable, and the run is unused scratch memory with room
                // for that many.
                unsafe {
                    repeat_element(self.isa, pointer(run), pointer(address), len, input.width)
                };
            } else {
                let dense = Layout::dense(self.shape, input.width, self.order);
                let run = Elements::new(run, &dense);
                // SAFETY: the operand is readable and broadcasts to the run, which is unused scratch
                // memory.
                unsafe { copy_strided(self.isa, &run, &input.elements, input.width) };
            }
            address = run;
        }
        if let Some(cast) = input.cast {
            let run = self.take(input.kernel_width);
            let args = [pointer(address).cast_const(); MAX_ARGS];
            // SAFETY: `address` is a run of the operand's dtype, and `run` is unused scratch memory.
            unsafe { cast(Run { out: pointer(run), args, len: self.len }) };
            address = run;
        }
        address
    }

    /// Runs `kernel` on `args`, and brings its results to `output`.
    ///
    /// # Safety
    ///
    /// `args` are runs of the kernel's dtypes. The output is writable and has the shape. Unless it is
    /// copied or cast, it is apart from `args`. The scratch memory has room for it.
    #[inline]
    unsafe fn store(&mut self, kernel: Kernel, args: [*const u8; MAX_ARGS], output: &Side) {
        let len = self.len;
        let run = if output.is_copied { self.take(output.width) } else { output.elements.address };
        let raw = if output.cast.is_some() { self.take(output.kernel_width) } else { run };
        // SAFETY: `raw` is unused scratch memory, or is the dense output, which is apart from `args`.
        unsafe { kernel(Run { out: pointer(raw), args, len }) };
        if let Some(cast) = output.cast {
            let args = [pointer(raw).cast_const(); MAX_ARGS];
            // SAFETY: the kernel has filled `raw`, and `run` is other scratch memory or the dense output.
            unsafe { cast(Run { out: pointer(run), args, len }) };
        }
        if output.is_copied && output.is_dense {
            let target = pointer(output.elements.address);
            // SAFETY: the run is filled scratch memory, and the output is a run of the same length.
            unsafe { target.copy_from_nonoverlapping(pointer(run), len * output.width) };
        } else if output.is_copied {
            let dense = Layout::dense(self.shape, output.width, self.order);
            let run = Elements::new(run, &dense);
            // SAFETY: the run is filled scratch memory of the output's shape.
            unsafe { copy_strided(self.isa, &output.elements, &run, output.width) };
        }
    }
}

/// Column-major if several tensors all are, so that transposing the result is less work than
/// transposing each.
#[inline]
fn best_order(args: &[Arg], shape: &[usize]) -> Order {
    let tensors = || args.iter().filter_map(Arg::tensor);
    if shape.len() < 2 || tensors().count() < 2 {
        return Order::RowMajor;
    }
    for tensor in tensors() {
        if !tensor.is_dense(Order::ColumnMajor)
            || tensor.is_contiguous()
            || !is_same_shape(tensor.shape(), shape)
        {
            return Order::RowMajor;
        }
    }
    Order::ColumnMajor
}

/// The kernel that casts in one step, if there is one.
fn cast_kernel(from: DType, to: DType, isa: Isa) -> Option<Kernel> {
    if from.is_record() { None } else { Cast::Plain.kernel(from, to, isa) }
}

/// The tensor whose shape the result would have, if every tensor is in main memory, the op is not to be
/// recorded, and `out` can take the result as it is.
#[inline]
fn shape_giver<'a>(op: &KernelOp<'a>, out: Option<&'a Tensor>) -> Option<&'a Tensor> {
    let can_use_now =
        |tensor: &Tensor| tensor.device() == Device::Cpu && !graph::records_op_on(&tensor.0);
    let mut largest: Option<&Tensor> = None;
    for tensor in op.args.iter().filter_map(Arg::tensor) {
        if !can_use_now(tensor) {
            return None;
        }
        if largest.is_none_or(|other| (tensor.size(), tensor.ndim()) > (other.size(), other.ndim()))
        {
            largest = Some(tensor);
        }
    }
    let Some(out) = out else { return largest };
    (out.dtype() == op.result && out.is_writable() && can_use_now(out)).then_some(out)
}

/// Runs `op` into `out` or a new tensor, if it is small, its operands broadcast to the shape of `out`
/// or of the largest, and they need little scratch memory.
pub(super) fn try_run(
    op: &KernelOp,
    kernel: Kernel,
    out: Option<&Tensor>,
) -> Result<Option<Tensor>> {
    let Some(largest) = shape_giver(op, out) else { return Ok(None) };
    let shape = largest.shape();
    let len = largest.size();
    let work = op.work(len);
    if len == 0 || !pool::is_small(work) {
        return Ok(None);
    }
    let isa = runtime::isa()?;
    let order = best_order(op.args, shape);
    let arity = op.args.len();

    let mut numbers = [Item([0; 16]); MAX_ARGS];
    let mut inputs = [Side::NONE; MAX_ARGS];
    let mut claims = [NO_CLAIM; MAX_ARGS + 1];
    let mut scratch_width = 0;
    for (at, (arg, number)) in op.args.iter().zip(&mut numbers).enumerate() {
        let dtype = op.from[at];
        let input = &mut inputs[at];
        input.kernel_width = dtype.itemsize();
        input.width = input.kernel_width;
        match *arg {
            Arg::Scalar(scalar) => {
                *number = scalar.encode(op.name, dtype)?;
                input.elements = Elements::single(number.0.as_ptr().expose_provenance());
                input.is_copied = len > 1;
            }
            Arg::Tensor(tensor) => {
                let has_shape = is_same_shape(tensor.shape(), shape);
                if !has_shape && !broadcasts_to(tensor.shape(), shape) {
                    return Ok(None);
                }
                if tensor.dtype() != dtype {
                    let Some(cast) = cast_kernel(tensor.dtype(), dtype, isa) else {
                        return Ok(None);
                    };
                    input.cast = Some(cast);
                    input.width = tensor.dtype().itemsize();
                }
                let address = tensor.address()?;
                input.elements = Elements::new(address, tensor.layout());
                input.is_dense = has_shape && tensor.is_dense(order);
                input.is_copied = !input.is_dense;
                claims[at].range = if input.is_dense {
                    address..address + len * input.width
                } else {
                    tensor.0.addresses()?
                };
            }
        }
        scratch_width += input.scratch_width();
    }

    let width = op.result.itemsize();
    let mut output = Side { width, kernel_width: op.to.itemsize(), ..Side::NONE };
    if op.result != op.to {
        let Some(cast) = cast_kernel(op.to, op.result, isa) else { return Ok(None) };
        output.cast = Some(cast);
    }
    if let Some(out) = out {
        let written = out.0.addresses()?;
        // Going through scratch memory has every operand read before any element is written (S4).
        let is_aliased = claims[..arity].iter().any(|claim| intersect(&claim.range, &written));
        output.is_dense = out.is_dense(order);
        output.is_copied = !output.is_dense || is_aliased && output.cast.is_none();
        claims[arity] = Claim { range: written, write: true };
    } else {
        output.is_dense = order == Order::RowMajor;
        output.is_copied = !output.is_dense;
    }
    let scratch_bytes = (scratch_width + output.scratch_width()) * len.next_multiple_of(RUN_STEP);
    if scratch_bytes > MAX_COPIED_BYTES {
        return Ok(None);
    }

    let result = match out {
        Some(out) => {
            graph::prepare_write(&out.0)?;
            out.clone()
        }
        None => new_result(op.name, shape, len, op.result)?,
    };
    output.elements = Elements::new(result.address()?, result.layout());
    let buffer =
        if scratch_bytes > 0 { Some(Buffer::uninit(op.name, scratch_bytes)?) } else { None };
    let scratch = buffer.as_ref().map_or(0, |buffer| buffer.ptr().expose_provenance());
    let mut runs = Runs { isa, shape, order, len, scratch };
    locks::with_nonblocking(op.name, &claims[..=arity], work, || {
        let mut args = [std::ptr::null(); MAX_ARGS];
        for (arg, input) in args.iter_mut().zip(&inputs[..arity]) {
            // SAFETY: the operand is claimed or is in `numbers`, it broadcasts to the shape, and the
            // scratch memory was sized for it.
            *arg = pointer(unsafe { runs.load(input) }).cast_const();
        }
        // SAFETY: the output is new or is claimed, and is copied or cast if it overlaps an operand.
        // The scratch memory was sized for it.
        unsafe { runs.store(kernel, args, &output) };
        Ok(())
    })?;
    debug_assert_eq!(runs.scratch, scratch + scratch_bytes);
    Ok(Some(result))
}
