//! Between the half spectrum X of 2h real numbers, and the transform Z of the same memory as h complex ones.
//!
//! The even samples have the transform E = (Z(k) + conj Z(h − k)) / 2, and the odd ones have
//! O = (Z(k) − conj Z(h − k)) / 2i. With w = exp(−πik / h), X(k) is E + wO, and X(h − k) is the conjugate
//! of E − wO. The same steps lead back from X to Z, with the conjugate of the factor w / 2i.
//!
//! realfft does this too, but without AVX, which takes a third of a short transform.

use crate::float::Float;
use num_complex::Complex;
use std::f64::consts::PI;

/// The factors for one length. It goes from Z to X, or if `INVERSE` from X to 2Z, since an unscaled
/// inverse transform of 2h points is twice as large as one of h.
pub(crate) struct Untangler<T, const INVERSE: bool> {
    packed_len: usize,
    /// The factor of each sum.
    gain: T,
    /// The parts of the factor of the difference, for each k from 1 that is less than h − k.
    real_factors: Vec<T>,
    imag_factors: Vec<T>,
}

impl<T: Float, const INVERSE: bool> Untangler<T, INVERSE> {
    /// `packed_len` is h, which is not 0.
    pub fn new(packed_len: usize) -> Self {
        let (gain, imag_gain) = if INVERSE { (1.0, -1.0) } else { (0.5, 0.5) };
        let pairs = (packed_len - 1) / 2;
        let mut real_factors = Vec::with_capacity(pairs);
        let mut imag_factors = Vec::with_capacity(pairs);
        for k in 1..=pairs {
            let (sin, cos) = (PI * k as f64 / packed_len as f64).sin_cos();
            real_factors.push(T::rounded(-sin * gain));
            imag_factors.push(T::rounded(-cos * imag_gain));
        }
        Untangler { packed_len, gain: T::rounded(gain), real_factors, imag_factors }
    }

    /// Converts each lane of `input` to the front of a lane of `output`, whose lanes have `output_len`
    /// elements. A lane of Z has h terms, and one of X has h + 1.
    pub fn run(&self, input: &[Complex<T>], output: &mut [Complex<T>], output_len: usize) {
        #[cfg(target_arch = "x86_64")]
        if std::arch::is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has AVX2.
            return unsafe { self.run_with_avx2(input, output, output_len) };
        }
        self.run_inline(input, output, output_len, |from, low, high| {
            self.convert_pairs(from, low, high)
        })
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn run_with_avx2(&self, input: &[Complex<T>], output: &mut [Complex<T>], output_len: usize) {
        self.run_inline(input, output, output_len, |from, low, high| {
            self.convert_pairs(from, low, high)
        })
    }

    /// The compiler vectorises `convert_pairs` only if it knows that the halves of the output are apart,
    /// which it learns from their being two arguments of a closure.
    #[inline(always)]
    fn run_inline(
        &self,
        input: &[Complex<T>],
        output: &mut [Complex<T>],
        output_len: usize,
        convert_pairs: impl Fn(&[Complex<T>], &mut [Complex<T>], &mut [Complex<T>]),
    ) {
        let len = self.packed_len;
        let input_len = len + usize::from(INVERSE);
        for (from, to) in input.chunks_exact(input_len).zip(output.chunks_exact_mut(output_len)) {
            self.convert_unpaired(from, to);
            let (low, high) = to[..len].split_at_mut(len - self.real_factors.len());
            convert_pairs(from, low, high);
        }
    }

    /// The terms at the ends and in the middle. Those at the ends of X are real, so their imaginary parts
    /// are not read.
    #[inline(always)]
    fn convert_unpaired(&self, from: &[Complex<T>], to: &mut [Complex<T>]) {
        let len = self.packed_len;
        if INVERSE {
            to[0] = Complex::new(from[0].re + from[len].re, from[0].re - from[len].re);
        } else {
            to[0] = Complex::new(from[0].re + from[0].im, T::zero());
            to[len] = Complex::new(from[0].re - from[0].im, T::zero());
        }
        if len.is_multiple_of(2) {
            let middle = from[len / 2].conj();
            to[len / 2] = if INVERSE { middle + middle } else { middle };
        }
    }

    /// Each term k from 1, with term h − k.
    #[inline(always)]
    fn convert_pairs(
        &self,
        from: &[Complex<T>],
        low_terms: &mut [Complex<T>],
        high_terms: &mut [Complex<T>],
    ) {
        let pairs = self.real_factors.len();
        let real_factors = &self.real_factors[..pairs];
        let imag_factors = &self.imag_factors[..pairs];
        let low_terms = &mut low_terms[1..][..pairs];
        let high_terms = &mut high_terms[..pairs];
        let low = &from[1..][..pairs];
        let high = &from[self.packed_len - pairs..][..pairs];
        for index in 0..pairs {
            let mirrored = pairs - 1 - index;
            let even = (low[index] + high[mirrored].conj()).scale(self.gain);
            let factor = Complex::new(real_factors[index], imag_factors[index]);
            let odd = (low[index] - high[mirrored].conj()) * factor;
            low_terms[index] = even + odd;
            high_terms[mirrored] = (even - odd).conj();
        }
    }
}
