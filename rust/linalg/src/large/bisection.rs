//! The eigenvalues of a symmetric tridiagonal matrix, by bisection on Sturm counts.
//!
//! Each eigenvalue is found by itself, so lanes and threads share the work, and it cannot fail.

use crate::element::Element;
use crate::lanes::{self, LANES, LaneKernel, Lanes};
use crate::threads::{self, Threads};
use ndrs_faer::Result;
use ndrs_kernels::Isa;

/// Independent vectors, which hide the latency of a division.
const VECTORS: usize = 4;
const VALUES: usize = VECTORS * LANES;
/// A smaller pivot counts as the negative of this, so that no quotient is NaN.
const LEAST_PIVOT: f64 = 1e-290;
/// No eigenvalue of a matrix that was scaled to have elements near 1 is as great as this.
const BOUND: f64 = 1e18;

/// One row of a tridiagonal matrix.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub diagonal: f64,
    /// The square of the element to the left of the diagonal, which is 0 in the first row.
    pub left_squared: f64,
}

/// The float at a place in the order of all floats. Halving a range of places, rather than of values,
/// finds a tiny eigenvalue to as many digits as a large one.
fn float_at(place: i64) -> f64 {
    f64::from_bits(place.unsigned_abs()).copysign(place as f64)
}

/// For each bound, the number of eigenvalues that are not above it.
struct SturmCount<'a> {
    rows: &'a [Row],
    bounds: [f64; VALUES],
}

impl LaneKernel for SturmCount<'_> {
    type Output = [f64; VALUES];

    #[inline(always)]
    fn run<L: Lanes>(self) -> [f64; VALUES] {
        let bounds: [L; VECTORS] = bytemuck::cast(self.bounds);
        let zero = L::splat(0.0);
        let one = L::splat(1.0);
        let least = L::splat(LEAST_PIVOT);
        let mut pivots = [one; VECTORS];
        let mut counts = [zero; VECTORS];
        for row in self.rows {
            for vector in 0..VECTORS {
                let shifted = L::splat(row.diagonal) - bounds[vector];
                let pivot = shifted - L::splat(row.left_squared) / pivots[vector];
                pivots[vector] = L::select(pivot.abs().less(least), -least, pivot);
                counts[vector] = counts[vector] + L::select(pivot.less(least), one, zero);
            }
        }
        bytemuck::cast(counts)
    }
}

/// Writes the greatest eigenvalues, as many as there is room for, in ascending order.
pub(super) fn eigenvalues<R: Element>(
    isa: Isa,
    threads: Threads,
    rows: &[Row],
    out: &mut [R],
) -> Result {
    // The range has under 2⁶⁴ places. Float32 needs its sign, 11 bits of exponent and a few over 24.
    let halvings = if R::EPSILON > f64::EPSILON { 39 } else { 64 };
    let skipped = rows.len() - out.len();
    let parts = out.chunks_mut(VALUES).enumerate().collect();
    threads::for_each(threads, parts, |(part, out), _| {
        let mut highs = [BOUND.to_bits() as i64; VALUES];
        let mut lows = highs.map(|high| -high);
        for _ in 0..halvings {
            let middles: [i64; VALUES] = std::array::from_fn(|i| lows[i].midpoint(highs[i]));
            let counts = lanes::run(isa, SturmCount { rows, bounds: middles.map(float_at) });
            for index in 0..VALUES {
                let lesser_eigenvalues = skipped + part * VALUES + index;
                let is_above = counts[index] > lesser_eigenvalues as f64;
                highs[index] = if is_above { middles[index] } else { highs[index] };
                lows[index] = if is_above { lows[index] } else { middles[index] };
            }
        }
        for (out, value) in out.iter_mut().zip(highs.map(float_at)) {
            *out = R::from_real(if value.abs() < 1e10 * LEAST_PIVOT { 0.0 } else { value });
        }
        Ok(())
    })
}
