//! Eight float64 lanes, for each instruction set.
//!
//! Nothing is fused, so every set gives the same bits. The compiler does not keep plain arrays of this
//! size in vector registers across loops, so the x86 forms use intrinsics.

use bytemuck::{Pod, Zeroable};
use ndrs_kernels::Isa;
use std::ops::{Add, Div, Mul, Neg, Sub};

pub(crate) const LANES: usize = 8;

/// The lanes as they lie in memory, aligned for any form of them.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct Line(pub [f64; LANES]);

/// Arithmetic on each lane by itself.
pub(crate) trait Lanes:
    Pod
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// A truth value for each lane.
    type Mask: Copy;

    fn splat(value: f64) -> Self;
    fn sqrt(self) -> Self;
    /// `if self > other { self } else { other }`.
    fn max(self, other: Self) -> Self;
    fn and_bits(self, other: Self) -> Self;
    fn xor_bits(self, other: Self) -> Self;
    fn less(self, other: Self) -> Self::Mask;
    fn equals(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, then: Self, otherwise: Self) -> Self;
    /// A bit for each lane that is true.
    fn bits(mask: Self::Mask) -> u8;

    #[inline(always)]
    fn any(mask: Self::Mask) -> bool {
        Self::bits(mask) != 0
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self.times_sign_of(self)
    }

    #[inline(always)]
    fn times_sign_of(self, other: Self) -> Self {
        self.xor_bits(other.and_bits(Self::splat(-0.0)))
    }

    /// The greatest power of two that is not above the magnitude, but no less than the least normal
    /// value. Dividing by it is exact.
    #[inline(always)]
    fn power_of_two(self) -> Self {
        self.and_bits(Self::splat(f64::INFINITY)).max(Self::splat(f64::MIN_POSITIVE))
    }
}

/// Code to compile once for each instruction set. `run` must be `#[inline(always)]`, as must all
/// that it calls on lanes.
pub(crate) trait LaneKernel {
    type Output;

    fn run<L: Lanes>(self) -> Self::Output;
}

/// Runs the form of a kernel that is compiled for `isa`.
pub(crate) fn run<K: LaneKernel>(isa: Isa, kernel: K) -> K::Output {
    match isa.name() {
        // SAFETY: an `Isa` exists only if the processor has it, and this one includes AVX-512 F and DQ.
        #[cfg(target_arch = "x86_64")]
        "avx512" => unsafe { x86::run_avx512(kernel) },
        // SAFETY: an `Isa` exists only if the processor has it, and this one includes AVX.
        #[cfg(target_arch = "x86_64")]
        "avx2" => unsafe { x86::run_avx(kernel) },
        _ => kernel.run::<Line>(),
    }
}

/// Implements `Pod` and the operators for a type of lanes, whose `$zip!` applies a binary operation.
macro_rules! arithmetic {
    ($Lanes:ty, $zip:ident: $($Trait:ident $method:ident $operation:expr),+) => {
        // SAFETY: the type is eight floats, for which zero bytes are a value.
        unsafe impl Zeroable for $Lanes {}
        // SAFETY: the type is eight floats with no padding, and any bits are a float.
        unsafe impl Pod for $Lanes {}

        $(impl $Trait for $Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                $zip!($operation, self, other)
            }
        })+

        impl Neg for $Lanes {
            type Output = Self;

            #[inline(always)]
            fn neg(self) -> Self {
                self.xor_bits(Self::splat(-0.0))
            }
        }
    };
}

macro_rules! each_lane {
    ($operation:expr, $left:expr, $right:expr) => {{
        let mut result = $left;
        for lane in 0..LANES {
            result.0[lane] = $operation(result.0[lane], $right.0[lane]);
        }
        result
    }};
}

arithmetic!(Line, each_lane: Add add f64::add, Sub sub f64::sub, Mul mul f64::mul, Div div f64::div);

#[inline(always)]
fn all_bits_if(condition: bool) -> f64 {
    f64::from_bits(u64::from(condition).wrapping_neg())
}

impl Lanes for Line {
    type Mask = Line;

    #[inline(always)]
    fn splat(value: f64) -> Self {
        Line([value; LANES])
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        Line(self.0.map(f64::sqrt))
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        each_lane!(|a, b| if a > b { a } else { b }, self, other)
    }

    #[inline(always)]
    fn and_bits(self, other: Self) -> Self {
        each_lane!(|a: f64, b: f64| f64::from_bits(a.to_bits() & b.to_bits()), self, other)
    }

    #[inline(always)]
    fn xor_bits(self, other: Self) -> Self {
        each_lane!(|a: f64, b: f64| f64::from_bits(a.to_bits() ^ b.to_bits()), self, other)
    }

    #[inline(always)]
    fn less(self, other: Self) -> Line {
        each_lane!(|a, b| all_bits_if(a < b), self, other)
    }

    #[inline(always)]
    fn equals(self, other: Self) -> Line {
        each_lane!(|a, b| all_bits_if(a == b), self, other)
    }

    #[inline(always)]
    fn select(mask: Line, then: Self, otherwise: Self) -> Self {
        otherwise.xor_bits(mask.and_bits(then.xor_bits(otherwise)))
    }

    #[inline(always)]
    fn bits(mask: Line) -> u8 {
        mask.0.iter().fold(0, |bits, lane| bits << 1 | u8::from(lane.is_sign_negative()))
    }
}

/// The x86 forms. Their types are private, and only `run_avx512` and `run_avx` name them to a kernel.
/// So their methods run only inside those functions, where the processor has the instructions.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use super::{LaneKernel, Lanes};
    use bytemuck::{Pod, Zeroable};
    use std::arch::x86_64::*;
    use std::ops::{Add, Div, Mul, Neg, Sub};

    #[target_feature(enable = "avx512f,avx512dq")]
    pub fn run_avx512<K: LaneKernel>(kernel: K) -> K::Output {
        kernel.run::<Avx512>()
    }

    #[target_feature(enable = "avx")]
    pub fn run_avx<K: LaneKernel>(kernel: K) -> K::Output {
        kernel.run::<Avx>()
    }

    macro_rules! intrinsic {
        ($call:expr) => {
            // SAFETY: the intrinsic touches no memory, and a method of these types runs only inside
            // the function that enables their instruction set.
            unsafe { $call }
        };
    }

    #[derive(Clone, Copy)]
    #[repr(transparent)]
    struct Avx512(__m512d);

    macro_rules! whole {
        ($operation:expr, $($operand:expr),+) => {
            Avx512(intrinsic!($operation($($operand.0),+)))
        };
    }

    arithmetic!(Avx512, whole:
        Add add _mm512_add_pd, Sub sub _mm512_sub_pd, Mul mul _mm512_mul_pd, Div div _mm512_div_pd);

    #[derive(Clone, Copy)]
    #[repr(transparent)]
    struct Avx([__m256d; 2]);

    macro_rules! halves {
        ($operation:expr, $($operand:expr),+) => {
            Avx(intrinsic!([$operation($($operand.0[0]),+), $operation($($operand.0[1]),+)]))
        };
    }

    arithmetic!(Avx, halves:
        Add add _mm256_add_pd, Sub sub _mm256_sub_pd, Mul mul _mm256_mul_pd, Div div _mm256_div_pd);

    /// Writes a method of [`Lanes`] for each line.
    macro_rules! methods {
        ($(fn $name:ident($($parameters:tt)*) -> $Result:ty = $body:expr;)+) => {$(
            #[inline(always)]
            fn $name($($parameters)*) -> $Result {
                $body
            }
        )+};
    }

    impl Lanes for Avx512 {
        type Mask = __mmask8;

        methods! {
            fn splat(value: f64) -> Self = Avx512(intrinsic!(_mm512_set1_pd(value)));
            fn sqrt(self) -> Self = whole!(_mm512_sqrt_pd, self);
            fn max(self, other: Self) -> Self = whole!(_mm512_max_pd, self, other);
            fn and_bits(self, other: Self) -> Self = whole!(_mm512_and_pd, self, other);
            fn xor_bits(self, other: Self) -> Self = whole!(_mm512_xor_pd, self, other);
            fn less(self, other: Self) -> u8 =
                intrinsic!(_mm512_cmp_pd_mask::<_CMP_LT_OQ>(self.0, other.0));
            fn equals(self, other: Self) -> u8 =
                intrinsic!(_mm512_cmp_pd_mask::<_CMP_EQ_OQ>(self.0, other.0));
            fn select(mask: u8, then: Self, otherwise: Self) -> Self =
                Avx512(intrinsic!(_mm512_mask_blend_pd(mask, otherwise.0, then.0)));
            fn bits(mask: u8) -> u8 = mask;
        }
    }

    impl Lanes for Avx {
        type Mask = Avx;

        methods! {
            fn splat(value: f64) -> Self = Avx([intrinsic!(_mm256_set1_pd(value)); 2]);
            fn sqrt(self) -> Self = halves!(_mm256_sqrt_pd, self);
            fn max(self, other: Self) -> Self = halves!(_mm256_max_pd, self, other);
            fn and_bits(self, other: Self) -> Self = halves!(_mm256_and_pd, self, other);
            fn xor_bits(self, other: Self) -> Self = halves!(_mm256_xor_pd, self, other);
            fn less(self, other: Self) -> Avx = halves!(_mm256_cmp_pd::<_CMP_LT_OQ>, self, other);
            fn equals(self, other: Self) -> Avx = halves!(_mm256_cmp_pd::<_CMP_EQ_OQ>, self, other);
            fn select(mask: Avx, then: Self, otherwise: Self) -> Self =
                halves!(_mm256_blendv_pd, otherwise, then, mask);
            fn bits(mask: Avx) -> u8 =
                intrinsic!(_mm256_movemask_pd(mask.0[0]) | _mm256_movemask_pd(mask.0[1]) << 4) as u8;
        }
    }
}
