//! Sixteen float32 lanes on every instruction set, for safe code.
//!
//! A product is fused with a sum only where it is exact, so a kernel gives the same bits on every set.

use crate::isa::Isa;
use crate::vector::{Vector, VectorBody};
use std::marker::PhantomData;
use std::ops::{Add, Div, Mul, Neg, Sub};

/// The lanes of a [`Wide`].
pub(crate) const LANES: usize = 16;

/// The last place of this is 1, so adding it rounds to an integer. The baseline has no instruction for that.
const ROUNDER: f32 = (3 << 22) as f32;

/// The arguments of a kernel that computes with [`Wide`]s.
///
/// `run` must be `#[inline(always)]`, as must the functions and closures that it calls.
pub(crate) trait WideKernel {
    fn run<V: Vector>(self, simd: Simd<V>);
}

struct Widely;

impl<K: WideKernel> VectorBody<(Isa, K)> for Widely {
    #[inline(always)]
    unsafe fn run<V: Vector, const HALF: usize>((isa, kernel): (Isa, K)) {
        kernel.run(Simd::<V> { isa, vector: PhantomData })
    }
}

impl Isa {
    /// Runs the form of a kernel that is compiled for this instruction set.
    pub(crate) fn run_wide<K: WideKernel>(self, kernel: K) {
        // SAFETY: the kernel is safe code, and holding an `Isa` proves that the processor has it.
        unsafe { self.vectorise::<(Isa, K), Widely>()((self, kernel)) }
    }
}

/// Proof that the processor has `V`. Only this makes a [`Wide`], which is then proof too.
#[derive(Clone, Copy)]
pub(crate) struct Simd<V> {
    pub isa: Isa,
    vector: PhantomData<V>,
}

impl<V: Vector> Simd<V> {
    #[inline(always)]
    pub fn splat(self, value: f32) -> Wide<V> {
        // SAFETY: `self` proves that the processor has `V`.
        Wide([unsafe { V::splat(value) }; 4])
    }

    #[inline(always)]
    pub fn load(self, values: &[f32; LANES]) -> Wide<V> {
        let mut wide = self.splat(0.0);
        for part in 0..Wide::<V>::PARTS {
            // SAFETY: `self` proves that the processor has `V`, and the slice has a vector's lanes.
            wide.0[part] = unsafe { V::load_f32(values[part * V::LANES..].as_ptr().cast()) };
        }
        wide
    }

    /// The value of a little-endian float16.
    #[inline(always)]
    pub fn widen_f16(self, bytes: [u8; 2]) -> f32 {
        let halves = [u16::from_le_bytes(bytes); LANES];
        let mut values = [0.0; LANES];
        // SAFETY: `self` proves that the processor has `V`, and no vector is longer than the arrays.
        unsafe {
            V::load_f16(halves.as_ptr().cast()).store_f32::<false>(values.as_mut_ptr().cast())
        };
        values[0]
    }

    /// `table[index]` for each of `indices`, which are below 16.
    #[inline(always)]
    pub fn look_up(self, table: [i8; 16], indices: [i8; 16]) -> [i8; 16] {
        // SAFETY: `self` proves that the processor has `V`.
        unsafe { V::look_up(table, indices) }
    }
}

/// Sixteen floats, in as many of the four vectors as they need.
#[derive(Clone, Copy)]
pub(crate) struct Wide<V>([V; 4]);

/// Defines a method that applies one of [`Vector`]'s to each part.
macro_rules! by_parts {
    ($(#[$doc:meta])* $visibility:vis fn $name:ident($($operand:ident),*)) => {
        $(#[$doc])*
        #[inline(always)]
        $visibility fn $name(mut self, $($operand: Self),*) -> Self {
            for part in 0..Self::PARTS {
                // SAFETY: a `Wide` exists only where the processor has `V`.
                self.0[part] = unsafe { self.0[part].$name($($operand.0[part]),*) };
            }
            self
        }
    };
}

macro_rules! operators {
    ($($Trait:ident::$name:ident),+) => {$(
        impl<V: Vector> $Trait for Wide<V> {
            type Output = Self;
            by_parts!(fn $name(other));
        }

        impl<V: Vector> $Trait<f32> for Wide<V> {
            type Output = Self;

            #[inline(always)]
            fn $name(self, other: f32) -> Self {
                self.$name(self.splat(other))
            }
        }
    )+};
}
operators!(Add::add, Sub::sub, Mul::mul, Div::div);

impl<V: Vector> Neg for Wide<V> {
    type Output = Self;
    by_parts!(fn neg());
}

impl<V: Vector> Wide<V> {
    const PARTS: usize = LANES / V::LANES;

    by_parts!(pub fn abs());
    by_parts!(pub fn at_least(other));
    by_parts!(pub fn at_most(other));
    by_parts!(
        /// `self * factor + term`. The product must be exact, since only some sets round it.
        pub fn mul_add(factor, term)
    );
    by_parts!(
        /// `if self < other { then } else { otherwise }` in each lane.
        pub fn if_less(other, then, otherwise)
    );

    /// Another with `value` in every lane.
    #[inline(always)]
    pub fn splat(self, value: f32) -> Self {
        // SAFETY: a `Wide` exists only where the processor has `V`.
        Wide([unsafe { V::splat(value) }; 4])
    }

    #[inline(always)]
    pub fn clamp(self, low: f32, high: f32) -> Self {
        self.at_least(self.splat(low)).at_most(self.splat(high))
    }

    /// The nearest integer from `low` to `high`, with ties to even.
    #[inline(always)]
    pub fn round_within(self, low: f32, high: f32) -> Self {
        (self.clamp(low, high) + ROUNDER) - ROUNDER
    }

    /// `(self * factor).round_within(low, high)` in one step fewer, for products that are exact.
    #[inline(always)]
    pub fn round_product_within(self, factor: Self, low: f32, high: f32) -> Self {
        self.mul_add(factor, self.splat(ROUNDER)).clamp(ROUNDER + low, ROUNDER + high) - ROUNDER
    }

    /// The nearest multiples of 2 to the power of `-places`, for magnitudes up to 1.
    #[inline(always)]
    pub fn round_to_places(self, places: u32) -> Self {
        let rounder = ROUNDER / (1 << places) as f32;
        (self + rounder) - rounder
    }

    /// The nearest values that float16 has.
    #[inline(always)]
    pub fn round_to_f16(mut self) -> Self {
        let mut halves = [0u16; LANES];
        let room = halves.as_mut_ptr().cast();
        for part in 0..Self::PARTS {
            // SAFETY: `self` proves that the processor has `V`, and no vector is longer than `halves`.
            unsafe {
                self.0[part].store_f16::<false>(room);
                self.0[part] = V::load_f16(room);
            }
        }
        self
    }

    /// The nearest values that bfloat16 has.
    #[inline(always)]
    pub fn round_to_bf16(mut self) -> Self {
        let mut halves = [0u16; LANES];
        let room = halves.as_mut_ptr().cast();
        for part in 0..Self::PARTS {
            // SAFETY: `self` proves that the processor has `V`, and no vector is longer than `halves`.
            unsafe {
                self.0[part].store_bf16::<false>(room);
                self.0[part] = V::load_bf16(room);
            }
        }
        self
    }

    #[inline(always)]
    pub fn to_array(self) -> [f32; LANES] {
        let mut values = [0.0; LANES];
        for part in 0..Self::PARTS {
            let room = values[part * V::LANES..].as_mut_ptr().cast();
            // SAFETY: `self` proves that the processor has `V`, and there is room for a vector.
            unsafe { self.0[part].store_f32::<false>(room) };
        }
        values
    }

    /// The lanes as little-endian float16.
    #[inline(always)]
    pub fn to_f16(self) -> [[u8; 2]; LANES] {
        let mut halves = [0u16; LANES];
        for part in 0..Self::PARTS {
            let room = halves[part * V::LANES..].as_mut_ptr().cast();
            // SAFETY: `self` proves that the processor has `V`, and there is room for a vector.
            unsafe { self.0[part].store_f16::<false>(room) };
        }
        halves.map(u16::to_le_bytes)
    }

    /// The lanes, truncated and saturated.
    #[inline(always)]
    pub fn to_i8(self) -> [i8; LANES] {
        let mut values = [0; LANES];
        for part in 0..Self::PARTS {
            let room = values[part * V::LANES..].as_mut_ptr().cast();
            // SAFETY: `self` proves that the processor has `V`, and there is room for a vector.
            unsafe { self.0[part].store_i8::<false>(room) };
        }
        values
    }
}
