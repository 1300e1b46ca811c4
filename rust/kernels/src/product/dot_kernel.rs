//! The kernel for few inputs. Its vectors run along the depth, so the weights are read where they lie, and
//! are decoded in registers.

use super::codec::{Codec, Codes};
use super::element::{Arithmetic, Element, lanes, load, load_first, total};
use super::sums::{Sums, Write};
use crate::vector::{Vector, VectorBody, prefetch};
use std::marker::PhantomData;
use std::ops::Range;

/// The rows of weights that share each read of the inputs.
pub(crate) const STRIP_ROWS: usize = 4;

/// A few dense rows to multiply by.
#[derive(Clone, Copy)]
pub(crate) struct Inputs<T> {
    pub start: *const T,
    /// The elements from one row to the next.
    pub pitch: isize,
    pub count: usize,
}

/// Memory to prefetch while the kernel works. It is never read.
#[derive(Clone, Copy)]
pub(crate) struct Upcoming {
    pub start: *const u8,
    pub bytes_per_strip: usize,
}

/// The dot products of some rows of weights with each input.
///
/// The weights must have `rows` and `cols`, as [`Codes::for_each_vector`] needs. Each input has a value for
/// each of `cols`. `out` has a row for each input, and a column for each of `rows`.
pub(crate) struct Dots<T> {
    pub weights: Codes,
    pub rows: Range<usize>,
    pub cols: Range<usize>,
    pub inputs: Inputs<T>,
    pub out: Sums<T>,
    pub upcoming: Upcoming,
}

pub(super) struct DotKernel<C, A>(PhantomData<(C, A)>);

/// A cursor that spreads a strip's prefetches evenly over its steps.
struct Prefetcher {
    next: *const u8,
    step: usize,
}

impl<C: Codec, A: Arithmetic<Value = C::Value>> VectorBody<&Dots<C::Value>> for DotKernel<C, A> {
    #[inline(always)]
    unsafe fn run<V: Vector, const HALF: usize>(dots: &Dots<C::Value>) {
        assert!(A::runs_on::<V>(), "the instruction set lacks this arithmetic");
        let count = dots.inputs.count;
        if C::BITS == 8 * size_of::<C::Value>() && count == 1 && dots.rows.len() == 1 {
            let weights = dots.weights.row(dots.rows.start).cast::<C::Value>();
            // SAFETY: the processor has `V`. Codes as wide as the values are the values, and the row and
            // the input both have these columns.
            unsafe {
                let weights = weights.add(dots.cols.start);
                let sum = dot::<A, V>(weights, dots.inputs.start, dots.cols.len());
                return write(&dots.out, 0, 0, sum);
            }
        }
        // With 16 registers, four inputs leave room for the sums of only half a strip.
        let passes_of_four = if HALF >= 16 { 1 } else { 2 };
        let passes = count / 4 * passes_of_four + (count % 4).count_ones() as usize;
        let steps = passes * dots.cols.len().div_ceil(lanes::<C::Value, V>());
        let step = dots.upcoming.bytes_per_strip.div_ceil(steps);
        for (strip, row) in dots.rows.clone().step_by(STRIP_ROWS).enumerate() {
            let next = dots.upcoming.start.wrapping_add(strip * dots.upcoming.bytes_per_strip);
            let ahead = &mut Prefetcher { next, step };
            let mut input = 0;
            // SAFETY: the processor has `V`, `dots` is valid, and each call starts at one of its rows and
            // takes only inputs below `count`.
            unsafe {
                while count - input >= 4 {
                    if HALF >= 16 {
                        Self::multiply::<V, 4, 4>(dots, row, input, ahead);
                    } else {
                        for half in (row..dots.rows.end.min(row + STRIP_ROWS)).step_by(2) {
                            Self::multiply::<V, 2, 4>(dots, half, input, ahead);
                        }
                    }
                    input += 4;
                }
                if count - input >= 2 {
                    Self::multiply::<V, 4, 2>(dots, row, input, ahead);
                    input += 2;
                }
                if input < count {
                    Self::multiply::<V, 4, 1>(dots, row, input, ahead);
                }
            }
        }
    }
}

impl<C: Codec, A: Arithmetic<Value = C::Value>> DotKernel<C, A> {
    /// Multiplies up to `ROWS` rows of weights by `INPUTS` inputs.
    ///
    /// # Safety
    ///
    /// The processor has `V`, and `dots` is valid and has `first_row` and all of those inputs.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn multiply<V: Vector, const ROWS: usize, const INPUTS: usize>(
        dots: &Dots<C::Value>,
        first_row: usize,
        first_input: usize,
        ahead: &mut Prefetcher,
    ) {
        let lanes = lanes::<C::Value, V>();
        let cache_lines_per_step = (ROWS * lanes * C::BITS).div_ceil(8 * 64);
        // Past the last row of weights, that one is computed again.
        let mut rows = [0; ROWS];
        for row in 0..ROWS {
            rows[row] = (first_row + row).min(dots.rows.end - 1);
        }
        let mut inputs = [dots.inputs.start; INPUTS];
        for input in 0..INPUTS {
            let offset = (first_input + input) as isize * dots.inputs.pitch;
            inputs[input] = inputs[input].wrapping_offset(offset).wrapping_sub(dots.cols.start);
        }
        // SAFETY: the inputs are read only at the columns that are visited, and sums are written only
        // for rows that `dots` has.
        unsafe {
            let mut sums = [[V::splat(0.0); ROWS]; INPUTS];
            dots.weights.for_each_vector::<C, V, ROWS>(
                rows,
                dots.cols.clone(),
                #[inline(always)]
                |col, count, weights| {
                    for line in 0..cache_lines_per_step {
                        prefetch::<true>(ahead.next.wrapping_add(64 * line));
                    }
                    ahead.next = ahead.next.wrapping_add(ahead.step);
                    for input in 0..INPUTS {
                        let from = inputs[input].wrapping_add(col);
                        let x: V =
                            if count == lanes { load(from) } else { load_first(from, count) };
                        let x = if C::IS_SHUFFLED { x.in_i4_order() } else { x };
                        for row in 0..ROWS {
                            sums[input][row] = A::accumulate(weights[row], x, sums[input][row]);
                        }
                    }
                },
            );
            // The portable vectors are arrays. If LLVM saw them added up, it would vectorise the loop above
            // across the rows instead, with many shuffles.
            let sums = if V::LANES == 4 { std::hint::black_box(sums) } else { sums };
            let out = dots.out.starting_at(first_input, first_row - dots.rows.start);
            for row in 0..ROWS {
                if first_row + row < dots.rows.end {
                    for input in 0..INPUTS {
                        write(&out, input, row, total(A::finish(sums[input][row])));
                    }
                }
            }
        }
    }
}

/// # Safety
///
/// `out` has this element.
#[inline(always)]
unsafe fn write<T: Element>(out: &Sums<T>, row: usize, col: usize, sum: T) {
    let slot = out.at(row, col);
    // SAFETY: the element may be written, and is initialised if it is to be added to.
    unsafe { slot.write(if out.write == Write::Add { slot.read().plus(sum) } else { sum }) }
}

/// One dot product. It keeps four sums, so that no addition waits for the one before.
///
/// # Safety
///
/// The processor has `V`, and `len` values are readable at `left` and at `right`.
#[inline(always)]
pub(super) unsafe fn dot<A: Arithmetic, V: Vector>(
    left: *const A::Value,
    right: *const A::Value,
    len: usize,
) -> A::Value {
    let lanes = lanes::<A::Value, V>();
    let mut index = 0;
    // SAFETY: whole vectors are read only where they end within `len`.
    unsafe {
        let mut sums = [V::splat(0.0); 4];
        while index + 4 * lanes <= len {
            for sum in &mut sums {
                *sum = A::accumulate(load(left.add(index)), load(right.add(index)), *sum);
                index += lanes;
            }
        }
        let first_two = A::Value::add(sums[0], sums[1]);
        let mut sum = A::Value::add(first_two, A::Value::add(sums[2], sums[3]));
        while index + lanes <= len {
            sum = A::accumulate(load(left.add(index)), load(right.add(index)), sum);
            index += lanes;
        }
        if index < len {
            let last_left = load_first(left.add(index), len - index);
            sum = A::accumulate(last_left, load_first(right.add(index), len - index), sum);
        }
        total(A::finish(sum))
    }
}
