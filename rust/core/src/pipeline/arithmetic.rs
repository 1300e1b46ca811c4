//! What the built-in kernels compute. Each value is as if computed in float64 and rounded once to
//! its dtype.

use crate::dtype::{DType, Scalar};
use crate::error::{Result, Tuple};
use crate::layout::resolve_axis;
use crate::ops::{Arg, apply};
use crate::program::Op;
use crate::tensor::Tensor;

/// `x` as `dtype`. Into an integer it rounds half to even and saturates.
pub(super) fn round_to(x: &Tensor, dtype: DType) -> Result<Tensor> {
    let Some((min, max)) = dtype.int_range() else { return x.astype(dtype) };
    if x.dtype().is_float() {
        return x.round()?.astype(dtype);
    }
    let may_overflow = x.dtype().int_range().is_some_and(|(low, high)| low < min || high > max);
    if may_overflow { x.clip(min, max)?.astype(dtype) } else { x.astype(dtype) }
}

/// `x * scale + shift` as `dtype`. Each is one number, or one for each channel along `axis`.
pub(super) fn affine(
    x: &Tensor,
    scale: &[f64],
    shift: &[f64],
    axis: isize,
    dtype: DType,
) -> Result<Tensor> {
    // One float32 op on float32 operands rounds as it would by way of float64.
    if let (&[scale], &[shift]) = (scale, shift)
        && dtype == DType::F32
        && x.dtype().promote(dtype) == dtype
    {
        if scale == 1.0 && fits_float32(shift) {
            return x.cast(dtype)? + shift;
        }
        // Adding the zero first gives a zero product the sign that adding it last would, and leaves
        // the sign of a product that underflows in float32 but not in float64.
        if shift == 0.0 && scale > 0.0 && fits_float32(scale) {
            return (x.cast(dtype)? + shift)? * scale;
        }
    }
    let scaled = per_channel(Op::Multiply, &x.cast(DType::F64)?, scale, axis)?;
    let shifted = per_channel(Op::Add, &scaled, shift, axis)?;
    round_to(&shifted, dtype)
}

fn fits_float32(value: f64) -> bool {
    f64::from(value as f32) == value
}

/// Applies a binary op to `x` and to one number, or one for each channel along `axis`.
fn per_channel(op: Op, x: &Tensor, values: &[f64], axis: isize) -> Result<Tensor> {
    if let &[value] = values {
        return apply(op, &[Arg::Tensor(x), Arg::Scalar(value.into())]);
    }
    let channel_axis = resolve_axis("AffineKernel", axis, x.ndim())?;
    let channels = values.len();
    if x.shape()[channel_axis] != channels {
        bail!(Value, "{channels} channels do not match axis {axis} of shape {}", Tuple(x.shape()));
    }
    let mut shape = vec![1; x.ndim() - channel_axis];
    shape[0] = channels;
    let values = Tensor::from_vec(values.to_vec(), &shape)?.to(x.device())?;
    apply(op, &[Arg::Tensor(x), Arg::Tensor(&values)])
}

/// `x` limited to a range. Rounding keeps order, so it is enough to round the bounds to the dtype.
pub(super) fn clamp(x: &Tensor, min: Scalar, max: Scalar) -> Result<Tensor> {
    let dtype = x.dtype();
    if let Some((low, high)) = dtype.int_range() {
        let to_integer = |bound: Scalar| match bound {
            Scalar::Int(exact) => exact.clamp(low, high),
            _ => (bound.to_f64().round_ties_even() as i128).clamp(low, high),
        };
        return x.clip(to_integer(min), to_integer(max));
    }
    let rounded_min = min.rounded("clamp", dtype)?.to_f64();
    let rounded_max = max.rounded("clamp", dtype)?.to_f64();
    // A tiny bound that rounds to zero would no longer replace a zero of the other sign.
    let underflows = |exact: Scalar, rounded: f64| rounded == 0.0 && exact.is_true();
    if dtype == DType::Bool || underflows(min, rounded_min) || underflows(max, rounded_max) {
        return x.cast(DType::F64)?.clip(min.to_f64(), max.to_f64())?.astype(dtype);
    }
    x.clip(rounded_min, rounded_max)
}
