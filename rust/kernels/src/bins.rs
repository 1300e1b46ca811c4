//! Adds values, or their weights, to a table of bins.

use crate::intervals::{Intervals, Reals};
use crate::isa::Isa;
use crate::plain::{Plain, cast, cast_mut};
use std::ops::Range;

/// What each value adds to its bin.
#[derive(Clone, Copy)]
pub enum Weights<'a> {
    /// 1, in a table of int64.
    Ones,
    /// Its own weight, in a table of int64. The sums wrap.
    Integers(&'a [i64]),
    /// Its own weight, in a table of float64.
    Floats(&'a [f64]),
}

impl Weights<'_> {
    /// The weights of the values at some positions.
    pub fn part(self, positions: Range<usize>) -> Self {
        match self {
            Weights::Ones => Weights::Ones,
            Weights::Integers(weights) => Weights::Integers(&weights[positions]),
            Weights::Floats(weights) => Weights::Floats(&weights[positions]),
        }
    }
}

/// Adds to the bin that each label numbers. Labels are aligned unsigned integers of `width` bytes, and
/// one that is past the end of the table is left out.
pub fn add_labels(width: usize, labels: &[u8], weights: Weights, table: &mut [u8]) {
    by_width!(@each [1 u8, 2 u16, 4 u32, 8 u64] width, L, add::<L>(cast(labels), weights, table))
        .expect("a label has at most 8 bytes")
}

/// Adds to the bin that each value's rank numbers: 0 if it is below every edge or is NaN, 1 if it has
/// reached only the first, and so on.
pub fn add_ranks(
    isa: Isa,
    intervals: &Intervals,
    values: Reals,
    weights: Weights,
    table: &mut [u8],
) {
    let mut start = 0;
    intervals.for_each_block(isa, values, &mut |_, ranks| {
        let end = start + ranks.len();
        add(ranks, weights.part(start..end), table);
        start = end;
    });
}

fn add<L: Plain + Into<u64>>(labels: &[L], weights: Weights, table: &mut [u8]) {
    match weights {
        Weights::Ones => {
            let counts: &mut [i64] = cast_mut(table);
            for &label in labels {
                if let Some(count) = counts.get_mut(label.into() as usize) {
                    *count += 1;
                }
            }
        }
        Weights::Integers(weights) => add_with(labels, weights, cast_mut(table), i64::wrapping_add),
        Weights::Floats(weights) => add_with(labels, weights, cast_mut(table), |a, b| a + b),
    }
}

fn add_with<L: Plain + Into<u64>, W: Copy>(
    labels: &[L],
    weights: &[W],
    sums: &mut [W],
    plus: impl Fn(W, W) -> W,
) {
    for (&label, &weight) in labels.iter().zip(weights) {
        if let Some(sum) = sums.get_mut(label.into() as usize) {
            *sum = plus(*sum, weight);
        }
    }
}
