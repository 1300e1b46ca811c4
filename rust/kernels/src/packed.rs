//! Products with quantised weights, which are decoded in registers as they are read.

use crate::Isa;
use crate::vector::{Vector, VectorBody, prefetch};

/// A group of columns that is not a whole row must be a multiple of this.
pub const GROUP: usize = 16;

/// The rows of weights that share each read of the input.
const ROWS: usize = 4;

/// How a weight is coded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Code {
    I8,
    /// Two to a byte, low half first, each stored with 8 added.
    I4,
    E4M3,
    E5M2,
}

/// `out[i, row] = Σ x[i, col] · (codes[row, col] · scales[row / block[0], col / block[1]])`, for each
/// `i` below `m` and each `row` from `first` up to `end`. Every matrix is row-major and dense.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Linear {
    pub out: *mut f32,
    pub x: *const f32,
    pub codes: *const u8,
    pub scales: *const f32,
    pub block: [usize; 2],
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub first: usize,
    pub end: usize,
}

/// The kernel for a code. Its floats must be aligned.
pub fn linear(code: Code, isa: Isa) -> unsafe fn(Linear) {
    match code {
        Code::I8 => isa.vectorise::<Linear, Multiply<{ Code::I8 as u8 }>>(),
        Code::I4 => isa.vectorise::<Linear, Multiply<{ Code::I4 as u8 }>>(),
        Code::E4M3 => isa.vectorise::<Linear, Multiply<{ Code::E4M3 as u8 }>>(),
        Code::E5M2 => isa.vectorise::<Linear, Multiply<{ Code::E5M2 as u8 }>>(),
    }
}

struct Multiply<const CODE: u8>;

impl<const CODE: u8> VectorBody<Linear> for Multiply<CODE> {
    #[inline(always)]
    unsafe fn run<V: Vector, const HALF: usize>(job: Linear) {
        for row in (job.first..job.end).step_by(ROWS) {
            let mut i = 0;
            // SAFETY: the caller's promise, and each tile's inputs are below `m`.
            unsafe {
                while HALF >= 16 && job.m - i >= 4 {
                    i += Self::tile::<V, 4>(&job, i, row);
                }
                while job.m - i >= 2 {
                    i += Self::tile::<V, 2>(&job, i, row);
                }
                if i < job.m {
                    Self::tile::<V, 1>(&job, i, row);
                }
            }
        }
    }
}

impl<const CODE: u8> Multiply<CODE> {
    const PER_BYTE: usize = if CODE == Code::I4 as u8 { 2 } else { 1 };

    #[inline(always)]
    unsafe fn decode<V: Vector>(from: *const u8, scale: V) -> V {
        // SAFETY: the caller has a vector's codes there.
        unsafe {
            match () {
                _ if CODE == Code::I8 as u8 => V::load_i8(from).mul(scale),
                _ if CODE == Code::I4 as u8 => V::load_i4(from, scale),
                _ if CODE == Code::E4M3 as u8 => V::load_e4m3(from).mul(scale),
                _ => V::load_e5m2(from).mul(scale),
            }
        }
    }

    /// Multiplies `M` inputs from `i` on by the rows from `row` on, and returns `M`.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn tile<V: Vector, const M: usize>(job: &Linear, i: usize, row: usize) -> usize {
        let &Linear { k, block: [height, width], .. } = job;
        let (pitch, groups) = (k.div_ceil(Self::PER_BYTE), k.div_ceil(width));
        // SAFETY: each read is below `k` in a row below `end`, or goes through a spare vector.
        unsafe {
            // Past the last row, that one is computed again.
            let rows: [usize; ROWS] = std::array::from_fn(|r| (row + r).min(job.end - 1));
            let codes = rows.map(|row| job.codes.add(row * pitch));
            let scales = rows.map(|row| job.scales.add(row / height * groups));
            let (x, mut sums) = (job.x.add(i * k), [[V::splat(0.0); M]; ROWS]);
            let (mut scale, mut col) = ([V::splat(0.0); ROWS], 0);
            macro_rules! step {
                (|$r:ident| $codes:expr, |$j:ident| $x:expr) => {
                    for $r in 0..ROWS {
                        let weight = Self::decode::<V>($codes, scale[$r]);
                        for $j in 0..M {
                            let x = V::load_f32($x.cast());
                            let x = if Self::PER_BYTE == 2 { x.in_i4_order() } else { x };
                            sums[$r][$j] = weight.mul_add(x, sums[$r][$j]);
                        }
                    }
                };
            }
            for group in 0..groups {
                for r in 0..ROWS {
                    scale[r] = V::splat(*scales[r].add(group));
                }
                let end = k.min(col + width);
                while col + V::LANES <= end {
                    // The next tile's rows follow these in memory, and are asked for in turn.
                    let next = (ROWS + col / 16 % ROWS) * pitch + col / Self::PER_BYTE;
                    prefetch::<true>(codes[0].wrapping_add(next));
                    step!(|r| codes[r].add(col / Self::PER_BYTE), |j| x.add(j * k + col));
                    col += V::LANES;
                }
            }
            if col < k {
                let (mut last_codes, mut last_x) = ([[0u8; 16]; ROWS], [[0f32; 16]; M]);
                let start = col / Self::PER_BYTE;
                for r in 0..ROWS {
                    codes[r]
                        .add(start)
                        .copy_to_nonoverlapping(last_codes[r].as_mut_ptr(), pitch - start);
                }
                for j in 0..M {
                    x.add(j * k + col).copy_to_nonoverlapping(last_x[j].as_mut_ptr(), k - col);
                }
                step!(|r| last_codes[r].as_ptr(), |j| last_x[j].as_ptr());
            }
            for r in 0..ROWS {
                for j in 0..M {
                    *job.out.add((i + j) * job.n + rows[r]) = sums[r][j].sum();
                }
            }
        }
        M
    }
}
