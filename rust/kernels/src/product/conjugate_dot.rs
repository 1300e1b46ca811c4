//! The dot product of two complex vectors, of which the first is conjugated.

use crate::isa::Isa;
use crate::kernel::Elem;
use crate::output::Output;
use crate::plain::cast;
use crate::real::Float;
use crate::safe_kernel::SafeKernel;

/// This many real parts and imaginary ones, in turn, are summed side by side.
const LANES: usize = 32;

/// Writes the sum of the conjugate of `left` times `right`. They are aligned, complex and of one length.
pub fn conjugate_dot(isa: Isa, elem: Elem, left: &[u8], right: &[u8], out: Output<u8>) {
    match elem {
        Elem::C64 => isa.run(Dot::<f32> { left: cast(left), right: cast(right), out: out.cast() }),
        Elem::C128 => isa.run(Dot::<f64> { left: cast(left), right: cast(right), out: out.cast() }),
        other => panic!("{other:?} is not complex"),
    }
}

struct Dot<'a, T> {
    left: &'a [T],
    right: &'a [T],
    out: Output<'a, T>,
}

impl<T: Float> SafeKernel for Dot<'_, T> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Dot { left, right, mut out } = self;
        let zero = T::from_f64(0.0);
        let (left_blocks, left_rest) = left.as_chunks::<LANES>();
        let (right_blocks, right_rest) = right.as_chunks::<LANES>();
        // The sums of each part of `left` times the same part of `right`, and times the other part.
        let mut same = [zero; LANES];
        let mut crossed = [zero; LANES];
        for (left, right) in left_blocks.iter().zip(right_blocks) {
            for lane in 0..LANES {
                same[lane] = same[lane] + left[lane] * right[lane];
            }
            for lane in 0..LANES {
                crossed[lane] = crossed[lane] + left[lane] * right[lane ^ 1];
            }
        }

        let mut real = zero;
        let mut imag = zero;
        for (same, crossed) in same.as_chunks::<2>().0.iter().zip(crossed.as_chunks::<2>().0) {
            real = real + (same[0] + same[1]);
            imag = imag + (crossed[0] - crossed[1]);
        }
        for (a, b) in left_rest.as_chunks::<2>().0.iter().zip(right_rest.as_chunks::<2>().0) {
            real = real + (a[0] * b[0] + a[1] * b[1]);
            imag = imag + (a[0] * b[1] - a[1] * b[0]);
        }
        out.write_slice(&[real, imag]);
    }
}
