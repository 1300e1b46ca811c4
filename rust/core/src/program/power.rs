//! Powers by small constants, as multiplications, divisions and roots.
//!
//! Each is within 2 ULP, has the special values of `pow`, and leaves the range on the way only if its
//! result does.

use super::instr::{Program, Value};
use super::op::Op;
use crate::dtype::{DType, Scalar};
use ndrs_kernels::{Isa, Kernel, arith};

/// An exponent that needs no call of `pow`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ShortPower {
    /// A product of this many factors, of which there is at least one.
    Product(u8),
    Reciprocal,
    ReciprocalSquare,
    Root,
    ReciprocalRoot,
}

impl ShortPower {
    /// The rough cost of one element in a [`kernel`](Self::kernel), where a float32 addition is 1.
    pub const COST: usize = 8;

    /// The short form, if there is one, of raising numbers of `dtype` to `exponent`.
    pub fn of(exponent: Scalar, dtype: DType) -> Option<ShortPower> {
        if exponent.imag() != 0.0 {
            return None;
        }
        let exponent = exponent.to_f64();
        if dtype.is_complex() {
            return (exponent == 2.0).then_some(ShortPower::Product(2));
        }
        // Integers wrap exactly, but a longer product of floats would round too often.
        let max_factors = if dtype.is_integer() { 64.0 } else { 4.0 };
        if (1.0..=max_factors).contains(&exponent) && f64::from(exponent as u8) == exponent {
            return Some(ShortPower::Product(exponent as u8));
        }
        match exponent {
            _ if !dtype.is_float() => None,
            -1.0 => Some(ShortPower::Reciprocal),
            -2.0 => Some(ShortPower::ReciprocalSquare),
            0.5 => Some(ShortPower::Root),
            -0.5 => Some(ShortPower::ReciprocalRoot),
            _ => None,
        }
    }

    /// A kernel that gives the bits of [`expand`](Self::expand), for the powers that have one.
    pub fn kernel(self, dtype: DType, isa: Isa) -> Option<Kernel> {
        match self {
            ShortPower::Product(2) => Op::Square.kernel(dtype, isa),
            ShortPower::Product(3) => arith::cube(dtype.elem(), isa),
            ShortPower::Reciprocal => Op::Reciprocal.kernel(dtype, isa),
            ShortPower::Root => Op::PowHalf.kernel(dtype, isa),
            ShortPower::ReciprocalRoot => Op::PowMinusHalf.kernel(dtype, isa),
            ShortPower::Product(_) | ShortPower::ReciprocalSquare => None,
        }
    }

    /// Appends this power of `base`.
    pub fn expand(self, program: &mut Program, base: Value) -> Value {
        match self {
            ShortPower::Product(1) => program.apply(Op::Positive, &[base]),
            ShortPower::Product(factors) => product(program, base, factors),
            ShortPower::Reciprocal => reciprocal(program, base),
            ShortPower::ReciprocalSquare => {
                // The square would overflow where the result is subnormal.
                let reciprocal = reciprocal(program, base);
                program.apply(Op::Divide, &[reciprocal, base])
            }
            ShortPower::Root => program.apply(Op::PowHalf, &[base]),
            ShortPower::ReciprocalRoot => program.apply(Op::PowMinusHalf, &[base]),
        }
    }
}

/// Exponentiation by squaring, from the highest bit of `factors` down.
fn product(program: &mut Program, base: Value, factors: u8) -> Value {
    let mut product = base;
    for bit in (0..factors.ilog2()).rev() {
        product = program.apply(Op::Multiply, &[product, product]);
        if (factors >> bit) & 1 == 1 {
            product = program.apply(Op::Multiply, &[product, base]);
        }
    }
    product
}

/// A division, which the register machine has an instruction for.
fn reciprocal(program: &mut Program, value: Value) -> Value {
    let one = program.constant(1, program.dtype(value));
    program.apply(Op::Divide, &[one, value])
}
