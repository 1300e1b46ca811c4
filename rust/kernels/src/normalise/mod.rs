//! Normalises images: scales and shifts each channel, casts it and changes its layout, in registers.
//!
//! The work goes by *groups* of 16 pixels. With `C` channels a group has `16 * C` results, which are
//! `C` *blocks* of 16 that are each dense in the target. A planar target has one block for each
//! channel, and an interleaved one mixes the channels in every block. Either way, block `b` of every
//! group reads its source with the same byte shuffles and uses the same constants. So each of the `C`
//! blocks is planned once, and then run down a row of groups with its plan held in registers.

mod block;
mod fit;
mod formula;
mod gather;

pub use fit::{Estimate, fit};
pub use formula::{Formula, Scaling, Split};

use crate::{Elem, Isa};
use block::{Block, BlockLoop, Stretch};
use gather::Gather;

/// The pixels in a group, and so the fewest that a row may have.
pub const GROUP: usize = 16;
/// The most channels that an image may have.
pub const MAX_CHANNELS: usize = 4;

/// Rows of this many pixels repay the extra block that it takes to align their stores.
const ALIGNED_ROW: usize = 512;

/// Where the elements of a row of pixels are read. Any strides will do, negative ones too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceLayout {
    /// `U8`, `U16`, `F16`, `Bf16` or `F32`.
    pub elem: Elem,
    /// Bytes from one pixel to the next.
    pub pixel_stride: isize,
    /// Bytes from one channel to the next.
    pub channel_stride: isize,
}

/// Where the results for a row of pixels are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetLayout {
    /// `F16`, `Bf16` or `F32`.
    pub elem: Elem,
    /// How the channels lie.
    pub channels: Channels,
}

/// How the channels of a target lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channels {
    /// Each channel is a dense row of its own, as in CHW.
    Planar {
        /// Bytes from one channel's row to the next's.
        plane_stride: isize,
    },
    /// The channels of a pixel are together and the pixels are dense, as in HWC.
    Interleaved,
}

/// Some rows of pixels to normalise.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    /// The first channel of the first pixel.
    pub source: *const u8,
    /// Bytes from one row of the source to the next.
    pub source_stride: isize,
    /// Where the result for the first channel of the first pixel goes.
    pub target: *mut u8,
    /// Bytes from one row of the target to the next.
    pub target_stride: isize,
    /// The number of rows.
    pub count: usize,
    /// The pixels in each row: at least [`GROUP`].
    pub pixels: usize,
}

/// A kernel that is planned for one pair of layouts and one formula for each channel.
pub struct Normaliser {
    blocks: Vec<PlannedBlock>,
    source_pixel_stride: isize,
    target_pixel_stride: isize,
    target: TargetLayout,
}

struct PlannedBlock {
    block: Block,
    run: BlockLoop,
    /// Bytes from a group's first result to this block's.
    target_offset: isize,
}

impl Normaliser {
    /// Plans the kernel, or gives `None` if there is none for these element types and formulas.
    ///
    /// There are 1 to [`MAX_CHANNELS`] formulas, all of one variant. Those other than
    /// [`Formula::Exact`] take only `U8`.
    pub fn new(
        isa: Isa,
        source: SourceLayout,
        target: TargetLayout,
        formulas: &[Formula],
    ) -> Option<Normaliser> {
        let channels = formulas.len();
        let form = formulas.first()?.form();
        if channels > MAX_CHANNELS || formulas.iter().any(|formula| formula.form() != form) {
            return None;
        }
        let width = target.elem.width() as isize;

        let mut blocks = Vec::with_capacity(channels);
        for index in 0..channels {
            let mut source_offsets = [0; GROUP];
            let mut lane_formulas = [&formulas[0]; GROUP];
            for lane in 0..GROUP {
                let (pixel, channel) = target.channels.locate(index, lane, channels);
                source_offsets[lane] =
                    pixel as isize * source.pixel_stride + channel as isize * source.channel_stride;
                lane_formulas[lane] = &formulas[channel];
            }
            let block = Block::new(Gather::new(source.elem, &source_offsets)?, lane_formulas);
            let block_stride = match target.channels {
                Channels::Planar { plane_stride } => plane_stride,
                Channels::Interleaved => GROUP as isize * width,
            };
            blocks.push(PlannedBlock {
                run: block.compile(isa, source.elem, form, target.elem)?,
                block,
                target_offset: index as isize * block_stride,
            });
        }

        let target_pixel_stride = match target.channels {
            Channels::Planar { .. } => width,
            Channels::Interleaved => width * channels as isize,
        };
        Some(Normaliser {
            blocks,
            source_pixel_stride: source.pixel_stride,
            target_pixel_stride,
            target,
        })
    }

    /// Normalises some rows.
    ///
    /// # Safety
    ///
    /// Every byte from the lowest element of a source row to its highest is readable, the gaps
    /// between elements included. The target's elements are writable, and none lies in that span.
    pub unsafe fn run(&self, rows: Rows) {
        assert!(rows.pixels >= GROUP, "a row is shorter than a group");
        for planned in &self.blocks {
            let run_groups = |first_pixel: usize, groups: usize| {
                debug_assert!(first_pixel + groups * GROUP <= rows.pixels);
                let source_offset = first_pixel as isize * self.source_pixel_stride;
                let target_offset =
                    first_pixel as isize * self.target_pixel_stride + planned.target_offset;
                let stretch = Stretch {
                    block: &planned.block,
                    rows: Rows {
                        source: rows.source.wrapping_offset(source_offset),
                        target: rows.target.wrapping_offset(target_offset),
                        pixels: groups * GROUP,
                        ..rows
                    },
                    source_step: GROUP as isize * self.source_pixel_stride,
                    target_step: GROUP as isize * self.target_pixel_stride,
                };
                // SAFETY: these groups lie in the rows, and a block reads only between the elements
                // of its own group. The loop was compiled for this block and a proven `Isa`.
                unsafe { (planned.run)(stretch) }
            };

            // The groups at the two ends overlap their neighbours, and write some results twice.
            let head = self.unaligned_pixels(&rows, planned);
            if head > 0 {
                run_groups(0, 1);
            }
            run_groups(head, (rows.pixels - head) / GROUP);
            if !(rows.pixels - head).is_multiple_of(GROUP) {
                run_groups(rows.pixels - GROUP, 1);
            }
        }
    }

    /// The pixels to skip, fewer than a group, so that no store of a block straddles two cache lines.
    fn unaligned_pixels(&self, rows: &Rows, planned: &PlannedBlock) -> usize {
        let is_planar = matches!(self.target.channels, Channels::Planar { .. });
        if !is_planar || rows.count > 1 || rows.pixels < ALIGNED_ROW {
            return 0;
        }
        let width = self.target.elem.width();
        let address = rows.target.wrapping_offset(planned.target_offset).addr();
        address.wrapping_neg() % (GROUP * width) / width
    }
}

impl Channels {
    /// The pixel of a group, and the channel, that a lane of one of its blocks holds.
    fn locate(self, block: usize, lane: usize, channels: usize) -> (usize, usize) {
        match self {
            Channels::Planar { .. } => (lane, block),
            Channels::Interleaved => {
                let position = block * GROUP + lane;
                (position / channels, position % channels)
            }
        }
    }
}
