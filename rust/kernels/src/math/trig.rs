//! The sine and cosine.
//!
//! A float32 is sin_or_cos in float64 by the nearest multiple of π, or odd multiple of π/2, to r within
//! ±π/2. Both functions are then ±sin r = ±(r + r³ p(r²)), with p minimax for relative error. The first
//! part of π has 33 bits, so the reduction is accurate below 2²⁰; the math library takes the rest.

use super::polynomial::{horner64, mad64};
use crate::isa::Body;
use crate::{Elem, Isa, Kernel, Run};

/// 2²⁰, from which the math library is used.
const LARGE: f32 = 1_048_576.0;

/// The sine or cosine of a value below [`LARGE`].
#[inline(always)]
fn sin_or_cos<const FMA: bool, const COSINE: bool>(x: f32) -> f32 {
    const ROUNDER: f64 = 6_755_399_441_055_744.0;
    const PI: [f64; 2] = [3.1415926534682512, 1.2154201013012384e-10];
    const P: [f64; 4] =
        [-0.1666665896025504, 0.008333049823456845, -0.00019808323861072045, 2.6028108741179224e-6];
    let wide = f64::from(x.abs());
    let half = if COSINE { 0.5 } else { 0.0 };
    let shifted = mad64::<FMA>(wide, std::f64::consts::FRAC_1_PI, half) + ROUNDER;
    let n = shifted - ROUNDER - half;
    let r = mad64::<FMA>(n, -PI[1], mad64::<FMA>(n, -PI[0], wide));
    let value = r * mad64::<FMA>(r * r, horner64::<FMA, _>(r * r, P), 1.0);
    // An odd multiple of π flips the sign, and the last bit of `shifted` is that parity.
    let value = f64::from_bits(value.to_bits() ^ (shifted.to_bits() << 63)) as f32;
    let sign = x.to_bits() & (1 << 31);
    if COSINE { value } else { f32::from_bits(value.to_bits() ^ sign) }
}

struct SinOrCos<const COSINE: bool>;

impl<const COSINE: bool> Body<Run> for SinOrCos<COSINE> {
    #[inline(always)]
    unsafe fn run<const FMA: bool>(run: Run) {
        // SAFETY: `Kernel`'s contract covers each element of the input and the output.
        unsafe {
            let read = |i: usize| run.args[0].cast::<f32>().add(i).read_unaligned();
            let write = |i: usize, value: f32| run.out.cast::<f32>().add(i).write_unaligned(value);
            let mut any_large = false;
            for i in 0..run.len {
                any_large |= read(i).abs() >= LARGE;
            }
            if !any_large {
                for i in 0..run.len {
                    write(i, sin_or_cos::<FMA, COSINE>(read(i)));
                }
                return;
            }
            let library = if COSINE { f64::cos } else { f64::sin };
            for i in 0..run.len {
                let x = read(i);
                let is_large = x.abs() >= LARGE;
                let value =
                    if is_large { library(x.into()) as f32 } else { sin_or_cos::<FMA, COSINE>(x) };
                write(i, value);
            }
        }
    }
}

/// The sine.
pub fn sin(elem: Elem, isa: Isa) -> Option<Kernel> {
    match elem {
        Elem::F32 => Some(isa.compile::<Run, SinOrCos<false>>()),
        Elem::F64 => Some(kernel!(Isa::BASELINE, |a: f64| -> f64 { a.sin() })),
        _ => None,
    }
}

/// The cosine.
pub fn cos(elem: Elem, isa: Isa) -> Option<Kernel> {
    match elem {
        Elem::F32 => Some(isa.compile::<Run, SinOrCos<true>>()),
        Elem::F64 => Some(kernel!(Isa::BASELINE, |a: f64| -> f64 { a.cos() })),
        _ => None,
    }
}
