//! Plans the blocks of a group, and runs them along rows.

use super::block::{self, Block, BlockLoop, Stretch};
use super::formula::Formula;
use super::gather::{self, Gather};
use super::layout::{Channels, GROUP, MAX_CHANNELS, Rows, SourceLayout, TargetLayout};
use crate::Isa;

/// A kernel that is planned for one pair of layouts and one formula for each channel.
pub struct Normaliser {
    blocks: Vec<Block>,
    /// The loop that takes each block alone, or the one loop that takes them all.
    loops: Vec<BlockLoop>,
    source_pixel_stride: isize,
    target_pixel_stride: isize,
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
        let (block_stride, target_pixel_stride) = match target.channels {
            Channels::Planar { plane_stride } => (plane_stride, width),
            Channels::Interleaved => (GROUP as isize * width, channels as isize * width),
        };

        let mut source_offsets = [[0; GROUP]; MAX_CHANNELS];
        let mut lane_formulas = [[&formulas[0]; GROUP]; MAX_CHANNELS];
        for block in 0..channels {
            for lane in 0..GROUP {
                let (pixel, channel) = target.channels.locate(block, lane, channels);
                source_offsets[block][lane] =
                    pixel as isize * source.pixel_stride + channel as isize * source.channel_stride;
                lane_formulas[block][lane] = &formulas[channel];
            }
        }
        let source_offsets = &source_offsets[..channels];

        let shared_loop = match target.channels {
            Channels::Planar { .. } => {
                block::shared_loop(isa, channels, source.elem, form, target.elem)
            }
            Channels::Interleaved => None,
        };
        let shared_windows =
            shared_loop.and_then(|_| gather::shared_windows(source.elem, source_offsets));
        let mut blocks = Vec::with_capacity(channels);
        for (index, offsets) in source_offsets.iter().enumerate() {
            let gather = match shared_windows {
                Some(windows) => Gather::from_windows(source.elem, offsets, windows),
                None => Gather::new(source.elem, offsets)?,
            };
            blocks.push(Block::new(gather, lane_formulas[index], index as isize * block_stride));
        }

        let own_loop = |block: &Block| block.own_loop(isa, source.elem, form, target.elem);
        let loops = match shared_windows {
            Some(_) => vec![shared_loop?],
            None => blocks.iter().map(own_loop).collect::<Option<_>>()?,
        };
        let source_pixel_stride = source.pixel_stride;
        Some(Normaliser { blocks, loops, source_pixel_stride, target_pixel_stride })
    }

    /// Normalises some rows.
    ///
    /// # Safety
    ///
    /// Every byte from the lowest element of a source row to its highest is readable, the gaps
    /// between elements included. The target's elements are writable, and none lies in that span.
    pub unsafe fn run(&self, rows: Rows) {
        assert!(rows.pixels >= GROUP, "a row is shorter than a group");
        let blocks_per_loop = self.blocks.len() / self.loops.len();
        for (block_loop, blocks) in self.loops.iter().zip(self.blocks.chunks(blocks_per_loop)) {
            let run_groups = |first_pixel: usize, groups: usize| {
                let source_offset = first_pixel as isize * self.source_pixel_stride;
                let target_offset = first_pixel as isize * self.target_pixel_stride;
                let stretch = Stretch {
                    blocks,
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
                // of its own group. The loop was chosen for these blocks and a proven `Isa`.
                unsafe { block_loop(stretch) }
            };

            run_groups(0, rows.pixels / GROUP);
            // A last group overlaps the one before it, and writes some results twice.
            if !rows.pixels.is_multiple_of(GROUP) {
                run_groups(rows.pixels - GROUP, 1);
            }
        }
    }
}
