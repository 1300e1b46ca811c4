//! A set of addresses, kept as ranges.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub(crate) struct RangeSet {
    /// The end of each range, by its start. No two ranges overlap or touch.
    ends: BTreeMap<usize, usize>,
}

impl RangeSet {
    pub fn insert(&mut self, mut range: Range<usize>) {
        if range.is_empty() {
            return;
        }
        while let Some((&start, &end)) = self.ends.range(..=range.end).next_back()
            && end >= range.start
        {
            self.ends.remove(&start);
            range = range.start.min(start)..range.end.max(end);
        }
        self.ends.insert(range.start, range.end);
    }

    /// Whether any address of `range` is in the set.
    pub fn overlaps(&self, range: &Range<usize>) -> bool {
        let last_before_end = self.ends.range(..range.end).next_back();
        !range.is_empty() && last_before_end.is_some_and(|(_, &end)| end > range.start)
    }

    /// The fewest ranges that make up the set, in order.
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.ends.iter().map(|(&start, &end)| start..end)
    }
}

#[cfg(test)]
mod tests;
