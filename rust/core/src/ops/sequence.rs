//! Tensors whose values follow from their positions: ranges, diagonals and triangles.

use super::elementwise::apply;
use super::operand::Arg;
use crate::device::Device;
use crate::dtype::{DType, Scalar};
use crate::error::{Result, Tuple};
use crate::graph::fuse_built_in;
use crate::layout::checked_bytes;
use crate::program::Op;
use crate::tensor::Tensor;

/// A range of up to about this many elements is quicker to write one by one than to plan.
const SHORT_LEN: usize = 1 << 12;

/// Each element's column less its row.
fn diagonal_numbers(rows: usize, cols: usize, device: Device) -> Result<Tensor> {
    if rows == 0 || cols == 0 {
        return Tensor::uninit("eye", &[rows, cols], DType::I64, device);
    }
    Tensor::positions(cols, device)? - Tensor::positions(rows, device)?.expand_dims(&[1])?
}

/// The matrices with zeros except on the diagonals whose numbers pass `comparison` with `k`.
fn triangle(op: &str, x: &Tensor, comparison: Op, k: isize) -> Result<Tensor> {
    let &[.., rows, cols] = x.shape() else {
        bail!(Value, "{op}: shape {} is not a matrix's", Tuple(x.shape()))
    };
    fuse_built_in(|| {
        let diagonals = diagonal_numbers(rows, cols, x.device())?;
        let is_kept = apply(comparison, &[Arg::Tensor(&diagonals), Arg::Scalar(k.into())])?;
        is_kept.r#where(x, false)
    })
}

/// The length of a range of integers, unless it has none or one too great.
fn integer_count(start: i128, stop: i128, step: i128) -> Option<usize> {
    let count = (stop - start + step - step.signum()).checked_div(step)?;
    usize::try_from(count.max(0)).ok()
}

fn integer_range(start: i128, step: i128, count: usize, dtype: DType) -> Result<Tensor> {
    let value = |position: usize| Scalar::Int(start + position as i128 * step);
    let overflows = |end: Scalar| end.overflows(DType::I64) || end.overflows(dtype);
    if count < SHORT_LEN || overflows(value(0)) || overflows(value(count - 1)) {
        return Tensor::from_fn("arange", &[count], dtype, value);
    }
    fuse_built_in(|| {
        ((Tensor::positions(count, Device::Cpu)? * step as i64)? + start)?.astype(dtype)
    })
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
    if count >= SHORT_LEN {
        return fuse_built_in(|| {
            ((Tensor::positions(count, Device::Cpu)? * step)? + start)?.cast(dtype)
        });
    }
    // An infinite step times 0 would be NaN.
    Tensor::from_fn("arange", &[count], dtype, |position| {
        Scalar::Float(if position == 0 { start } else { start + position as f64 * step })
    })
}

impl Tensor {
    /// The int64 numbers below `len`.
    pub(crate) fn positions(len: usize, device: Device) -> Result<Tensor> {
        const ROW_LEN: usize = 256;
        if len <= SHORT_LEN {
            return Tensor::from_fn("arange", &[len], DType::I64, Scalar::from)?.to(device);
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

    /// A matrix with ones on diagonal `k`, which is above the main one if positive.
    pub fn eye(rows: usize, cols: usize, k: isize, dtype: DType, device: Device) -> Result<Tensor> {
        checked_bytes("eye", &[rows, cols], dtype.itemsize())?;
        fuse_built_in(|| diagonal_numbers(rows, cols, device)?.equal(k)?.cast(dtype))
    }

    /// The matrices with zeros above diagonal `k`.
    pub fn tril(&self, k: isize) -> Result<Tensor> {
        triangle("tril", self, Op::LessEqual, k)
    }

    /// The matrices with zeros below diagonal `k`.
    pub fn triu(&self, k: isize) -> Result<Tensor> {
        triangle("triu", self, Op::GreaterEqual, k)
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
        let steps = count.saturating_sub(usize::from(endpoint)).max(1) as f64;
        let spaced = |start: f64, stop: f64| {
            // Halving both ends keeps the distance between them finite.
            let scale = if (stop - start).is_infinite() { 2.0 } else { 1.0 };
            let step = (stop / scale - start / scale) / steps;
            let positions = Tensor::positions(count, device)?.astype(DType::F64)?;
            let values = (((&positions * step)? + start / scale)? * scale)?;
            // The ends are exact, whatever the rounding.
            let values = positions.equal(0)?.r#where(start, values)?;
            positions.equal(steps)?.r#where(stop, values)
        };
        let is_complex = stop.promote(start.promote(DType::F64)).is_complex();
        fuse_built_in(|| {
            let real = spaced(start.to_f64(), stop.to_f64())?;
            if is_complex {
                real.complex(spaced(start.imag(), stop.imag())?)?.cast(dtype)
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
