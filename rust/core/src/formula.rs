//! `formula!`, and the type that it expands to.

use crate::graph;
use crate::{Arg, AsArg, Op, Result, Scalar, Tensor, apply};
use std::ops;

/// Arithmetic on tensors and numbers with one `Result` for the whole formula, which is its first error.
///
/// It takes `+`, `-`, `*`, `/`, `%` and parentheses. An operand is any other expression that gives a
/// tensor or a number, and is borrowed. Plain numbers follow NumPy's rules too, so `1 / 2` is 0.5.
///
/// ```
/// use ndrs::{formula, tensor};
///
/// let x = tensor![3.0f32, 5.0];
/// assert_eq!(formula!((x - 1.0) / 2.0)?.to_vec::<f32>()?, [1.0, 2.0]);
/// assert_eq!(formula!(2 * x + -x.square()? / 2)?.to_vec::<f32>()?, [1.5, -2.5]);
/// assert!(formula!((x + tensor![1, 2, 3]) * 2).is_err());
/// # Ok::<(), ndrs::Error>(())
/// ```
#[macro_export]
macro_rules! formula {
    // The `@split` rules move tokens to the operand in the second brackets. At an operator they wrap that
    // in a `Term`, and add both to the first brackets. Rust then applies its own precedence.
    (@split [$($done:tt)*] [] - $($rest:tt)+) => {
        $crate::formula!(@split [$($done)* -] [] $($rest)+)
    };
    (@split $done:tt [$($operand:tt)+] + $($rest:tt)+) => {
        $crate::formula!(@operator + $done [$($operand)+] $($rest)+)
    };
    (@split $done:tt [$($operand:tt)+] - $($rest:tt)+) => {
        $crate::formula!(@operator - $done [$($operand)+] $($rest)+)
    };
    (@split $done:tt [$($operand:tt)+] * $($rest:tt)+) => {
        $crate::formula!(@operator * $done [$($operand)+] $($rest)+)
    };
    (@split $done:tt [$($operand:tt)+] / $($rest:tt)+) => {
        $crate::formula!(@operator / $done [$($operand)+] $($rest)+)
    };
    (@split $done:tt [$($operand:tt)+] % $($rest:tt)+) => {
        $crate::formula!(@operator % $done [$($operand)+] $($rest)+)
    };
    (@split $done:tt [$($operand:tt)*] $next:tt $($rest:tt)*) => {
        $crate::formula!(@split $done [$($operand)* $next] $($rest)*)
    };
    (@split [$($done:tt)*] [$($operand:tt)*]) => {
        $($done)* $crate::formula!(@term $($operand)*)
    };
    (@operator $sign:tt [$($done:tt)*] [$($operand:tt)+] $($rest:tt)+) => {
        $crate::formula!(@split [$($done)* $crate::formula!(@term $($operand)+) $sign] [] $($rest)+)
    };
    (@term ($($inner:tt)+)) => { $crate::formula!(@split [] [] $($inner)+) };
    (@term $operand:expr) => { $crate::formula::Term::new(&$operand) };
    (@term $($other:tt)*) => { compile_error!("formula!: expected a tensor or a number") };
    ($($tokens:tt)+) => { $crate::formula!(@split [] [] $($tokens)+).finish() };
}

/// A part of a formula. It is a type of this crate, so unlike a `Result` it can have every operator.
pub struct Term(Result<Value>);

enum Value {
    Tensor(Tensor),
    Number(Scalar),
}

impl Value {
    fn as_arg(&self) -> Arg<'_> {
        match self {
            Value::Tensor(tensor) => Arg::Tensor(tensor),
            Value::Number(number) => Arg::Scalar(*number),
        }
    }

    /// The result of `op`. Numbers alone give a number, since a tensor would decide the formula's dtype.
    fn of(op: Op, args: &[Arg]) -> Result<Value> {
        if args.iter().any(|arg| arg.tensor().is_some()) {
            return apply(op, args).map(Value::Tensor);
        }
        // Inside `fuse`, reading a recorded result would compute everything that is pending.
        graph::eagerly(|| apply(op, args))?.item().map(Value::Number)
    }
}

impl Term {
    /// The term for a tensor or a number.
    pub fn new(operand: &impl AsArg) -> Term {
        Term(Ok(match operand.as_arg() {
            Arg::Tensor(tensor) => Value::Tensor(tensor.clone()),
            Arg::Scalar(number) => Value::Number(number),
        }))
    }

    /// The value of the whole formula.
    pub fn finish(self) -> Result<Tensor> {
        match self.0? {
            Value::Tensor(tensor) => Ok(tensor),
            Value::Number(number) => Tensor::full(&[], number, number.default_dtype()),
        }
    }
}

macro_rules! binary {
    ($($Trait:ident $method:ident $op:ident),+) => {$(
        impl ops::$Trait for Term {
            type Output = Term;

            fn $method(self, other: Term) -> Term {
                Term(self.0.and_then(|left| Value::of(Op::$op, &[left.as_arg(), other.0?.as_arg()])))
            }
        }
    )+};
}
binary!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, Rem rem Remainder);

impl ops::Neg for Term {
    type Output = Term;

    fn neg(self) -> Term {
        Term(self.0.and_then(|value| Value::of(Op::Negative, &[value.as_arg()])))
    }
}
