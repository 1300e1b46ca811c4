//! Reductions.

use crate::isa::Body;
use crate::{Elem, Isa, Kernel, Run};

/// The kernels of one reduction over one type.
#[derive(Clone, Copy)]
pub struct Fold {
    /// Reduces the run at `args[0]` to the one element at `out`.
    pub across: Kernel,
    /// Merges the run at `args[0]` into the run at `out`, element by element.
    pub merge: Kernel,
    /// Fills the run at `out` with the value that merges to no effect.
    pub clear: Kernel,
}

/// Independent accumulators in a floating-point fold. The same on every instruction set.
const LANES: usize = 32;

/// Makes a [`Fold`] from its identity, its binary op, and how to apply those across a run.
macro_rules! fold {
    ($isa:expr, $T:ty, $identity:expr, $merge:expr, $across:expr) => {{
        struct Across;
        impl Body<Run> for Across {
            #[inline(always)]
            unsafe fn run<const FMA: bool>(run: Run) {
                let input = run.args[0].cast::<Unaligned<$T>>();
                // SAFETY: the input holds `len` elements, and `Unaligned` asks no alignment.
                let values = unsafe { std::slice::from_raw_parts(input, run.len) };
                let result: $T = $across(values, $identity, $merge);
                // SAFETY: the output has room for one element.
                unsafe { run.out.cast::<$T>().write_unaligned(result) };
            }
        }
        struct Merge;
        impl Body<Run> for Merge {
            #[inline(always)]
            unsafe fn run<const FMA: bool>(run: Run) {
                let (into, from) = (run.out.cast::<$T>(), run.args[0].cast::<$T>());
                for i in 0..run.len {
                    // SAFETY: both runs hold `len` elements.
                    unsafe {
                        let (a, b) = (into.add(i).read_unaligned(), from.add(i).read_unaligned());
                        into.add(i).write_unaligned($merge(a, b));
                    }
                }
            }
        }
        unsafe fn clear(run: Run) {
            for i in 0..run.len {
                // SAFETY: the output holds `len` elements.
                unsafe { run.out.cast::<$T>().add(i).write_unaligned($identity) };
            }
        }
        Fold { across: $isa.compile::<Run, Across>(), merge: $isa.compile::<Run, Merge>(), clear }
    }};
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Unaligned<T>(T);

#[inline(always)]
fn in_order<T: Copy, S>(values: &[Unaligned<T>], mut state: S, step: impl Fn(S, T) -> S) -> S {
    for value in values {
        state = step(state, value.0);
    }
    state
}

/// Folds into [`LANES`] accumulators, then merges those pairwise.
#[inline(always)]
fn by_lanes<T: Copy>(values: &[Unaligned<T>], identity: T, merge: impl Fn(T, T) -> T) -> T {
    let mut lanes = [identity; LANES];
    let (blocks, rest) = values.as_chunks::<LANES>();
    for block in blocks {
        for i in 0..LANES {
            lanes[i] = merge(lanes[i], block[i].0);
        }
    }
    // Seeing the merge below, LLVM would shape the loop above around it, in narrow vectors.
    let mut lanes = std::hint::black_box(lanes);
    for (lane, value) in lanes.iter_mut().zip(rest) {
        *lane = merge(*lane, value.0);
    }
    for half in [16, 8, 4, 2, 1] {
        for i in 0..half {
            lanes[i] = merge(lanes[i], lanes[i + half]);
        }
    }
    lanes[0]
}

/// The sum. Integers wrap.
pub fn sum(elem: Elem, isa: Isa) -> Option<Fold> {
    by_type!(elem, T:
        bits => fold!(isa, T, 0, T::wrapping_add, in_order),
        float => fold!(isa, T, 0.0, |a: T, b: T| a + b, by_lanes),
        complex => fold!(isa, T, [0.0; 2], |a: T, b: T| [a[0] + b[0], a[1] + b[1]], by_lanes),
    )
}

/// The product. Integers wrap.
pub fn product(elem: Elem, isa: Isa) -> Option<Fold> {
    by_type!(elem, T:
        bits => fold!(isa, T, 1, T::wrapping_mul, in_order),
        float => fold!(isa, T, 1.0, |a: T, b: T| a * b, in_order),
        complex => fold!(isa, T, [1.0, 0.0], complex_product!(T), in_order),
    )
}

/// Floats ordered so that NaN wins and −0 is below 0. The order of a fold then cannot matter.
trait Extreme: Copy {
    fn lesser(self, other: Self) -> Self;
    fn greater(self, other: Self) -> Self;
    /// The least and the greatest, from three integer folds over the bits.
    fn extremes(values: &[Unaligned<Self>]) -> (Self, Self);
}

macro_rules! extreme {
    ($F:ty, $I:ty) => {
        impl Extreme for $F {
            #[inline(always)]
            fn lesser(self, b: Self) -> Self {
                // The picks differ only for NaN or zeros, where the union of their bits is right.
                let (one, other) =
                    (if self < b { self } else { b }, if b < self { b } else { self });
                Self::from_bits(one.to_bits() | other.to_bits())
            }

            #[inline(always)]
            fn greater(self, b: Self) -> Self {
                -(-self).lesser(-b)
            }

            #[inline(always)]
            fn extremes(values: &[Unaligned<Self>]) -> (Self, Self) {
                let start = (<$I>::MAX, <$I>::MIN, 0);
                let (least, most, top) = in_order(values, start, |(least, most, top), x: $F| {
                    let signed = x.to_bits().cast_signed();
                    (least.min(signed), most.max(signed), x.to_bits().max(top))
                });
                let least = Self::from_bits(least.cast_unsigned());
                let (most, top) = (Self::from_bits(most.cast_unsigned()), Self::from_bits(top));
                let min = if top.is_sign_negative() { top } else { least };
                let max = if most.is_sign_positive() { most } else { least };
                if most.is_nan() || top.is_nan() { (Self::NAN, Self::NAN) } else { (min, max) }
            }
        }
    };
}
extreme!(f32, i32);
extreme!(f64, i64);

/// The least element.
pub fn min(elem: Elem, isa: Isa) -> Option<Fold> {
    by_type!(elem, T:
        bool => fold!(isa, T, 1, T::min, in_order),
        int => fold!(isa, T, T::MAX, T::min, in_order),
        float => fold!(isa, T, T::INFINITY, T::lesser, |values, _, _| T::extremes(values).0),
    )
}

/// The greatest element.
pub fn max(elem: Elem, isa: Isa) -> Option<Fold> {
    by_type!(elem, T:
        bool => fold!(isa, T, 0, |a: T, b: T| a.max(b.min(1)), |values, zero, _| {
            in_order(values, zero, T::max).min(1)
        }),
        int => fold!(isa, T, T::MIN, T::max, in_order),
        float => fold!(isa, T, -T::INFINITY, T::greater, |values, _, _| T::extremes(values).1),
    )
}
