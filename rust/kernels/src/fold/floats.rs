//! Folds across a run of floats. The compiler may not reorder those, so the lanes are written out.
//! Their number is the same on every instruction set.
// Iterator adapters are not always inlined, and one that is not keeps its lanes out of registers.
#![allow(clippy::needless_range_loop)]

use super::rule::{MIN_SPLIT_BYTES, Rule, STREAMS, Unaligned, in_order};
use std::hint::{black_box, select_unpredictable};
use std::marker::PhantomData;

/// A step of the main loop reads this many blocks from each stream, and merges them all pairwise.
const BLOCKS_PER_STREAM: usize = 2;
/// This many steps are merged in order before their total joins the rest.
const STEPS_PER_GROUP: usize = 16;
/// A product is checked for leaving its range after each this many factors.
const FACTORS_PER_CHECK: usize = 2048;

const MAX_LANES: usize = 16;
/// Ones and then as many zeros. A window on these flags any number of a block's first lanes, with one load.
static SHARED_LANES: [u32; 2 * MAX_LANES] = {
    let mut flags = [0; _];
    let mut lane = 0;
    while lane < MAX_LANES {
        flags[lane] = 1;
        lane += 1;
    }
    flags
};

/// `K` totals for each of `N` lanes. It is stored and read back at once, which stalls if a store
/// straddles cache lines.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Lanes<T, const N: usize, const K: usize>([[T; N]; K]);

impl<T: Copy, const N: usize, const K: usize> Lanes<T, N, K> {
    #[inline(always)]
    fn splat(totals: [T; K]) -> Self {
        let mut lanes = [[totals[0]; N]; K];
        for k in 1..K {
            lanes[k] = [totals[k]; N];
        }
        Lanes(lanes)
    }

    #[inline(always)]
    fn get(&self, lane: usize) -> [T; K] {
        let mut totals = [self.0[0][lane]; K];
        for k in 1..K {
            totals[k] = self.0[k][lane];
        }
        totals
    }

    #[inline(always)]
    fn set(&mut self, lane: usize, totals: [T; K]) {
        for k in 0..K {
            self.0[k][lane] = totals[k];
        }
    }
}

/// A fold that keeps `K` totals at once. The methods must be `#[inline(always)]`.
pub(crate) trait LaneFold<const K: usize>: Sized {
    type Value: Copy;
    type Total: Copy;
    const IDENTITY: [Self::Total; K];
    fn term(&self, value: Self::Value) -> [Self::Total; K];
    fn merge(a: [Self::Total; K], b: [Self::Total; K]) -> [Self::Total; K];

    /// The totals of a run, taken in `N` lanes that fill 64 bytes.
    #[inline(always)]
    fn across<const N: usize>(&self, values: &[Unaligned<Self::Value>]) -> [Self::Total; K] {
        let [even, odd] = by_parity::<Self, N, K>(self, values);
        Self::merge(even, odd)
    }
}

/// A rule, as a fold with one total.
struct Single<R>(PhantomData<R>);

impl<R: Rule> LaneFold<1> for Single<R> {
    type Value = R::Value;
    type Total = R::Total;
    const IDENTITY: [R::Total; 1] = [R::IDENTITY];

    #[inline(always)]
    fn term(&self, value: R::Value) -> [R::Total; 1] {
        [R::term(value)]
    }

    #[inline(always)]
    fn merge([a]: [R::Total; 1], [b]: [R::Total; 1]) -> [R::Total; 1] {
        [R::merge(a, b)]
    }
}

/// The total of a run, taken in `N` lanes that fill 64 bytes.
#[inline(always)]
pub(crate) fn across<R: Rule, const N: usize>(values: &[Unaligned<R::Value>]) -> R::Total {
    Single::<R>(PhantomData).across::<N>(values)[0]
}

/// The totals of the first and of the second parts of some pairs.
#[inline(always)]
pub(super) fn across_pairs<R: Rule, const N: usize>(
    pairs: &[Unaligned<[R::Value; 2]>],
) -> [R::Total; 2] {
    // SAFETY: an array has no padding, so these are the same bytes, and `Unaligned` asks no alignment.
    let parts = unsafe { std::slice::from_raw_parts(pairs.as_ptr().cast(), 2 * pairs.len()) };
    let [[first], [second]] = by_parity::<_, N, 1>(&Single::<R>(PhantomData), parts);
    [first, second]
}

#[inline(always)]
fn terms<F: LaneFold<K>, const N: usize, const K: usize>(
    fold: &F,
    block: &[Unaligned<F::Value>; N],
) -> Lanes<F::Total, N, K> {
    let mut lanes = Lanes::splat(F::IDENTITY);
    for lane in 0..N {
        lanes.set(lane, fold.term(block[lane].0));
    }
    lanes
}

#[inline(always)]
fn merge<F: LaneFold<K>, const N: usize, const K: usize>(
    mut a: Lanes<F::Total, N, K>,
    b: Lanes<F::Total, N, K>,
) -> Lanes<F::Total, N, K> {
    for lane in 0..N {
        a.set(lane, F::merge(a.get(lane), b.get(lane)));
    }
    a
}

/// The terms of the blocks that a step reads from one stream, merged.
#[inline(always)]
fn visit<F: LaneFold<K>, const N: usize, const K: usize>(
    fold: &F,
    blocks: &[[Unaligned<F::Value>; N]; BLOCKS_PER_STREAM],
) -> Lanes<F::Total, N, K> {
    merge::<F, N, K>(terms(fold, &blocks[0]), terms(fold, &blocks[1]))
}

/// The totals of the values at even positions and of those at odd ones, if there is an even number of
/// values. Otherwise each value is in one or the other.
#[inline(always)]
fn by_parity<F: LaneFold<K>, const N: usize, const K: usize>(
    fold: &F,
    values: &[Unaligned<F::Value>],
) -> [[F::Total; K]; 2] {
    let Some(last) = values.last_chunk::<N>() else {
        let mut totals = [F::IDENTITY; 2];
        let (pairs, rest) = values.as_chunks::<2>();
        for [even, odd] in pairs {
            totals[0] = F::merge(totals[0], fold.term(even.0));
            totals[1] = F::merge(totals[1], fold.term(odd.0));
        }
        if let [even] = rest {
            totals[0] = F::merge(totals[0], fold.term(even.0));
        }
        return totals;
    };
    let (blocks, rest) = values.as_chunks::<N>();

    // The last block overlaps the one before it. The lanes that they share take no term from it.
    let mut lanes = Lanes::splat(F::IDENTITY);
    let is_shared = &SHARED_LANES[MAX_LANES - N + rest.len()..][..N];
    for lane in 0..N {
        let mut terms = fold.term(last[lane].0);
        for k in 0..K {
            terms[k] = select_unpredictable(is_shared[lane] != 0, F::IDENTITY[k], terms[k]);
        }
        lanes.set(lane, terms);
    }

    let (visits, _) = blocks.as_chunks::<BLOCKS_PER_STREAM>();
    let steps = visits.len() / STREAMS;
    let is_split = size_of_val(values) >= MIN_SPLIT_BYTES;
    let between_streams = if is_split { steps } else { 1 };
    let between_steps = if is_split { 1 } else { STREAMS };
    let mut step = 0;
    while step < steps {
        let group_end = steps.min(step + STEPS_PER_GROUP);
        let mut group = Lanes::splat(F::IDENTITY);
        while step < group_end {
            // SAFETY: with either spacing, the visits are those under `steps * STREAMS`.
            let stream = |number: usize| unsafe {
                visits.get_unchecked(step * between_steps + number * between_streams)
            };
            // A loop over the streams is too large to be unrolled, and would be vectorised with gathers.
            let [a, b, c, d]: [_; STREAMS] = [
                visit(fold, stream(0)),
                visit(fold, stream(1)),
                visit(fold, stream(2)),
                visit(fold, stream(3)),
            ];
            let all = merge::<F, N, K>(merge::<F, N, K>(a, b), merge::<F, N, K>(c, d));
            group = merge::<F, N, K>(group, all);
            step += 1;
        }
        lanes = merge::<F, N, K>(lanes, group);
    }
    for block in &blocks[steps * STREAMS * BLOCKS_PER_STREAM..] {
        lanes = merge::<F, N, K>(lanes, terms(fold, block));
    }

    // If LLVM saw each merge below, it would narrow the vectors before it to suit it.
    let mut stored = lanes;
    let lanes = &*black_box(&mut stored);
    let quarter = N / 4;
    let mut merged = Lanes::<F::Total, 4, K>::splat(F::IDENTITY);
    for lane in 0..quarter {
        let low = F::merge(lanes.get(lane), lanes.get(lane + quarter));
        let high = F::merge(lanes.get(lane + 2 * quarter), lanes.get(lane + 3 * quarter));
        merged.set(lane, F::merge(low, high));
    }
    let merged = &*black_box(&mut merged);
    if quarter == 2 {
        return [merged.get(0), merged.get(1)];
    }
    [F::merge(merged.get(0), merged.get(2)), F::merge(merged.get(1), merged.get(3))]
}

/// A product, and that of the factors' magnitudes that are over 1, which no partial product exceeds.
/// Both are in float64, since short products of float32 that are near 1 round down more often than up.
struct BoundedProduct<T>(PhantomData<T>);

/// The greatest or the least of the numbers, and a sum, which is the cheapest way to notice a NaN.
struct ExtremeAndSum<T, const GREATEST: bool>(PhantomData<T>);

/// The greatest or the least of the numbers, with NaN skipped. Either zero may win a tie of zeros.
struct ExtremeNumber<T, const GREATEST: bool>(PhantomData<T>);

/// The folds across a run that are more than their rules.
pub(crate) trait FloatFolds: Copy {
    /// The greatest or the least of a run. NaN wins, and −0 is below 0.
    fn extreme<const GREATEST: bool>(values: &[Unaligned<Self>]) -> Self;

    /// As [`extreme`](Self::extreme), with each NaN read as the infinity that never wins.
    fn extreme_number<const GREATEST: bool>(values: &[Unaligned<Self>]) -> Self;

    /// `best`, unless it is a zero and the run has the zero that beats the other.
    fn with_better_zero<const GREATEST: bool>(best: Self, values: &[Unaligned<Self>]) -> Self;

    /// The product of a run by the rule `R`. It overflows or underflows just where a product from first
    /// to last would: lanes are used only for stretches in which no order of the factors can do either.
    fn product<R: Rule<Value = Self, Total = Self>>(values: &[Unaligned<Self>]) -> Self;
}

macro_rules! float_folds {
    ($($F:ident: $lanes:literal),+) => {$(
        impl<const GREATEST: bool> LaneFold<2> for ExtremeAndSum<$F, GREATEST> {
            type Value = $F;
            type Total = $F;
            const IDENTITY: [$F; 2] = [if GREATEST { $F::NEG_INFINITY } else { $F::INFINITY }, 0.0];

            #[inline(always)]
            fn term(&self, value: $F) -> [$F; 2] {
                [value; 2]
            }

            #[inline(always)]
            fn merge(a: [$F; 2], b: [$F; 2]) -> [$F; 2] {
                let a_wins = if GREATEST { a[0] > b[0] } else { a[0] < b[0] };
                [if a_wins { a[0] } else { b[0] }, a[1] + b[1]]
            }
        }

        impl<const GREATEST: bool> LaneFold<1> for ExtremeNumber<$F, GREATEST> {
            type Value = $F;
            type Total = $F;
            const IDENTITY: [$F; 1] = [if GREATEST { $F::NEG_INFINITY } else { $F::INFINITY }];

            #[inline(always)]
            fn term(&self, value: $F) -> [$F; 1] {
                // A NaN loses every comparison, so this replaces it.
                Self::merge([value], Self::IDENTITY)
            }

            #[inline(always)]
            fn merge([a]: [$F; 1], [b]: [$F; 1]) -> [$F; 1] {
                let a_wins = if GREATEST { a > b } else { a < b };
                [if a_wins { a } else { b }]
            }
        }

        impl LaneFold<2> for BoundedProduct<$F> {
            type Value = $F;
            type Total = f64;
            const IDENTITY: [f64; 2] = [1.0; 2];

            #[inline(always)]
            fn term(&self, value: $F) -> [f64; 2] {
                let value = f64::from(value);
                [value, if value.abs() > 1.0 { value.abs() } else { 1.0 }]
            }

            #[inline(always)]
            fn merge(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
                [a[0] * b[0], a[1] * b[1]]
            }
        }

        impl FloatFolds for $F {
            #[inline(always)]
            fn extreme<const GREATEST: bool>(values: &[Unaligned<$F>]) -> $F {
                let [best, sum] = ExtremeAndSum::<$F, GREATEST>(PhantomData).across::<$lanes>(values);
                // Infinities of both signs also add up to NaN.
                if sum.is_nan() && any(values, $F::is_nan) {
                    return $F::NAN;
                }
                $F::with_better_zero::<GREATEST>(best, values)
            }

            #[inline(always)]
            fn extreme_number<const GREATEST: bool>(values: &[Unaligned<$F>]) -> $F {
                let [best] = ExtremeNumber::<$F, GREATEST>(PhantomData).across::<$lanes>(values);
                $F::with_better_zero::<GREATEST>(best, values)
            }

            #[inline(always)]
            fn with_better_zero<const GREATEST: bool>(best: $F, values: &[Unaligned<$F>]) -> $F {
                let better_zero: $F = if GREATEST { 0.0 } else { -0.0 };
                if best == 0.0 && any(values, |x| x.to_bits() == better_zero.to_bits()) {
                    return better_zero;
                }
                best
            }

            #[inline(always)]
            fn product<R: Rule<Value = $F, Total = $F>>(values: &[Unaligned<$F>]) -> $F {
                let mut total: $F = 1.0;
                for stretch in values.chunks(FACTORS_PER_CHECK) {
                    if total.is_normal() {
                        let fold = BoundedProduct::<$F>(PhantomData);
                        let [product, ceiling] = fold.across::<8>(stretch);
                        // The factors under 1 have a product of `product / ceiling`, and no partial
                        // product is less.
                        let floor = product.abs() / ceiling;
                        let before = f64::from(total);
                        if ceiling * before.abs().max(1.0) < f64::from($F::MAX) / 2.0
                            && floor * before.abs().min(1.0) > f64::from($F::MIN_POSITIVE) * 2.0
                        {
                            total = (before * product) as $F;
                            continue;
                        }
                    }
                    total = in_order::<R>(stretch, total);
                }
                total
            }
        }
    )+};
}
float_folds!(f32: 16, f64: 8);

/// Whether any value passes a test. It never stops early, so that it vectorises.
#[inline(always)]
fn any<T: Copy>(values: &[Unaligned<T>], test: impl Fn(T) -> bool) -> bool {
    let mut found = false;
    for value in values {
        found |= test(value.0);
    }
    found
}
