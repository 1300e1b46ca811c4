//! Running sums and products.

use crate::isa::Body;
use crate::{Elem, Isa, Lanes};

macro_rules! scan {
    ($isa:expr, $T:ty, $Total:ty, $identity:expr, $merge:expr, $narrow:expr) => {{
        struct Scan;
        impl Body<Lanes> for Scan {
            #[inline(always)]
            unsafe fn run<const FMA: bool>(Lanes { out, input, len, count, pitch }: Lanes) {
                // SAFETY: each position is in a lane, and both blocks are aligned.
                let step = |total: &mut $Total, at: usize| unsafe {
                    *total = $merge(*total, <$Total>::from(*input.cast::<$T>().add(at)));
                    *out.cast::<$T>().add(at) = $narrow(*total);
                };
                if count == 1 {
                    let mut total = $identity;
                    return (0..len).for_each(|row| step(&mut total, row * pitch));
                }
                let mut totals = vec![$identity; count];
                for row in 0..len {
                    for (lane, total) in totals.iter_mut().enumerate() {
                        step(total, row * pitch + lane);
                    }
                }
            }
        }
        $isa.compile::<Lanes, Scan>()
    }};
}

/// The running sum, or `product`, along each lane of 64-bit integers, floats or complex128. Float32
/// is accumulated in float64. The output has the input's layout, and both must be aligned.
#[allow(clippy::unnecessary_cast)]
pub fn scan(elem: Elem, product: bool, isa: Isa) -> Option<unsafe fn(Lanes)> {
    type Z = [f64; 2];
    Some(match (elem, product) {
        (Elem::I64 | Elem::U64, false) => scan!(isa, u64, u64, 0, u64::wrapping_add, |total| total),
        (Elem::I64 | Elem::U64, true) => scan!(isa, u64, u64, 1, u64::wrapping_mul, |total| total),
        (Elem::C128, false) => {
            scan!(isa, Z, Z, [-0.0; 2], |a: Z, b: Z| [a[0] + b[0], a[1] + b[1]], |total| total)
        }
        (Elem::C128, true) => scan!(isa, Z, Z, [1.0, 0.0], complex_product!(Z), |total| total),
        (_, false) => {
            by_type!(elem, T: float => scan!(isa, T, f64, -0.0, |a, b| a + b, |total| total as T))?
        }
        (_, true) => {
            by_type!(elem, T: float => scan!(isa, T, f64, 1.0, |a, b| a * b, |total| total as T))?
        }
    })
}
