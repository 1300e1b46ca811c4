//! Comparing numbers within a tolerance.

use crate::dtype::{DType, Kind};
use crate::error::Result;
use crate::graph::fuse_built_in;
use crate::tensor::Tensor;

/// How far a value may be from a reference and still be close to it. The default is NumPy's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    /// The distance allowed, as a share of the reference's absolute value.
    pub relative: f64,
    /// The distance allowed on top of that.
    pub absolute: f64,
    /// Whether a NaN is close to a NaN.
    pub equal_nan: bool,
}

impl Default for Tolerance {
    fn default() -> Tolerance {
        Tolerance { relative: 1e-5, absolute: 1e-8, equal_nan: false }
    }
}

impl Tensor {
    /// Whether each element is within a tolerance of its counterpart in `reference`, with
    /// broadcasting. An infinity is close only to itself.
    ///
    /// ```
    /// use ndrs::{Tolerance, tensor};
    /// let close = tensor![1.0, 2.1].isclose(&tensor![1.000001, 2.0], Tolerance::default())?;
    /// assert_eq!(close.to_vec::<bool>()?, [true, false]);
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn isclose(&self, reference: &Tensor, tolerance: Tolerance) -> Result<Tensor> {
        self.dtype().check_numeric("isclose")?;
        reference.dtype().check_numeric("isclose")?;
        fuse_built_in(|| {
            // A difference of integers could wrap around.
            let is_integral = reference.dtype().kind() < Kind::Float;
            let reference =
                if is_integral { reference.cast(DType::F64)? } else { reference.clone() };
            let distance = self.subtract(&reference)?.abs()?;
            let allowed = reference.abs()?.multiply(tolerance.relative)?.add(tolerance.absolute)?;
            let is_near = distance.less_equal(allowed)?.bitwise_and(reference.isfinite()?)?;
            let is_close = is_near.bitwise_or(self.equal(&reference)?)?;
            if !tolerance.equal_nan {
                return Ok(is_close);
            }
            is_close.bitwise_or(self.isnan()?.bitwise_and(reference.isnan()?)?)
        })
    }

    /// Whether [`isclose`](Self::isclose) holds for every element.
    pub fn allclose(&self, reference: &Tensor, tolerance: Tolerance) -> Result<bool> {
        Ok(self.isclose(reference, tolerance)?.all(..)?.item()?.is_true())
    }
}
