//! The range of some integers, which decides whether a table can stand in for a sort.

use super::keys::Key;
use crate::isa::Isa;
use crate::safe_kernel::SafeKernel;

/// The least of some integers, and the distance from it to the greatest.
#[derive(Clone, Copy)]
pub(super) struct KeyRange {
    least: u64,
    pub span: u64,
}

impl KeyRange {
    /// The range of all unsigned keys of a type.
    pub fn whole<K: Key>() -> KeyRange {
        KeyRange { least: 0, span: K::truncate(!0).into() }
    }

    /// The range of some integers, of which there is at least one. `sign` is their sign bit, or 0.
    pub fn of<K: Key>(isa: Isa, items: &[K], sign: u64) -> KeyRange {
        let mut range = KeyRange::whole::<K>();
        isa.run(FindRange { items, sign: K::truncate(sign), range: &mut range });
        range
    }

    /// The least range that holds two ranges of unsigned keys.
    pub fn union(self, other: KeyRange) -> KeyRange {
        let least = self.least.min(other.least);
        let greatest = (self.least + self.span).max(other.least + other.span);
        KeyRange { least, span: greatest - least }
    }

    /// The distance from the least. It is more than the span for an integer outside the range.
    #[inline(always)]
    pub fn offset<K: Key>(self, item: K) -> u64 {
        K::truncate(item.into().wrapping_sub(self.least)).into()
    }

    /// The integer at an offset.
    #[inline(always)]
    pub fn at<K: Key>(self, offset: usize) -> K {
        K::truncate(self.least.wrapping_add(offset as u64))
    }

    /// Adds 1 to the count at the offset of each item. There must be fewer than 2³² items.
    pub fn count<K: Key>(self, items: &[K], counts: &mut [u32]) {
        for &item in items {
            if let Some(count) = counts.get_mut(self.offset(item) as usize) {
                *count += 1;
            }
        }
    }
}

struct FindRange<'a, K> {
    items: &'a [K],
    sign: K,
    range: &'a mut KeyRange,
}

impl<K: Key> SafeKernel for FindRange<'_, K> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let mut least = K::truncate(!0);
        let mut greatest = K::truncate(0);
        for &item in self.items {
            least = least.min(item ^ self.sign);
            greatest = greatest.max(item ^ self.sign);
        }
        let span = greatest.into() - least.into();
        *self.range = KeyRange { least: (least ^ self.sign).into(), span };
    }
}
