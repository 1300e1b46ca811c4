//! Piecewise linear interpolation, with NumPy's results at every special value.

use crate::intervals::{BLOCK, Intervals, Reals};
use crate::isa::Isa;
use crate::output::Output;
use crate::safe_kernel::SafeKernel;

/// A function that is linear between some points, of which there is at least one.
pub struct Polyline<'a> {
    /// Where the points are.
    pub knots: Intervals<'a>,
    /// The function's value at each.
    pub heights: &'a [f64],
    /// Its value before the first.
    pub left: f64,
    /// Its value after the last.
    pub right: f64,
}

impl Polyline<'_> {
    /// Writes the function of each value.
    pub fn evaluate(&self, isa: Isa, values: Reals, mut out: Output<f64>) {
        let mut segments = Segments {
            start: [0.0; BLOCK],
            end: [0.0; BLOCK],
            start_height: [0.0; BLOCK],
            end_height: [0.0; BLOCK],
        };
        self.knots.for_each_block(isa, values, &mut |values, ranks| {
            segments.gather(self, ranks);
            isa.run(Evaluate { line: self, segments: &segments, values, out: &mut out })
        });
    }
}

/// The two ends of the segment of each value of a block, laid out for vectors.
struct Segments {
    start: [f64; BLOCK],
    end: [f64; BLOCK],
    start_height: [f64; BLOCK],
    end_height: [f64; BLOCK],
}

impl Segments {
    /// A value outside the knots gets a segment of no length, at the nearest. `ranks` is one block.
    fn gather(&mut self, line: &Polyline, ranks: &[u64]) {
        let knots = line.knots.edges();
        let heights = &line.heights[..knots.len()];
        let last = knots.len().checked_sub(1).expect("there is a point");
        let start_of = |rank: u64| (rank as usize).saturating_sub(1).min(last);
        let end_of = |rank: u64| (rank as usize).min(last);
        let len = ranks.len().min(BLOCK);
        let first = ranks[0];
        if ranks.iter().fold(0, |differences, &rank| differences | (rank ^ first)) == 0 {
            self.start[..len].fill(knots[start_of(first)]);
            self.end[..len].fill(knots[end_of(first)]);
            self.start_height[..len].fill(heights[start_of(first)]);
            self.end_height[..len].fill(heights[end_of(first)]);
            return;
        }
        for (at, &rank) in ranks[..len].iter().enumerate() {
            let start = start_of(rank);
            let end = end_of(rank);
            self.start[at] = knots[start];
            self.end[at] = knots[end];
            self.start_height[at] = heights[start];
            self.end_height[at] = heights[end];
        }
    }
}

struct Evaluate<'a, 'o> {
    line: &'a Polyline<'a>,
    segments: &'a Segments,
    values: &'a [f64],
    out: &'a mut Output<'o, f64>,
}

impl SafeKernel for Evaluate<'_, '_> {
    #[inline(always)]
    fn run<const FMA: bool>(self) {
        let Evaluate { line, segments, values, out } = self;
        let Polyline { ref knots, heights, left, right } = *line;
        let knots = knots.edges();
        let first_knot = knots[0];
        let last_knot = knots[knots.len() - 1];
        let at_nan = if knots.len() == 1 { heights[0] } else { f64::NAN };
        out.write_with(
            values.len().min(BLOCK),
            #[inline(always)]
            |at| {
                let x = values[at];
                let start = segments.start[at];
                let end = segments.end[at];
                let start_height = segments.start_height[at];
                let end_height = segments.end_height[at];
                let slope = (end_height - start_height) / (end - start);
                let from_start = slope * (x - start) + start_height;
                let from_end = slope * (x - end) + end_height;

                // An infinite end can give NaN where the other end gives a number.
                let mut y = if from_start.is_nan() { from_end } else { from_start };
                let is_level = start_height == end_height;
                y = if (y.is_nan() & is_level) | (x == start) { start_height } else { y };
                y = if x < first_knot { left } else { y };
                y = if x > last_knot { right } else { y };
                if x.is_nan() { at_nan } else { y }
            },
        );
    }
}
