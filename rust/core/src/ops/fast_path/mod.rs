//! The short cut for small tensors on the CPU: one kernel over dense runs, with no program and no plan.
//!
//! Each function gives `None` where it does not apply. The general method then does the work, and
//! reports any error.

use super::operand::Arg;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph;
use crate::layout::{AxisSet, Order};
use crate::program::{Cast, Fold};
use crate::runtime::locks::{self, Claim};
use crate::runtime::{self, Isa, pool};
use crate::storage::pointer;
use crate::tensor::Tensor;
use ndrs_kernels::copy::{Rect, copy};
use ndrs_kernels::{Kernel, Run};
use smallvec::SmallVec;
use std::mem::MaybeUninit;

/// One value is repeated over a run of up to this many bytes.
const REPEATED: usize = 2048;
/// A strided operand of up to this many bytes is copied to make it dense.
const STAGED: usize = 32 << 10;
/// A sum of floats keeps its accuracy over this many rows added in order, or this many in one run.
const MOST_ROWS: usize = 64;
const LONGEST_SUM: usize = 1 << 14;

/// Whether work of `cost` times a tensor's bytes is small, and can be done now.
#[inline]
pub(super) fn is_eligible(tensor: &Tensor, cost: usize) -> bool {
    tensor.device() == Device::Cpu
        && pool::is_small(tensor.nbytes().saturating_mul(cost))
        && !graph::is_recording()
}

/// Runs `body` with the tensors claimed for reading.
#[inline]
pub(super) fn claimed<T>(
    op: &str,
    tensors: &[&Tensor],
    body: impl FnOnce(Isa) -> Result<T>,
) -> Result<T> {
    let (mut claims, mut bytes): (SmallVec<[Claim; 3]>, _) = (SmallVec::new(), 0);
    for tensor in tensors {
        claims.push(tensor.0.read_claim()?);
        bytes += tensor.nbytes();
    }
    locks::with_nonblocking(op, &claims, bytes, || body(runtime::isa()?))
}

/// Copies elements between two layouts of one shape that is not empty.
///
/// # Safety
///
/// Each layout, with element zero at its pointer, lies in valid memory, and they are apart.
unsafe fn transfer(
    isa: Isa,
    shape: &[usize],
    to: (*mut u8, &[isize]),
    from: (*mut u8, &[isize]),
    width: usize,
) {
    let mut axes: SmallVec<[(usize, isize, isize); 6]> = SmallVec::new();
    for axis in (0..shape.len()).filter(|&axis| shape[axis] != 1) {
        let (extent, dst, src) = (shape[axis], to.1[axis], from.1[axis]);
        match axes.last_mut() {
            Some(outer)
                if (outer.1, outer.2)
                    == (dst * extent as isize, src.wrapping_mul(extent as isize)) =>
            {
                *outer = (outer.0 * extent, dst, src)
            }
            _ => axes.push((extent, dst, src)),
        }
    }
    let cols = axes.pop().unwrap_or((1, 0, 0));
    let longest = (0..axes.len()).max_by_key(|&axis| axes[axis].0);
    let rows = longest.map_or((1, 0, 0), |axis| axes.remove(axis));
    unsafe fn each(
        outer: &[(usize, isize, isize)],
        to: *mut u8,
        from: *mut u8,
        inner: &impl Fn(*mut u8, *mut u8),
    ) {
        let Some((&(extent, dst, src), rest)) = outer.split_first() else { return inner(to, from) };
        // SAFETY: these are elements of the layouts.
        (0..extent as isize).for_each(|at| unsafe {
            each(rest, to.offset(at * dst), from.offset(at * src), inner)
        });
    }
    // SAFETY: the caller's promise.
    unsafe {
        each(&axes, to.0, from.0, &|to, from| {
            copy(
                isa,
                Rect { ptr: to, row: rows.1, col: cols.1 },
                Rect { ptr: from, row: rows.2, col: cols.2 },
                rows.0,
                cols.0,
                width,
            )
        })
    }
}

/// A copy, or the tensors end to end along `axis`, in a new tensor of `shape`.
pub(super) fn try_join(
    op: &str,
    parts: &[Tensor],
    axis: usize,
    shape: &[usize],
) -> Result<Option<Tensor>> {
    let dtype = parts[0].dtype();
    if !parts.iter().all(|part| part.dtype() == dtype && is_eligible(part, 2) && part.size() > 0) {
        return Ok(None);
    }
    let out = Tensor::uninit(op, shape, dtype, Device::Cpu)?;
    let mut to = pointer(out.address()?);
    claimed(op, &parts.iter().collect::<SmallVec<[_; 3]>>(), |isa| {
        for part in parts {
            let from = pointer(part.address()?);
            // SAFETY: the part is claimed, and has a place of its own in the new tensor.
            unsafe {
                if axis == 0 && part.is_contiguous() {
                    to.copy_from_nonoverlapping(from, part.nbytes());
                } else {
                    transfer(
                        isa,
                        part.shape(),
                        (to, out.strides()),
                        (from, part.strides()),
                        dtype.itemsize(),
                    );
                }
            }
            to = to.wrapping_offset(
                part.shape().get(axis).map_or(0, |&extent| extent as isize * out.strides()[axis]),
            );
        }
        Ok(())
    })?;
    Ok(Some(out))
}

/// A copy of a tensor, if it is small.
#[inline]
pub(super) fn try_copy(x: &Tensor) -> Result<Option<Tensor>> {
    if !is_eligible(x, 2) || !x.is_contiguous() || x.size() == 0 {
        return try_join("copy", std::slice::from_ref(x), 0, x.shape());
    }
    let (out, from, bytes) =
        (Tensor::uninit("copy", x.shape(), x.dtype(), Device::Cpu)?, x.address()?, x.nbytes());
    let to = pointer(out.address()?);
    locks::with_nonblocking(
        "copy",
        &[Claim { range: from..from + bytes, write: false }],
        bytes,
        || {
            // SAFETY: the tensor is dense and claimed, and the copy is new.
            unsafe { to.copy_from_nonoverlapping(pointer(from), bytes) };
            Ok(())
        },
    )?;
    Ok(Some(out))
}

/// A dense tensor of `shape`, to which `tensor` must broadcast, if making one is cheap.
#[cold]
fn materialise(tensor: &Tensor, shape: &[usize]) -> Result<Option<Tensor>> {
    match tensor.broadcast_to(shape) {
        Ok(stretched) if stretched.nbytes() <= STAGED => try_join("copy", &[stretched], 0, shape),
        _ => Ok(None),
    }
}

/// Runs the kernel that `find` gives, on operands of the `from` types, for a result of type `to`.
#[inline]
pub(super) fn try_run(
    op: &str,
    args: &[Arg],
    (from, to): (&[DType], DType),
    cost: usize,
    find: impl FnOnce(Isa) -> Option<Kernel>,
) -> Result<Option<Tensor>> {
    let (mut largest, mut len, mut alike, mut per_element): (Option<&Tensor>, _, _, _) =
        (None, 0, true, to.itemsize() + cost);
    for (arg, &dtype) in args.iter().zip(from) {
        per_element += dtype.itemsize();
        let Arg::Tensor(tensor) = *arg else {
            alike = false;
            continue;
        };
        if tensor.dtype() != dtype || tensor.device() != Device::Cpu {
            return Ok(None);
        }
        let same = largest.is_some_and(|most| most.shape().iter().eq(tensor.shape()));
        alike &= (same || largest.is_none()) && tensor.is_contiguous();
        if !same && largest.is_none_or(|most| (tensor.size(), tensor.ndim()) > (len, most.ndim())) {
            (largest, len) = (Some(tensor), tensor.size());
        }
    }
    let (work, isa) = (len.saturating_mul(per_element), runtime::isa()?);
    let Some(largest) =
        largest.filter(|_| len > 0 && pool::is_small(work) && !graph::is_recording())
    else {
        return Ok(None);
    };
    let Some(kernel) = find(isa) else { return Ok(None) };
    if !alike {
        return run_broadcast(op, args, (from, to), (largest, work), kernel);
    }
    let (mut starts, mut claims) =
        ([std::ptr::null(); 3], [const { Claim { range: 0..0, write: false } }; 3]);
    for (at, tensor) in args.iter().filter_map(Arg::tensor).enumerate() {
        let address = tensor.address()?;
        (starts[at], claims[at].range) =
            (pointer(address).cast_const(), address..address + len * from[at].itemsize());
    }
    let result = Tensor::uninit(op, largest.shape(), to, Device::Cpu)?;
    let run = Run { out: pointer(result.address()?), args: starts, len };
    locks::with_nonblocking(op, &claims[..args.len()], work, || {
        // SAFETY: each input is a claimed run of `len` elements, and the result is new.
        unsafe { kernel(run) };
        Ok(())
    })?;
    Ok(Some(result))
}

/// [`try_run`] for operands among which is a number, or a tensor that is strided or broadcast.
fn run_broadcast(
    op: &str,
    args: &[Arg],
    (from, to): (&[DType], DType),
    (largest, work): (&Tensor, usize),
    kernel: Kernel,
) -> Result<Option<Tensor>> {
    let (shape, len, isa) = (largest.shape(), largest.size(), runtime::isa()?);
    let is_transposed = |tensor: &Tensor| {
        tensor.shape() == shape && !tensor.is_contiguous() && tensor.is_dense(Order::ColumnMajor)
    };
    if args.iter().filter_map(Arg::tensor).all(is_transposed)
        && (args.len() > 1 || to.itemsize() <= from[0].itemsize())
    {
        // Transposing the result is less work than transposing each operand.
        let flipped: SmallVec<[Option<Tensor>; 3]> =
            args.iter().map(|arg| arg.tensor().map(Tensor::t)).collect();
        let args: SmallVec<[Arg; 3]> = args
            .iter()
            .zip(&flipped)
            .map(|(&arg, flipped)| flipped.as_ref().map_or(arg, Arg::Tensor))
            .collect();
        return run_broadcast(op, &args, (from, to), (&largest.t(), work), kernel)?
            .map(|result| result.t().copy())
            .transpose();
    }
    #[repr(align(64))]
    struct Runs([MaybeUninit<[u8; REPEATED]>; 3]);
    let (mut runs, mut copies) = (Runs([MaybeUninit::uninit(); 3]), [const { None }; 3]);
    let (mut starts, mut steps, mut claims) =
        ([std::ptr::null_mut(); 3], [0; 3], [const { Claim { range: 0..0, write: false } }; 3]);
    let (mut items, mut chunk) = ([crate::dtype::Item([0; 16]); 3], len);
    for (at, arg) in args.iter().enumerate() {
        let width = from[at].itemsize();
        let (tensor, count) = match *arg {
            Arg::Scalar(scalar) => {
                items[at] = scalar.encode(op, from[at])?;
                chunk = chunk.min(REPEATED / width);
                continue;
            }
            Arg::Tensor(tensor) if tensor.shape().iter().eq(shape) && tensor.is_contiguous() => {
                (tensor, len)
            }
            Arg::Tensor(tensor) if tensor.size() == 1 && tensor.ndim() <= shape.len() => {
                (tensor, 1)
            }
            Arg::Tensor(tensor) => {
                let Some(copy) = materialise(tensor, shape)? else { return Ok(None) };
                (&*copies[at].insert(copy), len)
            }
        };
        let address = tensor.address()?;
        (starts[at], claims[at].range) = (pointer(address), address..address + count * width);
        if count == len { steps[at] = width } else { chunk = chunk.min(REPEATED / width) }
    }
    let result = Tensor::uninit(op, shape, to, Device::Cpu)?;
    let out = pointer(result.address()?);
    locks::with_nonblocking(op, &claims[..args.len()], work, || {
        // SAFETY: each input is claimed or local, and is a run of `len` elements or one element that is
        // repeated over a chunk. The result is new.
        unsafe {
            for at in (0..args.len()).filter(|&at| steps[at] == 0) {
                let (one, width) = (
                    if starts[at].is_null() { items[at].0.as_mut_ptr() } else { starts[at] },
                    from[at].itemsize(),
                );
                starts[at] = runs.0[at].as_mut_ptr().cast();
                copy(
                    isa,
                    Rect { ptr: starts[at], row: 0, col: width as isize },
                    Rect { ptr: one, row: 0, col: 0 },
                    1,
                    chunk,
                    width,
                );
            }
            let mut done = 0;
            while done < len {
                let args =
                    [0, 1, 2].map(|at| starts[at].wrapping_add(done * steps[at]).cast_const());
                kernel(Run {
                    out: out.add(done * to.itemsize()),
                    args,
                    len: chunk.min(len - done),
                });
                done += chunk;
            }
        }
        Ok(())
    })?;
    Ok(Some(result))
}

/// Folds the leading or the trailing axes as `dtype`, and gives a dense result of `shape`.
pub(super) fn try_fold(
    op: &str,
    x: &Tensor,
    (fold, dtype): (Fold, DType),
    axes: AxisSet,
    shape: &[usize],
) -> Result<Option<Tensor>> {
    let (isa, rank, count) = (runtime::isa()?, x.ndim(), axes.0.count_ones() as usize);
    let (trailing, results) =
        ((rank - count..rank).all(|axis| axes.has(axis)), shape.iter().product::<usize>());
    if !is_eligible(x, 1)
        || fold == Fold::Prod
        || dtype.is_narrow()
        || results == 0
        || x.size() == 0
        || !trailing && !(0..count).all(|axis| axes.has(axis))
    {
        return Ok(None);
    }
    let (len, width) = (x.size() / results, dtype.itemsize());
    let inexact = fold == Fold::Sum && !dtype.is_integer();
    let (long, many_calls) = (
        inexact && len > if trailing { LONGEST_SUM } else { MOST_ROWS },
        if trailing { results > 16 && len < 32 } else { len > MOST_ROWS },
    );
    // Over every axis, the order of the elements does not matter.
    let dense = x.is_contiguous() || count == rank && x.is_dense(Order::ColumnMajor);
    let ready = x.dtype() == dtype && dense;
    if long
        || many_calls
        || !ready
            && (x.size() * width > STAGED
                || x.dtype() != dtype && Cast::Plain.kernel(x.dtype(), dtype, isa).is_none())
    {
        return Ok(None);
    }
    let Some(kernels) = fold.kernels(dtype, isa) else { return Ok(None) };
    let converted = (!ready).then(|| x.astype(dtype)).transpose()?;
    let (x, result) =
        (converted.as_ref().unwrap_or(x), Tensor::uninit(op, shape, dtype, Device::Cpu)?);
    let (from, out) = (pointer(x.address()?), pointer(result.address()?));
    claimed(op, &[x], |_| {
        // SAFETY: the input is claimed and dense, with `len` elements for each of the new results.
        unsafe {
            if trailing {
                (0..results).for_each(|at| {
                    (kernels.across)(Run {
                        out: out.add(at * width),
                        args: [from.add(at * len * width); 3],
                        len,
                    })
                });
            } else {
                (kernels.clear)(Run { out, args: [from; 3], len: results });
                (kernels.merge_rows)((
                    out,
                    Rect { ptr: from, row: (results * width) as isize, col: width as isize },
                    len,
                    results,
                ));
            }
        }
        Ok(())
    })?;
    Ok(Some(result))
}
