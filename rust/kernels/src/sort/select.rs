//! Quickselect: puts the keys of some ranks where a sort would, and the others on the right side of each.

use super::keys::Key;
use super::team::Team;
use super::vectors::VectorSort;
use crate::isa::Isa;
use std::mem::take;

/// Keys are sorted if there are no more than this many for each rank.
const KEYS_PER_DENSE_RANK: usize = 16;
/// A pivot comes from a small sample, or from a large one among this many keys or more.
const MIN_LEN_FOR_LARGE_SAMPLE: usize = 8192;
const SMALL_SAMPLE: usize = 16;
const LARGE_SAMPLE: usize = 256;

/// Selects among keys of 32 or 64 bits.
#[derive(Clone, Copy)]
pub(super) struct Selector<'a, K> {
    vectors: Option<VectorSort<K>>,
    team: Team<'a>,
}

impl<'a, K: Key> Selector<'a, K> {
    pub fn new(isa: Isa, team: Team<'a>) -> Self {
        Selector { vectors: VectorSort::find(isa), team }
    }

    /// Whether [`select`](Self::select) sorts this many keys outright.
    #[inline]
    pub fn sorts(&self, len: usize, ranks: usize) -> bool {
        let is_short = self.vectors.is_some_and(|vectors| len < vectors.min_partitioned());
        is_short || len / KEYS_PER_DENSE_RANK <= ranks
    }

    #[inline]
    pub fn sort(&self, keys: &mut [K]) {
        match (keys.len(), self.vectors) {
            (2, _) => sort_few::<K, 2>(keys),
            (3, _) => sort_few::<K, 3>(keys),
            (4, _) => sort_few::<K, 4>(keys),
            (5, _) => sort_few::<K, 5>(keys),
            (_, Some(vectors)) => vectors.sort(keys),
            (_, None) => keys.sort_unstable(),
        }
    }

    /// Selects the ranks, which ascend strictly and are under the number of keys.
    #[inline]
    pub fn select(&self, keys: &mut [K], ranks: &[usize]) {
        debug_assert!(ranks.last().is_none_or(|&rank| rank < keys.len()));
        if self.sorts(keys.len(), ranks.len()) {
            return self.sort(keys);
        }
        self.select_in_part(keys, 0, ranks, 2 * (keys.len() + 1).ilog2())
    }

    /// Selects among the keys of a row from rank `first` on. They may be partitioned `budget` more times.
    /// After that, bad pivots hand them to the standard library's selection, which is always linear.
    fn select_in_part(&self, keys: &mut [K], first: usize, ranks: &[usize], budget: u32) {
        if ranks.is_empty() {
            return;
        }
        if self.sorts(keys.len(), ranks.len()) {
            return self.sort(keys);
        }
        let target = ranks[ranks.len() / 2] - first;
        // The keys of this range are where a sort would put them, and the rest are on their sides of it.
        let settled = match self.vectors {
            Some(vectors) if budget > 0 => {
                let pivot = choose_pivot(vectors, keys, target);
                match self.partition(vectors, keys, pivot) {
                    // The pivot is the least key, so a second pass puts its copies first.
                    0 if pivot == K::truncate(!0) => return,
                    0 => 0..self.partition(vectors, keys, K::truncate(pivot.into() + 1)),
                    below => below..below,
                }
            }
            _ => {
                keys.select_nth_unstable(target);
                target..target + 1
            }
        };
        let budget = budget.saturating_sub(1);
        let front_ranks = &ranks[..ranks.partition_point(|&rank| rank < first + settled.start)];
        let back_ranks = &ranks[ranks.partition_point(|&rank| rank < first + settled.end)..];
        self.select_in_part(&mut keys[..settled.start], first, front_ranks, budget);
        self.select_in_part(&mut keys[settled.end..], first + settled.end, back_ranks, budget);
    }

    /// Moves the keys below `pivot` to the front, and counts them.
    #[inline]
    fn partition(&self, vectors: VectorSort<K>, keys: &mut [K], pivot: K) -> usize {
        match self.team.part_len(keys) {
            None => vectors.partition(keys, pivot),
            Some(part_len) => partition_shared(vectors, self.team, keys, part_len, pivot),
        }
    }
}

/// Sorts `N` keys with no branch. So few are quicker in scalar registers than in part of a vector.
#[inline(always)]
fn sort_few<K: Key, const N: usize>(keys: &mut [K]) {
    let mut sorted: [K; N] = std::array::from_fn(|index| keys[index]);
    for end in 1..N {
        for at in (0..end).rev() {
            let pair = [sorted[at], sorted[at + 1]];
            sorted[at] = pair[0].min(pair[1]);
            sorted[at + 1] = pair[0].max(pair[1]);
        }
    }
    keys.copy_from_slice(&sorted);
}

/// A key that is likely to lie a little nearer the middle than rank `target` does, so that a partition
/// leaves that rank in its shorter side.
#[inline(never)] // The sample stays out of the recursion's frames.
fn choose_pivot<K: Key>(vectors: VectorSort<K>, keys: &[K], target: usize) -> K {
    if keys.len() < MIN_LEN_FOR_LARGE_SAMPLE {
        pivot_from_sample::<K, SMALL_SAMPLE>(vectors, keys, target)
    } else {
        pivot_from_sample::<K, LARGE_SAMPLE>(vectors, keys, target)
    }
}

#[inline(always)]
fn pivot_from_sample<K: Key, const N: usize>(
    vectors: VectorSort<K>,
    keys: &[K],
    target: usize,
) -> K {
    // An odd step does not fall in with the rows of an image or a matrix whose width is even.
    let step = (keys.len() / N - 1) | 1;
    let mut sample: [K; N] = std::array::from_fn(|index| keys[step * index + step / 2]);
    vectors.sort(&mut sample);
    let share = target as f32 / keys.len() as f32;
    // The number of samples below the target is binomial, and this is its standard deviation.
    let deviation = (N as f32 * share * (1.0 - share)).sqrt();
    let margin = if share < 0.5 { deviation + 1.0 } else { -deviation - 1.0 };
    sample[((share * N as f32 + margin) as usize).min(N - 1)]
}

/// Partitions each part on a thread, and then swaps the keys that lie on the wrong side of the whole.
#[inline(never)]
fn partition_shared<K: Key>(
    vectors: VectorSort<K>,
    team: Team,
    keys: &mut [K],
    part_len: usize,
    pivot: K,
) -> usize {
    let counts =
        team.map(keys.chunks_mut(part_len).collect(), |part| vectors.partition(part, pivot));
    let boundary: usize = counts.iter().sum();

    let mut high_in_front = Vec::new();
    let mut low_at_back = Vec::new();
    for (number, (part, below)) in keys.chunks_mut(part_len).zip(counts).enumerate() {
        let in_front = boundary.saturating_sub(number * part_len).min(part.len());
        if below < in_front {
            high_in_front.push(&mut part[below..in_front]);
        } else if below > in_front {
            low_at_back.push(&mut part[in_front..below]);
        }
    }
    // Both lists hold as many keys, so they run out together.
    let mut swaps = Vec::new();
    while let (Some(high), Some(low)) = (high_in_front.last_mut(), low_at_back.last_mut()) {
        let len = high.len().min(low.len());
        let (high_piece, high_rest) = take(high).split_at_mut(len);
        let (low_piece, low_rest) = take(low).split_at_mut(len);
        swaps.push((high_piece, low_piece));
        *high = high_rest;
        *low = low_rest;
        high_in_front.pop_if(|rest| rest.is_empty());
        low_at_back.pop_if(|rest| rest.is_empty());
    }
    team.map(swaps, |(high, low)| high.swap_with_slice(low));
    boundary
}
