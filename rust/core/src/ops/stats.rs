//! Statistics that are made of other reductions.

use super::axes::Axes;
use super::builder::Builder;
use super::fast_path::is_eligible;
use super::moment::Lanes;
use super::reduce::Reduction;
use super::variance::{self, Dispersions};
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::fuse_built_in;
use crate::layout::{AxisSet, Order};
use crate::program::{Moment, Statistic, Term};
use crate::tensor::Tensor;
use std::cell::RefCell;

/// The divisor of a variance, which is NaN if there are no degrees of freedom.
fn divisor(count: usize, correction: f64) -> f64 {
    let degrees_of_freedom = count as f64 - correction;
    if degrees_of_freedom > 0.0 { degrees_of_freedom } else { f64::NAN }
}

impl Tensor {
    /// The variance about the mean, with the count less `correction` as its divisor.
    pub fn var<'a>(&self, axes: impl Into<Axes<'a>>, correction: f64) -> Result<Tensor> {
        self.dispersion("var", axes.into(), correction, |divisor| Statistic::Variance { divisor })
    }

    /// The square root of [`var`](Self::var).
    pub fn std<'a>(&self, axes: impl Into<Axes<'a>>, correction: f64) -> Result<Tensor> {
        let statistic = |divisor| Statistic::StandardDeviation { divisor };
        self.dispersion("std", axes.into(), correction, statistic)
    }

    /// The number of elements that are not zero.
    pub fn count_nonzero<'a>(&self, axes: impl Into<Axes<'a>>) -> Result<Tensor> {
        let axes = axes.into();
        if self.dtype() == DType::Bool {
            return self.sum(axes);
        }
        let count = || self.astype(DType::Bool)?.sum(axes);
        if is_eligible(self, 1) { count() } else { fuse_built_in(count) }
    }

    /// The variance or the standard deviation, which `statistic` makes from its divisor.
    fn dispersion(
        &self,
        op: &'static str,
        axes: Axes,
        correction: f64,
        statistic: fn(f64) -> Statistic,
    ) -> Result<Tensor> {
        self.dtype().check_numeric(op)?;
        let keepdims = axes.keepdims;
        let axes = axes.resolve(op, self.ndim())?;
        let shape = self.reduced_shape(axes, keepdims);
        let count = self.reduced_count(axes);
        let divisor = divisor(count, correction);
        let mean_dtype = Reduction::Mean.dtype(self.dtype());
        let result = mean_dtype.real();
        if self.size() == 0 {
            return Tensor::full_in(&shape, 0.0 / divisor, result, Order::RowMajor, self.device());
        }
        let element = mean_dtype.widened();
        let moment = Moment { statistic: statistic(divisor), count, element, result };
        let by_sums = || {
            fuse_built_in(|| {
                let centres = self.mean_in_two_parts(op, axes, element)?;
                Lanes { op, elements: self, centres: &centres, axes }.moment(moment)?.shaped(&shape)
            })
        };
        match variance::try_kernel(op, self, axes, moment, &shape)? {
            None => by_sums(),
            Some(Dispersions { values, has_gaps: false }) => Ok(values),
            // Only the gaps are filled, so that a lane's result never depends on the other lanes.
            Some(Dispersions { values, .. }) => values.isnan()?.r#where(by_sums()?, values),
        }
    }

    /// The root of the sum of the squared magnitudes. The tensor must not be empty.
    #[cfg(feature = "linalg")]
    pub(crate) fn euclidean_norm(&self, op: &'static str, axes: Axes) -> Result<Tensor> {
        let keepdims = axes.keepdims;
        let axes = axes.resolve(op, self.ndim())?;
        let mean_dtype = Reduction::Mean.dtype(self.dtype());
        // This is a standard deviation about 0, with no division.
        let moment = Moment {
            statistic: Statistic::StandardDeviation { divisor: 1.0 },
            count: self.reduced_count(axes),
            element: mean_dtype.widened(),
            result: mean_dtype.real(),
        };
        let norms = Lanes { op, elements: self, centres: &[], axes }.moment(moment)?;
        norms.shaped(&self.reduced_shape(axes, keepdims))
    }

    /// Each lane's mean as `dtype`, and what rounding left out of that, which matters if the mean is
    /// large beside the spread. The axes are kept, and the tensor must not be empty.
    pub(crate) fn mean_in_two_parts(
        &self,
        op: &'static str,
        axes: AxisSet,
        dtype: DType,
    ) -> Result<[Tensor; 2]> {
        let count = self.reduced_count(axes);
        let moment = Moment { statistic: Statistic::Mean, count, element: dtype, result: dtype };
        let lanes = Lanes { op, elements: self, centres: &[], axes };
        let mean = lanes.moment(moment)?;
        let residue = Lanes { centres: std::slice::from_ref(&mean), ..lanes }.moment(moment)?;
        Ok([mean, residue])
    }

    /// The lanes over `sqrt(mean of their squares + eps)`, as `dtype`. The tensor must not be empty,
    /// and `eps` must suit [`Statistic::InverseRms`].
    pub(crate) fn over_rms(
        &self,
        op: &'static str,
        axes: AxisSet,
        eps: f64,
        dtype: DType,
    ) -> Result<Tensor> {
        let statistic = Statistic::InverseRms { eps };
        let count = self.reduced_count(axes);
        let moment = Moment { statistic, count, element: dtype, result: dtype };
        self.cast(dtype)? * Lanes { op, elements: self, centres: &[], axes }.moment(moment)?
    }

    /// As [`over_rms`](Self::over_rms), for the lanes less their means.
    pub(crate) fn standardised(
        &self,
        op: &'static str,
        axes: AxisSet,
        eps: f64,
        dtype: DType,
    ) -> Result<Tensor> {
        let centres = self.mean_in_two_parts(op, axes, dtype)?;
        // An element less the mean can overflow, so halves are subtracted. The factor is the one for
        // those: a quarter of the mean square, and a quarter of `eps`.
        let statistic = Statistic::InverseRms { eps: eps / 4.0 };
        let count = self.reduced_count(axes).saturating_mul(4);
        let moment = Moment { statistic, count, element: dtype, result: dtype };
        let factor = Lanes { op, elements: self, centres: &centres, axes }.moment(moment)?;

        let (mut builder, element) = Builder::over(op, self);
        let element = builder.cast(element, dtype);
        let [mean, residue] = [builder.input(&centres[0])?, builder.input(&centres[1])?];
        let factor = builder.input(&factor)?;
        let program = RefCell::new(&mut builder.program);
        let half = |value| Term::new(&program, value) * 0.5;
        let [mean, residue, element] = [mean, residue, element].map(half);
        let result = ((element - mean - residue) * Term::new(&program, factor)).value;
        builder.finish(result, None)
    }
}
