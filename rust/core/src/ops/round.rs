//! Rounding to decimal places.

use super::elementwise::apply;
use super::operand::AsArg;
use crate::dtype::{DType, Kind};
use crate::error::Result;
use crate::program::Op;
use crate::tensor::Tensor;

impl Tensor {
    /// Each element rounded to some decimal places, by scaling it as NumPy does. Where the scaling
    /// would overflow, there are no such places to lose.
    pub fn round_to(&self, decimals: i32) -> Result<Tensor> {
        let dtype = self.dtype();
        let has_no_decimals = dtype.kind() < Kind::Float;
        if decimals == 0 || (decimals > 0 && has_no_decimals) {
            return self.round();
        }
        if dtype.is_integer() {
            return self.round_to_power_of_ten(decimals.unsigned_abs());
        }
        if dtype.is_complex() {
            let parts = self.expand_dims(&[-1])?.view(dtype.real())?;
            return parts.round_to(decimals)?.view(dtype)?.squeeze(Some(&[-1]));
        }
        if !dtype.is_float() {
            bail!(Type, "round: {decimals} decimals are not supported for {dtype}");
        }
        let scale = 10f64.powf(decimals.unsigned_abs().into());
        crate::fuse(|| {
            let x = self.cast(dtype.widened())?;
            if decimals > 0 {
                return apply(Op::RoundScaled, &[x.as_arg(), scale.as_arg()])?.cast(dtype);
            }
            let whole = x.divide(scale)?.round()?;
            // A scale that is itself infinite would turn zero into NaN.
            let rounded = whole.equal(0)?.r#where(&whole, whole.multiply(scale)?)?;
            // Unlike `isfinite`, this comparison and the `where` stay in registers.
            let is_finite = whole.abs()?.less(f64::INFINITY)?;
            is_finite.r#where(rounded, x)?.cast(dtype)
        })
    }

    /// Integers rounded to the nearest multiple of 10^`exponent`, ties to even. A result that leaves
    /// the dtype wraps.
    fn round_to_power_of_ten(&self, exponent: u32) -> Result<Tensor> {
        let dtype = self.dtype();
        let wide = if dtype.kind() == Kind::Unsigned { DType::U64 } else { DType::I64 };
        let (_, greatest) = wide.int_range().expect("the dtype is an integer");
        let Some(unit) = 10i128.checked_pow(exponent).filter(|&unit| unit <= greatest) else {
            // No multiple but zero fits.
            return self * 0;
        };
        crate::fuse(|| {
            let x = self.cast(wide)?;
            let quotient = x.floor_divide(unit)?;
            // Adding the quotient's last bit takes a tie past the half only if the quotient is odd.
            let excess = (x.remainder(unit)? + (&quotient & 1)?)?;
            let nearest = (quotient + excess.greater(unit / 2)?)?;
            (nearest * unit)?.cast(dtype)
        })
    }
}
