//! Writes programs as ordinary expressions.

use super::{Op, Program, Value};
use std::cell::RefCell;

/// A value of a program that is being written. Operators add instructions to that program.
#[derive(Clone, Copy)]
pub(crate) struct Term<'a, 'p> {
    program: &'a RefCell<&'p mut Program>,
    pub value: Value,
}

/// Another term, or a number that takes the dtype of the term beside it.
pub(crate) trait Beside<'a, 'p> {
    fn beside(self, other: Term<'a, 'p>) -> Term<'a, 'p>;
}

impl<'a, 'p> Beside<'a, 'p> for Term<'a, 'p> {
    fn beside(self, _: Term<'a, 'p>) -> Term<'a, 'p> {
        self
    }
}

impl<'a, 'p> Beside<'a, 'p> for f64 {
    fn beside(self, other: Term<'a, 'p>) -> Term<'a, 'p> {
        other.with(|program| program.constant(self, program.dtype(other.value)))
    }
}

impl<'a, 'p> Term<'a, 'p> {
    pub fn new(program: &'a RefCell<&'p mut Program>, value: Value) -> Self {
        Term { program, value }
    }

    pub fn with(self, add: impl FnOnce(&mut Program) -> Value) -> Self {
        Term { value: add(&mut self.program.borrow_mut()), ..self }
    }

    pub fn number(self, number: f64) -> Self {
        number.beside(self)
    }

    pub fn unary(self, op: Op) -> Self {
        self.with(|program| program.apply(op, &[self.value]))
    }

    pub fn binary(self, op: Op, other: impl Beside<'a, 'p>) -> Self {
        let other = other.beside(self).value;
        self.with(|program| program.apply(op, &[self.value, other]))
    }

    /// `value` where `condition` holds, and otherwise this.
    pub fn unless(self, condition: Self, value: impl Beside<'a, 'p>) -> Self {
        let value = value.beside(self).value;
        self.with(|program| program.apply(Op::Where, &[condition.value, value, self.value]))
    }
}

macro_rules! methods {
    (unary: $($unary:ident $Unary:ident),+; binary: $($binary:ident $Binary:ident),+; operators: $($Trait:ident $method:ident $Op:ident),+) => {
        impl<'a, 'p> Term<'a, 'p> {
            $(pub fn $unary(self) -> Self { self.unary(Op::$Unary) })+
            $(pub fn $binary(self, other: impl Beside<'a, 'p>) -> Self { self.binary(Op::$Binary, other) })+
        }
        $(impl<'a, 'p, B: Beside<'a, 'p>> std::ops::$Trait<B> for Term<'a, 'p> {
            type Output = Self;

            fn $method(self, other: B) -> Self { self.binary(Op::$Op, other) }
        })+
    };
}
methods! {
    unary: abs Abs, sqrt Sqrt, exp Exp, log Log, log1p Log1p, sin Sin, cos Cos, isinf IsInf, isfinite IsFinite;
    binary: eq Equal, lt Less, gt Greater, max Maximum, min Minimum, hypot Hypot, atan2 Atan2, copysign CopySign;
    operators: Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, BitAnd bitand BitwiseAnd, BitOr bitor BitwiseOr
}

impl std::ops::Neg for Term<'_, '_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Op::Negative)
    }
}

impl std::ops::Not for Term<'_, '_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(Op::BitwiseInvert)
    }
}
