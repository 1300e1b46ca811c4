//! Tensors of evenly spaced values.

use super::kernel_call::KernelCall;
use crate::device::Device;
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::graph::{self, fuse_built_in};
use crate::layout::checked_bytes;
use crate::tensor::Tensor;
use ndrs_kernels::sequence::{self, Progression};

/// A range of up to about this many elements is quicker to write and cast than to plan.
const SHORT_LEN: usize = 1 << 12;
/// The floats that the kernel writes with no cast.
const WRITTEN_FLOATS: &[DType] = &[DType::F32, DType::F64];
/// Sums and differences of two integers below this are exact in float64.
const EXACT_IN_F64: u128 = 1 << 52;

/// `count` int64 values in main memory, from `start` in steps of `step`.
fn write_integers(start: i64, step: i64, count: usize) -> Result<Tensor> {
    KernelCall::on("arange", Device::Cpu).output::<i64>(&[count])?.run(|cpu, (), out| {
        cpu.par_rows(count, (0..count, out), |(positions, out)| {
            let first = start.wrapping_add(step.wrapping_mul(positions.start as i64));
            sequence::integers(cpu.isa, first, step, out)
        })
    })
}

/// The first `count` values in main memory, computed in float64 and then cast.
fn write_floats(
    op: &'static str,
    values: Progression,
    count: usize,
    dtype: DType,
) -> Result<Tensor> {
    let written = if WRITTEN_FLOATS.contains(&dtype) { dtype } else { DType::F64 };
    let call = KernelCall::on(op, Device::Cpu).output_bytes(&[count], written)?;
    let floats = call.run(|cpu, (), out| {
        cpu.par_rows(count, (0..count, out), |(positions, out)| {
            sequence::floats(cpu.isa, written.elem(), values, positions, out)
        })
    })?;
    if written == dtype { Ok(floats) } else { floats.astype(dtype) }
}

/// Whether a range is better composed of ops than written. A long one then needs no wider copy to cast
/// from, and inside `fuse` perhaps no memory at all. The kernel can write the dtypes in `written`.
fn is_composed(count: usize, dtype: DType, written: &[DType]) -> bool {
    count >= SHORT_LEN && (!written.contains(&dtype) || graph::is_recording())
}

/// The length of a range of integers, unless it has none or one too great.
fn integer_count(start: i128, stop: i128, step: i128) -> Option<usize> {
    let count = (stop - start + step - step.signum()).checked_div(step)?;
    usize::try_from(count.max(0)).ok()
}

fn integer_range(start: i128, step: i128, count: usize, dtype: DType) -> Result<Tensor> {
    let value = |position: usize| Scalar::Int(start + position as i128 * step);
    let overflows = |end: Scalar| end.overflows(DType::I64) || end.overflows(dtype);
    let last = start + count.saturating_sub(1) as i128 * step;
    if overflows(value(0)) || overflows(Scalar::Int(last)) {
        return Tensor::from_fn("arange", &[count], dtype, value);
    }
    if WRITTEN_FLOATS.contains(&dtype)
        && start.unsigned_abs().max(last.unsigned_abs()) < EXACT_IN_F64
    {
        return float_range(start as f64, step as f64, count, dtype);
    }
    if is_composed(count, dtype, &[DType::I64]) {
        return fuse_built_in(|| {
            ((Tensor::positions(count, Device::Cpu)? * step as i64)? + start)?.astype(dtype)
        });
    }
    write_integers(start as i64, step as i64, count)?.cast(dtype)
}

/// The length of a range of floats, unless it has none or one too great.
fn float_count(start: f64, stop: f64, step: f64) -> Option<usize> {
    let count = ((stop - start) / step).ceil();
    if step == 0.0 || count.is_nan() || count >= isize::MAX as f64 {
        return None;
    }
    // A quotient that underflows to zero still leaves room for `start`.
    let steps_toward_stop = start != stop && (stop > start) == (step > 0.0);
    Some((count as usize).max(usize::from(steps_toward_stop)))
}

fn float_range(start: f64, step: f64, count: usize, dtype: DType) -> Result<Tensor> {
    // Adding −0 to the first offset, which is 0, would lose its sign.
    let starts_at_minus_zero = start == 0.0 && start.is_sign_negative();
    if is_composed(count, dtype, WRITTEN_FLOATS) && !starts_at_minus_zero {
        return fuse_built_in(|| {
            ((Tensor::positions(count, Device::Cpu)? * step)? + start)?.cast(dtype)
        });
    }
    let values = Progression { start, step, scale: 1.0, first: start, last: None };
    write_floats("arange", values, count, dtype)
}

/// The values that are `steps` equal steps from `start` to `stop`. Both of those are exact.
fn spaced(start: f64, stop: f64, steps: usize) -> Progression {
    // Halving both ends keeps the distance between them finite.
    let scale = if (stop - start).is_infinite() { 2.0 } else { 1.0 };
    let step = (stop / scale - start / scale) / steps as f64;
    Progression { start: start / scale, step, scale, first: start, last: Some((steps, stop)) }
}

/// As [`write_floats`] to float64, but composed of ops, which fuse and which run on any device.
fn compose_floats(values: Progression, count: usize, device: Device) -> Result<Tensor> {
    let positions = Tensor::positions(count, device)?.astype(DType::F64)?;
    let mut floats = (((&positions * values.step)? + values.start)? * values.scale)?;
    for (position, value) in [(0, values.first)].into_iter().chain(values.last) {
        floats = positions.equal(position as f64)?.r#where(value, floats)?;
    }
    Ok(floats)
}

impl Tensor {
    /// The int64 numbers below `len`.
    pub(crate) fn positions(len: usize, device: Device) -> Result<Tensor> {
        const ROW_LEN: usize = 256;
        if len <= SHORT_LEN || graph::is_eager_on_cpu(device) {
            return write_integers(0, 1, len)?.to(device);
        }
        checked_bytes("arange", &[len], size_of::<i64>())?;
        if len > u32::MAX as usize {
            // A hopeless length must fail before its column, which is huge too, is written.
            Tensor::uninit("arange", &[len], DType::U8, device)?;
        }
        // A short column plus a short row leaves the bulk of the work to the executor.
        let column = Tensor::positions(len.div_ceil(ROW_LEN), device)?.expand_dims(&[1])?;
        let row = Tensor::positions(ROW_LEN, device)?;
        fuse_built_in(|| (column * ROW_LEN)? + row)?.reshape(&[-1])?.narrow(0, 0, len)
    }

    /// `count` evenly spaced values from `start` to `stop`, which is the last of them if `endpoint`.
    pub fn linspace(
        start: Scalar,
        stop: Scalar,
        count: usize,
        endpoint: bool,
        dtype: DType,
        device: Device,
    ) -> Result<Tensor> {
        let steps = count.saturating_sub(usize::from(endpoint)).max(1);
        let real = spaced(start.to_f64(), stop.to_f64(), steps);
        let is_complex = stop.promote(start.promote(DType::F64)).is_complex();
        let is_written = !is_complex && !is_composed(count, dtype, WRITTEN_FLOATS);
        if is_written && graph::is_eager_on_cpu(device) {
            if dtype.is_integer() {
                return write_floats("linspace", real, count, DType::F64)?.floor()?.cast(dtype);
            }
            return write_floats("linspace", real, count, dtype);
        }
        fuse_built_in(|| {
            let real = compose_floats(real, count, device)?;
            if is_complex {
                let imag = spaced(start.imag(), stop.imag(), steps);
                real.complex(compose_floats(imag, count, device)?)?.cast(dtype)
            } else if dtype.is_integer() {
                real.floor()?.cast(dtype)
            } else {
                real.cast(dtype)
            }
        })
    }

    /// `start`, `start + step`, … up to but not including `stop`, in main memory. Integers are exact,
    /// and floats are computed in float64 and then cast.
    pub fn arange(
        start: impl Into<Scalar>,
        stop: impl Into<Scalar>,
        step: impl Into<Scalar>,
        dtype: DType,
    ) -> Result<Tensor> {
        dtype.check_numeric("arange")?;
        let start = start.into();
        let stop = stop.into();
        let step = step.into();
        let uncountable =
            || error!(Value, "arange: cannot count from {start} to {stop} in steps of {step}");
        // The limit keeps the arithmetic on the bounds within 128 bits.
        let as_integer = |bound: Scalar| match bound {
            Scalar::Int(value) if value.unsigned_abs() < 1 << 100 => Some(value),
            _ => None,
        };
        if let [Some(start), Some(stop), Some(step)] = [start, stop, step].map(as_integer) {
            let count = integer_count(start, stop, step).ok_or_else(uncountable)?;
            return integer_range(start, step, count, dtype);
        }
        let [start, stop, step] = [start, stop, step].map(Scalar::to_f64);
        let count = float_count(start, stop, step).ok_or_else(uncountable)?;
        float_range(start, step, count, dtype)
    }
}
