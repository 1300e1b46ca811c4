//! Reductions and scans that skip NaN. Each replaces it by a neutral value, fused with the plain op.

use super::axes::Axes;
use super::fast_path::is_eligible;
use super::moment::Lanes;
use super::reduce::Reduction;
use crate::device::Device;
use crate::dtype::{DType, Kind};
use crate::error::Result;
use crate::graph::{self, fuse_built_in};
use crate::layout::AxisSet;
use crate::program::{Moment, Statistic};
use crate::tensor::Tensor;
use ndrs_kernels::search::Extreme;

fn may_hold_nan(x: &Tensor) -> bool {
    matches!(x.dtype().kind(), Kind::Float | Kind::Complex) && x.size() > 0
}

/// Whether each element is not NaN. Unlike `isnan`, this and a `where` are one instruction on the CPU.
fn is_number(x: &Tensor) -> Result<Tensor> {
    x.equal(x)
}

fn replace_nans(x: &Tensor, value: f64) -> Result<Tensor> {
    is_number(x)?.r#where(x, value)
}

/// Runs ops on `x` fused, unless it is too small to gain by that.
fn fuse_if_large(x: &Tensor, body: impl FnOnce() -> Result<Tensor>) -> Result<Tensor> {
    if is_eligible(x, 64) { body() } else { fuse_built_in(body) }
}

/// Whether a result for `x` can be read without ending a fusion or waiting for a GPU.
fn can_read_now(x: &Tensor) -> bool {
    x.device() == Device::Cpu && !graph::is_recording()
}

fn is_any(flags: Tensor) -> Result<bool> {
    Ok(flags.any(..)?.item()?.is_true())
}

/// The number that every other beats in a search for `extreme`.
fn worst(extreme: Extreme) -> f64 {
    match extreme {
        Extreme::Greatest => f64::NEG_INFINITY,
        Extreme::Least => f64::INFINITY,
    }
}

/// The greatest or least number of each lane of floats, or NaN if it has none.
fn extreme_number(x: &Tensor, extreme: Extreme, axes: Axes) -> Result<Tensor> {
    let worst = worst(extreme);
    let best = fuse_if_large(x, || {
        // Not every narrow float has an infinity.
        let filled = replace_nans(&x.cast(x.dtype().widened())?, worst)?;
        if extreme == Extreme::Greatest { filled.max(axes) } else { filled.min(axes) }
    })?;
    // Only a lane that gives the filler can have no number.
    if can_read_now(x) && !is_any(best.equal(worst)?)? {
        return best.cast(x.dtype());
    }
    fuse_built_in(|| is_number(x)?.any(axes)?.r#where(&best, f64::NAN)?.cast(x.dtype()))
}

/// The position of the first greatest or least number of each lane.
fn extreme_position(op: &str, x: &Tensor, extreme: Extreme, axes: Axes) -> Result<Tensor> {
    let search = |x: &Tensor| match extreme {
        Extreme::Greatest => x.argmax(axes),
        Extreme::Least => x.argmin(axes),
    };
    if !x.dtype().is_float() || x.size() == 0 {
        return search(x);
    }
    let filled = fuse_if_large(x, || replace_nans(&x.cast(x.dtype().widened())?, worst(extreme)))?;
    let positions = search(&filled)?;

    // A filler wins only at the start of a lane in which every element ties with it.
    if !is_any(positions.equal(0)?)? {
        return Ok(positions);
    }
    let picked = match axes.list() {
        Some(&[axis]) if axes.keepdims => x.take_along_axis(&positions, axis)?,
        Some(&[axis]) => x.take_along_axis(&positions.expand_dims(&[axis])?, axis)?,
        _ => x.ravel()?.take(&positions, 0)?,
    };
    let is_filler = picked.isnan()?.shaped(positions.shape())?;
    if !is_any(is_filler.clone())? {
        return Ok(positions);
    }
    let is_number = is_number(x)?;
    if is_any(is_number.any(axes)?.equal(false)?)? {
        bail!(Value, "{op}: every element of a lane is NaN");
    }
    is_filler.r#where(is_number.argmax(axes)?, positions)
}

/// The numbers in the lanes of a tensor that is not empty, for statistics that divide by their count.
///
/// A [`Moment`] keeps its sum in range, but has one divisor for all lanes. So that divisor is `scale`, by
/// which dividing is exact, and each lane's result is then divided by its own count over `scale`.
struct Numbers<'a> {
    op: &'static str,
    x: &'a Tensor,
    axes: AxisSet,
    /// The dtype that the elements are cast to.
    element: DType,
    /// The count of each lane, with the axes kept.
    counts: Tensor,
    /// A power of two that no count exceeds.
    scale: usize,
}

impl<'a> Numbers<'a> {
    fn new(op: &'static str, x: &'a Tensor, axes: Axes, element: DType) -> Result<Numbers<'a>> {
        let resolved = axes.resolve(op, x.ndim())?;
        let counts = is_number(x)?.sum(Axes::new(axes.list(), true))?;
        let scale = x.reduced_count(resolved).next_power_of_two();
        Ok(Numbers { op, x, axes: resolved, element, counts, scale })
    }

    /// A statistic in float64, or in complex128 if it is a complex mean.
    fn moment(&self, statistic: Statistic, filled: &Tensor, centres: &[Tensor]) -> Result<Tensor> {
        let result = match statistic {
            Statistic::Mean => self.element.promote(DType::F64),
            _ => DType::F64,
        };
        let moment = Moment { statistic, count: self.scale, element: self.element, result };
        Lanes { op: self.op, elements: filled, centres, axes: self.axes }.moment(moment)
    }

    /// The mean of the numbers less the centres. `filled` has no NaN, and deviates by 0 where `x` has one.
    fn mean(&self, filled: &Tensor, centres: &[Tensor]) -> Result<Tensor> {
        let sums = self.moment(Statistic::Mean, filled, centres)?;
        let shares = (&self.counts / self.scale as f64)?;
        if !sums.dtype().is_complex() {
            return sums / shares;
        }
        (sums.real()? / &shares)?.complex((sums.imag()? / &shares)?)
    }

    /// The variance or the standard deviation in float64, about a mean in two parts as for `var`.
    fn dispersion(&self, kind: Dispersion, correction: f64) -> Result<Tensor> {
        let x = self.x.cast(self.element)?;
        let mean = self.mean(&replace_nans(&x, 0.0)?, &[])?.cast(self.element)?;
        let filled = || is_number(&x)?.r#where(&x, &mean);
        let residue = self.mean(&filled()?, std::slice::from_ref(&mean))?.cast(self.element)?;
        let moment = |statistic| {
            let centres = [mean.clone(), is_number(&x)?.r#where(&residue, 0.0)?];
            self.moment(statistic, &filled()?, &centres)
        };

        let divisor = self.scale as f64;
        let degrees_of_freedom = (&self.counts - correction)?;
        let shares =
            degrees_of_freedom.greater(0.0)?.r#where((&degrees_of_freedom / divisor)?, f64::NAN)?;
        let variance = || moment(Statistic::Variance { divisor })? / &shares;
        if kind == Dispersion::Variance {
            return variance();
        }
        // This form stays in range where the variance does not, but takes two roots. Their rounding
        // shows only in float64, which therefore prefers the root of the variance.
        let in_range = (moment(Statistic::StandardDeviation { divisor })? / shares.sqrt()?)?;
        if self.element.real() != DType::F64 {
            return Ok(in_range);
        }
        let variance = variance()?;
        let is_reliable =
            variance.greater(f64::MIN_POSITIVE * divisor)?.bitwise_and(variance.isfinite()?)?;
        is_reliable.r#where(variance.sqrt()?, in_range)
    }

    /// A statistic as the result of the reduction.
    fn finish(&self, statistic: Tensor, dtype: DType, axes: Axes) -> Result<Tensor> {
        statistic.cast(dtype)?.shaped(&self.x.reduced_shape(self.axes, axes.keepdims))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dispersion {
    Variance,
    StandardDeviation,
}

fn mean_of_numbers(x: &Tensor, axes: Axes, dtype: Option<DType>) -> Result<Tensor> {
    let op = "nanmean";
    let dtype = dtype.unwrap_or(Reduction::Mean.dtype(x.dtype()));
    x.dtype().check_cast(op, dtype)?;
    if !matches!(dtype.kind(), Kind::Float | Kind::Complex) {
        bail!(Type, "{op}: not supported for {dtype}");
    }
    fuse_if_large(x, || {
        let numbers = Numbers::new(op, x, axes, dtype)?;
        numbers.finish(numbers.mean(&replace_nans(x, 0.0)?, &[])?, dtype, axes)
    })
}

fn dispersion_of_numbers(
    op: &'static str,
    x: &Tensor,
    kind: Dispersion,
    axes: Axes,
    correction: f64,
) -> Result<Tensor> {
    let mean_dtype = Reduction::Mean.dtype(x.dtype());
    fuse_if_large(x, || {
        let numbers = Numbers::new(op, x, axes, mean_dtype.widened())?;
        numbers.finish(numbers.dispersion(kind, correction)?, mean_dtype.real(), axes)
    })
}

impl Tensor {
    /// As [`reduce`](Self::reduce), of the elements that are not NaN.
    ///
    /// For a lane that has no others, a sum is 0, a product is 1, and a mean or an extreme is NaN.
    pub fn nan_reduce<'a>(
        &self,
        reduction: Reduction,
        axes: impl Into<Axes<'a>>,
        dtype: Option<DType>,
    ) -> Result<Tensor> {
        let axes = axes.into();
        let reduce = |x: &Tensor| x.reduce(reduction, axes.list(), axes.keepdims, dtype);
        if !may_hold_nan(self) {
            return reduce(self);
        }
        let neutral = match reduction {
            Reduction::Sum | Reduction::Any => 0.0,
            Reduction::Prod | Reduction::All => 1.0,
            Reduction::Mean => return mean_of_numbers(self, axes, dtype),
            // Complex numbers have no extremes, which the plain reduction reports.
            Reduction::Min | Reduction::Max if self.dtype().is_complex() => return reduce(self),
            Reduction::Min | Reduction::Max => {
                let is_max = reduction == Reduction::Max;
                let extreme = if is_max { Extreme::Greatest } else { Extreme::Least };
                return extreme_number(self, extreme, axes)?.cast(dtype.unwrap_or(self.dtype()));
            }
        };
        fuse_if_large(self, || reduce(&replace_nans(self, neutral)?))
    }

    /// As [`var`](Self::var), of the elements that are not NaN.
    pub fn nanvar<'a>(&self, axes: impl Into<Axes<'a>>, correction: f64) -> Result<Tensor> {
        if !may_hold_nan(self) {
            return self.var(axes, correction);
        }
        dispersion_of_numbers("nanvar", self, Dispersion::Variance, axes.into(), correction)
    }

    /// As [`std`](Self::std), of the elements that are not NaN.
    pub fn nanstd<'a>(&self, axes: impl Into<Axes<'a>>, correction: f64) -> Result<Tensor> {
        if !may_hold_nan(self) {
            return self.std(axes, correction);
        }
        let kind = Dispersion::StandardDeviation;
        dispersion_of_numbers("nanstd", self, kind, axes.into(), correction)
    }

    /// As [`argmax`](Self::argmax), but NaN never wins. A lane that has nothing else is an error.
    pub fn nanargmax<'a>(&self, axis: impl Into<Axes<'a>>) -> Result<Tensor> {
        extreme_position("nanargmax", self, Extreme::Greatest, axis.into())
    }

    /// As [`argmin`](Self::argmin), but NaN never wins. A lane that has nothing else is an error.
    pub fn nanargmin<'a>(&self, axis: impl Into<Axes<'a>>) -> Result<Tensor> {
        extreme_position("nanargmin", self, Extreme::Least, axis.into())
    }

    /// As [`cumulative_sum`](Self::cumulative_sum), with NaN counted as 0.
    pub fn nancumsum(&self, axis: isize, dtype: Option<DType>) -> Result<Tensor> {
        self.without_nans(0.0)?.cumulative_sum(axis, dtype, false)
    }

    /// As [`cumulative_prod`](Self::cumulative_prod), with NaN counted as 1.
    pub fn nancumprod(&self, axis: isize, dtype: Option<DType>) -> Result<Tensor> {
        self.without_nans(1.0)?.cumulative_prod(axis, dtype, false)
    }

    /// This tensor of any dtype, with `value` in place of each NaN.
    fn without_nans(&self, value: f64) -> Result<Tensor> {
        if !may_hold_nan(self) {
            return Ok(self.clone());
        }
        fuse_if_large(self, || replace_nans(self, value))
    }
}

macro_rules! methods {
    ($($name:ident $reduction:ident),+) => {
        impl Tensor {
            $(#[doc = concat!(
                "[`Reduction::", stringify!($reduction), "`] of the elements that are not NaN. ",
                "See [`nan_reduce`](Self::nan_reduce)."
            )]
            pub fn $name<'a>(&self, axes: impl Into<Axes<'a>>) -> Result<Tensor> {
                self.nan_reduce(Reduction::$reduction, axes, None)
            })+
        }
    };
}
methods!(nansum Sum, nanprod Prod, nanmean Mean, nanmin Min, nanmax Max);
