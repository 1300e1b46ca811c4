//! Turning float32 into blocks, with scales that are searched for the least squared error.

use super::bits::{pack_fields, pack_fifth_bits};
use super::block::{Block, Half};
use super::format::BlockFormat;
use super::k_blocks::{GroupScales, Q4K, Q5K, Q6K};
use super::small_blocks::{Q4_0, Q5_0, Q5_1, Q8_0};
use crate::isa::Isa;
use crate::output::Output;
use crate::scale_search::affine::{self, Fit};
use crate::scale_search::groups::{Groups, Levels, padded};
use crate::scale_search::symmetric::{GREATEST_F16, GROUP, LEAST_F16, ScaleType, Symmetric};
use crate::vector::Vector;
use crate::wide::{LANES, Simd, Wide, WideKernel};

/// The values that are encoded together: a group of 32 for each lane.
const BATCH: usize = LANES * GROUP;

/// Some value is NaN, or its magnitude is over the encoder's limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unrepresentable;

type EncodeFn = fn(Isa, &[f32], Output<u8>) -> Result<(), Unrepresentable>;

/// The encoder of one format.
#[derive(Clone, Copy, Debug)]
pub struct Encoder {
    /// The largest magnitude that it takes. A larger one would need a scale too large for float16.
    pub limit: f32,
    encode: EncodeFn,
}

impl Encoder {
    /// The encoder of a format, if it has one.
    pub fn of(format: BlockFormat) -> Option<Encoder> {
        match format.block.type_id {
            Q4_0::TYPE_ID => Some(Encoder::new::<Q4_0>()),
            Q5_0::TYPE_ID => Some(Encoder::new::<Q5_0>()),
            Q5_1::TYPE_ID => Some(Encoder::new::<Q5_1>()),
            Q8_0::TYPE_ID => Some(Encoder::new::<Q8_0>()),
            Q4K::TYPE_ID => Some(Encoder::new::<Q4K>()),
            Q5K::TYPE_ID => Some(Encoder::new::<Q5K>()),
            Q6K::TYPE_ID => Some(Encoder::new::<Q6K>()),
            _ => None,
        }
    }

    fn new<B: Encode>() -> Encoder {
        Encoder { limit: B::LIMIT, encode: encode::<B> }
    }

    /// Writes the blocks of some values. A block depends on its own values alone, and not on `isa`.
    pub fn encode(self, isa: Isa, values: &[f32], out: Output<u8>) -> Result<(), Unrepresentable> {
        (self.encode)(isa, values, out)
    }
}

/// A block that can be made from values.
trait Encode: Block {
    /// The largest magnitude that it can hold.
    const LIMIT: f32;

    /// Writes the first `count` blocks of a batch. It must be `#[inline(always)]`.
    fn encode<V: Vector>(simd: Simd<V>, batch: &[f32], count: usize, out: &mut Output<Self>);
}

fn encode<B: Encode>(isa: Isa, values: &[f32], out: Output<u8>) -> Result<(), Unrepresentable> {
    let out = out.cast::<B>();
    assert!(values.len() == out.remaining() * B::VALUES, "the values are not the blocks'");
    let mut outcome = Ok(());
    isa.run_wide(EncodeAll { values, out, outcome: &mut outcome });
    outcome
}

struct EncodeAll<'a, 'b, B> {
    values: &'a [f32],
    out: Output<'b, B>,
    outcome: &'a mut Result<(), Unrepresentable>,
}

impl<B: Encode> WideKernel for EncodeAll<'_, '_, B> {
    #[inline(always)]
    fn run<V: Vector>(mut self, simd: Simd<V>) {
        let mut spare = Vec::new();
        for values in self.values.chunks(BATCH) {
            let largest = largest_magnitude(values);
            if largest.is_nan() || largest > B::LIMIT {
                *self.outcome = Err(Unrepresentable);
                return;
            }
            let batch = padded(values, BATCH, &mut spare);
            B::encode(simd, batch, values.len() / B::VALUES, &mut self.out);
        }
    }
}

/// The largest magnitude among some values, or NaN if one of them is.
#[inline(always)]
fn largest_magnitude(values: &[f32]) -> f32 {
    // Magnitudes are ordered as their bits are, with NaN above infinity.
    let mut largest_bits = 0;
    for value in values {
        largest_bits = largest_bits.max(value.abs().to_bits());
    }
    f32::from_bits(largest_bits)
}

/// The nearest level to each value of sixteen groups, given each group's scale and offset.
#[inline(always)]
fn nearest_levels<V: Vector>(
    simd: Simd<V>,
    values: &[f32],
    levels: Levels,
    fit: Fit<V>,
) -> [i8; BATCH] {
    let inverses = (simd.splat(1.0) / fit.scale).to_array();
    let offsets = fit.offset.to_array();
    let (runs, _) = values.as_chunks::<LANES>();
    let runs_per_group = runs.len() / LANES;
    let mut nearest = [0; BATCH];
    for (number, run) in runs.iter().enumerate() {
        let group = number / runs_per_group;
        let exact = (simd.load(run) - offsets[group]) * inverses[group];
        nearest[number * LANES..][..LANES].copy_from_slice(&levels.nearest(exact).to_i8());
    }
    nearest
}

/// A batch as groups of 32 that have a float16 scale and no offset.
struct SymmetricBatch {
    scales: [Half; LANES],
    levels: [i8; BATCH],
}

impl SymmetricBatch {
    #[inline(always)]
    fn new<V: Vector>(simd: Simd<V>, batch: &[f32], levels: Levels) -> SymmetricBatch {
        let format = Symmetric { levels, scale_type: ScaleType::F16, largest_scale: GREATEST_F16 };
        let scale = format.search(simd, Groups::new(simd, batch));
        let fit = Fit { scale, offset: simd.splat(0.0) };
        SymmetricBatch { scales: scale.to_f16(), levels: nearest_levels(simd, batch, levels, fit) }
    }
}

impl Encode for Q4_0 {
    const LIMIT: f32 = 8.0 * GREATEST_F16;

    #[inline(always)]
    fn encode<V: Vector>(simd: Simd<V>, batch: &[f32], count: usize, out: &mut Output<Self>) {
        let batch = SymmetricBatch::new(simd, batch, Levels { lowest: -8, highest: 7 });
        for (levels, scale) in batch.levels.chunks_exact(GROUP).zip(batch.scales).take(count) {
            out.push(Q4_0 { scale, codes: pack_fields::<4, 16, 16>(levels, -8, 0) });
        }
    }
}

impl Encode for Q5_0 {
    const LIMIT: f32 = 16.0 * GREATEST_F16;

    #[inline(always)]
    fn encode<V: Vector>(simd: Simd<V>, batch: &[f32], count: usize, out: &mut Output<Self>) {
        let batch = SymmetricBatch::new(simd, batch, Levels { lowest: -16, highest: 15 });
        for (levels, scale) in batch.levels.chunks_exact(GROUP).zip(batch.scales).take(count) {
            out.push(Q5_0 {
                scale,
                high_bits: pack_fifth_bits(levels, -16),
                low_bits: pack_fields::<4, 16, 16>(levels, -16, 0),
            });
        }
    }
}

impl Encode for Q8_0 {
    const LIMIT: f32 = 127.0 * GREATEST_F16;

    #[inline(always)]
    fn encode<V: Vector>(simd: Simd<V>, batch: &[f32], count: usize, out: &mut Output<Self>) {
        // Other programs negate levels, so −128 is not used.
        let batch = SymmetricBatch::new(simd, batch, Levels { lowest: -127, highest: 127 });
        let (groups, _) = batch.levels.as_chunks::<GROUP>();
        for (&levels, scale) in groups.iter().zip(batch.scales).take(count) {
            out.push(Q8_0 { scale, levels });
        }
    }
}

impl Encode for Q5_1 {
    const LIMIT: f32 = GREATEST_F16;

    #[inline(always)]
    fn encode<V: Vector>(simd: Simd<V>, batch: &[f32], count: usize, out: &mut Output<Self>) {
        const LEVELS: Levels = Levels { lowest: 0, highest: 31 };
        let groups = Groups::new(simd, batch);
        let ideal = affine::search(simd, LEVELS, &groups, groups.bounds(simd));
        let fit = Fit {
            scale: ideal.scale.clamp(LEAST_F16, GREATEST_F16).round_to_f16(),
            offset: ideal.offset.clamp(-GREATEST_F16, GREATEST_F16).round_to_f16(),
        };
        let scales = fit.scale.to_f16();
        let offsets = fit.offset.to_f16();
        let levels = nearest_levels(simd, batch, LEVELS, fit);
        for (group, levels) in levels.chunks_exact(GROUP).take(count).enumerate() {
            out.push(Q5_1 {
                scale: scales[group],
                offset: offsets[group],
                high_bits: pack_fifth_bits(levels, 0),
                low_bits: pack_fields::<4, 16, 16>(levels, 0, 0),
            });
        }
    }
}

/// The float16 unit that makes the largest magnitude in each block's lanes about `top` units.
#[inline(always)]
fn block_units<V: Vector, const LANES_PER_BLOCK: usize>(
    simd: Simd<V>,
    values: Wide<V>,
    top: f32,
) -> Wide<V> {
    let mut greatest = values.to_array();
    for block in greatest.as_chunks_mut::<LANES_PER_BLOCK>().0 {
        *block = [largest_magnitude(block); LANES_PER_BLOCK];
    }
    // Subnormals are far apart, and rounding one down would clip the block's largest values.
    let unit = simd.load(&greatest) / top + LEAST_F16 / 2.0;
    unit.clamp(LEAST_F16, GREATEST_F16).round_to_f16()
}

/// The largest multiple in [`GroupScales`].
const TOP_MULTIPLE: f32 = 63.0;

/// A batch as two blocks whose groups of 32 have scales and offsets of 6 bits.
struct AffineBatch {
    groups: [GroupScales; 2],
    levels: [i8; BATCH],
}

impl AffineBatch {
    #[inline(always)]
    fn new<V: Vector>(simd: Simd<V>, batch: &[f32], levels: Levels) -> AffineBatch {
        let zero = simd.splat(0.0);
        let highest = f32::from(levels.highest);
        let groups = Groups::new(simd, batch);

        // No offset can be positive, so the lowest level is at zero or below.
        let mut bounds = groups.bounds(simd);
        bounds.least = bounds.least.at_most(zero);
        let free = affine::search(simd, levels, &groups, bounds);
        let ideal = Fit {
            scale: free.scale + free.offset.at_least(zero) / highest,
            offset: free.offset.at_most(zero),
        };
        let scale_unit = block_units::<V, 8>(simd, ideal.scale, TOP_MULTIPLE);
        let offset_unit = block_units::<V, 8>(simd, ideal.offset, TOP_MULTIPLE);

        // Try the multiples on each side of the ideal scale. For each, try those on each side of the
        // offset that keeps the middle level in its place.
        let middle = ideal.offset + ideal.scale * (highest / 2.0);
        let mut best_error = simd.splat(f32::INFINITY);
        let mut best_scale = simd.splat(1.0);
        let mut best_offset = zero;
        for scale_side in [-0.5, 0.5] {
            let scale_multiple =
                (ideal.scale / scale_unit + scale_side).round_within(1.0, TOP_MULTIPLE);
            let scale = scale_multiple * scale_unit;
            let exact_multiple = (scale * (highest / 2.0) - middle) / offset_unit;
            for offset_side in [-0.5, 0.5] {
                let offset_multiple =
                    (exact_multiple + offset_side).round_within(0.0, TOP_MULTIPLE);
                let error =
                    groups.squared_error(simd, levels, scale, -offset_multiple * offset_unit);
                best_scale = error.if_less(best_error, scale_multiple, best_scale);
                best_offset = error.if_less(best_error, offset_multiple, best_offset);
                best_error = best_error.at_most(error);
            }
        }

        let fit = Fit { scale: best_scale * scale_unit, offset: -best_offset * offset_unit };
        let scale_units = scale_unit.to_f16();
        let offset_units = offset_unit.to_f16();
        let scales = best_scale.to_i8();
        let offsets = best_offset.to_i8();
        AffineBatch {
            groups: [
                GroupScales::pack(scale_units[0], offset_units[0], &scales[..8], &offsets[..8]),
                GroupScales::pack(scale_units[8], offset_units[8], &scales[8..], &offsets[8..]),
            ],
            levels: nearest_levels(simd, batch, levels, fit),
        }
    }
}

impl Encode for Q4K {
    const LIMIT: f32 = TOP_MULTIPLE * GREATEST_F16;

    #[inline(always)]
    fn encode<V: Vector>(simd: Simd<V>, batch: &[f32], count: usize, out: &mut Output<Self>) {
        let batch = AffineBatch::new(simd, batch, Levels { lowest: 0, highest: 15 });
        for (levels, groups) in
            batch.levels.chunks_exact(Self::VALUES).zip(batch.groups).take(count)
        {
            out.push(Q4K::pack(groups, levels));
        }
    }
}

impl Encode for Q5K {
    const LIMIT: f32 = TOP_MULTIPLE * GREATEST_F16;

    #[inline(always)]
    fn encode<V: Vector>(simd: Simd<V>, batch: &[f32], count: usize, out: &mut Output<Self>) {
        let batch = AffineBatch::new(simd, batch, Levels { lowest: 0, highest: 31 });
        for (levels, groups) in
            batch.levels.chunks_exact(Self::VALUES).zip(batch.groups).take(count)
        {
            out.push(Q5K::pack(groups, levels));
        }
    }
}

impl Encode for Q6K {
    const LIMIT: f32 = 32.0 * 127.0 * GREATEST_F16;

    #[inline(always)]
    fn encode<V: Vector>(simd: Simd<V>, batch: &[f32], count: usize, out: &mut Output<Self>) {
        const LEVELS: Levels = Levels { lowest: -32, highest: 31 };
        /// This many neighbouring multiples are tried, from the one that just clips the extreme value.
        const CANDIDATES: u8 = 12;
        /// The multiple that covers the block's extreme value, which leaves room for the larger ones.
        const COVERING_MULTIPLE: f32 = 120.0;

        let zero = simd.splat(0.0);
        for values in batch.chunks_exact(Self::VALUES).take(count) {
            let groups = Groups::<16>::new(simd, values);
            let covering = groups.bounds(simd).extreme() / f32::from(LEVELS.lowest);
            let unit = block_units::<V, 16>(simd, covering, COVERING_MULTIPLE);
            let sign = covering.if_less(zero, simd.splat(-1.0), simd.splat(1.0));
            let first = (covering.abs() / unit * 0.99).round_within(1.0, 127.0);

            let mut best_error = simd.splat(f32::INFINITY);
            let mut best = first * sign;
            for step in 0..CANDIDATES {
                let multiple = (first + f32::from(step)).at_most(simd.splat(127.0)) * sign;
                let error = groups.squared_error(simd, LEVELS, multiple * unit, zero);
                best = error.if_less(best_error, multiple, best);
                best_error = best_error.at_most(error);
            }
            let fit = Fit { scale: best * unit, offset: zero };
            let levels = nearest_levels(simd, values, LEVELS, fit);
            out.push(Q6K::pack(unit.to_f16()[0], best.to_i8(), &levels));
        }
    }
}
