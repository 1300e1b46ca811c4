//! The sine and cosine.
//!
//! A float32 is reduced in float64 by the nearest multiple of π, or odd multiple of π/2, to r within
//! ±π/2. Both functions are then ±sin r = ±(r + r³ p(r²)), with p minimax for relative error. The first
//! part of π has 33 bits, so the reduction is accurate below 2²⁰; the math library takes the rest.

use super::{horner64, mad64};
use crate::isa::Body;
use crate::{Elem, Isa, Kernel, Run};

const LARGE: f32 = 1_048_576.0;

#[inline(always)]
fn reduced<const FMA: bool, const COSINE: bool>(x: f32) -> f32 {
    const ROUNDER: f64 = 6_755_399_441_055_744.0;
    const PI: [f64; 2] = [3.1415926534682512, 1.2154201013012384e-10];
    const P: [f64; 4] =
        [-0.1666665896025504, 0.008333049823456845, -0.00019808323861072045, 2.6028108741179224e-6];
    let (wide, half) = (f64::from(x.abs()), if COSINE { 0.5 } else { 0.0 });
    let shifted = mad64::<FMA>(wide, std::f64::consts::FRAC_1_PI, half) + ROUNDER;
    let n = shifted - ROUNDER - half;
    let r = mad64::<FMA>(n, -PI[1], mad64::<FMA>(n, -PI[0], wide));
    let value = r * mad64::<FMA>(r * r, horner64::<FMA, _>(r * r, P), 1.0);
    let value = f64::from_bits(value.to_bits() ^ shifted.to_bits() << 63) as f32;
    if COSINE { value } else { f32::from_bits(value.to_bits() ^ x.to_bits() & 1 << 31) }
}

struct Wave<const COSINE: bool>;

impl<const COSINE: bool> Body<Run> for Wave<COSINE> {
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
                    write(i, reduced::<FMA, COSINE>(read(i)));
                }
                return;
            }
            for i in 0..run.len {
                let (x, exact) = (read(i), if COSINE { f64::cos } else { f64::sin });
                write(
                    i,
                    if x.abs() >= LARGE {
                        exact(x.into()) as f32
                    } else {
                        reduced::<FMA, COSINE>(x)
                    },
                );
            }
        }
    }
}

/// The sine.
pub fn sin(elem: Elem, isa: Isa) -> Option<Kernel> {
    let single = (elem == Elem::F32).then(|| isa.compile::<Run, Wave<false>>());
    single.or(by_type!(elem, T: f64 => kernel!(Isa::BASELINE, |a: T| -> T { a.sin() })))
}

/// The cosine.
pub fn cos(elem: Elem, isa: Isa) -> Option<Kernel> {
    let single = (elem == Elem::F32).then(|| isa.compile::<Run, Wave<true>>());
    single.or(by_type!(elem, T: f64 => kernel!(Isa::BASELINE, |a: T| -> T { a.cos() })))
}
