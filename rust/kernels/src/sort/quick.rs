//! Quicksort of unsigned 32- and 64-bit keys in x86 vectors, which ends in bitonic networks.
//!
//! Every function here needs the instruction set of its vector `V`, and must be inlined into a caller
//! that is compiled for it. Macros stand in for closures, which would not be, and for loops that must
//! be unrolled so that the vectors stay in registers.

use super::keys::Key;
use super::words::Words;
use std::mem::MaybeUninit;

/// One layer of a network: orders each key against the one whose number differs by the bits of
/// `PATTERN`. Keys are numbered down the vectors first, so that most layers need no shuffle.
#[inline(always)]
unsafe fn layer<V: Words, K, const N: usize, const PATTERN: usize>(vectors: &mut [V; N]) {
    let vector_pattern = PATTERN % N;
    let word_pattern = PATTERN / N * size_of::<K>() / 4;
    // SAFETY: these methods touch no memory, and the caller has `V`'s instruction set.
    unsafe {
        macro_rules! each_pair {
            ($($index:literal)+) => {$(
                if const {
                    let is_lower_of_pair = $index < N && $index % N <= ($index ^ PATTERN) % N;
                    is_lower_of_pair && PATTERN / N * size_of::<K>() < 4 * V::COUNT
                } {
                    let a = $index % N;
                    let b = ($index ^ vector_pattern) % N;
                    if word_pattern == 0 {
                        (vectors[a], vectors[b]) = vectors[a].min_max::<K>(vectors[b]);
                    } else {
                        let (low, high) = vectors[a].min_max::<K>(vectors[b].exchange(word_pattern));
                        let top_bit = 1 << word_pattern.ilog2();
                        vectors[b] = high.blend(low, top_bit).exchange(word_pattern);
                        vectors[a] = low.blend(high, top_bit);
                    }
                }
            )+};
        }
        each_pair!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    }
}

/// Sorts keys that fit `N` vectors, and fill more than half of them.
#[inline(always)]
unsafe fn network<V: Words, K: Key, const N: usize>(keys: &mut [K]) {
    let words = size_of_val(keys) / 4;
    let start = keys.as_mut_ptr().cast::<u32>();
    debug_assert!(words > N / 2 * V::COUNT && words <= N * V::COUNT);
    // SAFETY: the first half of the vectors are whole, and each other one is cut to the keys. The
    // padding is the greatest key, so it stays at the end and is not stored.
    unsafe {
        let mut vectors = [V::splat(K::truncate(!0)); N];
        macro_rules! each_vector {
            (|$vector:ident, $memory:ident, $count:ident| $body:expr) => {
                each_vector!(|$vector, $memory, $count| $body; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
            };
            (|$vector:ident, $memory:ident, $count:ident| $body:expr; $($index:literal)+) => {$(
                if $index < N {
                    let $count = if 2 * $index < N - 1 {
                        V::COUNT
                    } else {
                        words.saturating_sub($index * V::COUNT).min(V::COUNT)
                    };
                    let $vector = &mut vectors[$index % N];
                    let $memory = start.wrapping_add($index * V::COUNT);
                    if $count > 0 {
                        $body
                    }
                }
            )+};
        }
        each_vector!(|vector, memory, count| *vector = V::load(memory, count));

        // Each merge mirrors one sorted run against the next, and then halves the distance.
        macro_rules! merges {
            ($($mirror:literal [$($distance:literal)*])+) => {$(
                if const { $mirror * size_of::<K>() < 4 * N * V::COUNT } {
                    layer::<V, K, N, $mirror>(&mut vectors);
                    $(layer::<V, K, N, $distance>(&mut vectors);)*
                }
            )+};
        }
        merges!(
            1 []
            3 [1]
            7 [2 1]
            15 [4 2 1]
            31 [8 4 2 1]
            63 [16 8 4 2 1]
            127 [32 16 8 4 2 1]
            255 [64 32 16 8 4 2 1]
        );

        // log₂ N perfect shuffles put the keys in the order of memory.
        macro_rules! shuffles {
            ($($round:literal)+) => {$(
                if N > 1 << $round {
                    let before = vectors;
                    for i in 0..N / 2 {
                        (vectors[2 * i], vectors[2 * i + 1]) = before[i].zip::<K>(before[i + N / 2]);
                    }
                }
            )+};
        }
        shuffles!(0 1 2 3);
        each_vector!(|vector, memory, count| vector.store(memory, count));
    }
}

/// Puts the keys below `pivot` first, and counts them.
///
/// # Safety
///
/// The keys fill more than eight vectors, and the processor has `V`'s instruction set.
#[inline(always)]
pub(super) unsafe fn partition<V: Words, K: Key>(keys: &mut [K], pivot: K) -> usize {
    let words_per_key = size_of::<K>() / 4;
    let step = 4 * V::COUNT;
    debug_assert!(keys.len() * words_per_key > 2 * step);
    // SAFETY: four vectors from each end are held in registers, which leaves a gap at each end between
    // what has been written and what is unread. The side with the smaller gap is read next, so both have
    // room for what a step may write. In the end one gap is left, which just fits what is held.
    unsafe {
        let start = keys.as_mut_ptr().cast::<u32>();
        let pivots = V::splat(pivot);
        // Keys below the pivot are written from `left` up, and the rest from `right` down.
        let mut left = start;
        let mut right = start.add(keys.len() * words_per_key);
        let mut unread_start = left.add(step);
        let mut unread_end = right.sub(step);
        macro_rules! load_four {
            ($from:expr) => {{
                let from: *mut u32 = $from;
                [
                    V::load(from, V::COUNT),
                    V::load(from.add(V::COUNT), V::COUNT),
                    V::load(from.add(2 * V::COUNT), V::COUNT),
                    V::load(from.add(3 * V::COUNT), V::COUNT),
                ]
            }};
        }
        macro_rules! write_to_sides {
            ($vectors:expr) => {
                for vector in $vectors {
                    let words_below = vector.partition::<K>(pivots, left, right);
                    left = left.add(words_below);
                    right = right.sub(V::COUNT - words_below);
                }
            };
        }
        macro_rules! take_unread {
            ($words:expr) => {{
                let from_left =
                    unread_start.addr() - left.addr() <= right.addr() - unread_end.addr();
                let taken = if from_left { unread_start } else { unread_end.sub($words) };
                unread_start = if from_left { unread_start.add($words) } else { unread_start };
                unread_end = if from_left { unread_end } else { taken };
                taken
            }};
        }
        let held_left = load_four!(left);
        let held_right = load_four!(unread_end);
        // The keys that fill no whole vector go one by one. Each is written to both sides, and kept on one.
        for _ in 0..keys.len() % (V::COUNT / words_per_key) {
            let key = *unread_start.cast::<K>();
            *left.cast::<K>() = key;
            *right.cast::<K>().sub(1) = key;
            let words_below = if key < pivot { words_per_key } else { 0 };
            unread_start = unread_start.add(words_per_key);
            left = left.add(words_below);
            right = right.sub(words_per_key - words_below);
        }
        while unread_end.offset_from_unsigned(unread_start) >= step {
            write_to_sides!(load_four!(take_unread!(step)));
        }
        while unread_start < unread_end {
            write_to_sides!([V::load(take_unread!(V::COUNT), V::COUNT)]);
        }
        write_to_sides!(held_left);
        write_to_sides!(held_right);
        left.offset_from_unsigned(start) / words_per_key
    }
}

/// Keys that are still to be sorted.
#[derive(Clone, Copy)]
struct Part {
    start: usize,
    end: usize,
    /// How many more times it may be partitioned, before bad pivots hand it to the standard sort.
    budget: u32,
}

/// Sorts keys of 32 or 64 bits.
///
/// # Safety
///
/// The processor has `V`'s instruction set.
#[inline(always)]
pub(super) unsafe fn sort<V: Words, K: Key>(keys: &mut [K]) {
    let lanes = V::COUNT * 4 / size_of::<K>();
    // The smaller part is sorted first, so the stack cannot hold more than a part for each bit.
    let mut stack = [MaybeUninit::<Part>::uninit(); 64];
    let mut depth = 0;
    let mut current = Part { start: 0, end: keys.len(), budget: 2 * (keys.len() + 1).ilog2() };
    // SAFETY: each network has more than half of its vectors filled, a part that is partitioned has more
    // than eight vectors, and only the stack's entries below `depth` are read.
    unsafe {
        loop {
            let part = &mut keys[current.start..current.end];
            let partitions = part.len().div_ceil(lanes) > V::COUNT && current.budget > 0;
            let mut samples = [part.first().copied().unwrap_or(K::truncate(0)); 16];
            if partitions {
                for (index, sample) in samples.iter_mut().enumerate() {
                    *sample = part[part.len() / 16 * index + index % 2];
                }
            }
            // The networks are large, so one copy of them sorts both the samples and the short parts.
            let short = if partitions { &mut samples[..] } else { &mut *part };
            match short.len().div_ceil(lanes) {
                0 => {}
                1 => network::<V, K, 1>(short),
                2 => network::<V, K, 2>(short),
                3..=4 => network::<V, K, 4>(short),
                5..=8 => network::<V, K, 8>(short),
                9..=16 if V::COUNT == 16 => network::<V, K, 16>(short),
                _ => short.sort_unstable(),
            }
            if !partitions {
                if depth == 0 {
                    return;
                }
                depth -= 1;
                current = stack[depth].assume_init();
                continue;
            }
            // If no key is below the median, the second try puts its copies first. Those are then done.
            let median = samples[8];
            let mut front_is_done = false;
            let middle = loop {
                let pivot = K::truncate(median.into().wrapping_add(front_is_done.into()));
                let wrapped = pivot < median;
                let in_front = if wrapped { part.len() } else { partition::<V, K>(part, pivot) };
                if in_front > 0 {
                    break current.start + in_front;
                }
                front_is_done = true;
            };
            let budget = current.budget - 1;
            let front_start = if front_is_done { middle } else { current.start };
            let front = Part { start: front_start, end: middle, budget };
            let back = Part { start: middle, end: current.end, budget };
            let front_is_smaller = front.end - front.start < back.end - back.start;
            stack[depth].write(if front_is_smaller { back } else { front });
            depth += 1;
            current = if front_is_smaller { front } else { back };
        }
    }
}
