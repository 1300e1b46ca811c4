//! Reductions over contiguous runs.
//!
//! Long runs are read as eight parts side by side, since memory serves several streams faster than one.

use crate::extreme::{Float, Real, Unaligned};
use crate::isa::Body;
use crate::rect::Rect;
use crate::{Elem, Isa, Kernel, Run};

/// The kernels of one reduction over one type.
#[derive(Clone, Copy)]
pub struct Fold {
    /// Reduces the run at `args[0]`, which is not empty, to the one element at `out`.
    pub across: Kernel,
    /// Merges the run at `args[0]` into the run at `out`, element by element.
    pub merge: Kernel,
    /// Merges each of several rows into the totals, element by element.
    pub merge_rows: unsafe fn(Rows),
    /// Fills the run at `out` with the value that merges to no effect.
    pub clear: Kernel,
}

/// The operands of [`Fold::merge_rows`].
#[derive(Clone, Copy)]
pub struct Rows {
    /// A run of `cols` elements, which is read and written.
    pub totals: *mut u8,
    /// What to merge. Each row is dense, and none overlaps the totals.
    pub values: Rect,
    /// The number of rows.
    pub rows: usize,
    /// The elements in each row.
    pub cols: usize,
}

/// Independent accumulators in a floating-point fold. The same on every instruction set.
const LANES: usize = 32;

/// Makes a [`Fold`] from its identity, its binary op, and how to apply those across a run.
macro_rules! fold {
    ($isa:expr, $T:ty, $identity:expr, $merge:expr, $across:expr) => {{
        struct Across;
        impl Body<Run> for Across {
            #[inline(always)]
            unsafe fn run<const FMA: bool>(run: Run) {
                let input = run.args[0].cast::<Unaligned<$T>>();
                // SAFETY: the input holds `len` elements, and `Unaligned` asks no alignment.
                let values = unsafe { std::slice::from_raw_parts(input, run.len) };
                let result: $T = $across(values, $identity, $merge);
                // SAFETY: the output has room for one element.
                unsafe { run.out.cast::<$T>().write_unaligned(result) };
            }
        }
        struct Merge;
        impl Body<Run> for Merge {
            #[inline(always)]
            unsafe fn run<const FMA: bool>(run: Run) {
                let totals = run.out.cast::<$T>();
                let values = run.args[0].cast::<$T>();
                for i in 0..run.len {
                    // SAFETY: both runs hold `len` elements.
                    unsafe {
                        let total = totals.add(i).read_unaligned();
                        let value = values.add(i).read_unaligned();
                        totals.add(i).write_unaligned($merge(total, value));
                    }
                }
            }
        }
        struct MergeRows;
        impl Body<Rows> for MergeRows {
            #[inline(always)]
            unsafe fn run<const FMA: bool>(Rows { totals, values, rows, cols }: Rows) {
                // SAFETY: the totals and each row hold `cols` elements.
                unsafe {
                    // Eight rows at a time, merged pairwise.
                    for row in (0..rows / 8 * 8).step_by(8) {
                        for i in 0..cols {
                            let get = |below: usize| {
                                values.at(row + below, 0).cast::<$T>().add(i).read_unaligned()
                            };
                            let merge_four = |first: usize| {
                                $merge(
                                    $merge(get(first), get(first + 1)),
                                    $merge(get(first + 2), get(first + 3)),
                                )
                            };
                            let total = totals.cast::<$T>().add(i);
                            total.write_unaligned($merge(
                                total.read_unaligned(),
                                $merge(merge_four(0), merge_four(4)),
                            ));
                        }
                    }
                    for row in rows / 8 * 8..rows {
                        Merge::run::<FMA>(Run {
                            out: totals,
                            args: [values.at(row, 0); 3],
                            len: cols,
                        });
                    }
                }
            }
        }
        unsafe fn clear(run: Run) {
            for i in 0..run.len {
                // SAFETY: the output holds `len` elements.
                unsafe { run.out.cast::<$T>().add(i).write_unaligned($identity) };
            }
        }
        Fold {
            across: $isa.compile::<Run, Across>(),
            merge: $isa.compile::<Run, Merge>(),
            merge_rows: $isa.compile::<Rows, MergeRows>(),
            clear,
        }
    }};
}

/// Folds the values from first to last.
#[inline(always)]
fn in_order<T: Copy, S>(values: &[Unaligned<T>], mut state: S, step: impl Fn(S, T) -> S) -> S {
    for value in values {
        state = step(state, value.0);
    }
    state
}

/// The greatest of booleans, as 0 or 1.
#[inline(always)]
fn any_true(values: &[Unaligned<u8>], _: u8, _: impl Sized) -> u8 {
    u8::best::<true>(values).min(1)
}

/// Folds eight parts side by side. Only for integers, whose result does not depend on the order.
#[inline(always)]
fn in_streams<T: Copy>(values: &[Unaligned<T>], mut total: T, merge: impl Fn(T, T) -> T) -> T {
    // An eighth of the values, rounded down to a multiple of 64.
    let part = values.len() / 512 * 64;
    for at in 0..part {
        // SAFETY: `k` is under 8, `at` is under `part`, and eight parts fit within the values.
        let get = |k: usize| unsafe { values.get_unchecked(k * part + at).0 };
        total = merge(
            total,
            merge(
                merge(merge(get(0), get(1)), merge(get(2), get(3))),
                merge(merge(get(4), get(5)), merge(get(6), get(7))),
            ),
        );
    }
    in_order(&values[8 * part..], total, merge)
}

/// Merges two arrays. Taking them by value keeps them in registers, with no check for overlap.
#[inline(always)]
fn lanewise<T: Copy, const N: usize>(
    mut a: [T; N],
    b: [T; N],
    merge: impl Fn(T, T) -> T,
) -> [T; N] {
    for i in 0..N {
        a[i] = merge(a[i], b[i]);
    }
    a
}

/// Folds into [`LANES`] accumulators, then merges those pairwise.
#[inline(always)]
fn by_lanes<T: Copy>(values: &[Unaligned<T>], identity: T, merge: impl Fn(T, T) -> T + Copy) -> T {
    let mut lanes = [identity; LANES];
    let (blocks, rest) = values.as_chunks::<LANES>();
    // SAFETY: every `at` below is under `blocks.len()`, and `Unaligned<T>` has the size of `T`.
    let block =
        |at: usize| unsafe { blocks.as_ptr().add(at).cast::<[T; LANES]>().read_unaligned() };
    let part = blocks.len() / 8;
    for at in 0..part {
        let get = |k: usize| block(k * part + at);
        let low = lanewise(lanewise(get(0), get(1), merge), lanewise(get(2), get(3), merge), merge);
        let high =
            lanewise(lanewise(get(4), get(5), merge), lanewise(get(6), get(7), merge), merge);
        lanes = lanewise(lanes, lanewise(low, high, merge), merge);
    }
    for at in 8 * part..blocks.len() {
        lanes = lanewise(lanes, block(at), merge);
    }
    // `black_box` hides the pairwise merge from LLVM, which would otherwise use its narrow vectors
    // for the loop above too.
    let mut lanes = std::hint::black_box(lanes);
    for (lane, value) in lanes.iter_mut().zip(rest) {
        *lane = merge(*lane, value.0);
    }
    for half in [16, 8, 4, 2, 1] {
        for i in 0..half {
            lanes[i] = merge(lanes[i], lanes[i + half]);
        }
    }
    lanes[0]
}

/// The sum. Integers wrap.
pub fn sum(elem: Elem, isa: Isa) -> Option<Fold> {
    by_type!(elem, T:
        bits => fold!(isa, T, 0, T::wrapping_add, in_streams),
        float => fold!(isa, T, 0.0, |a: T, b: T| a + b, by_lanes),
        complex => fold!(isa, T, [0.0; 2], |a: T, b: T| [a[0] + b[0], a[1] + b[1]], by_lanes),
    )
}

/// The product. Integers wrap.
pub fn product(elem: Elem, isa: Isa) -> Option<Fold> {
    by_type!(elem, T:
        bits => fold!(isa, T, 1, T::wrapping_mul, in_order),
        float => fold!(isa, T, 1.0, |a: T, b: T| a * b, in_order),
        complex => fold!(isa, T, [1.0, 0.0], complex_product!(T), in_order),
    )
}

/// The least element.
pub fn min(elem: Elem, isa: Isa) -> Option<Fold> {
    by_type!(elem, T:
        bool => fold!(isa, T, 1, T::min, in_order),
        int => fold!(isa, T, T::MAX, T::min, in_streams),
        float => fold!(isa, T, T::INFINITY, T::lesser, T::extreme::<false>),
    )
}

/// The greatest element.
pub fn max(elem: Elem, isa: Isa) -> Option<Fold> {
    by_type!(elem, T:
        bool => fold!(isa, T, 0, |a: T, b: T| a.max(b).min(1), any_true),
        int => fold!(isa, T, T::MIN, T::max, in_streams),
        float => fold!(isa, T, -T::INFINITY, T::greater, T::extreme::<true>),
    )
}

/// The greatest absolute value of floats. With the sign cleared, their bits compare as unsigned
/// integers in the order of their values, with NaN greatest.
pub fn max_abs(elem: Elem, isa: Isa) -> Option<Fold> {
    if !matches!(elem, Elem::F32 | Elem::F64) {
        return None;
    }
    by_width!(@each [4 u32, 8 u64] elem.width(), T, {
        #[inline(always)]
        fn greater(a: T, b: T) -> T {
            const MAGNITUDE: T = T::MAX >> 1;
            (a & MAGNITUDE).max(b & MAGNITUDE)
        }
        fold!(isa, T, 0, greater, in_streams)
    })
}
