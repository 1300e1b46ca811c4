//! Sets of aligned integers that lie close together, as tables with an entry for each in their range.

use super::keys::{Direction, Encoding, Key};
use super::range::KeyRange;
use super::scratch::try_with_capacity;
use crate::isa::Isa;
use crate::kernel::Elem;
use crate::nonzero;
use crate::output::Output;
use crate::plain::{cast, cast_mut};

/// A table of this many entries is always cheap.
const FEW_ENTRIES: usize = 256;
/// A table of members may have this many entries, each a byte, for each integer that uses it.
const ENTRIES_PER_USE: usize = 8;

/// The range of some integers, if there are any and it holds no more than `most_entries`.
fn narrow_range(isa: Isa, elem: Elem, values: &[u8], most_entries: usize) -> Option<KeyRange> {
    if values.is_empty() {
        return None;
    }
    let sign = Encoding::new(elem, Direction::Ascending).sign;
    let range = by_key!(elem, K => KeyRange::of::<K>(isa, cast(values), sign));
    (range.span < most_entries.max(FEW_ENTRIES) as u64).then_some(range)
}

fn zeroed_table<T: Clone + Default>(range: KeyRange) -> Option<Vec<T>> {
    let len = range.span as usize + 1;
    let mut table = try_with_capacity(len).ok()?;
    table.resize(len, T::default());
    Some(table)
}

/// Which integers of a range are in a set.
pub struct Members {
    elem: Elem,
    range: KeyRange,
    /// A flag for each integer of the range, and a last one of 0 for all others.
    flags: Vec<u8>,
}

impl Members {
    /// The table of `members`, if it is small enough for their number and that of the `queries`.
    pub fn new(isa: Isa, elem: Elem, members: &[u8], queries: usize) -> Option<Members> {
        let uses = members.len() / elem.width() + queries;
        let range = narrow_range(isa, elem, members, uses.saturating_mul(ENTRIES_PER_USE))?;
        let mut with_outsiders = range;
        with_outsiders.span += 1;
        let mut flags = zeroed_table(with_outsiders)?;
        let inside = &mut flags[..=range.span as usize];
        by_key!(elem, K => for &member in cast::<u8, K>(members) {
            if let Some(flag) = inside.get_mut(range.offset(member) as usize) {
                *flag = 1;
            }
        });
        Some(Members { elem, range, flags })
    }

    /// Writes 1 for each of `values` that is a member, and 0 for each other.
    pub fn look_up(&self, values: &[u8], mut out: Output<u8>) {
        let range = self.range;
        let flags = &self.flags[..];
        let outside = flags.len() - 1;
        by_key!(self.elem, K => {
            let values: &[K] = cast(values);
            out.write_with(values.len(), |at| {
                flags[(range.offset(values[at]) as usize).min(outside)]
            });
        })
    }
}

/// How often each integer of a range occurs among some values.
pub struct Histogram<'a> {
    elem: Elem,
    values: &'a [u8],
    range: KeyRange,
    /// The counts, until the table is used for positions.
    table: Vec<u32>,
    /// Whether each count is not 0.
    occurs: Vec<u8>,
}

impl<'a> Histogram<'a> {
    /// Counts the values, if their range is no longer than they are.
    pub fn new(isa: Isa, elem: Elem, values: &'a [u8]) -> Option<Histogram<'a>> {
        let len = u32::try_from(values.len() / elem.width()).ok()?;
        let range = narrow_range(isa, elem, values, len as usize)?;
        let mut counts = zeroed_table(range)?;
        by_key!(elem, K => range.count::<K>(cast(values), &mut counts));
        let mut occurs = try_with_capacity(counts.len()).ok()?;
        occurs.extend(counts.iter().map(|&count| u8::from(count != 0)));
        Some(Histogram { elem, values, range, table: counts, occurs })
    }

    /// The number of distinct values.
    pub fn distinct(&self) -> usize {
        nonzero::count(&self.occurs)
    }

    /// Writes the distinct values in ascending order.
    pub fn write_values(&self, out: Output<u8>) {
        let range = self.range;
        by_key!(self.elem, K => out.cast::<K>().write_flagged(&self.occurs, |at| range.at(at)))
    }

    /// Writes how often each distinct value occurs.
    pub fn write_counts(&self, out: Output<i64>) {
        self.write_entries(out)
    }

    fn write_entries(&self, mut out: Output<i64>) {
        let table = &self.table[..self.occurs.len()];
        out.write_flagged(&self.occurs, |offset| table[offset].into());
    }

    /// Writes the first position of each distinct value. The counts are lost.
    pub fn write_first_positions(&mut self, out: Output<i64>) {
        let range = self.range;
        let table = &mut self.table[..];
        by_key!(self.elem, K => {
            for (position, &value) in cast::<u8, K>(self.values).iter().enumerate().rev() {
                if let Some(entry) = table.get_mut(range.offset(value) as usize) {
                    *entry = position as u32;
                }
            }
        });
        self.write_entries(out)
    }

    /// Writes the rank of each value among the distinct ones.
    pub fn write_ranks(mut self, mut out: Output<i64>) {
        let range = self.range;
        let table = &mut self.table[..];
        let mut rank = 0;
        for (entry, &occurs) in table.iter_mut().zip(&self.occurs) {
            *entry = rank;
            rank += u32::from(occurs);
        }
        let last = table.len() - 1;
        by_key!(self.elem, K => {
            let values: &[K] = cast(self.values);
            out.write_with(values.len(), |at| {
                table[(range.offset(values[at]) as usize).min(last)].into()
            });
        })
    }
}

/// Gives the distinct floats that a sort has found the bits that they first have among `values`. A
/// sort gives all NaNs one pattern, and puts −0 before 0.
pub fn restore_first_bits(elem: Elem, values: &[u8], distinct: &mut [u8]) {
    let Encoding { sign, largest, .. } = Encoding::new(elem, Direction::Ascending);
    let Some(largest) = largest else { return };
    by_key!(elem, K => restore::<K>(sign, largest, cast(values), cast_mut(distinct)))
}

fn restore<K: Key>(sign: u64, largest: u64, values: &[K], distinct: &mut [K]) {
    let magnitude = |bits: &K| (*bits).into() & !sign;
    let is_nan = |bits: &K| magnitude(bits) > largest;
    let (numbers, nans) = distinct.split_at_mut(distinct.partition_point(|bits| !is_nan(bits)));
    for (nan, &bits) in nans.iter_mut().zip(values.iter().filter(|bits| is_nan(bits))) {
        *nan = bits;
    }
    let negatives = numbers.partition_point(|&bits| bits.into() >= sign);
    if let Some(zero) = numbers[..negatives].last_mut().filter(|bits| magnitude(bits) == 0) {
        *zero = values.iter().copied().find(|bits| magnitude(bits) == 0).unwrap_or(*zero);
    }
}
