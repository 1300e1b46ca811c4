//! The half spectrum of 2h real numbers, from the transform Z of the same memory as h complex ones.
//!
//! The even samples have the transform E = (Z(k) + conj Z(h − k)) / 2, and the odd ones have
//! O = (Z(k) − conj Z(h − k)) / 2i. With w = exp(−πik / h), term k is E + wO, and term h − k is the
//! conjugate of E − wO.
//!
//! realfft does this too, but a lane at a time and without AVX, which takes a third of a short transform.

use num_complex::Complex;
use rustfft::FftNum;
use std::f64::consts::PI;

/// The factors for one length.
pub(crate) struct Untangler<T> {
    packed_len: usize,
    /// The parts of w / 2i, for each k from 1 that is less than h − k.
    real_factors: Vec<T>,
    imag_factors: Vec<T>,
    half: T,
}

impl<T: FftNum> Untangler<T> {
    /// `packed_len` is h, which is not 0.
    pub fn new(packed_len: usize) -> Self {
        let halved = |value: f64| T::from_f64(0.5 * value).expect("a float converts to a float");
        let pairs = (packed_len - 1) / 2;
        let mut real_factors = Vec::with_capacity(pairs);
        let mut imag_factors = Vec::with_capacity(pairs);
        for k in 1..=pairs {
            let (sin, cos) = (PI * k as f64 / packed_len as f64).sin_cos();
            real_factors.push(halved(-sin));
            imag_factors.push(halved(-cos));
        }
        Untangler { packed_len, real_factors, imag_factors, half: halved(1.0) }
    }

    /// Writes the h + 1 terms for each lane of `packed` to the front of a lane of `output`, whose lanes
    /// have `output_len` elements.
    pub fn run(&self, packed: &[Complex<T>], output: &mut [Complex<T>], output_len: usize) {
        #[cfg(target_arch = "x86_64")]
        if std::arch::is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has AVX2.
            return unsafe { self.run_with_avx2(packed, output, output_len) };
        }
        self.run_inline(packed, output, output_len)
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn run_with_avx2(&self, packed: &[Complex<T>], output: &mut [Complex<T>], output_len: usize) {
        self.run_inline(packed, output, output_len)
    }

    #[inline(always)]
    fn run_inline(&self, packed: &[Complex<T>], output: &mut [Complex<T>], output_len: usize) {
        let len = self.packed_len;
        let pairs = self.real_factors.len();
        let real_factors = &self.real_factors[..pairs];
        let imag_factors = &self.imag_factors[..pairs];
        for (z, terms) in packed.chunks_exact(len).zip(output.chunks_exact_mut(output_len)) {
            terms[0] = Complex::new(z[0].re + z[0].im, T::zero());
            terms[len] = Complex::new(z[0].re - z[0].im, T::zero());
            if len.is_multiple_of(2) {
                terms[len / 2] = z[len / 2].conj();
            }
            let (low_terms, high_terms) = terms[..len].split_at_mut(len - pairs);
            let low_terms = &mut low_terms[1..][..pairs];
            let high_terms = &mut high_terms[..pairs];
            let low = &z[1..][..pairs];
            let high = &z[len - pairs..][..pairs];
            for index in 0..pairs {
                let mirrored = pairs - 1 - index;
                let even = (low[index] + high[mirrored].conj()).scale(self.half);
                let factor = Complex::new(real_factors[index], imag_factors[index]);
                let odd = (low[index] - high[mirrored].conj()) * factor;
                low_terms[index] = even + odd;
                high_terms[mirrored] = (even - odd).conj();
            }
        }
    }
}
