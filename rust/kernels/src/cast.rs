//! Conversions. Narrow floats convert to and from float32 alone; callers chain the rest.
#![allow(clippy::unnecessary_cast)] // The macros also produce each type's cast to itself.

use crate::narrow::*;
use crate::{Elem, Isa, Kernel};

/// The conversion from `from` to `to`. Floats round to nearest even. From float to integer it
/// truncates and saturates, and NaN gives 0. Integers wrap.
pub fn cast(from: Elem, to: Elem, isa: Isa) -> Option<Kernel> {
    use Elem::*;
    match (from, to) {
        (F16, F32) => Some(kernel!(isa, |a: u16| -> f32 { from_f16(a) })),
        (Bf16, F32) => Some(kernel!(isa, |a: u16| -> f32 { from_bf16(a) })),
        (E4M3, F32) => Some(kernel!(isa, |a: u8| -> f32 { from_e4m3(a) })),
        (E5M2, F32) => Some(kernel!(isa, |a: u8| -> f32 { from_e5m2(a) })),
        (F32, F16) => Some(kernel!(isa, |a: f32| -> u16 { to_f16(a) })),
        (F32, Bf16) => Some(kernel!(isa, |a: f32| -> u16 { to_bf16(a) })),
        (F32, E4M3) => Some(kernel!(isa, |a: f32| -> u8 { to_e4m3::<true>(a) })),
        (F32, E5M2) => Some(kernel!(isa, |a: f32| -> u8 { to_e5m2(a) })),
        (_, Bool) => by_type!(from, A:
            bits => kernel!(isa, |a: A| -> bool { a != 0 }),
            float => kernel!(isa, |a: A| -> bool { a != 0.0 }),
        ),
        (Bool, _) => by_type!(to, B:
            bits => kernel!(isa, |a: u8| -> B { a.min(1) as B }),
            float => kernel!(isa, |a: u8| -> B { a.min(1) as B }),
        ),
        _ => by_type!(from, A:
            int => by_type!(to, B:
                bits => kernel!(isa, |a: A| -> B { a as B }),
                float => kernel!(isa, |a: A| -> B { a as B }),
            ),
            float => by_type!(to, B:
                float => kernel!(isa, |a: A| -> B { a as B }),
                // The same values as `a as B`, which LLVM does not vectorise.
                int => kernel!(isa, |a: A| -> B {
                    const MIN: A = B::MIN as A;
                    const PAST_MAX: A = (B::MAX as u128 + 1) as A;
                    let inside = if a < MIN { MIN } else if a < PAST_MAX { a } else { 0.0 };
                    // SAFETY: `inside` is not NaN, and truncates into the range of `B`.
                    let truncated = unsafe { inside.to_int_unchecked::<B>() };
                    if a >= PAST_MAX { B::MAX } else { truncated }
                }),
            ),
        )
        .flatten(),
    }
}

/// The conversion to float32 that rounds to odd, for the types that float32 cannot hold exactly.
/// It is the first half of a conversion to a narrow float.
pub fn odd(from: Elem, isa: Isa) -> Option<Kernel> {
    Some(match from {
        Elem::F64 => kernel!(isa, |a: f64| -> f32 { to_odd(a) }),
        Elem::I32 => kernel!(isa, |a: i32| -> f32 { to_odd(a.into()) }),
        Elem::U32 => kernel!(isa, |a: u32| -> f32 { to_odd(a.into()) }),
        Elem::U64 => kernel!(isa, |a: u64| -> f32 { u64_to_odd(a) }),
        Elem::I64 => kernel!(isa, |a: i64| -> f32 {
            let magnitude = u64_to_odd(a.unsigned_abs());
            if a < 0 { -magnitude } else { magnitude }
        }),
        _ => return None,
    })
}

/// The conversion from float32 to float8_e4m3fn that gives NaN on overflow.
pub fn e4m3_or_nan(from: Elem, isa: Isa) -> Option<Kernel> {
    (from == Elem::F32).then(|| kernel!(isa, |a: f32| -> u8 { to_e4m3::<false>(a) }))
}

/// Keeps the bits of each element.
pub fn bits(from: Elem, isa: Isa) -> Option<Kernel> {
    by_width!(from.width(), T => kernel!(isa, |a: T| -> T { a }))
}

/// The real part of a complex number.
pub fn real(from: Elem, isa: Isa) -> Option<Kernel> {
    by_type!(part_type(from)?, T: float => kernel!(isa, |a: [T; 2]| -> T { a[0] }))
}

/// The imaginary part of a complex number.
pub fn imag(from: Elem, isa: Isa) -> Option<Kernel> {
    by_type!(part_type(from)?, T: float => kernel!(isa, |a: [T; 2]| -> T { a[1] }))
}

fn part_type(complex: Elem) -> Option<Elem> {
    match complex {
        Elem::C64 => Some(Elem::F32),
        Elem::C128 => Some(Elem::F64),
        _ => None,
    }
}
