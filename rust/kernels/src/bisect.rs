//! Binary searches of a sorted vector. NaN is the greatest.

use crate::isa::Isa;
use crate::kernel::Elem;
use crate::output::Output;
use crate::plain::cast;
use crate::safe_kernel::SafeKernel;
use std::hint::select_unpredictable;

/// This many searches step together, so that their loads overlap and their comparisons vectorise.
pub(crate) const GROUP: usize = 128;

/// Where a value goes among the elements that equal it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Side {
    Before,
    After,
}

/// Writes the position at which each of `values` would go in `sorted`. Both are aligned.
///
/// # Panics
///
/// If `elem` is not an integer, float32 or float64.
pub fn positions(
    isa: Isa,
    elem: Elem,
    side: Side,
    sorted: &[u8],
    values: &[u8],
    mut out: Output<i64>,
) {
    by_type!(elem, T: real => {
        isa.run(Search::<T> { side, sorted: cast(sorted), values: cast(values), out: &mut out })
    })
    .expect("a search is given a real compute type")
}

struct Search<'a, 'o, T> {
    side: Side,
    sorted: &'a [T],
    values: &'a [T],
    out: &'a mut Output<'o, i64>,
}

#[inline(always)]
fn is_nan<T: PartialOrd>(value: &T) -> bool {
    value.partial_cmp(value).is_none()
}

impl<T: Copy + PartialOrd> SafeKernel for Search<'_, '_, T> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Search { side, sorted, values, out } = self;
        // No comparison with NaN is true, so the elements that are NaN are cut off, and the values
        // that are NaN are placed apart.
        let mut numbers = sorted;
        if sorted.last().is_some_and(is_nan) {
            numbers = &sorted[..sorted.partition_point(|element| !is_nan(element))];
        }
        let nan_position = if side == Side::Before { numbers.len() } else { sorted.len() } as i64;
        for group in values.chunks(GROUP) {
            let found = match side {
                Side::Before => search_together(numbers, group, |element, value| element < value),
                Side::After => search_together(numbers, group, |element, value| element <= value),
            };
            out.write_with(
                group.len(),
                |at| if is_nan(&group[at]) { nan_position } else { found[at] },
            );
        }
    }
}

/// For each value, the number of elements that come before it. No branch depends on the data.
#[inline(always)]
pub(crate) fn search_together<T: Copy>(
    sorted: &[T],
    values: &[T],
    comes_first: impl Fn(T, T) -> bool,
) -> [i64; GROUP] {
    // Each answer is from its start to `len` past that. The loop vectorises only if the compiler sees
    // that the starts are apart from the elements, as a local array is.
    let mut starts = [0; GROUP];
    let mut len = sorted.len();
    while len > 0 {
        let half = len / 2;
        let step = (len - half) as i64;
        let probes = sorted[half..].as_ptr();
        for (start, &value) in starts.iter_mut().zip(values) {
            // SAFETY: `half` is less than `len`, and `start + len` is at most the length of `sorted`,
            // whatever its order: a start grows from 0 by no more than `len` shrinks.
            let probe = unsafe { *probes.add(*start as usize) };
            *start = select_unpredictable(comes_first(probe, value), *start + step, *start);
        }
        len = half;
    }
    starts
}
