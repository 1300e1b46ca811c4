//! The frequencies of a spectrum's terms, and moving frequency 0 to the middle and back.

use crate::dtype::DType;
use crate::error::Result;
use crate::layout::resolve_axis;
use crate::ops::kernel_call::KernelCall;
use crate::tensor::Tensor;
use ndrs_kernels::Output;

/// The frequency of each term of an [`fft`](super::fft) of `n` samples that are `spacing` apart: 0, the
/// positive ones, and then the negative ones, in cycles for each unit of the spacing.
pub fn fftfreq(n: usize, spacing: f64, dtype: DType) -> Result<Tensor> {
    let terms = Terms { count: n, first_negative: n.div_ceil(2) };
    frequencies("fftfreq", n, terms, spacing, dtype)
}

/// As [`fftfreq`], for the `n / 2 + 1` terms of an [`rfft`](super::rfft). None is negative.
pub fn rfftfreq(n: usize, spacing: f64, dtype: DType) -> Result<Tensor> {
    let count = n / 2 + 1;
    frequencies("rfftfreq", n, Terms { count, first_negative: count }, spacing, dtype)
}

struct Terms {
    count: usize,
    first_negative: usize,
}

fn frequencies(
    op: &'static str,
    n: usize,
    terms: Terms,
    spacing: f64,
    dtype: DType,
) -> Result<Tensor> {
    if n == 0 {
        bail!(Value, "{op}: a transform needs at least 1 point, not 0");
    }
    if !dtype.is_float() {
        bail!(Type, "{op}: {dtype} is not a real floating-point dtype");
    }
    let step = 1.0 / (n as f64 * spacing);
    let call = KernelCall::new(op).output::<f64>(&[terms.count])?;
    let frequencies = call.run(|cpu, (), out| {
        cpu.par_rows(terms.count, (0..terms.count, out), |(share, mut out)| {
            let cut = terms.first_negative.clamp(share.start, share.end);
            write_multiples(&mut out, share.start as f64, cut - share.start, step);
            write_multiples(&mut out, cut as f64 - n as f64, share.end - cut, step);
        })
    })?;
    frequencies.cast(dtype)
}

/// Writes `step` times each of `count` integers from `first` on.
fn write_multiples(out: &mut Output<f64>, first: f64, count: usize, step: f64) {
    // Every processor converts 32-bit integers in vectors.
    const RUN: usize = i32::MAX as usize;
    for done in (0..count).step_by(RUN) {
        let first = first + done as f64;
        out.write_with(RUN.min(count - done), |i| (first + f64::from(i as i32)) * step);
    }
}

/// A spectrum with frequency 0 moved to the middle of each of `axes`, or of every axis.
pub fn fftshift(x: &Tensor, axes: Option<&[isize]>) -> Result<Tensor> {
    roll_by_halves("fftshift", x, axes, 1)
}

/// Undoes [`fftshift`]. The two differ along an axis of odd length.
pub fn ifftshift(x: &Tensor, axes: Option<&[isize]>) -> Result<Tensor> {
    roll_by_halves("ifftshift", x, axes, -1)
}

fn roll_by_halves(
    op: &'static str,
    x: &Tensor,
    axes: Option<&[isize]>,
    sign: isize,
) -> Result<Tensor> {
    let every_axis: Vec<isize> = (0..x.ndim() as isize).collect();
    let axes = axes.unwrap_or(&every_axis);
    let mut shifts = Vec::with_capacity(axes.len());
    for &axis in axes {
        let extent = x.shape()[resolve_axis(op, axis, x.ndim())?];
        shifts.push(sign * (extent / 2) as isize);
    }
    x.roll(&shifts, axes)
}
