//! The search for values that are stored as `level * scale + offset`, with levels from zero up.

use super::groups::{Bounds, Groups, Levels};
use super::symmetric::GROUP;
use crate::vector::Vector;
use crate::wide::{Simd, Wide};

/// Where to try the ends of a group's range, in levels inside the lowest and the highest. A negative
/// margin clips that end.
const MARGINS: [[f32; 2]; 12] = [
    [0.0, 0.0],
    [-0.35, 0.0],
    [0.0, -0.35],
    [-0.35, -0.35],
    [0.35, 0.0],
    [0.0, 0.35],
    [0.35, -0.35],
    [-0.35, 0.35],
    [0.35, 0.35],
    [-0.7, -0.2],
    [-0.2, -0.7],
    [0.7, 0.0],
];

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
    debug_assert!(levels.lowest == 0);
    let highest = f32::from(levels.highest);
    let count = GROUP as f32;

    // The values are moved to between 0 and 1, and then centred on their mean.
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
        *row = (simd.load(row) - mean).to_array();
    }

    let mut best_scale = simd.splat(1.0 / highest);
    let mut best_mean_level = mean * highest;
    // The part of the values' sum of squares that the best fit accounts for. The rest is its error.
    let mut best_explained = simd.splat(0.0);
    for [low_margin, high_margin] in MARGINS {
        let span = simd.splat(highest - low_margin - high_margin);
        let shift = mean * span + low_margin;
        let mut correlation = simd.splat(0.0);
        let mut level_sum = simd.splat(0.0);
        let mut norm = simd.splat(0.0);
        for row in &centred.rows {
            let value = simd.load(row);
            let level = levels.nearest(value * span + shift);
            correlation = correlation + value * level;
            level_sum = level_sum + level;
            norm = norm + level * level;
        }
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
