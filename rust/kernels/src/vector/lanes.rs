//! Arithmetic on a vector's bits as lanes of any of four types, for the register machine.
//!
//! Callers pass the type and the op as constants, so each call compiles to that op's instructions.

use crate::Elem;

/// The type of a vector's lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum LaneType {
    F32,
    F64,
    I32,
    I64,
}

impl LaneType {
    /// The lanes that hold an element type, if any do. Unsigned integers use signed lanes, so only
    /// ops that ignore the sign suit them.
    pub fn of(elem: Elem) -> Option<LaneType> {
        Some(match elem {
            Elem::F32 => LaneType::F32,
            Elem::F64 => LaneType::F64,
            Elem::I32 | Elem::U32 => LaneType::I32,
            Elem::I64 | Elem::U64 => LaneType::I64,
            _ => return None,
        })
    }

    /// The bytes in one lane.
    #[inline(always)]
    pub const fn width(self) -> usize {
        match self {
            LaneType::F32 | LaneType::I32 => 4,
            LaneType::F64 | LaneType::I64 => 8,
        }
    }
}

/// An op on `x` and `y`, with the meaning of its slice kernel. A unary one ignores `y`.
#[derive(Clone, Copy)]
pub(crate) enum LaneOp {
    Add,
    Sub,
    Mul,
    /// `if y < x { y } else { x }`.
    AtMost,
    /// `if y > x { y } else { x }`.
    AtLeast,
    /// `y` where that is NaN, and `x` elsewhere.
    OrNan,
    Neg,
    Abs,
    // For floats.
    Div,
    Sqrt,
    Round,
    // For integers.
    And,
    Or,
    Xor,
    Shl,
    Shr,
    ShrUnsigned,
}

#[derive(Clone, Copy)]
pub(crate) enum Comparison {
    Less,
    LessEqual,
    Equal,
}

/// A vector of any bits. Every method needs the vector's instruction set.
///
/// The provided methods work on one lane at a time. The compiler vectorises them well enough for
/// vectors of 16 bytes, but takes long over wider ones, which have intrinsics instead.
pub(crate) trait Lanes: Copy {
    /// The element at `from`, which is readable, in every lane.
    #[inline(always)]
    unsafe fn broadcast(lane: LaneType, from: *const u8) -> Self {
        // SAFETY: the element is readable, and the provided methods serve only vectors of 16 bytes.
        unsafe {
            match lane.width() {
                4 => cast([from.cast::<f32>().read_unaligned(); 4]),
                _ => cast([from.cast::<f64>().read_unaligned(); 2]),
            }
        }
    }

    #[inline(always)]
    unsafe fn apply(lane: LaneType, op: LaneOp, x: Self, y: Self) -> Self {
        macro_rules! each {
            ($T:ty, $scalar:ident, $($at:literal)+) => {{
                // SAFETY: the provided methods serve only vectors of 16 bytes, which hold any bits.
                let [x, y]: [[$T; 16 / size_of::<$T>()]; 2] = unsafe { [cast(x), cast(y)] };
                // SAFETY: the results fill those 16 bytes.
                unsafe { cast([$($scalar(op, x[$at], y[$at])),+]) }
            }};
        }
        match lane {
            LaneType::F32 => each!(f32, apply_f32, 0 1 2 3),
            LaneType::F64 => each!(f64, apply_f64, 0 1),
            LaneType::I32 => each!(i32, apply_i32, 0 1 2 3),
            LaneType::I64 => each!(i64, apply_i64, 0 1),
        }
    }

    /// `then` where `comparison` holds between the two `sides`, and `otherwise` elsewhere.
    #[inline(always)]
    unsafe fn choose(
        lane: LaneType,
        comparison: Comparison,
        sides: [Self; 2],
        then: Self,
        otherwise: Self,
    ) -> Self {
        macro_rules! each {
            ($T:ty, $($at:literal)+) => {{
                let [left, right, then, otherwise]: [[$T; 16 / size_of::<$T>()]; 4] =
                    // SAFETY: the provided methods serve only vectors of 16 bytes, which hold any bits.
                    unsafe { [cast(sides[0]), cast(sides[1]), cast(then), cast(otherwise)] };
                let chosen = [$({
                    if comparison.holds(left[$at], right[$at]) { then[$at] } else { otherwise[$at] }
                }),+];
                // SAFETY: the results fill those 16 bytes.
                unsafe { cast(chosen) }
            }};
        }
        match lane {
            LaneType::F32 => each!(f32, 0 1 2 3),
            LaneType::F64 => each!(f64, 0 1),
            LaneType::I32 => each!(i32, 0 1 2 3),
            LaneType::I64 => each!(i64, 0 1),
        }
    }
}

/// # Safety
///
/// The two types have the same size, and any bits are a value of `B`.
#[inline(always)]
pub(super) unsafe fn cast<A: Copy, B>(bits: A) -> B {
    debug_assert_eq!(size_of::<A>(), size_of::<B>());
    // SAFETY: `bits` has as many bytes as a `B`, and they are a valid one.
    unsafe { std::mem::transmute_copy(&bits) }
}

impl Comparison {
    #[inline(always)]
    fn holds<T: PartialOrd>(self, left: T, right: T) -> bool {
        match self {
            Comparison::Less => left < right,
            Comparison::LessEqual => left <= right,
            Comparison::Equal => left == right,
        }
    }
}

macro_rules! float_ops {
    ($($name:ident: $T:ty),+) => {$(
        #[inline(always)]
        fn $name(op: LaneOp, x: $T, y: $T) -> $T {
            match op {
                LaneOp::Add => x + y,
                LaneOp::Sub => x - y,
                LaneOp::Mul => x * y,
                LaneOp::AtMost => if y < x { y } else { x },
                LaneOp::AtLeast => if y > x { y } else { x },
                LaneOp::OrNan => if y.is_nan() { y } else { x },
                LaneOp::Neg => -x,
                LaneOp::Abs => x.abs(),
                LaneOp::Div => x / y,
                LaneOp::Sqrt => x.sqrt(),
                LaneOp::Round => x.round_ties_even(),
                _ => unreachable!(),
            }
        }
    )+};
}
float_ops!(apply_f32: f32, apply_f64: f64);

macro_rules! integer_ops {
    ($($name:ident: $T:ty),+) => {$(
        #[inline(always)]
        fn $name(op: LaneOp, x: $T, y: $T) -> $T {
            // A negative shift counts as a long one.
            let shift = y.cast_unsigned().min(<$T>::BITS.into()) as u32;
            match op {
                LaneOp::Add => x.wrapping_add(y),
                LaneOp::Sub => x.wrapping_sub(y),
                LaneOp::Mul => x.wrapping_mul(y),
                LaneOp::AtMost => x.min(y),
                LaneOp::AtLeast => x.max(y),
                LaneOp::OrNan => x,
                LaneOp::Neg => x.wrapping_neg(),
                LaneOp::Abs => x.wrapping_abs(),
                LaneOp::And => x & y,
                LaneOp::Or => x | y,
                LaneOp::Xor => x ^ y,
                LaneOp::Shl => x.unbounded_shl(shift),
                LaneOp::Shr => x.unbounded_shr(shift),
                LaneOp::ShrUnsigned => x.cast_unsigned().unbounded_shr(shift).cast_signed(),
                _ => unreachable!(),
            }
        }
    )+};
}
integer_ops!(apply_i32: i32, apply_i64: i64);
