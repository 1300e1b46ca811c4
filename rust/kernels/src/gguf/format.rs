//! Choosing a block's type at run time.

use super::block::{Block, RUN, Unpacked};
use super::k_blocks::{Q2K, Q3K, Q4K, Q5K, Q6K};
use super::small_blocks::{Iq4Nl, Mxfp4, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0};
use crate::isa::Isa;
use crate::plain;
use crate::vector::Vector;
use crate::wide::{Simd, WideKernel};

/// The blocks of one of GGUF's formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GgufBlock {
    /// The format's number in a GGUF file.
    pub type_id: u32,
    /// The values in a block, which are neighbours in one row.
    pub values: usize,
    /// The size of a block.
    pub bytes: usize,
}

/// One of GGUF's block formats.
#[derive(Clone, Copy, Debug)]
pub struct BlockFormat {
    /// Its number and its sizes.
    pub block: GgufBlock,
    name: &'static str,
    pub(crate) has_offsets: bool,
    unpack: fn(Isa, &[u8], Unpacked),
}

static FORMATS: [BlockFormat; 12] = [
    BlockFormat::of::<Q4_0>(),
    BlockFormat::of::<Q4_1>(),
    BlockFormat::of::<Q5_0>(),
    BlockFormat::of::<Q5_1>(),
    BlockFormat::of::<Q8_0>(),
    BlockFormat::of::<Q2K>(),
    BlockFormat::of::<Q3K>(),
    BlockFormat::of::<Q4K>(),
    BlockFormat::of::<Q5K>(),
    BlockFormat::of::<Q6K>(),
    BlockFormat::of::<Iq4Nl>(),
    BlockFormat::of::<Mxfp4>(),
];

impl BlockFormat {
    /// The format that GGUF gives this name, in lower case.
    pub fn named(name: &str) -> Option<BlockFormat> {
        FORMATS.iter().find(|format| format.name == name).copied()
    }

    const fn of<B: Block>() -> BlockFormat {
        BlockFormat {
            block: GgufBlock { type_id: B::TYPE_ID, values: B::VALUES, bytes: size_of::<B>() },
            name: B::NAME,
            has_offsets: B::HAS_OFFSETS,
            unpack: unpack::<B>,
        }
    }
}

fn unpack<B: Block>(isa: Isa, bytes: &[u8], out: Unpacked) {
    isa.run_wide(Unpack::<B> { blocks: plain::cast(bytes), out });
}

struct Unpack<'a, B> {
    blocks: &'a [B],
    out: Unpacked<'a>,
}

impl<B: Block> WideKernel for Unpack<'_, B> {
    #[inline(always)]
    fn run<V: Vector>(self, simd: Simd<V>) {
        let levels = self.out.levels.chunks_exact_mut(B::VALUES);
        let scales = self.out.scales.chunks_exact_mut(B::VALUES / RUN);
        let offsets = self.out.offsets.chunks_exact_mut(B::VALUES / RUN);
        for (((block, levels), scales), offsets) in
            self.blocks.iter().zip(levels).zip(scales).zip(offsets)
        {
            block.unpack(simd, Unpacked { levels, scales, offsets });
        }
    }
}

/// Scratch space that holds some blocks unpacked, in the same form whatever their format.
pub(crate) struct Scratch {
    pub levels: Vec<i8>,
    /// One for each [`RUN`] of levels, as are the offsets.
    pub scales: Vec<f32>,
    pub offsets: Vec<f32>,
}

impl Scratch {
    /// Room for this many values.
    pub fn new(values: usize) -> Scratch {
        let runs = values / RUN;
        Scratch { levels: vec![0; values], scales: vec![0.0; runs], offsets: vec![0.0; runs] }
    }

    /// Unpacks whole blocks from value number `first` on, and returns the number of their values.
    pub fn fill(&mut self, isa: Isa, format: BlockFormat, bytes: &[u8], first: usize) -> usize {
        let values = bytes.len() / format.block.bytes * format.block.values;
        let room = Unpacked {
            levels: &mut self.levels[first..first + values],
            scales: &mut self.scales[first / RUN..],
            offsets: &mut self.offsets[first / RUN..],
        };
        (format.unpack)(isa, bytes, room);
        values
    }
}
