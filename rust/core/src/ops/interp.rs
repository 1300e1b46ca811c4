//! Piecewise linear interpolation.

use super::kernel_call::KernelCall;
use crate::dtype::{DType, Kind, Scalar};
use crate::error::{Result, Tuple};
use crate::tensor::Tensor;
use ndrs_kernels::interpolate::Polyline;
use ndrs_kernels::intervals::{Intervals, Reals};

/// Interpolating a value costs about as much as moving this many bytes.
const WORK_PER_VALUE: usize = 32;

/// What [`interp`](Tensor::interp) gives outside its points.
#[derive(Clone, Copy, Debug)]
pub enum Outside {
    /// `left` before the first point and `right` after the last. `None` means the value at that point.
    #[allow(missing_docs)]
    Constant { left: Option<Scalar>, right: Option<Scalar> },
    /// The function repeats with this period, and the points may come in any order.
    Periodic(f64),
}

impl Default for Outside {
    /// The value at the nearest point.
    fn default() -> Outside {
        Outside::Constant { left: None, right: None }
    }
}

fn interpolate_reals(
    x: &Tensor,
    knots: &Tensor,
    heights: &Tensor,
    left: Option<f64>,
    right: Option<f64>,
) -> Result<Tensor> {
    let x = x.cast(x.dtype().widened())?;
    let elem = x.dtype().elem();
    let count = x.size();
    KernelCall::new("interp")
        .input_bytes(&x)?
        .input::<f64>(knots)?
        .input::<f64>(heights)?
        .output::<f64>(x.shape())?
        .total_work(count.saturating_mul(WORK_PER_VALUE))
        .run(|cpu, (values, knots, heights), out| {
            let line = Polyline {
                knots: Intervals::new(knots, count),
                heights,
                left: left.unwrap_or(heights[0]),
                right: right.unwrap_or(heights[heights.len() - 1]),
            };
            cpu.par_rows(count, (values, out), |(bytes, out)| {
                line.evaluate(cpu.isa, Reals { elem, bytes }, out)
            })
        })
}

fn interpolate(
    x: &Tensor,
    knots: &Tensor,
    heights: &Tensor,
    left: Option<Scalar>,
    right: Option<Scalar>,
) -> Result<Tensor> {
    let part = |heights: &Tensor, pick: fn(Scalar) -> f64| {
        interpolate_reals(x, knots, heights, left.map(pick), right.map(pick))
    };
    if !heights.dtype().is_complex() {
        if [left, right].iter().any(|end| matches!(end, Some(Scalar::Complex(..)))) {
            bail!(Type, "interp: left and right must be real, as fp is");
        }
        return part(heights, Scalar::to_f64);
    }
    let real = part(&heights.real()?, Scalar::to_f64)?;
    let mut imag = part(&heights.imag()?, Scalar::imag)?;
    // As in NumPy, NaN gives a NaN with no imaginary part.
    if knots.size() > 1 {
        imag = x.isnan()?.r#where(0.0, imag)?;
    }
    real.complex(imag)
}

/// A vector with a copy of its last element in front, and of its first behind. `adjust` is given each
/// copy, and the number of periods by which it has moved.
fn wrapped(vector: Tensor, adjust: impl Fn(Tensor, f64) -> Result<Tensor>) -> Result<Tensor> {
    let before = adjust(vector.narrow(0, vector.size() - 1, 1)?, -1.0)?;
    let after = adjust(vector.narrow(0, 0, 1)?, 1.0)?;
    Tensor::concat(&[before, vector, after], 0)
}

fn interpolate_periodic(
    x: &Tensor,
    knots: &Tensor,
    heights: &Tensor,
    period: f64,
) -> Result<Tensor> {
    if period == 0.0 {
        bail!(Value, "interp: the period must not be 0");
    }
    let period = period.abs();
    let x = (x.cast(DType::F64)? % period)?;
    let knots = (knots.cast(DType::F64)? % period)?;
    let order = knots.argsort(0, false)?;
    let knots = wrapped(knots.take(&order, 0)?, |knot, periods| knot + periods * period)?;
    let heights = wrapped(heights.take(&order, 0)?, |height, _| Ok(height))?;
    interpolate(&x, &knots, &heights, None, None)
}

impl Tensor {
    /// At each element, the function that is linear between the points `(xp[i], fp[i])`. It is float64, or
    /// complex128 if `fp` is complex. `xp` must ascend, which is not checked.
    ///
    /// ```
    /// use ndrs::{Outside, tensor};
    ///
    /// let y = tensor![0.5, 9.0].interp(&tensor![0, 2], &tensor![10, 30], Outside::default())?;
    /// assert_eq!(y.to_vec::<f64>()?, [15.0, 30.0]);
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn interp(&self, xp: &Tensor, fp: &Tensor, outside: Outside) -> Result<Tensor> {
        for positions in [self, xp] {
            if positions.dtype().kind() > Kind::Float {
                bail!(Type, "interp: x and xp must be real, not {}", positions.dtype());
            }
        }
        fp.dtype().check_numeric("interp")?;
        if xp.ndim() != 1 || xp.shape() != fp.shape() || xp.size() == 0 {
            bail!(
                Value,
                "interp: xp and fp must be vectors of one length, and not empty, but have shapes {} and {}",
                Tuple(xp.shape()),
                Tuple(fp.shape())
            );
        }
        match outside {
            Outside::Constant { left, right } => interpolate(self, xp, fp, left, right),
            Outside::Periodic(period) => interpolate_periodic(self, xp, fp, period),
        }
    }
}
