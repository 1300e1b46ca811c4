//! Random orders, and samples without replacement.

use super::{BATCH, Stream, Tag, draw_up_to, draw_words, packed_block, scale_block};
use crate::isa::Isa;
use crate::output::Output;
use std::collections::TryReserveError;
use std::mem::MaybeUninit;

/// Fills the first `count` places of some items with a sample of them in a random order, by the method
/// of Fisher and Yates. Each item has `width` bytes. It uses at most `count` blocks.
pub fn shuffle(isa: Isa, stream: Stream, items: &mut [u8], width: usize, count: usize) {
    let swaps = Swaps { isa, stream, len: items.len() / width, count };
    match width {
        1 => swaps.apply_to::<1>(items),
        2 => swaps.apply_to::<2>(items),
        4 => swaps.apply_to::<4>(items),
        8 => swaps.apply_to::<8>(items),
        16 => swaps.apply_to::<16>(items),
        _ => swaps.for_each(|place, later| {
            if later > place {
                let (front, back) = items.split_at_mut(later * width);
                front[place * width..][..width].swap_with_slice(&mut back[..width]);
            }
        }),
    }
}

/// The first `count` swaps that shuffle `len` items.
struct Swaps {
    isa: Isa,
    stream: Stream,
    len: usize,
    count: usize,
}

impl Swaps {
    /// Calls `swap` with each place in turn, and a place that is not before it.
    #[inline(always)]
    fn for_each(self, mut swap: impl FnMut(usize, usize)) {
        let mut buffer = [MaybeUninit::uninit(); _];
        for done in (0..self.count).step_by(BATCH) {
            let len = BATCH.min(self.count - done);
            let words = draw_words::<u64>(self.isa, self.stream, done, len, &mut buffer);
            for (place, &word) in (done..).zip(words) {
                // The bias is below the number of items over 2⁶⁴.
                let distance = (u128::from(word) * (self.len - place) as u128) >> 64;
                swap(place, place + distance as usize);
            }
        }
    }

    fn apply_to<const WIDTH: usize>(self, items: &mut [u8]) {
        let (items, _) = items.as_chunks_mut::<WIDTH>();
        self.for_each(|place, later| items.swap(place, later));
    }
}

/// Fills `out` with distinct numbers below `limit` in a random order, one for each position of `stream`.
/// A repeat is drawn again, so `limit` should be several times their count. It is at most 2⁶³.
pub fn distinct(
    isa: Isa,
    stream: Stream,
    limit: u64,
    mut out: Output<i64>,
) -> Result<(), TryReserveError> {
    let count = out.remaining();
    assert!(count as u64 <= limit, "there are too few numbers to draw from");
    let mut drawn = DrawnSet::with_room_for(count)?;
    let mut buffer = [MaybeUninit::uninit(); BATCH];
    for done in (0..count).step_by(BATCH) {
        let slots = &mut buffer[..BATCH.min(count - done)];
        for (place, &first) in (done..).zip(draw_up_to(isa, stream.skip(done), limit - 1, slots)) {
            let mut number = first;
            let mut attempt = 0;
            while !drawn.insert(number) {
                attempt += 1;
                let block = packed_block(stream.skip(place), Tag { part: 0, attempt });
                number = scale_block(block, limit - 1);
            }
            out.push(number as i64);
        }
    }
    Ok(())
}

/// A set with open addressing. Its numbers are random, so their low bits serve as their hashes.
struct DrawnSet(Vec<u64>);

impl DrawnSet {
    const VACANT: u64 = u64::MAX;

    fn with_room_for(count: usize) -> Result<DrawnSet, TryReserveError> {
        let len = (3 * count).next_power_of_two();
        let mut slots = Vec::new();
        slots.try_reserve_exact(len)?;
        slots.resize(len, Self::VACANT);
        Ok(DrawnSet(slots))
    }

    /// Adds a number, and tells whether it is new.
    fn insert(&mut self, number: u64) -> bool {
        let mask = self.0.len() - 1;
        let mut slot = number as usize & mask;
        while self.0[slot] != Self::VACANT {
            if self.0[slot] == number {
                return false;
            }
            slot = (slot + 1) & mask;
        }
        self.0[slot] = number;
        true
    }
}
