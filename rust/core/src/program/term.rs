//! Writes programs as ordinary expressions.

use super::instr::{Program, Value};
use super::op::Op;
use std::cell::RefCell;

/// A real or bool value of a program that is being written. Operators add instructions to that program.
#[derive(Clone, Copy)]
pub(crate) struct Term<'a, 'p> {
    program: &'a RefCell<&'p mut Program>,
    pub value: Value,
}

/// The second operand of an operator: a term, or a number that takes the first operand's dtype.
pub(crate) trait IntoTerm<'a, 'p> {
    fn into_term(self, other: Term<'a, 'p>) -> Term<'a, 'p>;
}

impl<'a, 'p> IntoTerm<'a, 'p> for Term<'a, 'p> {
    fn into_term(self, _: Term<'a, 'p>) -> Term<'a, 'p> {
        self
    }
}

impl<'a, 'p> IntoTerm<'a, 'p> for f64 {
    fn into_term(self, other: Term<'a, 'p>) -> Term<'a, 'p> {
        other.append(|program| program.constant(self, program.dtype(other.value)))
    }
}

impl<'a, 'p> Term<'a, 'p> {
    pub fn new(program: &'a RefCell<&'p mut Program>, value: Value) -> Self {
        Term { program, value }
    }

    /// The term that `add` appends to the same program.
    pub fn append(self, add: impl FnOnce(&mut Program) -> Value) -> Self {
        Term { value: add(&mut self.program.borrow_mut()), ..self }
    }

    /// A constant of this term's dtype.
    pub fn constant(self, number: f64) -> Self {
        number.into_term(self)
    }

    pub fn unary(self, op: Op) -> Self {
        self.append(|program| program.push_op(op, &[self.value]))
    }

    pub fn binary(self, op: Op, other: impl IntoTerm<'a, 'p>) -> Self {
        let other = other.into_term(self).value;
        self.append(|program| program.push_op(op, &[self.value, other]))
    }

    /// This term, except where `condition` holds, and there `value`.
    pub fn unless(self, condition: Self, value: impl IntoTerm<'a, 'p>) -> Self {
        let value = value.into_term(self).value;
        self.append(|program| program.push_op(Op::Where, &[condition.value, value, self.value]))
    }
}

macro_rules! unary_methods {
    ($($method:ident: $op:ident),+) => {
        impl Term<'_, '_> {
            $(pub fn $method(self) -> Self {
                self.unary(Op::$op)
            })+
        }
    };
}
unary_methods!(abs: Abs, sqrt: Sqrt, exp: Exp, log: Log, log1p: Log1p, sin: Sin, cos: Cos);
unary_methods!(isinf: IsInf, isfinite: IsFinite);

macro_rules! binary_methods {
    ($($method:ident: $op:ident),+) => {
        impl<'a, 'p> Term<'a, 'p> {
            $(pub fn $method(self, other: impl IntoTerm<'a, 'p>) -> Self {
                self.binary(Op::$op, other)
            })+
        }
    };
}
binary_methods!(eq: Equal, lt: Less, gt: Greater, max: Maximum, min: Minimum);
binary_methods!(hypot: Hypot, atan2: Atan2, copysign: CopySign);

macro_rules! operators {
    ($($Trait:ident::$method:ident: $op:ident),+) => {$(
        impl<'a, 'p, T: IntoTerm<'a, 'p>> std::ops::$Trait<T> for Term<'a, 'p> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Op::$op, other)
            }
        }
    )+};
}
operators!(Add::add: Add, Sub::sub: Subtract, Mul::mul: Multiply, Div::div: Divide);
operators!(BitAnd::bitand: BitwiseAnd, BitOr::bitor: BitwiseOr);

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
