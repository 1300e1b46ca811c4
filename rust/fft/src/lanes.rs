//! Each kind of transform, as calls to rustfft or realfft with the padding and scaling around them.

use crate::float::Float;
use crate::transform::{Direction, Kind, Precision, Transform};
use crate::untangle::Untangler;
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_complex::Complex;
use realfft::{ComplexToReal, ComplexToRealOdd, RealToComplex, RealToComplexOdd};
use rustfft::{Fft, FftDirection, FftPlanner};
use std::sync::Arc;

/// The parts of the scratch memory start on multiples of this, so that no vector crosses a cache line.
const LINE_BYTES: usize = 64;
/// Short real lanes go to rustfft in batches of about this many bytes.
const BATCH_BYTES: usize = 4096;

/// A planned transform of either precision. See [`Plan`](crate::Plan).
pub(crate) trait LanePlan: Send + Sync {
    fn scratch_bytes(&self) -> usize;

    fn run(&self, input: &[u8], output: &mut [u8], scratch: &mut [u8], scale: f64);
}

pub(crate) fn plan(transform: Transform) -> Box<dyn LanePlan> {
    match transform.precision {
        Precision::Single => plan_for::<f32>(transform),
        Precision::Double => plan_for::<f64>(transform),
    }
}

/// A planner keeps every table that it has made, so each plan has a new one.
fn plan_for<T: Float>(transform: Transform) -> Box<dyn LanePlan> {
    let len = transform.len;
    match transform.kind {
        Kind::ComplexToComplex => {
            let direction = match transform.direction {
                Direction::Forward => FftDirection::Forward,
                Direction::Inverse => FftDirection::Inverse,
            };
            Box::new(FromComplex(FftPlanner::<T>::new().plan_fft(len, direction)))
        }
        Kind::RealToComplex | Kind::RealToHalfSpectrum if len.is_multiple_of(2) => {
            let fft = FftPlanner::<T>::new().plan_fft_forward(len / 2);
            Box::new(FromEvenReal { transform, fft, untangler: Untangler::new(len / 2) })
        }
        Kind::RealToComplex | Kind::RealToHalfSpectrum => {
            let fft = RealToComplexOdd::new(len, &mut FftPlanner::<T>::new());
            Box::new(FromOddReal { transform, fft })
        }
        Kind::HalfSpectrumToReal if len.is_multiple_of(2) => {
            let fft = FftPlanner::<T>::new().plan_fft_inverse(len / 2);
            Box::new(ToEvenReal { transform, fft, untangler: Untangler::new(len / 2) })
        }
        Kind::HalfSpectrumToReal => {
            let fft = ComplexToRealOdd::new(len, &mut FftPlanner::<T>::new());
            Box::new(ToOddReal { transform, fft })
        }
    }
}

/// Each lane of `input`, with the lane of `output` that it goes to.
fn lane_pairs<'a, I: Pod, O: Pod>(
    input: &'a [u8],
    output: &'a mut [u8],
    output_len: usize,
) -> impl Iterator<Item = (&'a [I], &'a mut [O])> {
    let input: &[I] = cast_slice(input);
    let output: &mut [O] = cast_slice_mut(output);
    let input_len = lane_len(input, output, output_len);
    input.chunks_exact(input_len).zip(output.chunks_exact_mut(output_len))
}

/// The length of the lanes of `input`, which are as many as those of `output`.
fn lane_len<I, O>(input: &[I], output: &[O], output_len: usize) -> usize {
    let lanes = output.len() / output_len;
    assert!(
        output.len().is_multiple_of(output_len) && input.len().is_multiple_of(lanes),
        "the input and the output are not the same number of lanes"
    );
    input.len() / lanes
}

fn copy_padded<E: Pod>(source: &[E], target: &mut [E]) {
    let (front, padding) = target.split_at_mut(source.len());
    front.copy_from_slice(source);
    padding.fill(E::zeroed());
}

fn scale_all<T: Float>(values: &mut [u8], scale: f64) {
    if scale != 1.0 {
        let scale = T::rounded(scale);
        for value in cast_slice_mut::<u8, T>(values) {
            *value = *value * scale;
        }
    }
}

fn conjugate<T: Float>(terms: &mut [Complex<T>]) {
    for term in terms {
        *term = term.conj();
    }
}

/// The scratch memory for a copy of `len` elements, which a transform overwrites.
fn copy_bytes<E>(len: usize) -> usize {
    (len * size_of::<E>()).next_multiple_of(LINE_BYTES)
}

/// Cuts the room for that copy from the scratch memory for the transform itself.
fn split_scratch<E: Pod, T: Float>(
    scratch: &mut [u8],
    len: usize,
) -> (&mut [E], &mut [Complex<T>]) {
    let (copy, rest) = scratch.split_at_mut(copy_bytes::<E>(len));
    (&mut cast_slice_mut(copy)[..len], cast_slice_mut(rest))
}

struct FromComplex<T>(Arc<dyn Fft<T>>);

impl<T: Float> LanePlan for FromComplex<T> {
    fn scratch_bytes(&self) -> usize {
        self.0.get_inplace_scratch_len() * size_of::<Complex<T>>()
    }

    fn run(&self, input: &[u8], output: &mut [u8], scratch: &mut [u8], scale: f64) {
        let fft = &self.0;
        let scratch = cast_slice_mut(scratch);
        // A long transform that keeps its input needs more scratch memory, so it runs on a copy.
        if input.len() == output.len() && fft.get_immutable_scratch_len() <= scratch.len() {
            fft.process_immutable_with_scratch(cast_slice(input), cast_slice_mut(output), scratch);
        } else {
            for (source, target) in lane_pairs(input, output, fft.len()) {
                copy_padded::<Complex<T>>(source, target);
            }
            fft.process_with_scratch(cast_slice_mut(output), scratch);
        }
        scale_all::<T>(output, scale);
    }
}

/// Makes the result for real lanes from their forward half spectra, which are at the front of each lane.
fn complete_spectra<T: Float>(transform: Transform, output: &mut [u8], scale: f64) {
    if transform.kind == Kind::RealToComplex || transform.direction == Direction::Inverse {
        for lane in
            cast_slice_mut::<u8, Complex<T>>(output).chunks_exact_mut(transform.output_len())
        {
            let (half, rest) = lane.split_at_mut(transform.len / 2 + 1);
            if transform.direction == Direction::Inverse {
                conjugate(half);
            }
            for (mirrored, term) in rest.iter_mut().rev().zip(&half[1..]) {
                *mirrored = term.conj();
            }
        }
    }
    scale_all::<T>(output, scale);
}

/// Real lanes of an even length, which are transformed as half as many complex numbers.
struct FromEvenReal<T> {
    transform: Transform,
    fft: Arc<dyn Fft<T>>,
    untangler: Untangler<T, false>,
}

impl<T: Float> FromEvenReal<T> {
    fn batch_lanes(&self) -> usize {
        (BATCH_BYTES / size_of::<T>() / self.transform.len).max(1)
    }
}

impl<T: Float> LanePlan for FromEvenReal<T> {
    fn scratch_bytes(&self) -> usize {
        let batch = copy_bytes::<T>(self.batch_lanes() * self.transform.len);
        let scratch_len =
            self.fft.get_inplace_scratch_len().max(self.fft.get_immutable_scratch_len());
        batch + scratch_len * size_of::<Complex<T>>()
    }

    fn run(&self, input: &[u8], output: &mut [u8], scratch: &mut [u8], scale: f64) {
        let len = self.transform.len;
        let output_len = self.transform.output_len();
        let (batch, scratch) = split_scratch::<T, T>(scratch, self.batch_lanes() * len);
        let signals: &[T] = cast_slice(input);
        let spectra: &mut [Complex<T>] = cast_slice_mut(output);
        let input_len = lane_len(signals, spectra, output_len);
        let sources = signals.chunks(self.batch_lanes() * input_len);
        for (source, target) in sources.zip(spectra.chunks_mut(self.batch_lanes() * output_len)) {
            let batch = &mut batch[..target.len() / output_len * len];
            if input_len == len {
                self.fft.process_immutable_with_scratch(
                    cast_slice(source),
                    cast_slice_mut(batch),
                    scratch,
                );
            } else {
                for (lane, padded) in
                    source.chunks_exact(input_len).zip(batch.chunks_exact_mut(len))
                {
                    copy_padded(lane, padded);
                }
                self.fft.process_with_scratch(cast_slice_mut(batch), scratch);
            }
            self.untangler.run(cast_slice(batch), target, output_len);
        }
        complete_spectra::<T>(self.transform, output, scale);
    }
}

struct FromOddReal<T> {
    transform: Transform,
    fft: RealToComplexOdd<T>,
}

impl<T: Float> LanePlan for FromOddReal<T> {
    fn scratch_bytes(&self) -> usize {
        copy_bytes::<T>(self.fft.len()) + self.fft.get_scratch_len() * size_of::<Complex<T>>()
    }

    fn run(&self, input: &[u8], output: &mut [u8], scratch: &mut [u8], scale: f64) {
        let (signal, scratch) = split_scratch::<T, T>(scratch, self.fft.len());
        for (source, target) in lane_pairs(input, output, self.transform.output_len()) {
            copy_padded(source, signal);
            let half = &mut target[..self.fft.complex_len()];
            self.fft
                .process_with_scratch(signal, half, scratch)
                .expect("the lengths are the plan's");
        }
        complete_spectra::<T>(self.transform, output, scale);
    }
}

/// Fills `half` with the half spectrum whose inverse transform is the result for `source`.
fn load_half_spectrum<T: Float>(
    direction: Direction,
    source: &[Complex<T>],
    half: &mut [Complex<T>],
) {
    copy_padded(source, half);
    if direction == Direction::Forward {
        conjugate(half);
    }
}

/// Real lanes of an even length, which are computed as half as many complex numbers.
struct ToEvenReal<T> {
    transform: Transform,
    fft: Arc<dyn Fft<T>>,
    untangler: Untangler<T, true>,
}

impl<T: Float> LanePlan for ToEvenReal<T> {
    fn scratch_bytes(&self) -> usize {
        let copy = copy_bytes::<Complex<T>>(self.transform.input_len());
        copy + self.fft.get_inplace_scratch_len() * size_of::<Complex<T>>()
    }

    fn run(&self, input: &[u8], output: &mut [u8], scratch: &mut [u8], scale: f64) {
        let direction = self.transform.direction;
        let packed_len = self.fft.len();
        let (half, scratch) = split_scratch::<Complex<T>, T>(scratch, self.transform.input_len());
        for (source, packed) in lane_pairs::<Complex<T>, Complex<T>>(input, output, packed_len) {
            if source.len() == half.len() && direction == Direction::Inverse {
                self.untangler.run(source, packed, packed_len);
            } else {
                load_half_spectrum(direction, source, half);
                self.untangler.run(half, packed, packed_len);
            }
        }
        self.fft.process_with_scratch(cast_slice_mut(output), scratch);
        scale_all::<T>(output, scale);
    }
}

struct ToOddReal<T> {
    transform: Transform,
    fft: ComplexToRealOdd<T>,
}

impl<T: Float> LanePlan for ToOddReal<T> {
    fn scratch_bytes(&self) -> usize {
        let copy = copy_bytes::<Complex<T>>(self.fft.complex_len());
        copy + self.fft.get_scratch_len() * size_of::<Complex<T>>()
    }

    fn run(&self, input: &[u8], output: &mut [u8], scratch: &mut [u8], scale: f64) {
        let (half, scratch) = split_scratch::<Complex<T>, T>(scratch, self.fft.complex_len());
        for (source, target) in lane_pairs(input, output, self.fft.len()) {
            load_half_spectrum(self.transform.direction, source, half);
            // The first term is its own mirror image, so its imaginary part is ignored.
            half[0].im = T::zero();
            self.fft.process_with_scratch(half, target, scratch).expect("the spectrum is valid");
        }
        scale_all::<T>(output, scale);
    }
}
