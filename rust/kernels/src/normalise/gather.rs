//! Plans the byte shuffles that bring scattered elements into 32-bit lanes.
//!
//! Every instruction set can shuffle the bytes of a 16-byte register. So the lanes are taken four at
//! a time, as *quads*, and each quad is filled from 16-byte *windows* of the source. Four pixels of
//! RGB bytes lie in one window. Those of RGB float32 take three *rounds*, which are merged with OR.

use super::layout::{GROUP, MAX_CHANNELS};
use crate::Elem;

/// The bytes in a window.
const WINDOW: isize = 16;
/// The quads in a block.
const QUADS: usize = GROUP / 4;
/// A quad has four elements, so one block needs no more rounds than this.
const MAX_ROUNDS: usize = 4;
/// The index with which a shuffle gives a zero byte, on x86-64 and on Arm.
const ZERO: u8 = 0x80;

/// One window for each quad, and what each block takes from them.
#[derive(Clone, Copy)]
pub(super) struct Round {
    /// Where each quad's window starts, in bytes from the group's first element.
    pub windows: [isize; QUADS],
    /// For each block, lane and byte, its index in the quad's window, or [`ZERO`].
    pub picks: [[[u8; 4]; GROUP]; MAX_CHANNELS],
}

/// How some blocks are read from the same windows.
pub(super) struct Gather {
    pub rounds: [Round; MAX_ROUNDS],
    /// The rounds that pick anything: at least one.
    pub round_count: usize,
    /// Whether it is one block whose elements are dense and in order, from its first window on.
    pub is_dense: bool,
}

impl Gather {
    /// Plans the reading of the elements at each block's offsets, with every window between the
    /// lowest and the highest of them.
    ///
    /// There is no plan if they span less than a window, as only repeated elements can, or if
    /// several blocks are too far apart to share their windows.
    pub fn new(elem: Elem, blocks: &[[isize; GROUP]]) -> Option<Gather> {
        let width = elem.width() as isize;
        let first_window = *blocks.as_flattened().iter().min()?;
        let last_window = blocks.as_flattened().iter().max()? + width - WINDOW;
        if last_window < first_window || width > 4 {
            return None;
        }
        // A bfloat16 is the top half of a float32. Other elements go at the bottom of their lanes.
        let first_byte = if elem == Elem::Bf16 { 2 } else { 0 };

        let picks = [[[ZERO; 4]; GROUP]; MAX_CHANNELS];
        let mut rounds = [Round { windows: [first_window; QUADS], picks }; MAX_ROUNDS];
        let mut round_count = 0;
        for quad in 0..QUADS {
            let lanes = 4 * quad..4 * quad + 4;
            let offsets = || blocks.iter().flat_map(|block| &block[lanes.clone()]).copied();

            // Each window starts at the lowest element that the ones before it have not held.
            let mut next = offsets().min();
            let mut used = 0;
            while let Some(lowest) = next {
                let round = rounds.get_mut(used)?;
                let window = lowest.min(last_window);
                let highest = window + WINDOW - width;
                round.windows[quad] = window;
                for (block, picks) in blocks.iter().zip(&mut round.picks) {
                    for lane in
                        lanes.clone().filter(|&lane| (lowest..=highest).contains(&block[lane]))
                    {
                        for byte in 0..width {
                            picks[lane][first_byte + byte as usize] =
                                (block[lane] - window + byte) as u8;
                        }
                    }
                }
                next = offsets().filter(|&offset| offset > highest).min();
                used += 1;
            }
            round_count = round_count.max(used);
        }

        let is_dense =
            blocks.len() == 1 && blocks[0].windows(2).all(|pair| pair[1] - pair[0] == width);
        Some(Gather { rounds, round_count, is_dense })
    }
}
