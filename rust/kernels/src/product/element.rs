//! The types in which products are summed, and their arithmetic in vector registers.
//!
//! A [`Vector`] here is only a register's bits, which each type cuts into lanes of its own width. Every
//! function needs the vector's instruction set.

use crate::plain::Plain;
use crate::vector::Vector;
#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::mem::transmute_copy;

/// No vector has more lanes than this.
pub(crate) const MAX_LANES: usize = 16;

/// A type of 4 or 8 bytes in which products are summed. Integers wrap.
pub(crate) trait Element: Plain + Default {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;

    /// `a + b` in each lane.
    unsafe fn add<V: Vector>(a: V, b: V) -> V;
    /// `a * b + sums` in each lane.
    unsafe fn mul_add<V: Vector>(a: V, b: V, sums: V) -> V;
}

/// What a kernel does with the lanes of its vectors.
pub(crate) trait Arithmetic {
    type Value: Element;

    /// Whether it can run on `V`. Other forms of the kernel are not compiled.
    #[inline(always)]
    fn runs_on<V: Vector>() -> bool {
        true
    }

    /// Adds the products of `a` and `b` to `sums`. The processor must have `V`.
    unsafe fn accumulate<V: Vector>(a: V, b: V, sums: V) -> V;

    /// The results that some accumulated sums stand for. The processor must have `V`.
    #[inline(always)]
    unsafe fn finish<V: Vector>(sums: V) -> V {
        sums
    }
}

impl<T: Element> Arithmetic for T {
    type Value = T;

    #[inline(always)]
    unsafe fn accumulate<V: Vector>(a: V, b: V, sums: V) -> V {
        // SAFETY: the processor has `V`.
        unsafe { T::mul_add(a, b, sums) }
    }
}

/// Calls an intrinsic on the bits of some vectors, which have the size of its arguments.
macro_rules! on_bits {
    ($intrinsic:ident($($vector:ident),+)) => {
        transmute_copy(&$intrinsic($(transmute_copy(&$vector)),+))
    };
}

impl Element for f32 {
    #[inline(always)]
    fn plus(self, other: f32) -> f32 {
        self + other
    }

    #[inline(always)]
    fn times(self, other: f32) -> f32 {
        self * other
    }

    #[inline(always)]
    unsafe fn add<V: Vector>(a: V, b: V) -> V {
        // SAFETY: the processor has `V`.
        unsafe { a.add(b) }
    }

    #[inline(always)]
    unsafe fn mul_add<V: Vector>(a: V, b: V, sums: V) -> V {
        // SAFETY: the processor has `V`.
        unsafe { a.mul_add(b, sums) }
    }
}

impl Element for f64 {
    #[inline(always)]
    fn plus(self, other: f64) -> f64 {
        self + other
    }

    #[inline(always)]
    fn times(self, other: f64) -> f64 {
        self * other
    }

    #[inline(always)]
    unsafe fn add<V: Vector>(a: V, b: V) -> V {
        // SAFETY: the processor has `V`, whose size tells its instruction set.
        unsafe {
            match size_of::<V>() {
                #[cfg(target_arch = "x86_64")]
                64 => on_bits!(_mm512_add_pd(a, b)),
                #[cfg(target_arch = "x86_64")]
                32 => on_bits!(_mm256_add_pd(a, b)),
                _ => by_lanes(a, b, f64::plus),
            }
        }
    }

    #[inline(always)]
    unsafe fn mul_add<V: Vector>(a: V, b: V, sums: V) -> V {
        // SAFETY: the processor has `V`, whose size tells its instruction set.
        unsafe {
            match size_of::<V>() {
                #[cfg(target_arch = "x86_64")]
                64 => on_bits!(_mm512_fmadd_pd(a, b, sums)),
                #[cfg(target_arch = "x86_64")]
                32 => on_bits!(_mm256_fmadd_pd(a, b, sums)),
                #[cfg(target_arch = "aarch64")]
                16 => on_bits!(vfmaq_f64(sums, a, b)),
                _ => Self::add(by_lanes(a, b, f64::times), sums),
            }
        }
    }
}

macro_rules! integers {
    ($($T:ty: $add_512:ident, $mul_512:ident, $add_256:ident, $mul_256:ident;)+) => {$(
        impl Element for $T {
            #[inline(always)]
            fn plus(self, other: $T) -> $T {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn times(self, other: $T) -> $T {
                self.wrapping_mul(other)
            }

            #[inline(always)]
            unsafe fn add<V: Vector>(a: V, b: V) -> V {
                // SAFETY: the processor has `V`, whose size tells its instruction set.
                unsafe {
                    match size_of::<V>() {
                        #[cfg(target_arch = "x86_64")]
                        64 => on_bits!($add_512(a, b)),
                        #[cfg(target_arch = "x86_64")]
                        32 => on_bits!($add_256(a, b)),
                        _ => by_lanes(a, b, <$T>::plus),
                    }
                }
            }

            #[inline(always)]
            unsafe fn mul_add<V: Vector>(a: V, b: V, sums: V) -> V {
                // SAFETY: the processor has `V`, whose size tells its instruction set.
                unsafe {
                    let products = match size_of::<V>() {
                        #[cfg(target_arch = "x86_64")]
                        64 => on_bits!($mul_512(a, b)),
                        #[cfg(target_arch = "x86_64")]
                        32 => on_bits!($mul_256(a, b)),
                        _ => by_lanes(a, b, <$T>::times),
                    };
                    Self::add(products, sums)
                }
            }
        }
    )+};
}

integers! {
    u32: _mm512_add_epi32, _mm512_mullo_epi32, _mm256_add_epi32, _mm256_mullo_epi32;
    u64: _mm512_add_epi64, _mm512_mullo_epi64, _mm256_add_epi64, multiply_by_halves;
}

/// Wrapped products of 64 bits, for which AVX2 has no instruction.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
#[inline]
fn multiply_by_halves(a: __m256i, b: __m256i) -> __m256i {
    let high_by_low = _mm256_mul_epu32(_mm256_srli_epi64::<32>(a), b);
    let low_by_high = _mm256_mul_epu32(a, _mm256_srli_epi64::<32>(b));
    let high = _mm256_slli_epi64::<32>(_mm256_add_epi64(high_by_low, low_by_high));
    _mm256_add_epi64(_mm256_mul_epu32(a, b), high)
}

/// The lanes of `T` in one vector.
#[inline(always)]
pub(super) const fn lanes<T, V>() -> usize {
    size_of::<V>() / size_of::<T>()
}

#[inline(always)]
unsafe fn to_array<T: Element, V: Vector>(vector: V) -> [T; MAX_LANES] {
    let mut values = [T::default(); MAX_LANES];
    // SAFETY: the processor has `V`, and no vector is longer than the array.
    unsafe { store(vector, values.as_mut_ptr()) };
    values
}

#[inline(always)]
unsafe fn by_lanes<T: Element, V: Vector>(a: V, b: V, combine: impl Fn(T, T) -> T) -> V {
    // SAFETY: the processor has `V`, and no vector is longer than the arrays.
    unsafe {
        let mut values = to_array::<T, V>(a);
        let others = to_array::<T, V>(b);
        for lane in 0..lanes::<T, V>() {
            values[lane] = combine(values[lane], others[lane]);
        }
        load(values.as_ptr())
    }
}

/// The sum of the lanes, taken pairwise.
#[inline(always)]
pub(super) unsafe fn total<T: Element, V: Vector>(vector: V) -> T {
    // SAFETY: the processor has `V`.
    let mut values = unsafe { to_array::<T, V>(vector) };
    for half in [8, 4, 2, 1] {
        if half < lanes::<T, V>() {
            for lane in 0..half {
                values[lane] = values[lane].plus(values[lane + half]);
            }
        }
    }
    values[0]
}

/// `value` in every lane.
#[inline(always)]
pub(super) unsafe fn broadcast<T: Element, V: Vector>(value: T) -> V {
    // SAFETY: the processor has `V`, whose size tells its instruction set. Each conversion is between
    // plain types of one size, and no vector is longer than the array.
    unsafe {
        match (size_of::<T>(), size_of::<V>()) {
            (4, _) => V::splat(transmute_copy(&value)),
            #[cfg(target_arch = "x86_64")]
            (_, 64) => on_bits!(_mm512_set1_pd(value)),
            #[cfg(target_arch = "x86_64")]
            (_, 32) => on_bits!(_mm256_set1_pd(value)),
            _ => load([value; MAX_LANES].as_ptr()),
        }
    }
}

/// A whole vector, which must be readable at `from`.
#[inline(always)]
pub(super) unsafe fn load<T, V: Vector>(from: *const T) -> V {
    // SAFETY: the processor has `V`, and a vector's bytes are readable.
    unsafe { V::load_f32(from.cast()) }
}

/// Stores a whole vector, for which there must be room at `to`.
#[inline(always)]
pub(super) unsafe fn store<T, V: Vector>(vector: V, to: *mut T) {
    // SAFETY: the processor has `V`, and there is room for a vector's bytes.
    unsafe { vector.store_f32::<false>(to.cast()) }
}

/// AVX2's mask for the first of eight words.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
#[inline]
fn first_words(count: usize) -> __m256i {
    _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
}

/// The `count` values at `from`, which are fewer than a vector holds, and then zeros.
#[inline(always)]
pub(super) unsafe fn load_first<T: Element, V: Vector>(from: *const T, count: usize) -> V {
    debug_assert!(count < lanes::<T, V>());
    let words = count * size_of::<T>() / 4;
    let from = from.cast::<i32>();
    // SAFETY: the processor has `V`, whose size tells its instruction set. Only `words` words are read.
    unsafe {
        match size_of::<V>() {
            #[cfg(target_arch = "x86_64")]
            64 => transmute_copy(&_mm512_maskz_loadu_epi32((1 << words) - 1, from)),
            #[cfg(target_arch = "x86_64")]
            32 => transmute_copy(&_mm256_maskload_epi32(from, first_words(words))),
            _ => {
                let word = |index| if index < words { *from.add(index) } else { 0 };
                load([word(0), word(1), word(2), 0].as_ptr())
            }
        }
    }
}

/// Stores the first `count` lanes, which are not all of them.
#[inline(always)]
pub(super) unsafe fn store_first<T: Element, V: Vector>(vector: V, to: *mut T, count: usize) {
    debug_assert!(count < lanes::<T, V>());
    let words = count * size_of::<T>() / 4;
    let to = to.cast::<i32>();
    // SAFETY: the processor has `V`, whose size tells its instruction set. Only `words` words are written.
    unsafe {
        match size_of::<V>() {
            #[cfg(target_arch = "x86_64")]
            64 => _mm512_mask_storeu_epi32(to, (1 << words) - 1, transmute_copy(&vector)),
            #[cfg(target_arch = "x86_64")]
            32 => _mm256_maskstore_epi32(to, first_words(words), transmute_copy(&vector)),
            _ => {
                let values: [i32; 3] = transmute_copy(&vector);
                for (index, value) in values.into_iter().enumerate() {
                    if index < words {
                        to.add(index).write(value);
                    }
                }
            }
        }
    }
}
