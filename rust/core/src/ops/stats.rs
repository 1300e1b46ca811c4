//! Statistics that are made of other reductions.

use super::reduce::Reduction;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::fuse;
use crate::layout::AxisSet;
use crate::tensor::Tensor;

impl Tensor {
    fn variance(
        &self,
        op: &'static str,
        axes: Option<&[isize]>,
        correction: f64,
        keepdims: bool,
    ) -> Result<Tensor> {
        let (chosen, dtype) =
            (AxisSet::new(op, axes, self.ndim())?, Reduction::Mean.dtype(self.dtype()));
        let count: usize = (0..self.ndim())
            .filter(|&axis| chosen.has(axis))
            .map(|axis| self.shape()[axis])
            .product();
        let freedom = count as f64 - correction;
        fuse(|| {
            let x = self.cast(dtype.widened())?;
            let centred = (&x - x.mean(axes, true)?)?;
            // The second mean removes what rounding left of the first, which matters if that is large.
            let centred = (&centred - centred.mean(axes, true)?)?;
            let squares = if dtype.is_complex() {
                (centred.real()?.square()? + centred.imag()?.square()?)?
            } else {
                centred.square()?
            };
            let variance = (squares.sum(axes, keepdims)?.cast(DType::F64)?
                / if freedom > 0.0 { freedom } else { f64::NAN })?;
            if op == "std" { variance.sqrt()? } else { variance }.cast(dtype.real())
        })
    }

    /// The variance about the mean, with the count less `correction` as its divisor.
    pub fn var(&self, axes: Option<&[isize]>, correction: f64, keepdims: bool) -> Result<Tensor> {
        self.variance("var", axes, correction, keepdims)
    }

    /// The square root of [`var`](Self::var).
    pub fn std(&self, axes: Option<&[isize]>, correction: f64, keepdims: bool) -> Result<Tensor> {
        self.variance("std", axes, correction, keepdims)
    }

    /// The number of elements that are not zero.
    pub fn count_nonzero(&self, axes: Option<&[isize]>, keepdims: bool) -> Result<Tensor> {
        fuse(|| self.cast(DType::Bool)?.sum(axes, keepdims))
    }
}
