//! Plans the byte shuffles that bring 16 scattered elements into 32-bit lanes.
//!
//! Every instruction set can shuffle the bytes of a 16-byte register. So the lanes are taken four at
//! a time, as *quads*, and each quad is filled from 16-byte *windows* of the source. The elements of
//! RGB bytes share one window. Those of RGB float32 need three, whose shuffles are merged with OR.

use super::GROUP;
use crate::Elem;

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
        let lowest = *offsets.iter().min()?;
        let last_window = offsets.iter().max()? + width - WINDOW;
        if last_window < lowest || width > 4 {
            return None;
        }
        // A bfloat16 is the top half of a float32. Other elements go at the bottom of their lanes.
        let first_byte = if elem == Elem::Bf16 { 2 } else { 0 };

        let unused = Round { windows: [lowest; QUADS], picks: [[ZERO; 4]; GROUP] };
        let mut rounds = [unused; MAX_ROUNDS];
        let mut round_count = 0;
        for quad in 0..QUADS {
            let mut lanes = [0, 1, 2, 3].map(|lane| 4 * quad + lane);
            lanes.sort_unstable_by_key(|&lane| offsets[lane]);

            let mut round = 0;
            let mut window = offsets[lanes[0]].min(last_window);
            for lane in lanes {
                if offsets[lane] + width > window + WINDOW {
                    round += 1;
                    window = offsets[lane].min(last_window);
                }
                rounds[round].windows[quad] = window;
                for byte in 0..width {
                    let pick = offsets[lane] - window + byte;
                    rounds[round].picks[lane][first_byte + byte as usize] = pick as u8;
                }
            }
            round_count = round_count.max(round + 1);
        }

        let is_dense = offsets.windows(2).all(|pair| pair[1] - pair[0] == width);
        Some(Gather { rounds, round_count, dense_offset: is_dense.then_some(lowest) })
    }

    /// The rounds that it takes: at least one.
    #[inline(always)]
    pub fn rounds(&self) -> &[Round] {
        &self.rounds[..self.round_count]
    }
}
