//! What the vectors of each instruction set provide.

use super::lanes::Lanes;

/// A vector of float32.
///
/// Every method needs its instruction set. Loads and stores need room for `LANES` elements, and a
/// `STREAM` store needs alignment to their total size. The integer stores truncate and saturate,
/// with 0 for NaN.
pub(crate) trait Vector: Lanes {
    const LANES: usize;

    unsafe fn splat(value: f32) -> Self;
    unsafe fn load_f32(from: *const u8) -> Self;
    unsafe fn load_f16(from: *const u8) -> Self;
    unsafe fn load_bf16(from: *const u8) -> Self;
    unsafe fn load_u8(from: *const u8) -> Self;
    unsafe fn load_i8(from: *const u8) -> Self;
    unsafe fn load_u16(from: *const u8) -> Self;
    unsafe fn load_i16(from: *const u8) -> Self;
    unsafe fn load_e4m3(from: *const u8) -> Self;
    unsafe fn load_e5m2(from: *const u8) -> Self;
    /// `scale` times codes that are two to a byte, low half first, each with 8 added. The lanes are in
    /// the order that [`in_i4_order`](Self::in_i4_order) gives.
    unsafe fn load_i4(from: *const u8, scale: Self) -> Self;
    unsafe fn in_i4_order(self) -> Self;

    unsafe fn store_f32<const STREAM: bool>(self, to: *mut u8);
    unsafe fn store_f16<const STREAM: bool>(self, to: *mut u8);
    unsafe fn store_bf16<const STREAM: bool>(self, to: *mut u8);
    unsafe fn store_u8<const STREAM: bool>(self, to: *mut u8);
    unsafe fn store_i8<const STREAM: bool>(self, to: *mut u8);
    /// It saturates. The vector forms add 2²⁰ times the value's power of two, or that of the least normal
    /// code, so that the adder rounds it and leaves the number of steps in the low bits.
    unsafe fn store_e4m3<const STREAM: bool>(self, to: *mut u8);

    unsafe fn add(self, other: Self) -> Self;
    unsafe fn sub(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    unsafe fn div(self, other: Self) -> Self;
    /// `if other < self { other } else { self }`.
    unsafe fn at_most(self, other: Self) -> Self;
    /// `if other > self { other } else { self }`.
    unsafe fn at_least(self, other: Self) -> Self;
    /// NaN where `other` is NaN, else `self`.
    unsafe fn or_nan(self, other: Self) -> Self;
    /// `self * factor + term`, fused on every set but the baseline.
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self;
    /// `if self < other { then } else { otherwise }`.
    unsafe fn if_less(self, other: Self, then: Self, otherwise: Self) -> Self;
    /// `table[index]` for each of `indices`, which are below 16.
    unsafe fn look_up(table: [i8; 16], indices: [i8; 16]) -> [i8; 16];
    unsafe fn neg(self) -> Self;
    unsafe fn abs(self) -> Self;
    unsafe fn sqrt(self) -> Self;
    unsafe fn round(self) -> Self;

    /// The first `count` lanes from memory, and zeros after them. It needs room for those alone.
    #[inline(always)]
    unsafe fn load_words(from: *const u8, count: usize) -> Self {
        let mut padded = [0u8; 64];
        // SAFETY: `count` lanes are readable, and no vector is longer than `padded`.
        unsafe {
            from.copy_to_nonoverlapping(padded.as_mut_ptr(), 4 * count);
            Self::load_f32(padded.as_ptr())
        }
    }

    /// Stores the first `count` lanes. It needs room for those alone.
    #[inline(always)]
    unsafe fn store_words(self, to: *mut u8, count: usize) {
        let mut padded = [0u8; 64];
        // SAFETY: no vector is longer than `padded`, and `count` lanes are writable.
        unsafe {
            self.store_f32::<false>(padded.as_mut_ptr());
            to.copy_from_nonoverlapping(padded.as_ptr(), 4 * count);
        }
    }
}

/// A [`Vector`] whose instruction set shuffles bytes and fuses `mul_add`, as all but the baseline do.
/// Its methods have the same needs, and `shuffle_windows` needs its windows to be readable.
pub(crate) trait Shuffle: Vector {
    /// Fills each four lanes from the 16 bytes that start at the next of `windows` past `from`. Each
    /// byte of `picks` is an index into those 16, or 0x80 for a zero. The lanes hold bits, not numbers.
    unsafe fn shuffle_windows(from: *const u8, windows: &[isize], picks: Self) -> Self;
    unsafe fn or_bits(self, other: Self) -> Self;
    /// The value of the integer, below 2³¹, whose bits each lane holds.
    unsafe fn widen_integer_bits(self) -> Self;
    /// The value of the float16 whose bits each lane holds, with zeros above them.
    unsafe fn widen_f16_bits(self) -> Self;
    /// A cheaper `store_bf16`, which rounds a tie away from zero and may lose a NaN.
    unsafe fn store_bf16_ties_away<const STREAM: bool>(self, to: *mut u8);
}

/// Implements [`Vector`] for a tuple struct, from one expression per method over the inner type.
macro_rules! vector {
    ($name:ident: $lanes:literal;
     splat($value:ident) = $splat:expr;
     mul_add($p:ident, $q:ident, $r:ident) = $fused:expr;
     if_less($left:ident, $right:ident, $then:ident, $otherwise:ident) = $chosen:expr;
     look_up($table:ident, $indices:ident) = $found:expr;
     load_i4($codes:ident, $scale:ident) = $decoded:expr;
     loads($from:ident) { $($load:ident = $loaded:expr;)+ }
     stores($v:ident, $to:ident, $stream:ident) { $($store:ident = $stored:expr;)+ }
     binary($a:ident, $b:ident) { $($binary:ident = $combined:expr;)+ }
     unary($x:ident) { $($unary:ident = $mapped:expr;)+ }
     $(overrides { $($method:item)+ })?
    ) => {
        // The trait's contract is the safety argument of every body.
        #[allow(unsafe_op_in_unsafe_fn)]
        impl super::interface::Vector for $name {
            const LANES: usize = $lanes;

            #[inline(always)]
            unsafe fn splat($value: f32) -> Self { Self($splat) }
            #[inline(always)]
            unsafe fn mul_add(self, Self($q): Self, Self($r): Self) -> Self { let $p = self.0; Self($fused) }
            #[inline(always)]
            unsafe fn if_less(self, Self($right): Self, Self($then): Self, Self($otherwise): Self) -> Self {
                let $left = self.0;
                Self($chosen)
            }
            #[inline(always)]
            unsafe fn look_up($table: [i8; 16], $indices: [i8; 16]) -> [i8; 16] { $found }
            #[inline(always)]
            unsafe fn load_i4($codes: *const u8, Self($scale): Self) -> Self { Self($decoded) }
            $(#[inline(always)]
            unsafe fn $load($from: *const u8) -> Self { Self($loaded) })+
            $(#[inline(always)]
            unsafe fn $store<const $stream: bool>(self, $to: *mut u8) { let $v = self.0; $stored })+
            $(#[inline(always)]
            unsafe fn $binary(self, Self($b): Self) -> Self { let $a = self.0; Self($combined) })+
            $(#[inline(always)]
            unsafe fn $unary(self) -> Self { let $x = self.0; Self($mapped) })+
            $($(#[inline(always)] $method)+)?
        }
    };
}
pub(super) use vector;
