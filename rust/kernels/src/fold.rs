//! Reductions over contiguous runs.

mod dense;
pub(crate) mod floats;
mod integers;
mod rows;
pub(crate) mod rule;

pub use dense::Fold;
pub use rows::{Rows, Start};

use crate::isa::Body;
use crate::narrow::from_bf16;
use crate::{Elem, Isa, Run};
use floats::FloatFolds;
use rule::{Rule, Unaligned, in_order};
use std::marker::PhantomData;

/// The rules, for values of type `T`.
pub(crate) struct Sum<T>(PhantomData<T>);
struct Least<T>(PhantomData<T>);
struct Greatest<T>(PhantomData<T>);
struct Product<T>(PhantomData<T>);
struct SumOfSquares<T>(PhantomData<T>);
struct SumOfMagnitudes<T>(PhantomData<T>);
/// The rule `R`, for floats among which a NaN counts as its identity.
struct SkippingNans<R>(PhantomData<R>);
/// A sum of integers in 64 bits.
struct WideSum<T>(PhantomData<T>);
/// With its sign cleared, a float's bits compare as an unsigned integer does, with NaN greatest.
struct GreatestMagnitude<Bits>(PhantomData<Bits>);
struct SumOfBf16;
struct Count;
struct Any;
struct All;

/// Each row has the types that implement a rule, its term, its identity and its merge.
macro_rules! rules {
    ($(
        $Name:ident $types:tt: |$value:ident| -> $Total:ty $term:block,
        $identity:expr, |$a:ident, $b:ident| $merge:expr $(, is_ordered: $is_ordered:literal)?;
    )+) => {$(
        rules!(@each $Name $types {
            type Value = T;
            type Total = $Total;
            const IDENTITY: $Total = $identity;
            $(const IS_ORDERED: bool = $is_ordered;)?

            #[inline(always)]
            fn term($value: T) -> $Total $term

            #[inline(always)]
            fn merge($a: $Total, $b: $Total) -> $Total {
                $merge
            }
        });
    )+};
    (@each $Name:ident [$($Type:ty),+] $body:tt) => {$(
        const _: () = {
            type T = $Type;
            impl Rule for $Name<T> $body
        };
    )+};
    (@each $Name:ident ($Type:ty) $body:tt) => {
        const _: () = {
            type T = $Type;
            impl Rule for $Name $body
        };
    };
}

rules! {
    Sum [u8, u16, u32, u64]: |x| -> T { x }, 0, |a, b| a.wrapping_add(b);
    Sum [f32, f64]: |x| -> T { x }, 0.0, |a, b| a + b;
    Sum [[f32; 2], [f64; 2]]: |x| -> T { x }, [0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]];
    SumOfSquares [f32, f64]: |x| -> T { x * x }, 0.0, |a, b| a + b;
    SumOfMagnitudes [f32, f64]: |x| -> T { x.abs() }, 0.0, |a, b| a + b;
    SumOfBf16 (u16): |x| -> f32 { from_bf16(x) }, 0.0, |a, b| a + b;
    WideSum [i8, i16, i32, u8, u16, u32]: |x| -> u64 { x as u64 }, 0, |a, b| a.wrapping_add(b);
    Count (u8): |x| -> u64 { x.min(1).into() }, 0, |a, b| a.wrapping_add(b);

    Product [u8, u16, u32, u64]: |x| -> T { x }, 1, |a, b| a.wrapping_mul(b);
    Product [f32, f64]: |x| -> T { x }, 1.0, |a, b| a * b, is_ordered: true;
    Product [[f32; 2], [f64; 2]]: |x| -> T { x }, [1.0, 0.0], |a, b| complex_product!(T)(a, b),
        is_ordered: true;

    Least [i8, i16, i32, i64, u8, u16, u32, u64]: |x| -> T { x }, T::MAX, |a, b| a.min(b);
    Greatest [i8, i16, i32, i64, u8, u16, u32, u64]: |x| -> T { x }, T::MIN, |a, b| a.max(b);
    // NaN wins, and −0 is below 0, so the order of a fold cannot matter. The two picks differ only for
    // NaN or zeros, where the union of their bits is right.
    Least [f32, f64]: |x| -> T { x }, T::INFINITY, |a, b| {
        let favouring_b = if a < b { a } else { b };
        let favouring_a = if b < a { b } else { a };
        T::from_bits(favouring_a.to_bits() | favouring_b.to_bits())
    };
    Greatest [f32, f64]: |x| -> T { x }, T::NEG_INFINITY, |a, b| {
        let favouring_b = (if a > b { a } else { b }).to_bits();
        let favouring_a = (if b > a { b } else { a }).to_bits();
        // Here the union is right but for its sign, which is set only if both have it.
        T::from_bits((favouring_a | favouring_b) ^ ((favouring_a ^ favouring_b) & T::to_bits(-0.0)))
    };
    GreatestMagnitude [u32, u64]: |x| -> T { x & (T::MAX >> 1) }, 0, |a, b| a.max(b);
    Any (u8): |x| -> u8 { x.min(1) }, 0, |a, b| a | b;
    All (u8): |x| -> u8 { x.min(1) }, 1, |a, b| a.min(b);
}

impl<T: Copy + PartialEq, R: Rule<Value = T, Total = T>> Rule for SkippingNans<R> {
    type Value = T;
    type Total = T;
    const IDENTITY: T = R::IDENTITY;

    #[inline(always)]
    #[allow(clippy::eq_op)]
    fn term(value: T) -> T {
        if value == value { value } else { R::IDENTITY }
    }

    #[inline(always)]
    fn merge(a: T, b: T) -> T {
        R::merge(a, b)
    }
}

/// Makes the [`Fold`] of a rule, from how to fold a run, and perhaps how to merge rows. `R` names the rule
/// in those, and `N` the number of its totals in 64 bytes.
macro_rules! fold {
    ($isa:expr, $Rule:ty, $across:expr) => {
        fold!($isa, $Rule, $across, rows::merge::<R>)
    };
    ($isa:expr, $Rule:ty, $across:expr, $merge_rows:expr) => {{
        type R = $Rule;
        #[allow(dead_code)]
        const N: usize = 64 / size_of::<<R as Rule>::Total>();
        struct Across;
        impl Body<Run> for Across {
            #[inline(always)]
            unsafe fn run<const FMA: bool>(run: Run) {
                let input = run.args[0].cast::<Unaligned<<R as Rule>::Value>>();
                // SAFETY: the input holds `len` values, and `Unaligned` asks no alignment.
                let total = $across(unsafe { std::slice::from_raw_parts(input, run.len) });
                // SAFETY: the output has room for one total.
                unsafe { run.out.cast::<<R as Rule>::Total>().write_unaligned(total) };
            }
        }
        struct MergeRows;
        impl Body<Rows> for MergeRows {
            #[inline(always)]
            unsafe fn run<const FMA: bool>(job: Rows) {
                // SAFETY: whoever calls a fold's merge makes its rows and totals valid for the rule.
                unsafe { $merge_rows(job) }
            }
        }
        let merge = $isa.compile::<Rows, MergeRows>();
        Fold {
            across: $isa.compile::<Run, Across>(),
            merge_values: merge,
            merge_totals: merge,
            clear: clear::<R>,
            value_width: size_of::<<R as Rule>::Value>(),
            total_width: size_of::<<R as Rule>::Total>(),
            is_ordered: R::IS_ORDERED,
            isa: $isa,
        }
    }};
}

/// # Safety
///
/// The output holds `len` totals.
unsafe fn clear<R: Rule>(run: Run) {
    for i in 0..run.len {
        // SAFETY: `i` is under `len`.
        unsafe { run.out.cast::<R::Total>().add(i).write_unaligned(R::IDENTITY) };
    }
}

/// The sum. Integers wrap.
pub fn sum(elem: Elem, isa: Isa) -> Option<Fold> {
    let of_pairs = || {
        by_type!(@each [C64 f32, C128 f64] elem, T, fold!(
            isa,
            Sum<[T; 2]>,
            floats::across_pairs::<Sum<T>, { 2 * N }>,
            merge_pairs::<Sum<T>>
        ))
    };
    by_type!(elem, T:
        bits => fold!(isa, Sum<T>, integers::across::<R>),
        float => fold!(isa, Sum<T>, floats::across::<R, N>),
    )
    .or_else(of_pairs)
}

/// Merges rows of pairs as rows of twice as many values.
///
/// # Safety
///
/// The rows and the totals are valid for pairs of the rule's types.
#[inline(always)]
unsafe fn merge_pairs<R: Rule>(job: Rows) {
    // SAFETY: a pair is two adjacent values or totals.
    unsafe { rows::merge::<R>(Rows { cols: 2 * job.cols, ..job }) }
}

/// The sum of the squares of floats.
pub fn sum_of_squares(elem: Elem, isa: Isa) -> Option<Fold> {
    let fold = by_type!(elem, T:
        float => fold!(isa, SumOfSquares<T>, floats::across::<R, N>),
    )?;
    Some(Fold { merge_totals: sum(elem, isa)?.merge_totals, ..fold })
}

/// The sum of the absolute values of floats.
pub fn sum_of_magnitudes(elem: Elem, isa: Isa) -> Option<Fold> {
    let fold = by_type!(elem, T:
        float => fold!(isa, SumOfMagnitudes<T>, floats::across::<R, N>),
    )?;
    Some(Fold { merge_totals: sum(elem, isa)?.merge_totals, ..fold })
}

/// The sum of values that are each cast to a wider type: bools and integers to 64 bits, or bfloat16 to
/// float32.
pub fn widening_sum(from: Elem, to: Elem, isa: Isa) -> Option<Fold> {
    use Elem::*;
    macro_rules! in_chunks {
        ($Rule:ty, $Partial:ty, $chunk:literal) => {
            fold!(isa, $Rule, integers::sum_in_chunks::<R, $Partial, $chunk>)
        };
    }
    let fold = match (from, to) {
        (Bf16, F32) => fold!(isa, SumOfBf16, floats::across::<R, N>),
        (Bool, I64 | U64) => in_chunks!(Count, u8, 192),
        (U8, I64 | U64) => in_chunks!(WideSum<u8>, u16, 256),
        (I8, I64 | U64) => in_chunks!(WideSum<i8>, i16, 256),
        (_, I64 | U64) => by_type!(@each [I16 i16, U16 u16, I32 i32, U32 u32] from, T, {
            fold!(isa, WideSum<T>, integers::across::<R>)
        })?,
        _ => return None,
    };
    Some(Fold { merge_totals: sum(to, isa)?.merge_totals, ..fold })
}

/// The product. Integers wrap.
pub fn product(elem: Elem, isa: Isa) -> Option<Fold> {
    by_type!(elem, T:
        bits => fold!(isa, Product<T>, from_first::<R>),
        float => fold!(isa, Product<T>, T::product::<R>),
        complex => fold!(Isa::BASELINE, Product<T>, from_first::<R>),
    )
}

#[inline(always)]
fn from_first<R: Rule>(values: &[Unaligned<R::Value>]) -> R::Total {
    in_order::<R>(values, R::IDENTITY)
}

/// The least element.
pub fn min(elem: Elem, isa: Isa) -> Option<Fold> {
    if elem == Elem::Bool {
        return Some(fold!(isa, All, integers::until_decided::<R>));
    }
    by_type!(elem, T:
        int => fold!(isa, Least<T>, integers::extreme::<R>),
        float => fold!(isa, Least<T>, T::extreme::<false>),
    )
}

/// The greatest element.
pub fn max(elem: Elem, isa: Isa) -> Option<Fold> {
    if elem == Elem::Bool {
        return Some(fold!(isa, Any, integers::until_decided::<R>));
    }
    by_type!(elem, T:
        int => fold!(isa, Greatest<T>, integers::extreme::<R>),
        float => fold!(isa, Greatest<T>, T::extreme::<true>),
    )
}

/// The greatest absolute value of floats, or NaN.
pub fn max_abs(elem: Elem, isa: Isa) -> Option<Fold> {
    by_type!(@each [F32 u32, F64 u64] elem, T, {
        fold!(isa, GreatestMagnitude<T>, integers::extreme::<R>)
    })
}

/// Defines folds of floats that skip NaN. A NaN that arises among their totals is not skipped.
macro_rules! skipping_nans {
    ($($(#[$doc:meta])* $name:ident: $Rule:ident, $across:expr, $plain:ident;)+) => {$(
        $(#[$doc])*
        pub fn $name(elem: Elem, isa: Isa) -> Option<Fold> {
            let fold = by_type!(elem, T: float => fold!(isa, SkippingNans<$Rule<T>>, $across))?;
            Some(Fold { merge_totals: $plain(elem, isa)?.merge_totals, ..fold })
        }
    )+};
}

skipping_nans! {
    /// The sum of the floats that are not NaN.
    nan_sum: Sum, floats::across::<R, N>, sum;
    /// The least of the floats that are not NaN, or infinity.
    nan_min: Least, T::extreme_number::<false>, min;
    /// The greatest of the floats that are not NaN, or minus infinity.
    nan_max: Greatest, T::extreme_number::<true>, max;
}
