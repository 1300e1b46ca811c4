//! Softmax and the norms, over contiguous rows that stay in the cache between their passes.

use crate::fold;
use crate::isa::Isa;
use crate::kernel::{Elem, Run};
use crate::output::Output;
use crate::real::{Float, Real};
use crate::safe_kernel::SafeKernel;
use crate::vector::prefetch;
use std::ops::RangeInclusive;

/// A row is normalised as it is if its variance plus `eps` is in the range for its width. Below it,
/// squares that underflow would count. Above it, one has overflowed.
const FLOAT32_VARIANCES: RangeInclusive<f64> = 1e-30..=1e70;
const FLOAT64_VARIANCES: RangeInclusive<f64> = 1e-280..=f64::MAX;

/// Whether softmax gives probabilities or their logarithms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Softmax {
    Plain,
    Log,
}

/// What a row is normalised by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NormKind {
    /// Its mean is subtracted, and the rest is divided by its standard deviation.
    Layer,
    /// It is divided by its root mean square.
    Rms,
}

/// A norm. The weight and the bias have an element for each of a row's.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Norm<'a, T> {
    pub kind: NormKind,
    pub eps: f64,
    pub weight: Option<&'a [T]>,
    pub bias: Option<&'a [T]>,
}

/// Writes the softmax of each row of `len` elements.
pub fn softmax<T: Float>(isa: Isa, kind: Softmax, input: &[T], len: usize, out: Output<T>) {
    isa.run(SoftmaxRows { isa, kind, input, len, out })
}

/// Writes the norm of each row of `len` elements.
pub fn norm<T: Float>(isa: Isa, norm: Norm<T>, input: &[T], len: usize, out: Output<T>) {
    isa.run(NormRows { norm, input, len, out })
}

/// Prefetches the part of `upcoming` that is as far into it as `block` is into `row`.
#[inline(always)]
fn prefetch_alongside<T, const N: usize>(upcoming: *const T, row: &[T], block: &[T; N]) {
    let offset = block.as_ptr().addr() - row.as_ptr().addr();
    let start = upcoming.cast::<u8>().wrapping_add(offset);
    for line in 0..size_of_val(block) / 64 {
        prefetch::<true>(start.wrapping_add(64 * line));
    }
}

/// Partial sums. They are stored and read back at once, which stalls if a store straddles cache lines.
#[repr(align(64))]
struct PartialSums<T>([T; 32]);

/// The sum of `term` over a row: in lanes within a chunk, and in float64 across chunks. Meanwhile it
/// prefetches a row at `upcoming`.
#[inline(always)]
fn sum<T: Float>(row: &[T], upcoming: *const T, term: impl Fn(T) -> T) -> f64 {
    let mut total = 0.0;
    // What rounding the total has lost, which counts in a long row of float64.
    let mut lost = 0.0;
    for chunk in row.chunks(2048) {
        let (blocks, rest) = chunk.as_chunks::<32>();
        let mut lanes = [T::from_f64(0.0); 32];
        for block in blocks {
            prefetch_alongside(upcoming, row, block);
            for i in 0..32 {
                lanes[i] = lanes[i] + term(block[i]);
            }
        }
        // If LLVM saw the merges below, it would narrow the vectors of the loop above to suit them.
        let mut sums = PartialSums(lanes);
        let lanes = &mut std::hint::black_box(&mut sums).0;
        for (lane, &x) in lanes.iter_mut().zip(rest) {
            *lane = *lane + term(x);
        }
        let quarters: [T; 8] =
            std::array::from_fn(|i| (lanes[i] + lanes[i + 8]) + (lanes[i + 16] + lanes[i + 24]));
        let pairs: [T; 4] = std::array::from_fn(|i| quarters[i] + quarters[i + 4]);
        let part = ((pairs[0] + pairs[2]) + (pairs[1] + pairs[3])).to_f64();
        let next = total + part;
        if T::IS_DOUBLE && next.is_finite() {
            lost += (total - next) + part;
        }
        total = next;
    }
    total + lost
}

struct SoftmaxRows<'a, T> {
    isa: Isa,
    kind: Softmax,
    input: &'a [T],
    len: usize,
    out: Output<'a, T>,
}

impl<T: Float> SafeKernel for SoftmaxRows<'_, T> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let SoftmaxRows { isa, kind, input, len, mut out } = self;
        let elem = if T::IS_DOUBLE { Elem::F64 } else { Elem::F32 };
        let find_max = fold::max(elem, isa).expect("floats have a maximum").across;
        for row in input.chunks_exact(len) {
            let mut max = T::from_f64(0.0);
            let run = Run { out: (&raw mut max).cast(), args: [row.as_ptr().cast(); 3], len };
            // SAFETY: the row has `len` floats, `len` is not 0, and `max` takes the one result.
            unsafe { find_max(run) };
            let powers = write_powers::<T, FMA>(row, max, &mut out);
            let total = sum(powers, powers.as_ptr(), |power| power);
            match kind {
                Softmax::Plain => {
                    let scale = T::from_f64(total.recip());
                    for power in powers {
                        *power = *power * scale;
                    }
                }
                Softmax::Log => {
                    let shift = T::from_f64(total.ln());
                    for (result, &x) in powers.iter_mut().zip(row) {
                        *result = x - max - shift;
                    }
                }
            }
        }
    }
}

/// Writes `exp(x - max)` for each element of a row, and returns those. Meanwhile it prefetches the
/// next rows of the input and the output.
#[inline(always)]
fn write_powers<'o, T: Float, const FMA: bool>(
    row: &[T],
    max: T,
    out: &'o mut Output<T>,
) -> &'o mut [T] {
    let start = out.written().len();
    let next_row = row.as_ptr_range().end;
    let next_out = out.spare().as_ptr().wrapping_add(row.len()).cast();
    let (blocks, rest) = row.as_chunks::<64>();
    for block in blocks {
        prefetch_alongside(next_row, row, block);
        prefetch_alongside(next_out, row, block);
        out.write_with(
            block.len(),
            #[inline(always)]
            |i| Real::<T, FMA>(block[i] - max).exp_of_nonpositive().0,
        );
    }
    out.write_with(
        rest.len(),
        #[inline(always)]
        |i| Real::<T, FMA>(rest[i] - max).exp_of_nonpositive().0,
    );
    &mut out.written()[start..]
}

/// The centre of a row, and the mean square of its distances from that.
struct Moments<T> {
    mean: T,
    /// One float cannot hold a mean that is large beside the spread, so this is the rest of it.
    residue: T,
    variance: f64,
}

impl<T: Float> Moments<T> {
    /// Meanwhile it prefetches the next row, and the row of results at `out`.
    #[inline(always)]
    fn of(kind: NormKind, row: &[T], out: *const T) -> Self {
        let count = row.len() as f64;
        let next_row = row.as_ptr_range().end;
        let mean = T::from_f64(match kind {
            NormKind::Layer => sum(row, out, |x| x) / count,
            NormKind::Rms => 0.0,
        });
        let mut variance = sum(row, next_row, |x| (x - mean) * (x - mean)) / count;
        let mut residue = T::from_f64(0.0);
        // Both squares may have underflowed to 0.
        if mean.to_f64() != 0.0 && mean.to_f64().powi(2) >= variance {
            residue = T::from_f64(sum(row, next_row, |x| x - mean) / count);
            let square = |x: T| (x - mean - residue) * (x - mean - residue);
            variance = sum(row, next_row, square) / count;
        }
        Moments { mean, residue, variance }
    }
}

struct NormRows<'a, T> {
    norm: Norm<'a, T>,
    input: &'a [T],
    len: usize,
    out: Output<'a, T>,
}

impl<T: Float> SafeKernel for NormRows<'_, T> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let NormRows { norm, input, len, mut out } = self;
        let usual_variances = if T::IS_DOUBLE { FLOAT64_VARIANCES } else { FLOAT32_VARIANCES };
        for row in input.chunks_exact(len) {
            let Moments { mean, residue, variance } =
                Moments::of(norm.kind, row, out.spare().as_ptr().cast());
            if !usual_variances.contains(&(variance + norm.eps)) {
                norm_scaled(norm, row, &mut out);
                continue;
            }
            let scale = T::from_f64((variance + norm.eps).sqrt().recip());
            let normalised = move |i: usize| (row[i] - mean - residue) * scale;
            let weight = norm.weight.map(|weight| &weight[..row.len()]);
            let bias = norm.bias.map(|bias| &bias[..row.len()]);
            match (weight, bias) {
                (Some(weight), Some(bias)) => {
                    out.write_with(row.len(), |i| normalised(i) * weight[i] + bias[i])
                }
                (Some(weight), None) => out.write_with(row.len(), |i| normalised(i) * weight[i]),
                (None, Some(bias)) => out.write_with(row.len(), |i| normalised(i) + bias[i]),
                (None, None) => out.write_with(row.len(), normalised),
            };
        }
    }
}

/// Writes the norm of a row of any range. It is computed in float64, in units of a power of two that is
/// near the greatest magnitude, or near the root of `eps` if that is greater.
#[cold]
#[inline(never)]
fn norm_scaled<T: Float>(norm: Norm<T>, row: &[T], out: &mut Output<T>) {
    let greatest = row.iter().map(|x| x.to_f64().abs()).fold(norm.eps.abs().sqrt(), f64::max);
    // Infinity's bits are those of the exponent, and the rest are cleared.
    let unit = greatest.clamp(f64::MIN_POSITIVE, f64::MAX).to_bits() & f64::INFINITY.to_bits();
    let unit = f64::from_bits(unit);
    let scaled: Vec<f64> = row.iter().map(|x| x.to_f64() / unit).collect();
    let mut eps = norm.eps / unit / unit;
    if norm.eps > 0.0 {
        // If it underflowed to 0, a constant row would give 0 / 0.
        eps = eps.max(f64::MIN_POSITIVE);
    }
    let Moments { mean, residue, variance } = Moments::of(norm.kind, &scaled, scaled.as_ptr());
    let scale = (variance + eps).sqrt().recip();
    out.write_with(row.len(), |i| {
        let mut result = (scaled[i] - mean - residue) * scale;
        if let Some(weight) = norm.weight {
            result *= weight[i].to_f64();
        }
        if let Some(bias) = norm.bias {
            result += bias[i].to_f64();
        }
        T::from_f64(result)
    });
}
