//! The product of the pivots, which overflows or underflows only if the result does.

use crate::element::{Element, cast_mut, magnitude, phase};
use crate::problem::{Outputs, Task};
use ndrs_faer::c64;
use std::marker::PhantomData;

/// `mantissa · 2^exponent`.
pub(crate) struct Determinant<T> {
    mantissa: c64,
    exponent: i32,
    element: PhantomData<T>,
}

fn times_power_of_two(value: c64, exponent: i32) -> c64 {
    c64::new(libm::scalbn(value.re, exponent), libm::scalbn(value.im, exponent))
}

impl<T: Element> Determinant<T> {
    pub fn one() -> Self {
        Determinant { mantissa: c64::new(1.0, 0.0), exponent: 0, element: PhantomData }
    }

    /// A real product stays real even if a factor is infinite.
    #[inline(always)]
    fn product(left: c64, right: c64) -> c64 {
        if T::IS_COMPLEX { left * right } else { c64::new(left.re * right.re, 0.0) }
    }

    #[inline(always)]
    pub fn multiply(&mut self, factor: c64) {
        let product = Self::product(self.mantissa, factor);
        if (1e-150..1e150).contains(&(product.re.abs() + product.im.abs())) {
            self.mantissa = product;
            return;
        }
        let left = self.take_exponent(self.mantissa);
        let right = self.take_exponent(factor);
        self.mantissa = Self::product(left, right);
    }

    /// Moves the power of two of `value` into the exponent, and returns what is left of it.
    #[cold]
    fn take_exponent(&mut self, value: c64) -> c64 {
        let (_, exponent) = libm::frexp(value.re.abs().max(value.im.abs()));
        self.exponent = self.exponent.saturating_add(exponent);
        times_power_of_two(value, -exponent)
    }

    /// Writes the results of a determinant task for the matrix at `index`.
    #[inline]
    pub fn write(&self, task: Task, index: usize, outputs: &mut Outputs<&mut [u8]>) {
        let left = &mut cast_mut::<T>(outputs.left)[index];
        let zero = c64::new(0.0, 0.0);
        if task == Task::Determinant {
            let value = match self.exponent {
                0 => self.mantissa,
                exponent => times_power_of_two(self.mantissa, exponent),
            };
            // The sum turns −0 into 0.
            *left = T::narrow(value + zero);
            return;
        }
        let sign = if self.mantissa == zero {
            zero
        } else if T::IS_COMPLEX {
            phase(self.mantissa)
        } else {
            c64::new(self.mantissa.re.signum(), 0.0)
        };
        *left = T::narrow(sign);
        let logarithm =
            magnitude(self.mantissa).ln() + f64::from(self.exponent) * std::f64::consts::LN_2;
        cast_mut::<T::Real>(outputs.values)[index] = T::Real::from_real(logarithm);
    }
}
