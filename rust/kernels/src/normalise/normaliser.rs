//! Plans the blocks of a group, and runs them along rows.

use super::block::{BlockLoop, Blocks, Stretch};
use super::dispatch::Dispatch;
use super::formula::{CONSTANTS, Formula};
use super::gather::Gather;
use super::layout::{Channels, GROUP, MAX_CHANNELS, Rows, SourceLayout, TargetLayout};
use crate::Isa;
use std::ops::Range;

/// The bytes in a cache line. One that is streamed must be written whole before the next.
const LINE: isize = 64;

/// A kernel that is planned for one pair of layouts and one formula for each channel.
pub struct Normaliser {
    /// One loop for all the blocks, or one for each.
    loops: Vec<(BlockLoop, Blocks)>,
    source_pixel_stride: isize,
    target_pixel_stride: isize,
    /// The alignment that a row needs if it is to be streamed, if any row may be.
    stream_alignment: Option<usize>,
}

impl Normaliser {
    /// Plans the kernel, or gives `None` if there is none for these element types and formulas.
    ///
    /// There are 1 to [`MAX_CHANNELS`] formulas, all of one variant. Those other than
    /// [`Formula::Exact`] take only `U8`. The baseline instruction set has no kernel.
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
        let block_bytes = GROUP as isize * width;
        let (block_stride, target_pixel_stride) = match target.channels {
            Channels::Planar { plane_stride } => (plane_stride, width),
            Channels::Interleaved => (block_bytes, channels as isize * width),
        };

        let dispatch = Dispatch { isa, source: source.elem, form, target: target.elem };
        let plan_loop = |blocks: Range<usize>| {
            let mut offsets = [[0; GROUP]; MAX_CHANNELS];
            let mut constants = [[[0.0; GROUP]; CONSTANTS]; MAX_CHANNELS];
            for (slot, block) in blocks.clone().enumerate() {
                for lane in 0..GROUP {
                    let (pixel, channel) = target.channels.locate(block, lane, channels);
                    offsets[slot][lane] = pixel as isize * source.pixel_stride
                        + channel as isize * source.channel_stride;
                    for (index, constant) in formulas[channel].constants().into_iter().enumerate() {
                        constants[slot][index][lane] = constant;
                    }
                }
            }
            let gather = Gather::new(source.elem, &offsets[..blocks.len()])?;
            let block_loop = dispatch.block_loop(&gather, blocks.len())?;
            let blocks = Blocks {
                gather,
                constants,
                divisions: form.divisions(),
                block_stride,
                source_step: GROUP as isize * source.pixel_stride,
                target_step: GROUP as isize * target_pixel_stride,
            };
            Some((block_loop, blocks))
        };

        // Planes share a loop if the source has the channels of each pixel together.
        let is_planar = matches!(target.channels, Channels::Planar { .. });
        let can_share = is_planar && source.channel_stride.abs() < source.pixel_stride.abs();
        let loops = match can_share.then(|| plan_loop(0..channels)).flatten() {
            Some(shared) => vec![shared],
            None => {
                (0..channels).map(|block| plan_loop(block..block + 1)).collect::<Option<_>>()?
            }
        };

        // The loops of interleaved 16-bit results would each write half of a line.
        let fills_lines = is_planar || channels == 1 || block_bytes >= LINE;
        let streams = target.streams && fills_lines && block_stride % block_bytes == 0;
        Some(Normaliser {
            loops,
            source_pixel_stride: source.pixel_stride,
            target_pixel_stride,
            stream_alignment: streams.then_some(block_bytes as usize),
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
        // A result that was streamed must not be written again before a fence.
        let is_whole_groups = rows.pixels.is_multiple_of(GROUP);
        let streams = is_whole_groups && self.can_stream(&rows);
        for (index, (block_loop, blocks)) in self.loops.iter().enumerate() {
            let run_groups = |first_pixel: usize, groups: usize| {
                let source_offset = first_pixel as isize * self.source_pixel_stride;
                let target_offset = first_pixel as isize * self.target_pixel_stride
                    + index as isize * blocks.block_stride;
                let rows = Rows {
                    source: rows.source.wrapping_offset(source_offset),
                    target: rows.target.wrapping_offset(target_offset),
                    pixels: groups * GROUP,
                    ..rows
                };
                // SAFETY: these groups lie in the rows, and their windows between the elements of
                // each group. The loop was chosen for these blocks, and streams only aligned ones.
                unsafe { block_loop(Stretch { blocks, rows, streams }) }
            };

            run_groups(0, rows.pixels / GROUP);
            // A last group overlaps the one before it, and writes some results twice.
            if !is_whole_groups {
                run_groups(rows.pixels - GROUP, 1);
            }
        }
    }

    fn can_stream(&self, rows: &Rows) -> bool {
        let row_stride = if rows.count > 1 { rows.target_stride.unsigned_abs() } else { 0 };
        self.stream_alignment.is_some_and(|alignment| {
            rows.target.addr().is_multiple_of(alignment) && row_stride.is_multiple_of(alignment)
        })
    }
}
