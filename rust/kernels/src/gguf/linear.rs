//! Products with weights in blocks. A few rows at a time are unpacked to bytes, which stay in the cache
//! while every input is multiplied by them.

use super::block::RUN;
use super::format::{BlockFormat, Scratch};
use crate::isa::Isa;
use crate::tiles::Tiles;
use crate::vector::{Vector, VectorBody, prefetch};

/// The rows of weights that share each read of the input.
const ROWS: usize = 4;

/// A row-major matrix of whole blocks, which may be at any address. It is not empty.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Weights<'a> {
    pub format: BlockFormat,
    pub cols: usize,
    pub bytes: &'a [u8],
}

/// Fills tiles of `inputs @ weights.T`, where `inputs` is a row-major matrix.
pub fn linear(isa: Isa, inputs: &[f32], weights: Weights, mut out: Tiles<f32>) {
    let Weights { format, cols, bytes } = weights;
    assert!(cols > 0 && cols.is_multiple_of(format.block.values), "a row is not whole blocks");
    let row_bytes = cols / format.block.values * format.block.bytes;
    let mut scratch = Scratch::new(ROWS * cols);
    let mut results = Vec::new();
    while let Some(mut tile) = out.next_tile() {
        let inputs = &inputs[tile.rows().start * cols..tile.rows().end * cols];
        let input_count = tile.rows().len();
        let tile_bytes = &bytes[tile.cols().start * row_bytes..tile.cols().end * row_bytes];
        results.resize(tile.width().div_ceil(ROWS) * input_count, [0.0; ROWS]);
        // A short last strip leaves older rows in the scratch space, whose results are not used.
        let strips = tile_bytes.chunks(ROWS * row_bytes);
        for (strip_bytes, strip_results) in strips.zip(results.chunks_exact_mut(input_count)) {
            scratch.fill(isa, format, strip_bytes);
            let strip = Strip {
                weights: &scratch,
                cols,
                inputs,
                results: strip_results,
                upcoming: strip_bytes.as_ptr_range().end,
                upcoming_step: (ROWS * RUN * format.block.bytes).div_ceil(format.block.values),
            };
            let multiply = if format.has_offsets {
                isa.vectorise::<Strip, Multiply<true>>()
            } else {
                isa.vectorise::<Strip, Multiply<false>>()
            };
            // SAFETY: the strip's sizes are as its fields say, and `isa` proves that the processor has
            // the vectors.
            unsafe { multiply(strip) };
        }
        for input in 0..input_count {
            tile.write_row(|col| results[col / ROWS * input_count + input][col % ROWS]);
        }
    }
}

/// [`ROWS`] rows of unpacked weights, and the inputs to multiply by them.
struct Strip<'a> {
    /// Exactly `ROWS * cols` values.
    weights: &'a Scratch,
    /// A multiple of [`RUN`].
    cols: usize,
    /// A row of `cols` values for each of `results`.
    inputs: &'a [f32],
    results: &'a mut [[f32; ROWS]],
    /// The next strip's blocks, and the bytes of them to prefetch with each run. They are never read.
    upcoming: *const u8,
    upcoming_step: usize,
}

struct Multiply<const HAS_OFFSETS: bool>;

impl<const HAS_OFFSETS: bool> VectorBody<Strip<'_>> for Multiply<HAS_OFFSETS> {
    #[inline(always)]
    unsafe fn run<V: Vector, const HALF: usize>(mut strip: Strip) {
        let count = strip.results.len();
        let mut next = 0;
        // SAFETY: the processor has `V`, the strip is as its fields say, and each call takes only
        // inputs below `count`.
        unsafe {
            while HALF >= 16 && count - next >= 4 {
                Self::multiply::<V, 4>(&mut strip, next);
                next += 4;
            }
            while count - next >= 2 {
                Self::multiply::<V, 2>(&mut strip, next);
                next += 2;
            }
            if next < count {
                Self::multiply::<V, 1>(&mut strip, next);
            }
        }
    }
}

impl<const HAS_OFFSETS: bool> Multiply<HAS_OFFSETS> {
    /// Writes the results of `INPUTS` inputs, from number `first` on.
    ///
    /// # Safety
    ///
    /// The processor has `V`, the strip's sizes are as its fields say, and it has those inputs.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn multiply<V: Vector, const INPUTS: usize>(strip: &mut Strip, first: usize) {
        let cols = strip.cols;
        let runs = cols / RUN;
        debug_assert!(strip.weights.levels.len() == ROWS * cols);
        let inputs = strip.inputs[first * cols..][..INPUTS * cols].as_ptr();
        let levels = strip.weights.levels.as_ptr();
        let scales = strip.weights.scales.as_ptr();
        let offsets = strip.weights.offsets.as_ptr();
        // SAFETY: a run is a whole number of vectors, and every index is inside the strip's rows.
        unsafe {
            let mut sums = [[V::splat(0.0); INPUTS]; ROWS];
            for run in 0..runs {
                prefetch::<true>(strip.upcoming.wrapping_add(run * strip.upcoming_step));
                for part in 0..RUN / V::LANES {
                    let col = run * RUN + part * V::LANES;
                    for row in 0..ROWS {
                        let level = V::load_i8(levels.add(row * cols + col).cast());
                        let scale = V::splat(*scales.add(row * runs + run));
                        let weight = if HAS_OFFSETS {
                            level.mul_add(scale, V::splat(*offsets.add(row * runs + run)))
                        } else {
                            level.mul(scale)
                        };
                        for input in 0..INPUTS {
                            let x = V::load_f32(inputs.add(input * cols + col).cast());
                            sums[row][input] = weight.mul_add(x, sums[row][input]);
                        }
                    }
                }
            }
            // This keeps LLVM from vectorising the portable vectors across the rows, with many shuffles.
            let sums = if V::LANES == 4 { std::hint::black_box(sums) } else { sums };
            for input in 0..INPUTS {
                for row in 0..ROWS {
                    strip.results[first + input][row] = sums[row][input].sum();
                }
            }
        }
    }
}
