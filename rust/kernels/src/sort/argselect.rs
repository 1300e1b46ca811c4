//! Selection that gives positions. Of equal keys, the one at the earlier position ranks first.

use super::keys::{Conversion, Encoding, Key};
use super::pairs::{self, Pairs};
use super::range::KeyRange;
use super::scratch::try_with_capacity;
use super::select::Selector;
use super::team::Team;
use crate::isa::Isa;
use crate::output::Output;
use crate::safe_kernel::SafeKernel;
use std::collections::TryReserveError;
use std::mem::MaybeUninit;

/// Where keys lose bits in their pairs, each rank costs a pass to check. More ranks than this are sorted.
const MAX_CHECKED_RANKS: usize = 16;

/// Which positions of each row are written.
#[derive(Clone, Copy)]
pub enum Positions<'a> {
    /// All of them, partitioned about these ranks, which ascend strictly and are within a row.
    Partitioned(&'a [usize]),
    /// Those of the first ranks, in order. There is at least one, and no more than a row has.
    First(usize),
}

/// Writes the positions that are wanted of each row of `len` values, and leaves keys in their place.
pub(super) fn argselect_rows<K: Key>(
    isa: Isa,
    encoding: Encoding,
    values: &mut [K],
    len: usize,
    wanted: Positions,
    team: Team,
    mut out: Output<u64>,
) -> Result<(), TryReserveError> {
    let order = RowOrder { isa, encoding, wanted, team, selector: Selector::new(isa, team) };
    if let Positions::First(_) = wanted {
        let mut scratch = try_with_capacity(len)?;
        for row in values.chunks_exact_mut(len) {
            out.write_slice(order.positions(row, &mut scratch.spare_capacity_mut()[..len]));
        }
        return Ok(());
    }
    for row in values.chunks_exact_mut(len) {
        order.positions(row, &mut out.spare()[..len]);
        // SAFETY: there are `len` spare slots, and `positions` initialises every slot that it is given.
        unsafe { out.advance(len) };
    }
    Ok(())
}

struct RowOrder<'a> {
    isa: Isa,
    encoding: Encoding,
    wanted: Positions<'a>,
    team: Team<'a>,
    selector: Selector<'a, u64>,
}

impl RowOrder<'_> {
    /// Initialises a slot for each value of a row, and returns those that hold the positions wanted.
    #[inline]
    fn positions<'s, K: Key>(&self, row: &mut [K], slots: &'s mut [MaybeUninit<u64>]) -> &'s [u64] {
        let isa = self.isa;
        let range = self.encode(row);
        let packer =
            Pairs { keys: row, range, position_bits: pairs::position_bits::<K>(row.len()) };
        let dropped_bits = packer.bits_dropped_at_first();
        self.team.for_each(slots, |first, slots| {
            isa.run(Pack { packer: &packer, dropped_bits, first, slots })
        });
        // SAFETY: the parts tile the slots, and `Pack` has written every slot of each.
        let pairs: &mut [u64] =
            unsafe { std::slice::from_raw_parts_mut(slots.as_mut_ptr().cast(), slots.len()) };

        let sort = |pairs: &mut [u64]| {
            self.selector.sort(pairs);
            packer.break_ties(pairs, dropped_bits, &mut |run| self.selector.sort(run));
        };
        let pairs = match self.wanted {
            Positions::Partitioned(ranks) => {
                if !self.try_select(&packer, pairs, ranks) {
                    sort(pairs);
                }
                pairs
            }
            Positions::First(count) => {
                let is_selected = self.try_select(&packer, pairs, &[count - 1]);
                sort(if is_selected { &mut pairs[..count] } else { pairs });
                &mut pairs[..count]
            }
        };
        let mask = packer.position_mask();
        self.team.for_each(pairs, |_, pairs| isa.run(KeepPositions { pairs, mask }));
        pairs
    }

    /// Turns a row's values into keys, and gives a range that holds those.
    #[inline]
    fn encode<K: Key>(&self, row: &mut [K]) -> KeyRange {
        let RowOrder { isa, encoding, .. } = *self;
        let needs_range = !pairs::fits_halves::<K>(row.len());
        let encode_part = |_, part: &mut [K]| {
            encoding.convert(isa, Conversion::EncodeWithOneZero, part);
            if needs_range { KeyRange::of(isa, part, 0) } else { KeyRange::whole::<K>() }
        };
        self.team.reduce(row, encode_part, KeyRange::union)
    }

    /// Selects ranks among the pairs, and says whether that is a selection among their keys. It is not
    /// if a sort is better, or if the pair at a rank ties with a different key for want of dropped bits.
    #[inline]
    fn try_select<K: Key>(&self, packer: &Pairs<K>, pairs: &mut [u64], ranks: &[usize]) -> bool {
        let dropped_bits = packer.bits_dropped_at_first();
        let has_too_many_checks = dropped_bits > 0 && ranks.len() > MAX_CHECKED_RANKS;
        if has_too_many_checks || self.selector.sorts(pairs.len(), ranks.len()) {
            return false;
        }
        self.selector.select(pairs, ranks);
        if dropped_bits == 0 {
            return true;
        }
        let isa = self.isa;
        let range = packer.range;
        for &rank in ranks {
            let key = packer.keys[(pairs[rank] & packer.position_mask()) as usize];
            // The pairs only divide the work. Each part searches as many keys.
            let search_part = |first: usize, part: &mut [u64]| {
                let keys = &packer.keys[first..][..part.len()];
                let mut found = false;
                isa.run(FindFalseTie { keys, range, dropped_bits, key, found: &mut found });
                found
            };
            if self.team.reduce(pairs, search_part, |a, b| a | b) {
                return false;
            }
        }
        true
    }
}

/// Fills the slots with the pairs from position `first` on.
struct Pack<'a, K> {
    packer: &'a Pairs<'a, K>,
    dropped_bits: u32,
    first: usize,
    slots: &'a mut [MaybeUninit<u64>],
}

impl<K: Key> SafeKernel for Pack<'_, K> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Pack { packer, dropped_bits, first, slots } = self;
        let packer = *packer;
        let keys = &packer.keys[first..][..slots.len()];
        for (index, (slot, &key)) in slots.iter_mut().zip(keys).enumerate() {
            slot.write(packer.pair(key, first + index, dropped_bits));
        }
    }
}

/// Looks for a key that differs from `key` only in the bits that are dropped.
struct FindFalseTie<'a, K> {
    keys: &'a [K],
    range: KeyRange,
    dropped_bits: u32,
    key: K,
    found: &'a mut bool,
}

impl<K: Key> SafeKernel for FindFalseTie<'_, K> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let FindFalseTie { keys, range, dropped_bits, key, found } = self;
        let mut differences = 0;
        for &other in keys {
            let difference = range.offset(other) ^ range.offset(key);
            differences |= if difference >> dropped_bits == 0 { difference } else { 0 };
        }
        *found = differences != 0;
    }
}

struct KeepPositions<'a> {
    pairs: &'a mut [u64],
    mask: u64,
}

impl SafeKernel for KeepPositions<'_> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        for pair in self.pairs {
            *pair &= self.mask;
        }
    }
}
