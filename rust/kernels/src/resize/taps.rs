//! Which inputs each output along one axis is made from, and the loop that sums them.

use super::filter::{Filter, Sampling};
use super::sample::Sample;
use crate::Isa;
use crate::safe_kernel::SafeKernel;
use std::ops::Range;

/// The elements whose sums are kept in registers together.
pub(super) const LANES: usize = 32;

/// The weights along one axis.
pub(super) struct Taps<T: Sample> {
    /// For each output, the inputs that it weights.
    windows: Vec<Window>,
    weights: Vec<T::Wide>,
}

struct Window {
    first_input: usize,
    /// Its part of the weights.
    weights: Range<usize>,
}

impl<T: Sample> Taps<T> {
    /// The taps of the `wanted` ones among `outputs` elements that are made from `inputs`.
    pub fn new(
        filter: Filter,
        sampling: Sampling,
        inputs: usize,
        outputs: usize,
        wanted: Range<usize>,
    ) -> Taps<T> {
        let mut taps = Taps { windows: Vec::with_capacity(wanted.len()), weights: vec![] };
        let scale = inputs as f64 / outputs as f64;
        if filter == Filter::Nearest {
            // The centres are found by repeated addition, whose rounding decides the ties.
            let mut centre = scale * 0.5;
            for output in 0..wanted.end {
                if output >= wanted.start {
                    taps.push((centre as usize).min(inputs - 1), &[1.0]);
                }
                centre += scale;
            }
            return taps;
        }

        let stretch = if sampling == Sampling::Antialiased { scale.max(1.0) } else { 1.0 };
        let radius = filter.radius() * stretch;
        let shrink = 1.0 / stretch;
        let mut exact = vec![];
        for output in wanted {
            let centre = (output as f64 + 0.5) * scale;
            let first = (centre - radius + 0.5) as usize;
            let end = ((centre + radius + 0.5) as usize).min(inputs);
            exact.clear();
            exact.extend(
                (first..end).map(|input| filter.weight((input as f64 - centre + 0.5) * shrink)),
            );
            let total: f64 = exact.iter().sum();
            if total != 0.0 {
                exact.iter_mut().for_each(|weight| *weight /= total);
            }
            taps.push(first, &exact);
        }
        taps
    }

    /// Adds an output's window, without the zeros at its ends.
    fn push(&mut self, first_input: usize, exact: &[f64]) {
        let counts = |&weight: &f64| T::weight(weight) != T::Wide::default();
        let first = exact.iter().position(counts).unwrap_or(0);
        let end = exact.iter().rposition(counts).map_or(0, |last| last + 1);
        let start = self.weights.len();
        self.weights.extend(exact[first..end].iter().map(|&weight| T::weight(weight)));
        self.windows
            .push(Window { first_input: first_input + first, weights: start..self.weights.len() });
    }

    /// Numbers the inputs from the first that is read, and returns those that are.
    pub fn drop_unread_inputs(&mut self) -> Range<usize> {
        let read = self.inputs_of(0..self.windows.len());
        for window in &mut self.windows {
            window.first_input -= read.start;
        }
        read
    }

    /// The first input of each output, which for the nearest is its only one.
    pub fn first_inputs(&self) -> impl Iterator<Item = usize> {
        self.windows.iter().map(|window| window.first_input)
    }

    /// The number of weights, which is the multiplications for one line of the image.
    pub fn count(&self) -> usize {
        self.weights.len()
    }

    /// The inputs that some outputs read.
    pub fn inputs_of(&self, outputs: Range<usize>) -> Range<usize> {
        let windows = &self.windows[outputs];
        let first = windows.iter().map(|window| window.first_input).min();
        let end = windows.iter().map(|window| window.first_input + window.weights.len()).max();
        first.unwrap_or(0)..end.unwrap_or(0)
    }

    /// Fills `target` with the rows `outputs`, each a weighted sum of rows of `source`.
    pub fn sum_rows(&self, isa: Isa, source: Rows<T>, outputs: Range<usize>, target: &mut [T]) {
        assert_eq!(target.len(), outputs.len() * source.row_len);
        isa.run(SumRows { taps: self, source, outputs, target });
    }
}

/// Some rows of an image, each of which is dense.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a, T> {
    pub elements: &'a [T],
    pub row_len: usize,
    /// The elements from one row to the next.
    pub pitch: usize,
    /// The number, in the whole image, of the first of them.
    pub first_row: usize,
}

struct SumRows<'a, T: Sample> {
    taps: &'a Taps<T>,
    source: Rows<'a, T>,
    outputs: Range<usize>,
    target: &'a mut [T],
}

impl<T: Sample> SafeKernel for SumRows<'_, T> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Rows { elements, row_len, pitch, first_row } = self.source;
        let windows = &self.taps.windows[self.outputs];
        for (window, target) in windows.iter().zip(self.target.chunks_exact_mut(row_len)) {
            let weights = &self.taps.weights[window.weights.clone()];
            let rows = &elements[(window.first_input - first_row) * pitch..];
            if row_len < LANES {
                for start in 0..row_len {
                    sum_columns::<T, 1>(rows, pitch, weights, start, target);
                }
                continue;
            }
            // The last group of columns overlaps the one before it.
            for group in 0..row_len.div_ceil(LANES) {
                let start = (group * LANES).min(row_len - LANES);
                sum_columns::<T, LANES>(rows, pitch, weights, start, target);
            }
        }
    }
}

/// Writes the weighted sums of `N` columns, from column `start` on.
#[inline(always)]
fn sum_columns<T: Sample, const N: usize>(
    rows: &[T],
    pitch: usize,
    weights: &[T::Wide],
    start: usize,
    target: &mut [T],
) {
    let mut sums = [T::START; N];
    for (row, &weight) in weights.iter().enumerate() {
        let elements = &rows[row * pitch + start..][..N];
        for lane in 0..N {
            sums[lane] = elements[lane].add_to(sums[lane], weight);
        }
    }
    let results = &mut target[start..][..N];
    for lane in 0..N {
        results[lane] = T::from_sum(sums[lane]);
    }
}
