//! The floats narrower than float32, as bit patterns. Every conversion is branch-free, rounds once
//! to nearest even, and keeps subnormals.

const INFINITY: u32 = 0x7f80_0000;

/// The code of `|x|` in a format with `M` mantissa bits and no largest exponent.
#[inline(always)]
fn encode_magnitude<const M: u32, const BIAS: u32>(x: f32) -> u32 {
    let bits = x.abs().to_bits();
    let dropped = 23 - M;
    let half_to_even = (1 << (dropped - 1)) - 1 + ((bits >> dropped) & 1);
    let normal = (bits + half_to_even).wrapping_sub((127 - BIAS) << 23) >> dropped;
    // Adding a float whose last place is the smallest subnormal makes the adder do the rounding.
    let magic = (127 + 24 - BIAS - M) << 23;
    let subnormal = (x.abs() + f32::from_bits(magic)).to_bits().wrapping_sub(magic);
    if (bits as i32) < ((128 - BIAS) << 23) as i32 { subnormal } else { normal }
}

/// The float32 bits of a finite code with no sign bit, in a format with `M` mantissa bits.
#[inline(always)]
fn decode_magnitude<const M: u32, const BIAS: u32>(code: u32) -> u32 {
    let normal = (code << (23 - M)) + ((127 - BIAS) << 23);
    let subnormal = code as i32 as f32 * f32::from_bits((128 - BIAS - M) << 23);
    if code < 1 << M { subnormal.to_bits() } else { normal }
}

/// Rounds to float16.
#[inline(always)]
pub fn to_f16(x: f32) -> u16 {
    let nan = 0x7e00 | (x.to_bits() >> 13) & 0x3ff;
    let code = if x.is_nan() { nan } else { encode_magnitude::<10, 15>(x).min(0x7c00) };
    (code | (x.to_bits() >> 16) & 0x8000) as u16
}

/// Widens a float16.
#[inline(always)]
pub fn from_f16(bits: u16) -> f32 {
    let code = u32::from(bits & 0x7fff);
    // An infinity, or a NaN with its quiet bit set.
    let special = INFINITY | code << 13 | u32::from(code > 0x7c00) << 22;
    let wide = if code >= 0x7c00 { special } else { decode_magnitude::<10, 15>(code) };
    f32::from_bits(wide | u32::from(bits & 0x8000) << 16)
}

/// Rounds to bfloat16.
#[inline(always)]
pub fn to_bf16(x: f32) -> u16 {
    let bits = x.to_bits();
    let rounded = bits.wrapping_add(0x7fff + ((bits >> 16) & 1));
    let quiet_nan = bits | 0x0040_0000;
    let wide = if x.is_nan() { quiet_nan } else { rounded };
    (wide >> 16) as u16
}

/// Widens a bfloat16.
#[inline(always)]
pub fn from_bf16(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

/// Rounds to float8_e5m2.
#[inline(always)]
pub fn to_e5m2(x: f32) -> u8 {
    let code = if x.is_nan() { 0x7e } else { encode_magnitude::<2, 15>(x).min(0x7c) };
    (code | (x.to_bits() >> 24) & 0x80) as u8
}

/// Widens a float8_e5m2, which is the top half of a float16.
#[inline(always)]
pub fn from_e5m2(bits: u8) -> f32 {
    from_f16(u16::from(bits) << 8)
}

/// Rounds to float8_e4m3fn, which has no infinity: overflow gives ±448 if `SATURATE`, else NaN.
#[inline(always)]
pub fn to_e4m3<const SATURATE: bool>(x: f32) -> u8 {
    let limit = if SATURATE && !x.is_nan() { 0x7e } else { 0x7f };
    (encode_magnitude::<3, 7>(x).min(limit) | (x.to_bits() >> 24) & 0x80) as u8
}

/// Widens a float8_e4m3fn.
#[inline(always)]
pub fn from_e4m3(bits: u8) -> f32 {
    let code = u32::from(bits & 0x7f);
    let wide = if code == 0x7f { INFINITY | code << 20 } else { decode_magnitude::<3, 7>(code) };
    f32::from_bits(wide | u32::from(bits & 0x80) << 24)
}

/// Rounds to float32 toward zero, and sets the last bit if that was inexact. Rounding this to a
/// narrow float gives what rounding `x` directly would: no false tie can arise.
#[inline(always)]
pub fn to_odd(x: f64) -> f32 {
    let near = x as f32;
    let back = f64::from(near);
    let truncated = near.to_bits() - u32::from(back.abs() > x.abs());
    f32::from_bits(truncated | u32::from(back != x))
}

/// [`to_odd`] for an integer that float64 may not hold.
#[inline(always)]
pub fn u64_to_odd(x: u64) -> f32 {
    // Float64 may drop the low 11 bits, so if any is set, the bit above them is set in their place.
    let sticky = (x | ((x & 0x7ff) + 0x7ff)) & !0x7ff;
    let exact_in_f64 = if x >> 53 == 0 { x } else { sticky };
    to_odd(exact_in_f64 as f64)
}
