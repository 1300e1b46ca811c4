//! Plans the byte shuffles that bring 16 scattered elements into 32-bit lanes.
//!
//! Every instruction set can shuffle the bytes of a 16-byte register. So the lanes are taken four at
//! a time, as *quads*, and each quad is filled from 16-byte *windows* of the source. The elements of
//! RGB bytes share one window. Those of RGB float32 need three, whose shuffles are merged with OR.

use super::layout::GROUP;
use crate::Elem;
use std::ops::RangeInclusive;

/// The bytes in a window.
const WINDOW: isize = 16;
/// The quads in a block.
const QUADS: usize = GROUP / 4;
/// A quad has four elements, so it needs no more windows than this.
const MAX_ROUNDS: usize = 4;
/// The index with which a shuffle gives a zero byte, on x86-64 and on Arm.
const ZERO: u8 = 0x80;

/// One window for each quad of a block.
#[derive(Clone, Copy)]
pub(super) struct Round {
    /// Where each quad's window starts, in bytes from the group's first element.
    pub windows: [isize; QUADS],
    /// For each byte of each lane, its index in the quad's window, or [`ZERO`].
    pub picks: [[u8; 4]; GROUP],
}

impl Round {
    fn unused(windows: [isize; QUADS]) -> Round {
        Round { windows, picks: [[ZERO; 4]; GROUP] }
    }

    /// Fills a lane with the element at `offset`, which lies in the window of its quad.
    fn pick(&mut self, elem: Elem, lane: usize, offset: isize) {
        let in_window = (offset - self.windows[lane / 4]) as usize;
        debug_assert!(in_window + elem.width() <= WINDOW as usize);
        // A bfloat16 is the top half of a float32. Other elements go at the bottom of their lanes.
        let first_byte = if elem == Elem::Bf16 { 2 } else { 0 };
        for byte in 0..elem.width() {
            self.picks[lane][first_byte + byte] = (in_window + byte) as u8;
        }
    }
}

/// Where a window may start if it is to stay between the lowest and the highest of some elements.
fn window_starts(elem: Elem, offsets: &[isize]) -> Option<RangeInclusive<isize>> {
    let first = *offsets.iter().min()?;
    let last = offsets.iter().max()? + elem.width() as isize - WINDOW;
    (first <= last && elem.width() <= 4).then_some(first..=last)
}

/// One window for each quad that holds that quad's elements in all of the blocks, if there are such.
pub(super) fn shared_windows(elem: Elem, blocks: &[[isize; GROUP]]) -> Option<[isize; QUADS]> {
    let starts = window_starts(elem, blocks.as_flattened())?;
    let mut windows = [0; QUADS];
    for (quad, window) in windows.iter_mut().enumerate() {
        let offsets = || blocks.iter().flat_map(|block| &block[4 * quad..][..4]);
        *window = *offsets().min()?.min(starts.end());
        if offsets().max()? + elem.width() as isize > *window + WINDOW {
            return None;
        }
    }
    Some(windows)
}

/// How a block is read.
pub(super) struct Gather {
    rounds: [Round; MAX_ROUNDS],
    round_count: usize,
    /// Where the block starts, if its elements are dense and in order.
    pub dense_offset: Option<isize>,
}

impl Gather {
    /// Plans the reading of the elements at `offsets`, with every window between the lowest and the
    /// highest of them. That takes a span of 16 bytes, which only repeated elements can fall short of.
    pub fn new(elem: Elem, offsets: &[isize; GROUP]) -> Option<Gather> {
        let width = elem.width() as isize;
        let starts = window_starts(elem, offsets)?;
        let mut rounds = [Round::unused([*starts.start(); QUADS]); MAX_ROUNDS];
        let mut round_count = 0;
        for quad in 0..QUADS {
            let mut lanes = [0, 1, 2, 3].map(|lane| 4 * quad + lane);
            lanes.sort_unstable_by_key(|&lane| offsets[lane]);

            let mut round = 0;
            let mut window = offsets[lanes[0]].min(*starts.end());
            for lane in lanes {
                if offsets[lane] + width > window + WINDOW {
                    round += 1;
                    window = offsets[lane].min(*starts.end());
                }
                rounds[round].windows[quad] = window;
                rounds[round].pick(elem, lane, offsets[lane]);
            }
            round_count = round_count.max(round + 1);
        }

        let is_dense = offsets.windows(2).all(|pair| pair[1] - pair[0] == width);
        Some(Gather { rounds, round_count, dense_offset: is_dense.then_some(offsets[0]) })
    }

    /// Reads the elements at `offsets` in one round, from [`shared_windows`] that hold them.
    pub fn from_windows(elem: Elem, offsets: &[isize; GROUP], windows: [isize; QUADS]) -> Gather {
        let mut round = Round::unused(windows);
        for (lane, &offset) in offsets.iter().enumerate() {
            round.pick(elem, lane, offset);
        }
        Gather { rounds: [round; MAX_ROUNDS], round_count: 1, dense_offset: None }
    }

    /// The rounds that it takes: at least one.
    #[inline(always)]
    pub fn rounds(&self) -> &[Round] {
        &self.rounds[..self.round_count]
    }
}
