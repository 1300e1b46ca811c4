//! The ways in which a matrix's values are stored, and how each is decoded in registers.

use super::element::{Element, MAX_LANES, lanes, load, load_first};
use crate::gguf::RUN;
use crate::vector::Vector;
use std::marker::PhantomData;
use std::ops::Range;

/// Which values share a scale.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scales {
    None,
    /// Those of each block, as the matrix's [`Blocks`] say.
    ByBlock,
    /// Each [`RUN`] of a row. A size that is known at compile time makes a tighter loop.
    ByRun,
}

/// One way of storing values.
pub(crate) trait Codec {
    type Value: Element;
    /// The size of one code.
    const BITS: usize;
    const SCALES: Scales = Scales::None;
    const HAS_OFFSETS: bool = false;
    /// Whether the decoded lanes are in the order of [`Vector::in_i4_order`].
    const IS_SHUFFLED: bool = false;

    /// The values of one vector's codes, which must be readable. The processor must have `V`.
    unsafe fn decode<V: Vector>(codes: *const u8, scale: V, offset: V) -> V;

    /// As [`decode`](Self::decode), for fewer codes. The other lanes have the value of the code 0.
    #[inline(always)]
    unsafe fn decode_first<V: Vector>(codes: *const u8, count: usize, scale: V, offset: V) -> V {
        let mut padded = [0u8; 2 * MAX_LANES];
        debug_assert!(Self::BITS <= 16 && count < MAX_LANES);
        // SAFETY: `count` codes are readable, and the array has room for a vector's.
        unsafe {
            codes.copy_to_nonoverlapping(padded.as_mut_ptr(), (count * Self::BITS).div_ceil(8));
            Self::decode(padded.as_ptr(), scale, offset)
        }
    }
}

/// Values that are stored as they are.
pub(crate) struct Uncoded<T>(PhantomData<T>);

impl<T: Element> Codec for Uncoded<T> {
    type Value = T;
    const BITS: usize = 8 * size_of::<T>();

    #[inline(always)]
    unsafe fn decode<V: Vector>(codes: *const u8, _: V, _: V) -> V {
        // SAFETY: the processor has `V`, and a vector's values are readable.
        unsafe { load(codes) }
    }

    #[inline(always)]
    unsafe fn decode_first<V: Vector>(codes: *const u8, count: usize, _: V, _: V) -> V {
        // SAFETY: the processor has `V`, and `count` aligned values are readable.
        unsafe { load_first(codes.cast::<T>(), count) }
    }
}

/// Declares codecs of float32, each from its constants and an expression over one vector.
macro_rules! codecs {
    ($($(#[$doc:meta])* $name:ident { $($constant:ident: $type:ty = $value:expr),+ }
       |$codes:ident, $scale:pat_param, $offset:pat_param| $decoded:expr;)+) => {$(
        $(#[$doc])*
        pub(crate) struct $name;

        impl Codec for $name {
            type Value = f32;
            $(const $constant: $type = $value;)+

            #[inline(always)]
            unsafe fn decode<V: Vector>($codes: *const u8, $scale: V, $offset: V) -> V {
                // SAFETY: the processor has `V`, and the load reads one vector's codes.
                unsafe { $decoded }
            }
        }
    )+};
}

codecs! {
    F16 { BITS: usize = 16 }
    |codes, _, _| V::load_f16(codes);

    Bf16 { BITS: usize = 16 }
    |codes, _, _| V::load_bf16(codes);

    Int8 { BITS: usize = 8, SCALES: Scales = Scales::ByBlock }
    |codes, scale, _| V::load_i8(codes).mul(scale);

    Int4 { BITS: usize = 4, SCALES: Scales = Scales::ByBlock, IS_SHUFFLED: bool = true }
    |codes, scale, _| V::load_i4(codes, scale);

    E4m3 { BITS: usize = 8, SCALES: Scales = Scales::ByBlock }
    |codes, scale, _| V::load_e4m3(codes).mul(scale);

    E5m2 { BITS: usize = 8, SCALES: Scales = Scales::ByBlock }
    |codes, scale, _| V::load_e5m2(codes).mul(scale);

    /// GGUF's blocks, once they are unpacked.
    Levels { BITS: usize = 8, SCALES: Scales = Scales::ByRun }
    |codes, scale, _| V::load_i8(codes).mul(scale);

    /// The same, for the formats that have offsets.
    OffsetLevels { BITS: usize = 8, SCALES: Scales = Scales::ByRun, HAS_OFFSETS: bool = true }
    |codes, scale, offset| V::load_i8(codes).mul_add(scale, offset);
}

/// The scales of a matrix, and the size of the blocks that share one.
#[derive(Clone, Copy)]
pub(crate) struct Blocks {
    /// A row-major matrix with one scale for each block.
    pub scales: *const f32,
    /// As `scales`, if the codec has offsets.
    pub offsets: *const f32,
    pub rows: usize,
    /// A multiple of [`MAX_LANES`], unless there is one block to a row.
    pub cols: usize,
    /// The blocks in a row.
    pub across: usize,
}

impl Blocks {
    /// For a codec that has no scales.
    pub const NONE: Blocks =
        Blocks { scales: std::ptr::null(), offsets: std::ptr::null(), rows: 1, cols: 1, across: 0 };
}

/// Where a matrix's codes are. Each row is dense.
#[derive(Clone, Copy)]
pub(crate) struct Codes {
    pub start: *const u8,
    /// The bytes from one row to the next.
    pub pitch: isize,
    pub blocks: Blocks,
}

impl Codes {
    #[inline(always)]
    pub fn row(&self, row: usize) -> *const u8 {
        self.start.wrapping_offset(row as isize * self.pitch)
    }

    /// Decodes some columns of a few rows, from left to right. `visit` gets the first column of each
    /// step, the number of columns, and a vector for each row. Only the last step may be short.
    ///
    /// # Safety
    ///
    /// The processor has `V`, and the matrix has these rows and columns, coded as `C`. If that has scales,
    /// the columns start at a multiple of [`MAX_LANES`], and under [`Scales::ByRun`] they end at one too.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    pub(super) unsafe fn for_each_vector<C: Codec, V: Vector, const ROWS: usize>(
        &self,
        rows: [usize; ROWS],
        cols: Range<usize>,
        mut visit: impl FnMut(usize, usize, [V; ROWS]),
    ) {
        debug_assert!(C::SCALES == Scales::None || cols.start.is_multiple_of(MAX_LANES));
        let lanes = lanes::<C::Value, V>();
        let blocks = self.blocks;
        let mut codes = [self.start; ROWS];
        let mut first_blocks = [0; ROWS];
        for row in 0..ROWS {
            codes[row] = self.row(rows[row]);
            first_blocks[row] = match C::SCALES {
                Scales::ByBlock if blocks.rows > 1 => rows[row] / blocks.rows * blocks.across,
                _ => rows[row] * blocks.across,
            };
        }
        let mut col = cols.start;
        let mut block = match C::SCALES {
            Scales::ByBlock if col > 0 => col / blocks.cols,
            _ => col / RUN,
        };
        // SAFETY: `block` is the block of `col`, which is one of the matrix's columns. Whole vectors are
        // read only where they end within `cols`.
        unsafe {
            let mut scales = [V::splat(0.0); ROWS];
            let mut offsets = scales;
            let mut values = scales;
            while col < cols.end {
                for row in 0..ROWS {
                    if C::SCALES != Scales::None {
                        scales[row] = V::splat(*blocks.scales.add(first_blocks[row] + block));
                    }
                    if C::HAS_OFFSETS {
                        offsets[row] = V::splat(*blocks.offsets.add(first_blocks[row] + block));
                    }
                }
                block += 1;
                let count = match C::SCALES {
                    Scales::None => cols.end - col,
                    Scales::ByBlock => cols.end.min(block * blocks.cols) - col,
                    Scales::ByRun => RUN,
                };
                let mut byte = col * C::BITS / 8;
                for _ in 0..count / lanes {
                    for row in 0..ROWS {
                        values[row] = C::decode(codes[row].add(byte), scales[row], offsets[row]);
                    }
                    visit(col, lanes, values);
                    col += lanes;
                    byte += lanes * C::BITS / 8;
                }
                let rest = count % lanes;
                if rest > 0 {
                    for row in 0..ROWS {
                        let codes = codes[row].add(byte);
                        values[row] = C::decode_first(codes, rest, scales[row], offsets[row]);
                    }
                    visit(col, rest, values);
                    return;
                }
            }
        }
    }
}
