//! The source for weights in GGUF's blocks. A few rows at a time are unpacked to a byte for each value, and
//! then decoded as any other codes.

use super::codec::{Blocks, Codes, Levels, OffsetLevels};
use super::coded::Coded;
use super::dot_kernel::{Inputs, STRIP_ROWS, Upcoming};
use super::source::{Order, Room, Source, Window};
use super::sums::Sums;
use crate::gguf::{BlockFormat, RUN, Scratch};
use crate::isa::Isa;
use std::cell::RefCell;
use std::ops::Range;

/// A row-major matrix of whole blocks.
pub(super) struct Unpacker<'a> {
    isa: Isa,
    format: BlockFormat,
    bytes: &'a [u8],
    row_bytes: usize,
    /// Room for a strip of whole rows.
    unpacked: RefCell<Scratch>,
}

impl<'a> Unpacker<'a> {
    pub fn new(isa: Isa, format: BlockFormat, cols: usize, bytes: &'a [u8]) -> Self {
        let row_bytes = cols / format.block.values * format.block.bytes;
        let unpacked = RefCell::new(Scratch::new(STRIP_ROWS * cols));
        Unpacker { isa, format, bytes, row_bytes, unpacked }
    }

    /// Unpacks each strip of a window in turn. `visit` gets its rows, and codes that hold only those.
    #[inline(always)]
    fn for_each_strip(&self, window: &Window, mut visit: impl FnMut(Range<usize>, Codes)) {
        let block = self.format.block;
        let cols = window.cols.len();
        let first_byte = window.cols.start / block.values * block.bytes;
        let len = cols / block.values * block.bytes;
        let mut unpacked = self.unpacked.borrow_mut();
        for first in window.rows.clone().step_by(STRIP_ROWS) {
            let rows = first..window.rows.end.min(first + STRIP_ROWS);
            for (index, row) in rows.clone().enumerate() {
                let bytes = &self.bytes[row * self.row_bytes + first_byte..][..len];
                unpacked.fill(self.isa, self.format, bytes, index * cols);
            }
            let blocks = Blocks {
                scales: unpacked.scales.as_ptr(),
                offsets: unpacked.offsets.as_ptr(),
                rows: 1,
                cols: RUN,
                across: cols / RUN,
            };
            visit(
                rows,
                Codes { start: unpacked.levels.as_ptr().cast(), pitch: cols as isize, blocks },
            );
        }
    }
}

impl Source<f32> for Unpacker<'_> {
    fn order(&self) -> Order {
        Order::ByLine
    }

    fn grain(&self) -> usize {
        self.format.block.values
    }

    unsafe fn decode(&self, window: Window, room: Room<f32>) {
        self.for_each_strip(&window, |rows, codes| {
            let values = &mut room.values[(rows.start - window.rows.start) * room.pitch..];
            let room = Room { values, pitch: room.pitch };
            let strip = Window { rows: 0..rows.len(), cols: 0..window.cols.len() };
            // SAFETY: the codes hold the strip, whose rows are whole runs.
            unsafe {
                if self.format.has_offsets {
                    Coded::<OffsetLevels>::new(self.isa, codes, Order::ByLine).decode(strip, room);
                } else {
                    Coded::<Levels>::new(self.isa, codes, Order::ByLine).decode(strip, room);
                }
            }
        });
    }

    fn has_dots(&self) -> bool {
        true
    }

    unsafe fn dots(&self, window: Window, inputs: Inputs<f32>, out: Sums<f32>) {
        self.for_each_strip(&window, |rows, codes| {
            let upcoming = Upcoming {
                start: self.bytes.as_ptr().wrapping_add(rows.end * self.row_bytes),
                bytes_per_strip: STRIP_ROWS * self.row_bytes,
            };
            let out = out.starting_at(0, rows.start - window.rows.start);
            let strip = Window { rows: 0..rows.len(), cols: 0..window.cols.len() };
            // SAFETY: the codes hold the strip, whose rows are whole runs. The inputs have its columns, and
            // `out` has a column for each of its rows.
            unsafe {
                if self.format.has_offsets {
                    let weights = Coded::<OffsetLevels>::new(self.isa, codes, Order::ByLine);
                    weights.dots_before(upcoming, strip, inputs, out);
                } else {
                    let weights = Coded::<Levels>::new(self.isa, codes, Order::ByLine);
                    weights.dots_before(upcoming, strip, inputs, out);
                }
            }
        });
    }
}
