//! The op table. Kernels, bindings, methods and tests are all derived from it.

use crate::dtype::{DType, Kind};
use ndrs_kernels::{Elem, Isa, Kernel, arith, compare, complex, math};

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
            FloorDivide floor_divide(x1, x2) Number, arith::floor_divide, 10;
            /// `x1 % x2`: the remainder of `floor_divide`, which has the sign of `x2`.
            Remainder remainder(x1, x2) Number, arith::remainder, 10;
            /// `x1` to the power `x2`.
            Pow pow(x1, x2) Number, arith::pow, 80;
            /// `-x`.
            Negative negative(x) Arithmetic, arith::negative, 1;
            /// The absolute value.
            Abs abs(x) Part, arith::abs, 1;
            /// The nearest integer, ties to even.
            Round round(x) Arithmetic, arith::round, 1;
            /// The square root.
            Sqrt sqrt(x) Float, arith::sqrt, 8;
            /// e to the power `x`.
            Exp exp(x) Float, math::exp, 16;
            /// The larger of `x1` and `x2`, element by element. NaN propagates.
            Maximum maximum(x1, x2) Keep, arith::maximum, 1;
            /// The smaller of `x1` and `x2`, element by element. NaN propagates.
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
            /// `~x`: each bit flipped.
            BitwiseInvert bitwise_invert(x) Arithmetic, arith::bitwise_invert, 1;
            /// `x1 << x2`.
            BitwiseLeftShift bitwise_left_shift(x1, x2) Number, arith::bitwise_left_shift, 2;
            /// `x1 >> x2`.
            BitwiseRightShift bitwise_right_shift(x1, x2) Number, arith::bitwise_right_shift, 2;
            /// `+x`.
            Positive positive(x) Keep, arith::identity, 1;
            /// `x * x`.
            Square square(x) Number, arith::square, 1;
            /// `1 / x`.
            Reciprocal reciprocal(x) Quotient, arith::reciprocal, 6;
            /// The sign, as -1, 0 or 1. A complex number gives `x / abs(x)`.
            Sign sign(x) Arithmetic, arith::sign, 2;
            /// `x` rounded down to an integer, in the same dtype.
            Floor floor(x) Arithmetic, arith::floor, 1;
            /// `x` rounded up to an integer, in the same dtype.
            Ceil ceil(x) Arithmetic, arith::ceil, 1;
            /// `x` rounded toward zero to an integer, in the same dtype.
            Trunc trunc(x) Arithmetic, arith::trunc, 1;
            /// The magnitude of `x1` with the sign of `x2`.
            CopySign copysign(x1, x2) Float, arith::copysign, 1;
            /// The floating-point value that follows `x1` in the direction of `x2`.
            NextAfter nextafter(x1, x2) Float, arith::nextafter, 4;
            /// `exp(x) - 1`, accurate near 0.
            Expm1 expm1(x) Float, math::expm1, 20;
            /// The natural logarithm.
            Log log(x) Float, math::log, 20;
            /// `log(1 + x)`, accurate near 0.
            Log1p log1p(x) Float, math::log1p, 28;
            /// The logarithm to base 2.
            Log2 log2(x) Float, math::log2, 24;
            /// The logarithm to base 10.
            Log10 log10(x) Float, math::log10, 24;
            /// The sine of an angle in radians.
            Sin sin(x) Float, math::sin, 30;
            /// The cosine of an angle in radians.
            Cos cos(x) Float, math::cos, 30;
            /// The tangent of an angle in radians.
            Tan tan(x) Float, math::tan, 40;
            /// The inverse sine, in radians.
            Asin asin(x) Float, math::asin, 24;
            /// The inverse cosine, in radians.
            Acos acos(x) Float, math::acos, 24;
            /// The inverse tangent, in radians.
            Atan atan(x) Float, math::atan, 24;
            /// The hyperbolic sine.
            Sinh sinh(x) Float, math::sinh, 28;
            /// The hyperbolic cosine.
            Cosh cosh(x) Float, math::cosh, 28;
            /// The hyperbolic tangent.
            Tanh tanh(x) Float, math::tanh, 30;
            /// The inverse hyperbolic sine.
            Asinh asinh(x) Float, math::asinh, 44;
            /// The inverse hyperbolic cosine.
            Acosh acosh(x) Float, math::acosh, 44;
            /// The inverse hyperbolic tangent.
            Atanh atanh(x) Float, math::atanh, 40;
            /// The error function.
            Erf erf(x) Float, math::erf, 30;
            /// The angle in radians, from -π to π, of the point whose y is `x1` and x is `x2`.
            Atan2 atan2(x1, x2) Float, math::atan2, 32;
            /// `sqrt(x1 * x1 + x2 * x2)`, computed so that the squares cannot overflow.
            Hypot hypot(x1, x2) Float, math::hypot, 16;
            /// `log(exp(x1) + exp(x2))`, computed so that the exponentials cannot overflow.
            LogAddExp logaddexp(x1, x2) Float, math::logaddexp, 100;
            /// `1 / (1 + exp(-x))`.
            Sigmoid sigmoid(x) Float, math::sigmoid, 24;
            /// `x * sigmoid(x)`.
            Silu silu(x) Float, math::silu, 28;
            /// `x` times the normal distribution function of `x`.
            Gelu gelu(x) Float, math::gelu, 40;
            /// GELU by its tanh formula.
            GeluTanh gelu_tanh(x) Float, math::gelu_tanh, 40;
            /// Whether `x` is NaN.
            IsNan isnan(x) Compare, compare::isnan, 2;
            /// Whether `x` is infinite.
            IsInf isinf(x) Compare, compare::isinf, 2;
            /// Whether `x` is neither infinite nor NaN.
            IsFinite isfinite(x) Compare, compare::isfinite, 2;
            /// Whether the sign bit of `x` is set.
            SignBit signbit(x) Compare, compare::signbit, 2;
            /// Whether `x1` and `x2` are both true. Any number but 0 is true.
            LogicalAnd logical_and(x1, x2) Logical, arith::bitwise_and, 1;
            /// Whether `x1` or `x2` is true. Any number but 0 is true.
            LogicalOr logical_or(x1, x2) Logical, arith::bitwise_or, 1;
            /// Whether exactly one of `x1` and `x2` is true. Any number but 0 is true.
            LogicalXor logical_xor(x1, x2) Logical, arith::bitwise_xor, 1;
            /// Whether `x` is false.
            LogicalNot logical_not(x) Logical, arith::bitwise_invert, 1;
            /// The real part.
            Real real(x) Part, arith::identity, 1;
            /// The imaginary part.
            Imag imag(x) Part, arith::zero, 1;
            /// The complex conjugate.
            Conj conj(x) Keep, arith::identity, 1;
            /// The complex number `x1 + x2 * 1j`.
            Complex complex(x1, x2) Pair, arith::complex, 1;
            /// `x1` where `condition` is true, else `x2`.
            Where r#where(condition, x1, x2) Select, arith::select, 2;
        }
    };
}

/// How an op's dtypes follow from the promoted dtype of its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// The promoted dtype, with fp8 counted as float32.
    Arithmetic,
    /// As `Arithmetic`, with bool counted as int8.
    Number,
    /// As `Arithmetic`, with integers counted as float64.
    Quotient,
    /// As `Arithmetic`, with an integer counted as the smallest float that holds it.
    Float,
    /// The promoted dtype, even if it is fp8.
    Keep,
    /// As `Keep`, giving a real dtype.
    Part,
    /// As `Float`, with float32 at least, giving a complex dtype.
    Pair,
    /// Bool, whatever the operands are.
    Logical,
    /// As `Arithmetic`, giving bool.
    Compare,
    /// As `Keep`, over all but the first operand, which is a condition. Bits are only moved.
    Select,
}

/// The dtypes of one use of an op.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Signature {
    /// The dtype that the operands are converted to.
    pub compute: DType,
    /// The dtype that the kernel gives.
    pub raw: DType,
    /// The dtype that `raw` is rounded to, which the caller sees.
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
            /// Its name in the Array API standard.
            pub fn name(self) -> &'static str {
                /// Strips the `r#` of a raw identifier.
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

            /// The CPU kernel.
            pub(crate) fn kernel(self, compute: DType, isa: Isa) -> Option<Kernel> {
                if compute.is_complex() && self != Op::Where {
                    return self.complex_kernel(compute, isa);
                }
                let find: fn(Elem, Isa) -> Option<Kernel> = match self { $(Op::$variant => $kernel,)+ };
                find(compute.elem(), isa)
            }
        }
    };
}

/// Defines the table's ops, and those that only programs use, which have no function of their own.
macro_rules! define_ops_and_internal_ones {
    ($($(#[$doc:meta])* $variant:ident $name:ident $args:tt $rule:ident, $kernel:path, $cost:literal;)+) => {
        define_ops! {
            $($(#[$doc])* $variant $name $args $rule, $kernel, $cost;)+
            #[doc(hidden)]
            PowHalf pow(x) Float, arith::pow_half, 8;
            #[doc(hidden)]
            PowMinusHalf pow(x) Float, arith::pow_minus_half, 14;
            #[doc(hidden)]
            RoundScaled round(x, scale) Float, arith::round_scaled, 9;
        }

        impl Op {
            /// Every op that has a function.
            pub const ALL: &[Op] = &[$(Op::$variant),+];
        }
    };
}
for_each_op!(define_ops_and_internal_ones);

impl Op {
    /// The CPU kernel for complex operands, which only the most used ops have.
    fn complex_kernel(self, compute: DType, isa: Isa) -> Option<Kernel> {
        let find = match self {
            Op::Add => complex::add,
            Op::Subtract => complex::subtract,
            Op::Multiply => complex::multiply,
            Op::Divide => complex::divide,
            Op::Negative => complex::negative,
            Op::Conj => complex::conj,
            Op::Abs => complex::abs,
            Op::Exp => complex::exp,
            Op::Log => complex::log,
            Op::Sqrt => complex::sqrt,
            _ => return None,
        };
        find(compute.elem(), isa)
    }

    /// The dtypes for operands that promote to `common`.
    #[inline(always)]
    pub(crate) fn signature(self, common: DType) -> Signature {
        let dtype = match (self.rule(), common.kind()) {
            (Rule::Keep | Rule::Part | Rule::Select, _) => common,
            (Rule::Logical, _) => DType::Bool,
            (Rule::Pair, _) => common.promote(DType::F32),
            (Rule::Number, Kind::Bool) => DType::I8,
            (Rule::Quotient, Kind::Bool | Kind::Signed | Kind::Unsigned) => DType::F64,
            (Rule::Float, Kind::Bool | Kind::Signed | Kind::Unsigned) => common.promote(DType::F16),
            _ if common.is_fp8() => DType::F32,
            _ => common,
        };
        let compute = if self.rule() == Rule::Select { dtype } else { dtype.widened() };
        match self.rule() {
            Rule::Compare => Signature { compute, raw: DType::Bool, result: DType::Bool },
            Rule::Part => Signature { compute, raw: compute.real(), result: dtype.real() },
            Rule::Pair => {
                let complex = dtype.promote(DType::C64);
                Signature { compute, raw: complex, result: complex }
            }
            _ => Signature { compute, raw: compute, result: dtype },
        }
    }
}
