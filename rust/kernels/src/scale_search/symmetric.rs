//! The search for values that are stored as `level * scale`.
//!
//! A group's extreme value is put near the lowest level, whatever its sign, since there is one more
//! level below zero than above. So a scale may be negative.

use super::groups::{Groups, Levels, padded};
use crate::isa::Isa;
use crate::output::Output;
use crate::vector::Vector;
use crate::wide::{LANES, Simd, Wide, WideKernel};

/// The values that share a scale.
pub const GROUP: usize = 32;

/// The scales that are tried for each group.
const CANDIDATES: usize = 6;

/// The least positive float16.
pub(crate) const LEAST_F16: f32 = 1.0 / (1 << 24) as f32;
/// The greatest finite float16.
pub(crate) const GREATEST_F16: f32 = 65504.0;

/// The type in which scales are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum ScaleType {
    F16,
    BF16,
    F32,
}

/// What a symmetric format can store.
#[derive(Clone, Copy, Debug)]
pub struct Symmetric {
    /// The levels, of which the lowest is negative and has the largest magnitude.
    pub levels: Levels,
    /// What scales are rounded to.
    pub scale_type: ScaleType,
    /// No scale has a larger magnitude. It must be a finite value of `scale_type`.
    pub largest_scale: f32,
}

impl Symmetric {
    /// The nearest scales that can be stored. None is zero, so that each can be divided by.
    #[inline(always)]
    fn round_scale<V: Vector>(self, scale: Wide<V>) -> Wide<V> {
        let size = scale.abs().clamp(f32::MIN_POSITIVE, self.largest_scale);
        let rounded = match self.scale_type {
            ScaleType::F16 => {
                // The smallest subnormals are far apart, and rounding down to one would clip the group.
                let raised = (size + LEAST_F16 / 2.0).at_least(size.splat(LEAST_F16));
                size.if_less(size.splat(128.0 * LEAST_F16), raised, size).round_to_f16()
            }
            ScaleType::BF16 => size.round_to_bf16(),
            ScaleType::F32 => size,
        };
        scale.if_less(scale.splat(0.0), -rounded, rounded)
    }

    /// Where to try a group's extreme value, in levels above the lowest. A negative distance clips that
    /// value, which makes the grid finer for the rest. They are the sixteenths that together lost the least
    /// on a language model's weights. More of them gain under 1% in RMS error, but for 8 bits.
    #[inline(always)]
    fn distances(self) -> [f32; CANDIDATES] {
        match self.levels.lowest {
            -8.. => [0.0, -0.8125, -0.375, 0.25, 0.75, 1.0625],
            -16.. => [0.0, -0.6875, -0.3125, 0.3125, 0.9375, 1.9375],
            _ => [0.0, 1.0, 2.0, 3.0, 4.0, 5.0],
        }
    }

    /// The best scale that is found for each group.
    #[inline(always)]
    pub(crate) fn search<V: Vector>(self, simd: Simd<V>, mut groups: Groups<GROUP>) -> Wide<V> {
        // With the extreme value as the unit, no sum can overflow or underflow. With 15 binary places,
        // a value's product with a level is exact, as is that with any level that is tried for the extreme.
        let extreme = groups.bounds(simd).extreme();
        let least_unit = simd.splat(f32::MIN_POSITIVE);
        let unit = extreme.abs().if_less(least_unit, -least_unit, extreme);
        let per_unit = simd.splat(1.0) / unit;
        for row in &mut groups.rows {
            *row = (simd.load(row) * per_unit).round_to_places(15).to_array();
        }

        let lowest = f32::from(self.levels.lowest);
        let mut candidates = [Sums::zero(simd); CANDIDATES];
        for (sums, distance) in candidates.iter_mut().zip(self.distances()) {
            *sums = Sums::new(simd, &groups, self.levels, lowest + distance);
        }

        // Refitting is a long chain of steps. In a loop of their own, the candidates' chains overlap.
        let mut best_scale = self.round_scale(unit / lowest);
        let mut best_error = simd.splat(f32::INFINITY);
        for &Sums { correlation, norm } in &candidates {
            let scale = self.round_scale(correlation / norm.at_least(simd.splat(1.0)) * unit);
            // The squared error with the rounded scale, less the values' own sum of squares.
            let step = scale * per_unit;
            let error = step * (step * norm - correlation * 2.0);
            best_scale = error.if_less(best_error, scale, best_scale);
            best_error = best_error.at_most(error);
        }
        best_scale
    }
}

/// What a least-squares fit needs to know of each group's values and levels.
#[derive(Clone, Copy)]
struct Sums<V> {
    /// The sum of each value times its level.
    correlation: Wide<V>,
    /// The sum of the levels' squares.
    norm: Wide<V>,
}

impl<V: Vector> Sums<V> {
    #[inline(always)]
    fn zero(simd: Simd<V>) -> Self {
        Sums { correlation: simd.splat(0.0), norm: simd.splat(0.0) }
    }

    /// The sums when the value 1 is put at `extreme_level`.
    #[inline(always)]
    fn new(simd: Simd<V>, groups: &Groups<GROUP>, levels: Levels, extreme_level: f32) -> Self {
        // Even and odd rows have sums of their own, so that each waits less for the last.
        let mut halves = [Sums::zero(simd); 2];
        for pair in groups.rows.as_chunks::<2>().0 {
            for (sums, row) in halves.iter_mut().zip(pair) {
                let value = simd.load(row);
                let level = levels.nearest_to_product(value, simd.splat(extreme_level));
                sums.correlation = value.mul_add(level, sums.correlation);
                sums.norm = level.mul_add(level, sums.norm);
            }
        }
        let [even, odd] = halves;
        Sums { correlation: even.correlation + odd.correlation, norm: even.norm + odd.norm }
    }
}

/// Writes a scale for each [`GROUP`] of finite values. It is a value of the scale type, and is not zero.
pub fn symmetric_scales(isa: Isa, format: Symmetric, values: &[f32], scales: Output<f32>) {
    assert!(values.len() == scales.remaining() * GROUP, "each group has one scale");
    isa.run_wide(Search { format, values, scales });
}

struct Search<'a, 'b> {
    format: Symmetric,
    values: &'a [f32],
    scales: Output<'b, f32>,
}

impl WideKernel for Search<'_, '_> {
    #[inline(always)]
    fn run<V: Vector>(mut self, simd: Simd<V>) {
        let mut spare = Vec::new();
        for batch in self.values.chunks(LANES * GROUP) {
            let groups = Groups::new(simd, padded(batch, LANES * GROUP, &mut spare));
            let scales = self.format.search(simd, groups).to_array();
            self.scales.write_slice(&scales[..batch.len() / GROUP]);
        }
    }
}
