//! Products of float32 inputs with quantised weights.

use super::blocking::{Job, Lines};
use super::codec::{Blocks, Codes, E4m3, E5m2, Int4, Int8, Uncoded};
use super::coded::Coded;
use super::gguf::Unpacker;
use super::plan::{Method, Shape};
use super::scratch::with_scratch;
use super::source::{Order, Source};
use super::sums::Sums;
use crate::gguf::BlockFormat;
use crate::isa::Isa;
use crate::packed::{Code, Packing};
use crate::tiles::{Tiles, Tiling};

/// A row-major quantised matrix of outputs by inputs, which is not empty.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Weights<'a> {
    /// Each weight is its code times the scale of its block.
    Packed { packing: Packing, codes: &'a [u8], scales: &'a [f32] },
    /// Rows of whole blocks, which may be at any address.
    Gguf { format: BlockFormat, cols: usize, bytes: &'a [u8] },
}

/// `inputs @ weights.T`, where `inputs` is a row-major matrix.
pub struct Linear<'a> {
    isa: Isa,
    inputs: &'a [f32],
    weights: Weights<'a>,
    shape: Shape,
    method: Method,
}

impl<'a> Linear<'a> {
    /// Panics unless the sizes of the operands agree.
    pub fn new(isa: Isa, inputs: &'a [f32], weights: Weights<'a>) -> Self {
        let [outputs, depth] = match weights {
            Weights::Packed { packing, codes, scales } => {
                packing.check(codes.len(), scales.len());
                [packing.rows, packing.cols]
            }
            Weights::Gguf { format, cols, bytes } => {
                assert!(cols.is_multiple_of(format.block.values), "a row is not whole blocks");
                [bytes.len() / (cols / format.block.values * format.block.bytes), cols]
            }
        };
        let shape = Shape { rows: inputs.len() / depth, depth, cols: outputs };
        let method = Method::choose(isa, shape, Order::ByLine);
        Linear { isa, inputs, weights, shape, method }
    }

    /// The tiles for this many threads.
    pub fn tiling(&self, threads: usize) -> Tiling {
        self.method.tiling(threads, 1, self.shape)
    }

    /// Fills tiles of the results, which may be of any size.
    pub fn fill(&self, out: Tiles<f32>) {
        let isa = self.isa;
        match self.weights {
            Weights::Packed { packing, codes, scales } => {
                let blocks = Blocks {
                    scales: scales.as_ptr(),
                    rows: packing.block_rows,
                    cols: packing.block_cols,
                    across: packing.cols.div_ceil(packing.block_cols),
                    ..Blocks::NONE
                };
                let pitch = packing.row_bytes() as isize;
                let codes = Codes { start: codes.as_ptr(), pitch, blocks };
                let weights: &dyn Source<f32> = match packing.code {
                    Code::I8 => &Coded::<Int8>::new(isa, codes, Order::ByLine),
                    Code::I4 => &Coded::<Int4>::new(isa, codes, Order::ByLine),
                    Code::E4M3 => &Coded::<E4m3>::new(isa, codes, Order::ByLine),
                    Code::E5M2 => &Coded::<E5m2>::new(isa, codes, Order::ByLine),
                };
                self.fill_from(weights, out);
            }
            Weights::Gguf { format, cols, bytes } => {
                self.fill_from(&Unpacker::new(isa, format, cols, bytes), out);
            }
        }
    }

    /// `weights` is the source for this product's weights.
    fn fill_from(&self, weights: &dyn Source<f32>, mut out: Tiles<f32>) {
        let Shape { rows, depth, cols } = self.shape;
        let tiling = out.tiling();
        assert!([tiling.rows, tiling.cols] == [rows, cols], "the tiles are not this product's");
        let codes = Codes {
            start: self.inputs.as_ptr().cast(),
            pitch: (depth * size_of::<f32>()) as isize,
            blocks: Blocks::NONE,
        };
        let inputs = Coded::<Uncoded<f32>>::new(self.isa, codes, Order::ByLine);
        with_scratch(|scratch| {
            while let Some(mut tile) = out.next_tile() {
                let job = Job {
                    isa: self.isa,
                    left: Lines { source: &inputs, range: tile.rows() },
                    right: Lines { source: weights, range: tile.cols() },
                    steps: 0..depth,
                    out: Sums::of(&mut tile),
                };
                // SAFETY: the operands have the sizes in `shape`, as the tiles do, so the job is valid. It
                // writes every result.
                unsafe {
                    job.run(self.method, scratch);
                    tile.assume_written();
                }
            }
        });
    }
}
