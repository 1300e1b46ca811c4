//! Quicksort of unsigned 32- and 64-bit keys in x86 vectors, which ends in bitonic networks.

use super::Key;
use super::words::Words;

/// Orders each key against the one whose number differs by the bits of `PATTERN`. Keys are numbered down
/// the vectors first, so that most layers need no shuffle.
#[inline(always)]
unsafe fn layer<V: Words, K, const N: usize, const PATTERN: usize>(all: &mut [V; N]) {
    let (across, within) = (PATTERN % N, PATTERN / N * size_of::<K>() / 4);
    // SAFETY: the caller has the instruction set.
    unsafe {
        macro_rules! each {
            ($($at:literal)+) => {$(if const { $at < N && $at % N <= ($at ^ PATTERN) % N && PATTERN / N * size_of::<K>() < 4 * V::COUNT } {
                let (a, b) = ($at % N, ($at ^ across) % N);
                if within == 0 {
                    (all[a], all[b]) = all[a].order::<K>(all[b]);
                } else {
                    let ((low, high), bit) = (all[a].order::<K>(all[b].exchange(within)), 1 << within.ilog2());
                    all[b] = high.blend(low, bit).exchange(within);
                    all[a] = low.blend(high, bit);
                }
            })+};
        }
        each!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    }
}

/// Sorts keys that fit `N` vectors.
#[inline(always)]
unsafe fn network<V: Words, K: Key, const N: usize>(keys: &mut [K]) {
    let (start, words) = (keys.as_mut_ptr().cast::<u32>(), size_of_val(keys) / 4);
    // SAFETY: each vector is cut to the keys. The padding is the greatest key, so it stays at the end.
    unsafe {
        let mut all = [V::splat(K::truncate(!0)); N];
        macro_rules! each {
            (|$vector:ident, $from:ident, $count:ident| $body:expr; $($at:literal)+) => {$(if $at < N {
                let $count = if 2 * $at < N - 1 { V::COUNT } else { words.saturating_sub($at * V::COUNT).min(V::COUNT) };
                let ($vector, $from) = (&mut all[$at % N], start.wrapping_add($at * V::COUNT));
                if $count > 0 { $body }
            })+};
        }
        each!(|vector, from, count| *vector = V::load(from, count); 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
        // Each merge mirrors one sorted run against the next, and then halves the distance.
        macro_rules! merges {
            ($($mirror:literal [$($distance:literal)*])+) => {$(if const { $mirror * size_of::<K>() < 4 * N * V::COUNT } {
                layer::<V, K, N, $mirror>(&mut all);
                $(layer::<V, K, N, $distance>(&mut all);)*
            })+};
        }
        merges!(1 [] 3 [1] 7 [2 1] 15 [4 2 1] 31 [8 4 2 1] 63 [16 8 4 2 1] 127 [32 16 8 4 2 1] 255 [64 32 16 8 4 2 1]);
        // log₂ N perfect shuffles put the keys in the order of memory.
        macro_rules! shuffle {
            ($($round:literal)+) => {$(if N > 1 << $round {
                let before = all;
                for i in 0..N / 2 {
                    (all[2 * i], all[2 * i + 1]) = before[i].zip::<K>(before[i + N / 2]);
                }
            })+};
        }
        shuffle!(0 1 2 3);
        each!(|vector, to, count| vector.store(to, count); 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    }
}

/// Puts the keys below `pivot` first, and counts them. There must be more than eight vectors of them.
#[inline(always)]
pub(super) unsafe fn partition<V: Words, K: Key>(keys: &mut [K], pivot: K) -> usize {
    const HELD: usize = 4;
    let (per_key, step) = (size_of::<K>() / 4, HELD * V::COUNT);
    // SAFETY: what has been read leaves a gap at each end, and the smaller gap is read from next. So each
    // has room for what a step may write. At the last, one gap is left that just fits what is held.
    unsafe {
        let (start, wide) = (keys.as_mut_ptr().cast::<u32>(), V::splat(pivot));
        let (mut left, mut right) = (start, start.add(keys.len() * per_key));
        let (mut low, mut high) = (left.add(step), right.sub(step));
        macro_rules! load {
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
        macro_rules! place {
            ($vectors:expr) => {
                for vector in $vectors {
                    let words = vector.split::<K>(wide, left, right);
                    (left, right) = (left.add(words), right.sub(V::COUNT - words));
                }
            };
        }
        macro_rules! next {
            ($words:expr) => {{
                let from_low = low.addr() - left.addr() <= right.addr() - high.addr();
                let from = if from_low { low } else { high.sub($words) };
                (low, high) = if from_low { (low.add($words), high) } else { (low, from) };
                from
            }};
        }
        let held = [load!(left), load!(high)];
        for _ in 0..keys.len() % (V::COUNT / per_key) {
            let key = *low.cast::<K>();
            (*left.cast::<K>(), *right.cast::<K>().sub(1)) = (key, key);
            let words = if key < pivot { per_key } else { 0 };
            (low, left, right) = (low.add(per_key), left.add(words), right.sub(per_key - words));
        }
        while high.offset_from_unsigned(low) >= step {
            place!(load!(next!(step)));
        }
        while low < high {
            place!([V::load(next!(V::COUNT), V::COUNT)]);
        }
        place!(held[0]);
        place!(held[1]);
        left.offset_from_unsigned(start) / per_key
    }
}

/// Sorts keys of 32 or 64 bits.
///
/// # Safety
///
/// The processor has `V`'s instruction set, and the caller is compiled for it.
#[inline(always)]
pub(super) unsafe fn sort<V: Words, K: Key>(keys: &mut [K]) {
    let lanes = V::COUNT * 4 / size_of::<K>();
    // The smaller part is sorted first, so the stack cannot hold more than a part for each bit.
    let (mut stack, mut depth) = ([std::mem::MaybeUninit::<(usize, usize, u32)>::uninit(); 64], 0);
    let (mut start, mut end, mut budget) = (0, keys.len(), 2 * (keys.len() + 1).ilog2());
    // SAFETY: the caller's promise. Each network has more than half its vectors filled, and only
    // entries below `depth` are read.
    unsafe {
        loop {
            let part = &mut keys[start..end];
            let vectors = part.len().div_ceil(lanes);
            let splits = vectors > V::COUNT && budget > 0;
            let mut samples = [part.first().copied().unwrap_or(K::truncate(0)); 16];
            if splits {
                samples
                    .iter_mut()
                    .enumerate()
                    .for_each(|(at, sample)| *sample = part[part.len() / 16 * at + at % 2]);
            }
            let short = if splits { &mut samples[..] } else { &mut *part };
            match short.len().div_ceil(lanes) {
                0 => {}
                1 => network::<V, K, 1>(short),
                2 => network::<V, K, 2>(short),
                3..=4 => network::<V, K, 4>(short),
                5..=8 => network::<V, K, 8>(short),
                9..=16 if V::COUNT == 16 => network::<V, K, 16>(short),
                _ => short.sort_unstable(),
            }
            if splits {
                // With many copies of the least key, those are set aside, as they need no more sorting.
                let (median, mut above) = (samples[8], false);
                let middle = loop {
                    let pivot = K::truncate(median.into().wrapping_add(above.into()));
                    let middle =
                        if pivot < median { part.len() } else { partition::<V, K>(part, pivot) };
                    if middle > 0 {
                        break start + middle;
                    }
                    above = true;
                };
                let (first, second) = ((if above { middle } else { start }, middle), (middle, end));
                let (now, later) = if first.1 - first.0 < second.1 - second.0 {
                    (first, second)
                } else {
                    (second, first)
                };
                budget -= 1;
                stack[depth].write((later.0, later.1, budget));
                (start, end, depth) = (now.0, now.1, depth + 1);
            } else if depth > 0 {
                depth -= 1;
                (start, end, budget) = stack[depth].assume_init();
            } else {
                return;
            }
        }
    }
}
