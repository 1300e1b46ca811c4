//! Softmax and the norms, over contiguous float32 rows that stay in the cache between their passes.

use crate::fold;
use crate::isa::Isa;
use crate::kernel::{Elem, Run};
use crate::math::exp::exp32;
use crate::output::Output;
use crate::safe_kernel::SafeKernel;
use crate::vector::prefetch;
use std::ops::RangeInclusive;

/// A row is normalised in float32 if its variance plus `eps` is in this range. Below it, squares that
/// underflow would count. Above it, one has overflowed.
const FLOAT32_VARIANCES: RangeInclusive<f64> = 1e-30..=1e70;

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
pub struct Norm<'a> {
    pub kind: NormKind,
    pub eps: f64,
    pub weight: Option<&'a [f32]>,
    pub bias: Option<&'a [f32]>,
}

/// Writes the softmax of each row of `len` elements.
pub fn softmax(isa: Isa, kind: Softmax, input: &[f32], len: usize, out: Output<f32>) {
    isa.run(SoftmaxRows { isa, kind, input, len, out })
}

/// Writes the norm of each row of `len` elements.
pub fn norm(isa: Isa, norm: Norm, input: &[f32], len: usize, out: Output<f32>) {
    isa.run(NormRows { norm, input, len, out })
}

/// Prefetches the part of `upcoming` that is as far into it as `block` is into `row`.
#[inline(always)]
fn prefetch_alongside<const N: usize>(upcoming: *const f32, row: &[f32], block: &[f32; N]) {
    let offset = block.as_ptr().addr() - row.as_ptr().addr();
    let start = upcoming.cast::<u8>().wrapping_add(offset);
    for line in 0..N / 16 {
        prefetch::<true>(start.wrapping_add(64 * line));
    }
}

/// Partial sums. They are stored and read back at once, which stalls if a store straddles cache lines.
#[repr(align(64))]
struct PartialSums([f32; 32]);

/// The sum of `term` over a row: in lanes within a chunk, and in float64 across chunks. Meanwhile it
/// prefetches a row at `upcoming`.
#[inline(always)]
fn sum(row: &[f32], upcoming: *const f32, term: impl Fn(f32) -> f32) -> f64 {
    let mut total = 0.0;
    for chunk in row.chunks(2048) {
        let (blocks, rest) = chunk.as_chunks::<32>();
        let mut lanes = [0.0; 32];
        for block in blocks {
            prefetch_alongside(upcoming, row, block);
            for i in 0..32 {
                lanes[i] += term(block[i]);
            }
        }
        // If LLVM saw the merges below, it would narrow the vectors of the loop above to suit them.
        let mut sums = PartialSums(lanes);
        let lanes = &mut std::hint::black_box(&mut sums).0;
        for (lane, &x) in lanes.iter_mut().zip(rest) {
            *lane += term(x);
        }
        let quarters: [f32; 8] =
            std::array::from_fn(|i| (lanes[i] + lanes[i + 8]) + (lanes[i + 16] + lanes[i + 24]));
        let pairs: [f32; 4] = std::array::from_fn(|i| quarters[i] + quarters[i + 4]);
        total += f64::from((pairs[0] + pairs[2]) + (pairs[1] + pairs[3]));
    }
    total
}

struct SoftmaxRows<'a> {
    isa: Isa,
    kind: Softmax,
    input: &'a [f32],
    len: usize,
    out: Output<'a, f32>,
}

impl SafeKernel for SoftmaxRows<'_> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let SoftmaxRows { isa, kind, input, len, mut out } = self;
        let find_max = fold::max(Elem::F32, isa).expect("float32 has a maximum").across;
        for row in input.chunks_exact(len) {
            let mut max = 0f32;
            let run = Run { out: (&raw mut max).cast(), args: [row.as_ptr().cast(); 3], len };
            // SAFETY: the row has `len` floats, `len` is not 0, and `max` takes the one result.
            unsafe { find_max(run) };
            let powers = write_powers::<FMA>(row, max, &mut out);
            let total = sum(powers, powers.as_ptr(), |power| power);
            match kind {
                Softmax::Plain => {
                    let scale = total.recip() as f32;
                    for power in powers {
                        *power *= scale;
                    }
                }
                Softmax::Log => {
                    let shift = total.ln() as f32;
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
fn write_powers<'o, const FMA: bool>(
    row: &[f32],
    max: f32,
    out: &'o mut Output<f32>,
) -> &'o mut [f32] {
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
            |i| exp32::<FMA>(block[i] - max),
        );
    }
    out.write_with(
        rest.len(),
        #[inline(always)]
        |i| exp32::<FMA>(rest[i] - max),
    );
    &mut out.written()[start..]
}

struct NormRows<'a> {
    norm: Norm<'a>,
    input: &'a [f32],
    len: usize,
    out: Output<'a, f32>,
}

impl SafeKernel for NormRows<'_> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let NormRows { norm, input, len, mut out } = self;
        let count = len as f64;
        for row in input.chunks_exact(len) {
            let next_row = row.as_ptr_range().end;
            let mean = match norm.kind {
                NormKind::Layer => (sum(row, out.spare().as_ptr().cast(), |x| x) / count) as f32,
                NormKind::Rms => 0.0,
            };
            let mut variance = sum(row, next_row, |x| (x - mean) * (x - mean)) / count;
            // A float32 cannot hold a mean that is large beside the spread, so it is kept in two parts.
            let mut residue = 0.0;
            if f64::from(mean).powi(2) > variance {
                residue = (sum(row, next_row, |x| x - mean) / count) as f32;
                let square = |x: f32| (x - mean - residue) * (x - mean - residue);
                variance = sum(row, next_row, square) / count;
            }
            if !FLOAT32_VARIANCES.contains(&(variance + norm.eps)) {
                norm_in_float64(norm, row, &mut out);
                continue;
            }
            let scale = (variance + norm.eps).sqrt().recip() as f32;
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

/// Writes the norm of one row. Float64 has the range for any sum of squares of float32.
#[cold]
#[inline(never)]
fn norm_in_float64(norm: Norm, row: &[f32], out: &mut Output<f32>) {
    let count = row.len() as f64;
    let mean = match norm.kind {
        NormKind::Layer => row.iter().map(|&x| f64::from(x)).sum::<f64>() / count,
        NormKind::Rms => 0.0,
    };
    let variance = row.iter().map(|&x| (f64::from(x) - mean).powi(2)).sum::<f64>() / count;
    let scale = (variance + norm.eps).sqrt().recip();
    out.write_with(row.len(), |i| {
        let mut result = (f64::from(row[i]) - mean) * scale;
        if let Some(weight) = norm.weight {
            result *= f64::from(weight[i]);
        }
        if let Some(bias) = norm.bias {
            result += f64::from(bias[i]);
        }
        result as f32
    });
}
