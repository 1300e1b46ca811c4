//! Turns arrays of positions into byte offsets, and refuses any position that is out of bounds.

use super::terms::Term;
use crate::device::Device;
use crate::dtype::{DType, Kind};
use crate::error::{Error, Result};
use crate::ops::builder::Builder;
use crate::ops::kernel_call::KernelCall;
use crate::ops::pick::{self, unless_refused};
use crate::program::Op;
use crate::tensor::Tensor;
use ndrs_kernels::pick::add_offsets;

/// The offset that marks a bad index. It is less than any real one.
pub(super) const BAD_OFFSET: i64 = i64::MIN;

/// A new tensor of the byte offset for each element of `shape`, to which the terms broadcast.
pub(super) fn checked_offsets(terms: &[Term], shape: &[usize], device: Device) -> Result<Tensor> {
    // A uint64 position could wrap around to a negative one when it is cast.
    let suits_kernel =
        |term: &Term| term.positions.shape() == shape && term.positions.dtype() != DType::U64;
    if device == Device::Cpu
        && terms.iter().all(suits_kernel)
        && let Some(offsets) = unless_refused(offsets_on_cpu(terms, shape))?
    {
        return Ok(offsets);
    }
    let offsets = offsets_or_bad(terms, shape, device)?;
    // Inside `fuse`, this computes them now. The check then reads the very values that will be used.
    offsets.data_ptr()?;
    let needs_check = offsets.size() > 0 && terms.iter().any(Term::is_unchecked);
    if needs_check && offsets.min(..)?.item()? == BAD_OFFSET.into() {
        return Err(out_of_bounds(terms)?);
    }
    Ok(offsets)
}

/// The offsets for terms that all have `shape`, in one pass that also checks them.
fn offsets_on_cpu(terms: &[Term], shape: &[usize]) -> Result<Tensor> {
    let count = shape.iter().product();
    let positions = terms.iter().map(|term| &term.positions);
    let call = KernelCall::new("index").input_list::<i64>(positions, DType::I64)?;
    call.output::<i64>(shape)?.run(|cpu, positions, out| {
        cpu.par_rows(count, (0..count, out), |(own, mut out)| {
            let offsets = out.write_with(own.len(), |_| 0);
            for (term, positions) in terms.iter().zip(&positions) {
                add_offsets(&positions[own.clone()], term.extent, term.stride, offsets)
                    .map_err(|_| pick::out_of_bounds())?;
            }
            Ok(())
        })
    })
}

/// The offsets, with [`BAD_OFFSET`] wherever a position is out of bounds.
fn offsets_or_bad(terms: &[Term], shape: &[usize], device: Device) -> Result<Tensor> {
    let mut builder = Builder::filling("index", shape, device);
    let mut offset = builder.program.constant(0, DType::I64);
    let mut all_in_bounds = builder.program.constant(true, DType::Bool);
    for term in terms {
        let given = builder.input(&term.positions)?;
        let program = &mut builder.program;
        let mut position = program.cast(given, DType::I64);
        let zero = program.constant(0, DType::I64);
        let extent = program.constant(term.extent, DType::I64);
        let stride = program.constant(term.stride, DType::I64);
        if term.is_unchecked() {
            if term.positions.dtype().kind() == Kind::Signed {
                let is_negative = program.apply(Op::Less, &[position, zero]);
                let from_end = program.apply(Op::Add, &[position, extent]);
                position = program.apply(Op::Where, &[is_negative, from_end, position]);
            }
            // Compared without signs, a position that is still negative is too large.
            let unsigned = [position, extent].map(|value| program.cast(value, DType::U64));
            let in_bounds = program.apply(Op::Less, &unsigned);
            all_in_bounds = program.apply(Op::BitwiseAnd, &[all_in_bounds, in_bounds]);
        }
        let distance = program.apply(Op::Multiply, &[position, stride]);
        offset = program.apply(Op::Add, &[offset, distance]);
    }
    let bad = builder.program.constant(BAD_OFFSET, DType::I64);
    let result = builder.program.apply(Op::Where, &[all_in_bounds, offset, bad]);
    builder.finish(result, None)
}

/// The error for terms of which one has a position out of bounds.
fn out_of_bounds(terms: &[Term]) -> Result<Error> {
    for term in terms {
        let Some(axis) = term.unchecked_axis else { continue };
        let extent = term.extent;
        let allowed = -(extent as f64)..extent as f64;
        let least = term.positions.min(..)?.item()?;
        let greatest = term.positions.max(..)?.item()?;
        for position in [least, greatest] {
            if !allowed.contains(&position.to_f64()) {
                return Ok(error!(
                    Index,
                    "index: {position} is out of bounds for axis {axis} of length {extent}"
                ));
            }
        }
    }
    // Another thread has changed the positions since the offsets were made.
    Ok(pick::out_of_bounds())
}
