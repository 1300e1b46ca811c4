//! The CUDA C++ for each cast, op and fold. Its helpers are in `device/`.

use crate::dtype::{DType, Kind};
use crate::program::{Cast, Fold, Op};

/// A conversion of `a` to the type `R`.
pub(crate) fn cast(cast: Cast, from: DType, to: DType) -> String {
    match cast {
        Cast::Bits => "bit_cast<R>(a)".into(),
        Cast::Real => "a.re".into(),
        Cast::Imag => "a.im".into(),
        Cast::Odd => "to_odd(a)".into(),
        Cast::OrNan => "to_e4m3(a, false)".into(),
        Cast::Plain if from.is_narrow() => format!("from_{from}(a)"),
        Cast::Plain if to.is_narrow() => format!("to_{to}(a)"),
        Cast::Plain if to == DType::Bool || from == DType::Bool => "a != T(0)".into(),
        Cast::Plain if to.is_integer() && from.is_float() => "saturate<R>(a)".into(),
        Cast::Plain => "a".into(),
    }
}

/// An op on `a`, `b` and `c` of the type `T`. `U` is an unsigned type in which `T` wraps, and a bool
/// is 0 or 1.
pub(crate) fn op(op: Op, dtype: DType) -> &'static str {
    let is_bool = dtype == DType::Bool;
    let is_integer = dtype.is_integer();
    match op {
        Op::Add if is_bool => "a | b",
        Op::Add if is_integer => "U(a) + U(b)",
        Op::Add => "a + b",
        Op::Subtract if is_integer => "U(a) - U(b)",
        Op::Subtract => "a - b",
        Op::Multiply if is_integer => "U(a) * U(b)",
        Op::Multiply => "a * b",
        Op::Divide => "a / b",
        Op::FloorDivide if is_integer => "floor_divide_int<T, U>(a, b)",
        Op::FloorDivide => "floor_divide(a, b)",
        Op::Remainder if is_integer => "remainder_int(a, b)",
        Op::Remainder => "remainder_float(a, b)",
        Op::Pow if is_integer => "pow_int<T, U>(a, b)",
        Op::Negative if is_integer => "U(0) - U(a)",
        Op::Negative => "-a",
        Op::Abs if is_integer || is_bool => "a > 0 ? U(a) : U(0) - U(a)",
        Op::Abs => "fabs(a)",
        Op::Round | Op::Floor | Op::Ceil | Op::Trunc if is_integer || is_bool => "a",
        Op::Positive | Op::Conj | Op::Real => "a",
        Op::Imag => "0",
        Op::Complex => "a, b",
        Op::Square if is_integer => "U(a) * U(a)",
        Op::Square => "a * a",
        Op::Reciprocal => "1 / a",
        Op::Sign => "a > 0 ? T(1) : a == 0 ? T(0) : a == a ? T(-1) : a",
        Op::Floor => "floor(a)",
        Op::Ceil => "ceil(a)",
        Op::Trunc => "trunc(a)",
        Op::CopySign => "copysign(a, b)",
        Op::NextAfter => "nextafter(a, b)",
        Op::IsNan => "a != a",
        Op::IsInf if is_integer || is_bool => "0",
        Op::IsInf => "fabs(a) == T(infinity())",
        Op::IsFinite if is_integer || is_bool => "1",
        Op::IsFinite => "is_finite(a)",
        Op::SignBit if is_integer || is_bool => "!(a > 0) && a != 0",
        Op::SignBit => "sign_bit(a)",
        Op::Expm1 => "expm1(a)",
        Op::Log => "log(a)",
        Op::Log1p => "log1p(a)",
        Op::Log2 => "log2(a)",
        Op::Log10 => "log10(a)",
        Op::Sin => "sin(a)",
        Op::Cos => "cos(a)",
        Op::Asin => "asin(a)",
        Op::Acos => "acos(a)",
        Op::Atan => "atan(a)",
        Op::Cosh => "cosh(a)",
        Op::Tanh => "tanh(a)",
        Op::Erf => "erf(a)",
        // CUDA's float32 versions of these are off by more than 2 ULP.
        Op::Tan => "tan(f64(a))",
        Op::Sinh => "sinh(f64(a))",
        Op::Asinh => "asinh(f64(a))",
        Op::Acosh => "acosh(f64(a))",
        Op::Atanh => "atanh(f64(a))",
        Op::Atan2 => "atan2(f64(a), f64(b))",
        Op::LogAddExp => {
            "a == b ? a + 0.6931471805599453 : (a > b ? a : b) + log1p(exp(-fabs(f64(a) - b)))"
        }
        Op::Pow => "power(a, b)",
        Op::Hypot => "hypotenuse(a, b)",
        Op::Sigmoid => "sigmoid(a)",
        Op::Silu => "silu(a)",
        Op::Gelu => "gelu(a)",
        Op::GeluTanh => "gelu_tanh(a)",
        Op::Round => "rint(a)",
        Op::RoundScaled => "is_finite(a * b) ? rint(a * b) / b : a",
        Op::Sqrt => "sqrt(a)",
        Op::PowHalf => "a == -T(infinity()) ? -a : fabs(sqrt(a))",
        Op::PowMinusHalf => "1 / (a == -T(infinity()) ? -a : fabs(sqrt(a)))",
        Op::Exp => "exp(a)",
        Op::Maximum => "b > a || b != b ? b : a",
        Op::Minimum => "b < a || b != b ? b : a",
        Op::Equal => "a == b",
        Op::NotEqual => "a != b",
        Op::Less => "a < b",
        Op::LessEqual => "a <= b",
        Op::Greater => "a > b",
        Op::GreaterEqual => "a >= b",
        Op::BitwiseAnd | Op::LogicalAnd => "a & b",
        Op::BitwiseOr | Op::LogicalOr => "a | b",
        Op::BitwiseXor | Op::LogicalXor => "a ^ b",
        Op::BitwiseInvert if is_bool => "!a",
        Op::BitwiseInvert => "~a",
        Op::LogicalNot => "!a",
        Op::BitwiseLeftShift => "U(b) < 8 * sizeof(T) ? U(a) << b : U(0)",
        Op::BitwiseRightShift => {
            "U(b) < 8 * sizeof(T) ? T(a >> b) : T(a >> (8 * sizeof(T) - 1) >> 1)"
        }
        Op::Where => "a ? b : c",
    }
}

/// The expressions of a fold over the type `T`.
pub(super) struct FoldCode {
    pub identity: &'static str,
    /// The merge of `a` and `b`.
    pub merge: &'static str,
}

pub(super) fn fold(fold: Fold, dtype: DType) -> FoldCode {
    let (identity, merge) = match (fold, dtype.kind()) {
        (Fold::Sum, _) => ("0", op(Op::Add, dtype)),
        (Fold::Prod, _) => ("1", op(Op::Multiply, dtype)),
        (Fold::Min, Kind::Float) => ("infinity()", "lesser(a, b)"),
        (Fold::Max, Kind::Float) => ("-infinity()", "-lesser(-a, -b)"),
        (Fold::Min, Kind::Bool) => ("1", "a & b"),
        (Fold::Min, _) => ("highest<T>()", op(Op::Minimum, dtype)),
        (Fold::Max, _) => ("~highest<T>()", op(Op::Maximum, dtype)),
    };
    FoldCode { identity, merge }
}
