//! What the machine needs from an instruction set.

/// A vector of float32.
///
/// Every method needs its instruction set. Loads and stores need room for `LANES` elements, and a
/// `STREAM` store needs alignment to their total size. The integer stores truncate and saturate,
/// with 0 for NaN.
pub(super) trait Vector: Copy {
    const LANES: usize;

    unsafe fn splat(value: f32) -> Self;
    unsafe fn load_f32(from: *const u8) -> Self;
    unsafe fn load_f16(from: *const u8) -> Self;
    unsafe fn load_bf16(from: *const u8) -> Self;
    unsafe fn load_u8(from: *const u8) -> Self;
    unsafe fn load_i8(from: *const u8) -> Self;
    unsafe fn load_u16(from: *const u8) -> Self;
    unsafe fn load_i16(from: *const u8) -> Self;

    unsafe fn store_f32<const STREAM: bool>(self, to: *mut u8);
    unsafe fn store_f16<const STREAM: bool>(self, to: *mut u8);
    unsafe fn store_bf16<const STREAM: bool>(self, to: *mut u8);
    unsafe fn store_u8<const STREAM: bool>(self, to: *mut u8);
    unsafe fn store_i8<const STREAM: bool>(self, to: *mut u8);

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
    unsafe fn neg(self) -> Self;
    unsafe fn abs(self) -> Self;
    unsafe fn sqrt(self) -> Self;
    unsafe fn round(self) -> Self;
}

/// Implements [`Vector`] for a tuple struct, from one expression per method over the inner type.
macro_rules! vector {
    ($name:ident: $lanes:literal;
     splat($value:ident) = $splat:expr;
     loads($from:ident) { $($load:ident = $loaded:expr;)+ }
     stores($v:ident, $to:ident, $stream:ident) { $($store:ident = $stored:expr;)+ }
     binary($a:ident, $b:ident) { $($binary:ident = $combined:expr;)+ }
     unary($x:ident) { $($unary:ident = $mapped:expr;)+ }
    ) => {
        // The trait's contract is the safety argument of every body.
        #[allow(unsafe_op_in_unsafe_fn)]
        impl super::vector::Vector for $name {
            const LANES: usize = $lanes;

            #[inline(always)]
            unsafe fn splat($value: f32) -> Self { Self($splat) }
            $(#[inline(always)]
            unsafe fn $load($from: *const u8) -> Self { Self($loaded) })+
            $(#[inline(always)]
            unsafe fn $store<const $stream: bool>(self, $to: *mut u8) { let $v = self.0; $stored })+
            $(#[inline(always)]
            unsafe fn $binary(self, Self($b): Self) -> Self { let $a = self.0; Self($combined) })+
            $(#[inline(always)]
            unsafe fn $unary(self) -> Self { let $x = self.0; Self($mapped) })+
        }
    };
}
pub(super) use vector;
