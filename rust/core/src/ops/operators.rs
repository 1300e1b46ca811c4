//! Rust's operators. They return `Result`, since shapes may not match.
//!
//! A `Result` may stand on either side of a tensor, so that operators chain. Beside a number or another
//! `Result` it cannot: neither type is this crate's, and Rust's orphan rule forbids the impl. The macro
//! `formula!` covers those cases.

use super::elementwise::apply;
use super::operand::AsArg;
use crate::error::Result;
use crate::program::Op;
use crate::tensor::Tensor;
use std::ops;

macro_rules! binary {
    ($($Trait:ident $method:ident $op:ident),+) => {$(
        binary!(@ $Trait $method $op, [R: AsArg] Tensor, R);
        binary!(@ $Trait $method $op, [R: AsArg] &Tensor, R);
        binary!(@ $Trait $method $op, [] f64, Tensor);
        binary!(@ $Trait $method $op, [] f64, &Tensor);
        binary!(@ $Trait $method $op, [] i64, Tensor);
        binary!(@ $Trait $method $op, [] i64, &Tensor);
        binary!(@chained $Trait $method, Tensor);
        binary!(@chained $Trait $method, &Tensor);
    )+};
    (@chained $Trait:ident $method:ident, $Operand:ty) => {
        impl ops::$Trait<Result<Tensor>> for $Operand {
            type Output = Result<Tensor>;

            fn $method(self, other: Result<Tensor>) -> Result<Tensor> {
                ops::$Trait::$method(self, other?)
            }
        }

        impl ops::$Trait<$Operand> for Result<Tensor> {
            type Output = Result<Tensor>;

            fn $method(self, other: $Operand) -> Result<Tensor> {
                ops::$Trait::$method(self?, other)
            }
        }
    };
    (@ $Trait:ident $method:ident $op:ident, [$($generics:tt)*] $Left:ty, $Right:ty) => {
        impl<$($generics)*> ops::$Trait<$Right> for $Left {
            type Output = Result<Tensor>;

            fn $method(self, other: $Right) -> Result<Tensor> {
                apply(Op::$op, &[self.as_arg(), other.as_arg()])
            }
        }
    };
}
binary!(
    Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, Rem rem Remainder,
    BitAnd bitand BitwiseAnd, BitOr bitor BitwiseOr, BitXor bitxor BitwiseXor,
    Shl shl BitwiseLeftShift, Shr shr BitwiseRightShift
);

macro_rules! unary {
    ($($Trait:ident $method:ident $op:ident for $Self:ty),+) => {$(
        impl ops::$Trait for $Self {
            type Output = Result<Tensor>;

            fn $method(self) -> Result<Tensor> {
                apply(Op::$op, &[self.as_arg()])
            }
        }
    )+};
}
unary!(
    Neg neg Negative for Tensor, Neg neg Negative for &Tensor,
    Not not BitwiseInvert for Tensor, Not not BitwiseInvert for &Tensor
);
