//! Softmax and the norms, over contiguous float32 rows that stay in the cache between their passes.

use crate::isa::Body;
use crate::math::exp::exp32;
use crate::vector::prefetch;
use crate::{Elem, Isa, Run, fold};

/// What to do to each row.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum RowOp<'a> {
    Softmax,
    LogSoftmax,
    /// Layer norm if `centred`, and otherwise RMS norm.
    Norm {
        centred: bool,
        eps: f32,
        weight: Option<&'a [f32]>,
        bias: Option<&'a [f32]>,
    },
}

/// Applies `op` to each row of `len` elements. The weight and bias have that length.
pub fn run(isa: Isa, op: RowOp, out: &mut [f32], input: &[f32], len: usize) {
    // SAFETY: the body is safe code, and `isa` proves that the processor can run it.
    unsafe { isa.compile::<Job, Rows>()(Job { isa, op, out, input, len }) }
}

struct Job<'a> {
    isa: Isa,
    op: RowOp<'a>,
    out: &'a mut [f32],
    input: &'a [f32],
    len: usize,
}

/// The sum of `term` over a row: in lanes within a chunk, and in float64 across chunks. Meanwhile it
/// fetches as much from `next` on.
#[inline(always)]
fn sum(row: &[f32], next: *const f32, term: impl Fn(f32) -> f32) -> f64 {
    let mut total = 0.0;
    for chunk in row.chunks(2048) {
        let (mut lanes, (blocks, rest)) = ([0.0; 32], chunk.as_chunks::<32>());
        for block in blocks {
            fetch(next, row, block);
            for i in 0..32 {
                lanes[i] += term(block[i]);
            }
        }
        // As in `fold`, this keeps the loop above in whole vectors.
        let mut lanes = std::hint::black_box(lanes);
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

#[inline(always)]
fn map(out: &mut [f32], row: &[f32], f: impl Fn(f32) -> f32) {
    for (y, &x) in out.iter_mut().zip(row) {
        *y = f(x);
    }
}

/// Asks for the part from `next` on that is as far in as `block` is in `row`.
#[inline(always)]
fn fetch<const N: usize>(next: *const f32, row: &[f32], block: &[f32; N]) {
    let start = next.cast::<u8>().wrapping_add(block.as_ptr().addr() - row.as_ptr().addr());
    (0..N / 16).for_each(|line| prefetch::<true>(start.wrapping_add(64 * line)));
}

struct Rows;

impl Body<Job<'_>> for Rows {
    #[inline(always)]
    unsafe fn run<const FMA: bool>(Job { isa, op, out, input, len }: Job) {
        let greatest = fold::max(Elem::F32, isa).expect("float32 has a maximum").across;
        for (out, row) in out.chunks_exact_mut(len).zip(input.chunks_exact(len)) {
            let (next, next_out) = (row.as_ptr_range().end, out.as_ptr_range().end);
            let RowOp::Norm { centred, eps, weight, bias } = op else {
                let mut max = 0f32;
                // SAFETY: the row is not empty, and `max` takes the one result.
                unsafe {
                    greatest(Run {
                        out: (&raw mut max).cast(),
                        args: [row.as_ptr().cast(); 3],
                        len,
                    })
                };
                let (blocks, rest) = row.as_chunks::<64>();
                for (out, block) in out.as_chunks_mut::<64>().0.iter_mut().zip(blocks) {
                    fetch(next, row, block);
                    fetch(next_out, row, block);
                    for i in 0..64 {
                        out[i] = exp32::<FMA>(block[i] - max);
                    }
                }
                for (y, &x) in out[len - rest.len()..].iter_mut().zip(rest) {
                    *y = exp32::<FMA>(x - max);
                }
                let total = sum(out, out.as_ptr(), |y| y);
                if matches!(op, RowOp::Softmax) {
                    let scale = total.recip() as f32;
                    out.iter_mut().for_each(|y| *y *= scale);
                } else {
                    let shift = total.ln() as f32;
                    map(out, row, |x| x - max - shift);
                }
                continue;
            };
            let mean =
                if centred { (sum(row, out.as_ptr(), |x| x) / len as f64) as f32 } else { 0.0 };

            let (mut rest, mut variance) =
                (0.0, sum(row, next, |x| (x - mean) * (x - mean)) / len as f64);
            // A float32 cannot hold a mean that is large beside the spread, so that is kept in two parts.
            if f64::from(mean).powi(2) > variance {
                rest = (sum(row, next, |x| x - mean) / len as f64) as f32;
                variance = sum(row, next, |x| (x - mean - rest) * (x - mean - rest)) / len as f64;
            }
            let deviation = |x: f32| x - mean - rest;
            let scale = (variance + f64::from(eps)).sqrt().recip() as f32;
            match (weight, bias) {
                (Some(weight), Some(bias)) => {
                    for (((y, &x), &w), &b) in out.iter_mut().zip(row).zip(weight).zip(bias) {
                        *y = deviation(x) * scale * w + b;
                    }
                }
                _ => {
                    map(out, row, |x| deviation(x) * scale);
                    out.iter_mut().zip(weight.unwrap_or(&[])).for_each(|(y, w)| *y *= w);
                    out.iter_mut().zip(bias.unwrap_or(&[])).for_each(|(y, b)| *y += b);
                }
            }
        }
    }
}
