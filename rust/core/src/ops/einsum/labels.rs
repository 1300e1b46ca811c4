//! The labels that name the axes in an `einsum`, and sets of them.

use crate::layout::{Dims, MAX_RANK};
use smallvec::SmallVec;
use std::ops::{BitAnd, BitOr, BitXor, Sub};

/// The letters come first, in ASCII's order. After them come the axes of the ellipsis, from its last.
pub(super) type Label = u8;
/// A label for each of some axes.
pub(super) type Labels = SmallVec<[Label; 16]>;

pub(super) const LETTERS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const LABEL_COUNT: usize = LETTERS.len() + MAX_RANK;

/// A set of labels, as one bit for each.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct LabelSet(u128);

impl LabelSet {
    pub fn of(labels: &[Label]) -> LabelSet {
        LabelSet(labels.iter().fold(0, |set, &label| set | (1 << label)))
    }

    pub fn has(self, label: Label) -> bool {
        (self.0 >> label) & 1 == 1
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The members in ascending order.
    pub fn iter(self) -> impl Iterator<Item = Label> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let label = (rest != 0).then(|| rest.trailing_zeros() as Label)?;
            rest &= rest - 1;
            Some(label)
        })
    }

    /// Those of `labels` that are members, in their order.
    pub fn filter(self, labels: &[Label]) -> Labels {
        let mut members = Labels::new();
        for &label in labels {
            if self.has(label) {
                members.push(label);
            }
        }
        members
    }
}

macro_rules! set_operators {
    ($($Trait:ident $method:ident |$a:ident, $b:ident| $bits:expr;)+) => {$(
        impl $Trait for LabelSet {
            type Output = LabelSet;

            #[allow(clippy::suspicious_arithmetic_impl)]
            fn $method(self, LabelSet($b): LabelSet) -> LabelSet {
                let LabelSet($a) = self;
                LabelSet($bits)
            }
        }
    )+};
}
set_operators! {
    BitAnd bitand |a, b| a & b;
    BitOr bitor |a, b| a | b;
    BitXor bitxor |a, b| a ^ b;
    Sub sub |a, b| a & !b;
}

/// The labels that are in at least one, two and three of some sets.
#[derive(Clone, Copy, Default)]
pub(super) struct Occurrences {
    pub once: LabelSet,
    pub twice: LabelSet,
    pub thrice: LabelSet,
}

impl Occurrences {
    pub fn add(&mut self, set: LabelSet) {
        self.thrice = self.thrice | (self.twice & set);
        self.twice = self.twice | (self.once & set);
        self.once = self.once | set;
    }
}

/// The length of the axes that have each label.
pub(super) struct Extents(pub [usize; LABEL_COUNT]);

impl Extents {
    pub fn ones() -> Extents {
        Extents([1; LABEL_COUNT])
    }

    pub fn of(&self, label: Label) -> usize {
        self.0[usize::from(label)]
    }

    pub fn shape(&self, labels: &[Label]) -> Dims {
        labels.iter().map(|&label| self.of(label)).collect()
    }

    /// The number of elements over some labels, which saturates.
    pub fn size(&self, labels: LabelSet) -> usize {
        labels.iter().fold(1, |size, label| size.saturating_mul(self.of(label)))
    }
}
