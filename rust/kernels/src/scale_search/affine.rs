//! The search for values that are stored as `level * scale + offset`, with levels from zero up.

use super::groups::{Bounds, Groups, Levels};
use super::symmetric::GROUP;
use crate::vector::Vector;
use crate::wide::{Simd, Wide};

/// Where to try the least and the greatest value of a group, in eighths of a level inside the lowest and
/// the highest. A negative margin clips that end. They are the pairs that together lost the least on a
/// language model's weights.
#[inline(always)]
fn margins(levels: Levels) -> &'static [[i8; 2]] {
    if levels.highest < 16 {
        &[[0, 0], [-4, 1], [-3, -2], [-2, 1], [-1, -3], [0, 7], [1, -4], [2, -1], [6, 0], [7, 7]]
    } else {
        &[[0, 0], [-3, 2], [-2, -2], [-2, 1], [1, -4], [1, -2], [2, 7], [6, 1], [7, 7], [8, 0]]
    }
}

/// A narrower range counts as this wide, so that it can be divided by.
const LEAST_RANGE: f32 = 1e-20;

/// A scale and an offset for each group. Neither has been rounded.
#[derive(Clone, Copy)]
pub(crate) struct Fit<V> {
    pub scale: Wide<V>,
    pub offset: Wide<V>,
}

/// The best fit that is found for each group, with levels that roughly span `bounds`.
#[inline(always)]
pub(crate) fn search<V: Vector>(
    simd: Simd<V>,
    levels: Levels,
    groups: &Groups<GROUP>,
    bounds: Bounds<V>,
) -> Fit<V> {
    debug_assert!(levels.lowest == 0 && levels.highest < 32);
    let highest = f32::from(levels.highest);
    let count = GROUP as f32;

    // The values are moved to between 0 and 1, and then centred on their mean. With 15 binary places,
    // a value's product with a level or with a span is exact.
    let range = (bounds.greatest - bounds.least).at_least(simd.splat(LEAST_RANGE));
    let per_range = simd.splat(1.0) / range;
    let mut centred = groups.clone();
    let mut sum = simd.splat(0.0);
    for row in &mut centred.rows {
        let value = (simd.load(row) - bounds.least) * per_range;
        sum = sum + value;
        *row = value.to_array();
    }
    let mean = sum / count;
    for row in &mut centred.rows {
        *row = (simd.load(row) - mean).round_to_places(15).to_array();
    }

    let mut best_scale = simd.splat(1.0 / highest);
    let mut best_mean_level = mean * highest;
    // The part of the values' sum of squares that the best fit accounts for. The rest is its error.
    let mut best_explained = simd.splat(0.0);
    for [low_eighths, high_eighths] in margins(levels) {
        let low_margin = f32::from(*low_eighths) / 8.0;
        let high_margin = f32::from(*high_eighths) / 8.0;
        let span = simd.splat(highest - low_margin - high_margin);
        let shift = mean * span + low_margin;
        // Even and odd rows have sums of their own, so that each waits less for the last.
        let mut correlations = [simd.splat(0.0); 2];
        let mut norms = [simd.splat(0.0); 2];
        let mut level_sum = simd.splat(0.0);
        for pair in centred.rows.as_chunks::<2>().0 {
            for parity in 0..2 {
                let value = simd.load(&pair[parity]);
                let level = levels.nearest(value.mul_add(span, shift));
                correlations[parity] = value.mul_add(level, correlations[parity]);
                norms[parity] = level.mul_add(level, norms[parity]);
                level_sum = level_sum + level;
            }
        }
        let correlation = correlations[0] + correlations[1];
        let norm = norms[0] + norms[1];
        let mean_level = level_sum / count;
        let spread = norm - level_sum * mean_level;
        // A group with one level throughout has no spread, and says nothing of the scale.
        let scale = simd.splat(0.0).if_less(spread, correlation / spread, simd.splat(0.0));
        let explained = scale * correlation;
        best_scale = best_explained.if_less(explained, scale, best_scale);
        best_mean_level = best_explained.if_less(explained, mean_level, best_mean_level);
        best_explained = best_explained.at_least(explained);
    }
    Fit {
        scale: best_scale * range,
        offset: (mean - best_scale * best_mean_level) * range + bounds.least,
    }
}
