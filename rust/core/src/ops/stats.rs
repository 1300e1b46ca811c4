//! Statistics that are made of other reductions.

use super::reduce::Reduction;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::fuse;
use crate::layout::AxisSet;
use crate::tensor::Tensor;

impl Tensor {
    /// The variance about the mean, with the count less `correction` as its divisor.
    pub fn var(&self, axes: Option<&[isize]>, correction: f64, keepdims: bool) -> Result<Tensor> {
        fuse(|| self.variance("var", axes, correction, keepdims)?.cast(self.statistic_dtype()))
    }

    /// The square root of [`var`](Self::var).
    pub fn std(&self, axes: Option<&[isize]>, correction: f64, keepdims: bool) -> Result<Tensor> {
        fuse(|| {
            let variance = self.variance("std", axes, correction, keepdims)?;
            variance.sqrt()?.cast(self.statistic_dtype())
        })
    }

    /// The number of elements that are not zero.
    pub fn count_nonzero(&self, axes: Option<&[isize]>, keepdims: bool) -> Result<Tensor> {
        fuse(|| self.cast(DType::Bool)?.sum(axes, keepdims))
    }

    /// The dtype of a variance of this tensor.
    fn statistic_dtype(&self) -> DType {
        Reduction::Mean.dtype(self.dtype()).real()
    }

    /// The variance in float64. `op` is the name for errors.
    fn variance(
        &self,
        op: &'static str,
        axes: Option<&[isize]>,
        correction: f64,
        keepdims: bool,
    ) -> Result<Tensor> {
        let count = self.reduced_count(AxisSet::new(op, axes, self.ndim())?);
        let degrees_of_freedom = count as f64 - correction;
        let divisor = if degrees_of_freedom > 0.0 { degrees_of_freedom } else { f64::NAN };

        let x = self.cast(Reduction::Mean.dtype(self.dtype()).widened())?;
        let centred = (&x - x.mean(axes, true)?)?;
        // The second mean removes the rounding error of the first, which matters if the mean is large.
        let centred = (&centred - centred.mean(axes, true)?)?;
        let squares = if x.dtype().is_complex() {
            (centred.real()?.square()? + centred.imag()?.square()?)?
        } else {
            centred.square()?
        };
        squares.sum(axes, keepdims)?.cast(DType::F64)? / divisor
    }
}
