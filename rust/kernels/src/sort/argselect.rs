//! Selection that gives positions. Of equal keys, the one at the earlier position ranks first.

use super::keys::{CONVERTED_AT_ONCE, Conversion, Encoding, Key};
use super::pairs::{self, Pairs};
use super::range::KeyRange;
use super::scratch::try_with_capacity;
use super::select::Selector;
use super::team::Team;
use crate::isa::Isa;
use crate::output::{Output, initialise};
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

/// Writes the positions that are wanted of each row of `len` values.
pub(super) fn argselect_rows<K: Key>(
    isa: Isa,
    encoding: Encoding,
    values: &[K],
    len: usize,
    wanted: Positions,
    team: Team,
    mut out: Output<u64>,
) -> Result<(), TryReserveError> {
    let order = RowOrder { isa, encoding, team, selector: Selector::new(isa, team) };
    let needs_scratch = matches!(wanted, Positions::First(_));
    let mut scratch = try_with_capacity(if needs_scratch { len } else { 0 })?;
    let position_bits = pairs::position_bits::<K>(len);
    let batch_len = CONVERTED_AT_ONCE.next_multiple_of(len).min(values.len());
    let mut batch_keys = try_with_capacity(batch_len)?;
    for rows in values.chunks(batch_len) {
        let range = order.encode(rows, len, &mut batch_keys);
        let first_written = out.written().len();
        for keys in batch_keys.chunks_exact(len) {
            let packer = Pairs { keys, range, position_bits };
            match wanted {
                Positions::Partitioned(ranks) => {
                    let pairs = order.pack(&packer, out.spare());
                    if !order.try_select(&packer, pairs, ranks) {
                        order.sort_first(&packer, pairs, len);
                    }
                    // SAFETY: `pack` has initialised the first `len` spare slots.
                    unsafe { out.advance(len) };
                }
                Positions::First(count) => {
                    let pairs = order.pack(&packer, scratch.spare_capacity_mut());
                    let is_selected = order.try_select(&packer, pairs, &[count - 1]);
                    let candidates = if is_selected { &mut pairs[..count] } else { pairs };
                    order.sort_first(&packer, candidates, count);
                    out.write_slice(&candidates[..count]);
                }
            }
        }
        team.for_each(&mut out.written()[first_written..], |_, pairs| {
            isa.run(KeepPositions { pairs, mask: (1 << position_bits) - 1 })
        });
    }
    Ok(())
}

/// The steps that order a row's pairs.
struct RowOrder<'a> {
    isa: Isa,
    encoding: Encoding,
    team: Team<'a>,
    selector: Selector<'a, u64>,
}

impl RowOrder<'_> {
    /// Initialises the first slots with the pairs of a row, and returns those.
    #[inline]
    fn pack<'s, K: Key>(
        &self,
        packer: &Pairs<K>,
        slots: &'s mut [MaybeUninit<u64>],
    ) -> &'s mut [u64] {
        let isa = self.isa;
        let slots = &mut slots[..packer.keys.len()];
        self.team.for_each(slots, |first, slots| isa.run(Pack { packer, first, slots }));
        // SAFETY: the team's parts tile the slots, and `Pack` has written every slot of each.
        unsafe { std::slice::from_raw_parts_mut(slots.as_mut_ptr().cast(), slots.len()) }
    }

    /// Puts the least `count` of the pairs first, in the order of their whole keys.
    #[inline]
    fn sort_first<K: Key>(&self, packer: &Pairs<K>, pairs: &mut [u64], count: usize) {
        self.selector.sort(pairs);
        let dropped_bits = packer.bits_dropped_at_first();
        if dropped_bits == 0 {
            return;
        }
        let last_tie = pairs[count - 1] | packer.position_mask();
        let later_ties = pairs[count..].iter().take_while(|&&pair| pair <= last_tie).count();
        let sort = &mut |run: &mut [u64]| self.selector.sort(run);
        packer.break_ties(&mut pairs[..count + later_ties], dropped_bits, sort);
    }

    /// Fills `keys`, which has room, with those of some rows of `len`. It gives a range that holds them.
    #[inline]
    fn encode<K: Key>(&self, rows: &[K], len: usize, keys: &mut Vec<K>) -> KeyRange {
        let RowOrder { isa, encoding, .. } = *self;
        let needs_range = !pairs::fits_halves::<K>(len);
        let encode_part = |first: usize, slots: &mut [MaybeUninit<K>]| {
            let values = &rows[first..][..slots.len()];
            let part = initialise(slots, |index| values[index]);
            encoding.convert(isa, Conversion::EncodeWithOneZero, part);
            if needs_range { KeyRange::of(isa, part, 0) } else { KeyRange::whole::<K>() }
        };
        keys.clear();
        let slots = &mut keys.spare_capacity_mut()[..rows.len()];
        let range = self.team.reduce(slots, encode_part, KeyRange::union);
        // SAFETY: the vector has that many slots, which the team's parts tile, and each part is initialised.
        unsafe { keys.set_len(rows.len()) };
        range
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
    first: usize,
    slots: &'a mut [MaybeUninit<u64>],
}

impl<K: Key> SafeKernel for Pack<'_, K> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Pack { packer, first, slots } = self;
        let packer = *packer;
        let dropped_bits = packer.bits_dropped_at_first();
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
