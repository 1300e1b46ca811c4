//! Products with quantised weights, which are decoded in registers as they are read.

use crate::isa::Isa;
use crate::tiles::Tiles;
use crate::vector::{Vector, VectorBody, prefetch};

/// A block that is narrower than a whole row must be a multiple of this many columns.
pub const GROUP: usize = 16;

/// The rows of weights that share each read of the input.
const ROWS: usize = 4;

/// How a weight is coded. The GPU's kernel uses the same numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// int8.
    I8 = 0,
    /// Two to a byte, low half first, each stored with 8 added.
    I4 = 1,
    /// float8_e4m3fn.
    E4M3 = 2,
    /// float8_e5m2.
    E5M2 = 3,
}

/// The shape of a quantised matrix, which is not empty, and of the blocks that share a scale.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Packing {
    pub code: Code,
    pub rows: usize,
    pub cols: usize,
    pub block_rows: usize,
    pub block_cols: usize,
}

impl Packing {
    /// Panics unless the codes and the scales of such a matrix have these lengths.
    pub fn check(&self, code_bytes: usize, scales: usize) {
        let row_bytes = if self.code == Code::I4 { self.cols.div_ceil(2) } else { self.cols };
        let blocks_across = self.cols.div_ceil(self.block_cols);
        let blocks_down = self.rows.div_ceil(self.block_rows);
        assert!(self.rows.checked_mul(row_bytes) == Some(code_bytes), "codes are missing");
        assert!(blocks_down * blocks_across == scales, "scales are missing");
        assert!(self.block_cols <= self.cols, "a block is wider than its matrix");
        assert!(
            blocks_across == 1 || self.block_cols.is_multiple_of(GROUP),
            "a block ends inside a vector"
        );
    }
}

/// A row-major quantised matrix. Each weight is its code times the scale of its block.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Weights<'a> {
    pub packing: Packing,
    pub codes: &'a [u8],
    pub scales: &'a [f32],
}

/// Fills tiles of `inputs @ weights.T`, where `inputs` is a row-major matrix.
pub fn linear(isa: Isa, inputs: &[f32], weights: Weights, out: Tiles<f32>) {
    let packing = weights.packing;
    let tiling = out.tiling();
    packing.check(weights.codes.len(), weights.scales.len());
    assert!(tiling.cols == packing.rows, "each row of weights gives one column of results");
    assert!(tiling.rows.checked_mul(packing.cols) == Some(inputs.len()), "inputs are missing");
    let kernel = match packing.code {
        Code::I8 => isa.vectorise::<Linear, Multiply<{ Code::I8 as u8 }>>(),
        Code::I4 => isa.vectorise::<Linear, Multiply<{ Code::I4 as u8 }>>(),
        Code::E4M3 => isa.vectorise::<Linear, Multiply<{ Code::E4M3 as u8 }>>(),
        Code::E5M2 => isa.vectorise::<Linear, Multiply<{ Code::E5M2 as u8 }>>(),
    };
    // SAFETY: the sizes have just been checked, and `isa` proves that the processor has the vectors.
    unsafe { kernel(Linear { inputs, weights, out }) }
}

/// Operands whose sizes [`linear`] has checked.
struct Linear<'a> {
    inputs: &'a [f32],
    weights: Weights<'a>,
    out: Tiles<'a, f32>,
}

/// Up to [`ROWS`] rows of weights, and where the results of the next input go.
struct Strip {
    codes: [*const u8; ROWS],
    scales: [*const f32; ROWS],
    results: [*mut f32; ROWS],
    /// The floats from one input's results to the next's.
    result_pitch: usize,
    cols: usize,
    block_cols: usize,
    blocks_across: usize,
}

struct Multiply<const CODE: u8>;

impl<const CODE: u8> VectorBody<Linear<'_>> for Multiply<CODE> {
    #[inline(always)]
    unsafe fn run<V: Vector, const HALF: usize>(Linear { inputs, weights, mut out }: Linear) {
        let Packing { cols, block_rows, block_cols, .. } = weights.packing;
        let row_bytes = cols.div_ceil(Self::PER_BYTE);
        let blocks_across = cols.div_ceil(block_cols);
        while let Some(mut tile) = out.next_tile() {
            let weight_rows = tile.cols();
            let corner = tile.as_mut_ptr();
            for first_row in weight_rows.clone().step_by(ROWS) {
                // Past the tile's last row of weights, that one is computed again.
                let rows: [usize; ROWS] =
                    std::array::from_fn(|r| (first_row + r).min(weight_rows.end - 1));
                let codes = weights.codes.as_ptr();
                let scales = weights.scales.as_ptr();
                let mut strip = Strip {
                    codes: rows.map(|row| codes.wrapping_add(row * row_bytes)),
                    scales: rows.map(|row| scales.wrapping_add(row / block_rows * blocks_across)),
                    results: rows.map(|row| corner.wrapping_add(row - weight_rows.start)),
                    result_pitch: tile.pitch(),
                    cols,
                    block_cols,
                    blocks_across,
                };
                let mut next = tile.rows().start;
                let end = tile.rows().end;
                let input = |number: usize| inputs.as_ptr().wrapping_add(number * cols);
                // SAFETY: the strip's rows are the matrix's, its results are in the tile, and each
                // call takes only inputs below `end`.
                unsafe {
                    while HALF >= 16 && end - next >= 4 {
                        Self::multiply::<V, 4>(&mut strip, input(next));
                        next += 4;
                    }
                    while end - next >= 2 {
                        Self::multiply::<V, 2>(&mut strip, input(next));
                        next += 2;
                    }
                    if next < end {
                        Self::multiply::<V, 1>(&mut strip, input(next));
                    }
                }
            }
            // SAFETY: the strips cover the tile's columns, and each has written all of its rows.
            unsafe { tile.assume_written() };
        }
    }
}

impl<const CODE: u8> Multiply<CODE> {
    const PER_BYTE: usize = if CODE == Code::I4 as u8 { 2 } else { 1 };

    /// # Safety
    ///
    /// The processor has `V`, and a vector's codes can be read at `codes`.
    #[inline(always)]
    unsafe fn decode<V: Vector>(codes: *const u8, scale: V) -> V {
        // SAFETY: each load reads one vector's codes, which the caller vouches for.
        unsafe {
            if CODE == Code::I8 as u8 {
                V::load_i8(codes).mul(scale)
            } else if CODE == Code::I4 as u8 {
                V::load_i4(codes, scale)
            } else if CODE == Code::E4M3 as u8 {
                V::load_e4m3(codes).mul(scale)
            } else {
                V::load_e5m2(codes).mul(scale)
            }
        }
    }

    /// Multiplies `INPUTS` inputs by the strip, and moves its results on past theirs.
    ///
    /// # Safety
    ///
    /// The processor has `V`. `inputs` has `INPUTS` rows of the strip's columns, the strip's codes and
    /// scales are whole rows, and its results have room for that many inputs.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn multiply<V: Vector, const INPUTS: usize>(strip: &mut Strip, inputs: *const f32) {
        let Strip { codes, scales, cols, block_cols, .. } = *strip;
        let row_bytes = cols.div_ceil(Self::PER_BYTE);
        // SAFETY: whole vectors are read only below `cols`, and the rest is copied to padded arrays.
        unsafe {
            let mut sums = [[V::splat(0.0); INPUTS]; ROWS];
            let mut scale = [V::splat(0.0); ROWS];
            // Adds one vector of each row of weights times one vector of each input.
            macro_rules! accumulate {
                (|$row:ident| $codes:expr, |$input:ident| $values:expr) => {
                    for $row in 0..ROWS {
                        let weight = Self::decode::<V>($codes, scale[$row]);
                        for $input in 0..INPUTS {
                            let x = V::load_f32($values.cast());
                            let x = if Self::PER_BYTE == 2 { x.in_i4_order() } else { x };
                            sums[$row][$input] = weight.mul_add(x, sums[$row][$input]);
                        }
                    }
                };
            }
            let mut col = 0;
            for block in 0..strip.blocks_across {
                for row in 0..ROWS {
                    scale[row] = V::splat(*scales[row].add(block));
                }
                let block_end = cols.min(col + block_cols);
                while col + V::LANES <= block_end {
                    let byte = col / Self::PER_BYTE;
                    // The next strip's rows follow these in memory, and are prefetched in turn.
                    let ahead = (ROWS + col / 16 % ROWS) * row_bytes + byte;
                    prefetch::<true>(codes[0].wrapping_add(ahead));
                    accumulate!(|row| codes[row].add(byte), |input| inputs.add(input * cols + col));
                    col += V::LANES;
                }
            }
            if col < cols {
                let byte = col / Self::PER_BYTE;
                let mut last_codes = [[0u8; 16]; ROWS];
                for row in 0..ROWS {
                    let padded = last_codes[row].as_mut_ptr();
                    codes[row].add(byte).copy_to_nonoverlapping(padded, row_bytes - byte);
                }
                let mut last_inputs = [[0f32; 16]; INPUTS];
                for input in 0..INPUTS {
                    let padded = last_inputs[input].as_mut_ptr();
                    inputs.add(input * cols + col).copy_to_nonoverlapping(padded, cols - col);
                }
                accumulate!(|row| last_codes[row].as_ptr(), |input| last_inputs[input].as_ptr());
            }
            // The portable vectors are arrays. If LLVM saw them added up, it would vectorise the loop above
            // across the rows instead, with many shuffles.
            let sums = if V::LANES == 4 { std::hint::black_box(sums) } else { sums };
            for row in 0..ROWS {
                let results = strip.results[row];
                for input in 0..INPUTS {
                    results.add(input * strip.result_pitch).write(sums[row][input].sum());
                }
                strip.results[row] = results.wrapping_add(INPUTS * strip.result_pitch);
            }
        }
    }
}
