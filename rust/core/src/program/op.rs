//! The op table. Kernels, bindings, methods and tests are all derived from it.

use crate::dtype::{DType, Kind};
use ndrs_kernels::{Elem, Isa, Kernel, arith, compare, math};

/// Calls a macro with the table of elementwise ops.
///
/// A row holds the variant, the function and its parameters, the typing rule, the CPU kernel, and
/// the rough cost of one float32 element, where an addition is 1.
#[doc(hidden)]
#[macro_export]
macro_rules! for_each_op {
    ($callback:ident) => {
        $callback! {
            /// `x1 + x2`.
            Add add(x1, x2) Arithmetic, arith::add, 1;
            /// `x1 - x2`.
            Subtract subtract(x1, x2) Arithmetic, arith::subtract, 1;
            /// `x1 * x2`.
            Multiply multiply(x1, x2) Arithmetic, arith::multiply, 1;
            /// `x1 / x2`. Integers give float64.
            Divide divide(x1, x2) Quotient, arith::divide, 6;
            /// `x1 / x2`, rounded down. Dividing an integer by zero gives 0.
            FloorDivide floor_divide(x1, x2) Number, arith::floor_divide, 100;
            /// What `floor_divide` leaves, with the sign of `x2`.
            Remainder remainder(x1, x2) Number, arith::remainder, 100;
            /// `x1` to the power `x2`.
            Pow pow(x1, x2) Number, arith::pow, 100;
            /// `-x`.
            Negative negative(x) Arithmetic, arith::negative, 1;
            /// The absolute value.
            Abs abs(x) Keep, arith::abs, 1;
            /// The nearest integer, ties to even.
            Round round(x) Arithmetic, arith::round, 1;
            /// The square root.
            Sqrt sqrt(x) Float, arith::sqrt, 8;
            /// e to the power `x`.
            Exp exp(x) Float, math::exp, 16;
            /// The larger of the two. NaN propagates.
            Maximum maximum(x1, x2) Keep, arith::maximum, 1;
            /// The smaller of the two. NaN propagates.
            Minimum minimum(x1, x2) Keep, arith::minimum, 1;
            /// `x1 == x2`.
            Equal equal(x1, x2) Compare, compare::equal, 2;
            /// `x1 != x2`.
            NotEqual not_equal(x1, x2) Compare, compare::not_equal, 2;
            /// `x1 < x2`.
            Less less(x1, x2) Compare, compare::less, 2;
            /// `x1 <= x2`.
            LessEqual less_equal(x1, x2) Compare, compare::less_equal, 2;
            /// `x1 > x2`.
            Greater greater(x1, x2) Compare, compare::greater, 2;
            /// `x1 >= x2`.
            GreaterEqual greater_equal(x1, x2) Compare, compare::greater_equal, 2;
            /// `x1 & x2`.
            BitwiseAnd bitwise_and(x1, x2) Arithmetic, arith::bitwise_and, 1;
            /// `x1 | x2`.
            BitwiseOr bitwise_or(x1, x2) Arithmetic, arith::bitwise_or, 1;
            /// `x1 ^ x2`.
            BitwiseXor bitwise_xor(x1, x2) Arithmetic, arith::bitwise_xor, 1;
            /// Each bit flipped.
            BitwiseInvert bitwise_invert(x) Arithmetic, arith::bitwise_invert, 1;
            /// `x1 << x2`.
            BitwiseLeftShift bitwise_left_shift(x1, x2) Number, arith::bitwise_left_shift, 2;
            /// `x1 >> x2`.
            BitwiseRightShift bitwise_right_shift(x1, x2) Number, arith::bitwise_right_shift, 2;
            /// `x1` where `condition` is true, else `x2`.
            Where r#where(condition, x1, x2) Select, arith::select, 2;
        }
    };
}

/// How an op's dtypes follow from the promoted dtype of its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// That dtype, with fp8 counted as float32.
    Arithmetic,
    /// As `Arithmetic`, with bool counted as int8.
    Number,
    /// As `Arithmetic`, with integers counted as float64.
    Quotient,
    /// As `Arithmetic`, with an integer counted as the smallest float that holds it.
    Float,
    /// That dtype, fp8 included.
    Keep,
    /// As `Arithmetic`, giving bool.
    Compare,
    /// As `Keep`, over all but the first operand, which is a condition. Bits are only moved.
    Select,
}

/// The dtypes of one use of an op.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Signature {
    /// What the operands are converted to.
    pub compute: DType,
    /// What the kernel gives.
    pub raw: DType,
    /// What that is rounded to.
    pub result: DType,
}

macro_rules! define_ops {
    ($($(#[$doc:meta])* $variant:ident $name:ident($($arg:ident),+) $rule:ident, $kernel:path, $cost:literal;)+) => {
        /// An elementwise op.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Op {
            $($(#[$doc])* $variant,)+
        }

        impl Op {
            /// Every op.
            pub const ALL: &[Op] = &[$(Op::$variant),+];

            /// Its name in the Array API standard.
            pub fn name(self) -> &'static str {
                const fn plain(name: &str) -> &str {
                    if let [b'r', b'#', ..] = name.as_bytes() { name.split_at(2).1 } else { name }
                }
                match self { $(Op::$variant => const { plain(stringify!($name)) },)+ }
            }

            /// The number of its operands.
            pub fn arity(self) -> usize {
                match self { $(Op::$variant => [$(stringify!($arg)),+].len(),)+ }
            }

            pub(crate) fn rule(self) -> Rule {
                match self { $(Op::$variant => Rule::$rule,)+ }
            }

            pub(crate) fn cost(self) -> usize {
                match self { $(Op::$variant => $cost,)+ }
            }

            /// The CPU kernel. An op takes exactly the compute types that it has kernels for.
            pub(crate) fn kernel(self, compute: DType, isa: Isa) -> Option<Kernel> {
                let find: fn(Elem, Isa) -> Option<Kernel> = match self { $(Op::$variant => $kernel,)+ };
                find(compute.elem(), isa)
            }
        }
    };
}
for_each_op!(define_ops);

impl Op {
    /// The dtypes for operands that promote to `common`.
    pub(crate) fn signature(self, common: DType) -> Signature {
        let dtype = match (self.rule(), common.kind()) {
            (Rule::Keep | Rule::Select, _) => common,
            (Rule::Number, Kind::Bool) => DType::I8,
            (Rule::Quotient, Kind::Bool | Kind::Signed | Kind::Unsigned) => DType::F64,
            (Rule::Float, Kind::Bool | Kind::Signed | Kind::Unsigned) => common.promote(DType::F16),
            _ if common.is_fp8() => DType::F32,
            _ => common,
        };
        let compute = if self.rule() == Rule::Select { dtype } else { dtype.widened() };
        match self.rule() {
            Rule::Compare => Signature { compute, raw: DType::Bool, result: DType::Bool },
            _ => Signature { compute, raw: compute, result: dtype },
        }
    }
}
