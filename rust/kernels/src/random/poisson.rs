//! The Poisson distribution: by inversion for small means, and otherwise by the transformed rejection
//! of Hörmann (1993).
//!
//! A count is held as its distance from the whole part of its mean, which a float holds exactly even
//! where it cannot hold the count.

use super::Stream;
use super::batch::{
    Distribution, Method, Unfused, exp, fill, first_accepted, ln, open_fraction, whole_groups,
};
use crate::isa::Isa;
use crate::output::Output;
use std::f64::consts::TAU;

/// The least mean for which Hörmann's method holds.
const LARGE_MEAN: f64 = 10.0;
/// With a small mean, the chance of this count or more is below 10⁻²⁸. Only rounding leads a search here.
const SEARCH_LIMIT: u32 = 64;

/// ln k! − (k ln k − k + ½ ln 2πk) for each small k. For k = 0, the last logarithm is of 2π.
const STIRLING_ERRORS: [f64; 16] = [
    -0.9189385332046728,
    0.08106146679532726,
    0.0413406959554093,
    0.02767792568499834,
    0.020790672103765093,
    0.016644691189821193,
    0.013876128823070748,
    0.01189670994589177,
    0.010411265261972096,
    0.009255462182712733,
    0.00833056343336287,
    0.007573675487951841,
    0.00694284010720953,
    0.006408994188004207,
    0.0059513701127588475,
    0.005554733551962801,
];

/// Fills `out` with counts, one for each position of `stream`. The parameter is the mean, with one value
/// for each count or one for all. It is finite and not negative.
pub fn counts(isa: Isa, stream: Stream, parameters: [&[f64]; 1], out: Output<i64>) {
    fill::<Poisson, 1>(isa, stream, parameters, out)
}

struct Poisson;

impl Distribution<1> for Poisson {
    type Value = i64;

    #[inline(always)]
    fn draw(isa: Isa, stream: Stream, [means]: [&[f64]; 1], count: usize, out: &mut Output<i64>) {
        column!(distances[_i < means.len()] = 0.0);
        first_accepted::<Poisson>(isa, stream, 0, means, distances);
        out.write_with(count, |i| (means[i] as i64).saturating_add(distances[i] as i64));
    }
}

impl Method for Poisson {
    #[inline(always)]
    fn attempt(blocks: &[[u64; 2]], means: &[f64], distances: &mut [f64]) {
        let small_count = means.iter().filter(|&&mean| mean < LARGE_MEAN).count();
        if small_count < means.len() {
            transform_and_reject(blocks, means, distances);
        }
        if small_count > 0 {
            invert(blocks, means, distances);
        }
    }
}

/// Sets the distances for the small means. The chances of 0, 1, 2, … are taken from a uniform number
/// until none of it is left.
#[inline(always)]
fn invert(blocks: &[[u64; 2]], means: &[f64], distances: &mut [f64]) {
    let len = whole_groups(distances.len());
    let blocks = &blocks[..len];
    let means = &means[..len];
    let distances = &mut distances[..len];
    column!(small_means[i < len] = if means[i] < LARGE_MEAN { means[i] } else { 0.0 });
    column!(chances[i < len] = exp(-small_means[i]));
    column!(left[i < len] = open_fraction(blocks[i][0]) - chances[i]);
    column!(counts[_i < len] = 0.0);
    for count in 1..SEARCH_LIMIT {
        let reciprocal = 1.0 / f64::from(count);
        let mut is_searching = false;
        for i in 0..len {
            counts[i] += if left[i] > 0.0 { 1.0 } else { 0.0 };
            chances[i] *= small_means[i] * reciprocal;
            left[i] -= chances[i];
            is_searching |= left[i] > 0.0;
        }
        if !is_searching {
            break;
        }
    }
    for i in 0..len {
        let distance = if left[i] > 0.0 { f64::NAN } else { counts[i] - means[i].floor() };
        distances[i] = if means[i] < LARGE_MEAN { distance } else { distances[i] };
    }
}

/// Sets the distances for the large means, and others to anything. The names and constants of the hat
/// function are the paper's. Its shortcuts would save nothing in a vector.
#[inline(always)]
fn transform_and_reject(blocks: &[[u64; 2]], means: &[f64], distances: &mut [f64]) {
    let len = whole_groups(distances.len());
    let blocks = &blocks[..len];
    let means = &means[..len];
    let distances = &mut distances[..len];
    // The height of a uniform point under the hat, at each candidate.
    column!(
        heights[i < len] = {
            let b = 0.931 + 2.53 * means[i].sqrt();
            let a = -0.059 + 0.02483 * b;
            let inverse_alpha = 1.1239 + 1.1328 / (b - 3.4);
            let u = open_fraction(blocks[i][0]) - 0.5;
            let steepness = 1.0 / (0.5 - u.abs());
            let mean_fraction = means[i] - means[i].floor();
            distances[i] = ((2.0 * a * steepness + b) * u + mean_fraction + 0.43).floor();
            open_fraction(blocks[i][1]) * inverse_alpha / (a * steepness * steepness + b)
        }
    );
    // The chance of a count k is exp(−deviance − Stirling's error) / √(2πk). Unlike k ln λ − λ − ln k!,
    // this does not cancel for a huge mean (Loader, 2000).
    column!(counts[i < len] = means[i].floor() + distances[i]);
    column!(at_least_one[i < len] = if counts[i] < 1.0 { 1.0 } else { counts[i] });
    column!(log_heights[i < len] = ln(heights[i] * (TAU * at_least_one[i]).sqrt()));
    column!(log_ratios[i < len] = ln(at_least_one[i] / means[i]));
    column!(errors[i < len] = stirling_error(counts[i]));
    for i in 0..len {
        let excess = distances[i] - (means[i] - means[i].floor());
        let deviance = deviance(counts[i], means[i], excess, log_ratios[i]);
        let is_accepted = (counts[i] >= 0.0) & (log_heights[i] <= -deviance - errors[i]);
        distances[i] = if is_accepted { distances[i] } else { f64::NAN };
    }
}

/// k ln(k/λ) − (k − λ), given the excess k − λ and the logarithm.
#[inline(always)]
fn deviance(count: f64, mean: f64, excess: f64, log_ratio: f64) -> f64 {
    // The logarithm is 2 (s + s³/3 + s⁵/5 + …).
    let s = excess / (count + mean);
    let square = s * s;
    let tail = square * (2.0 / 3.0 + square * (2.0 / 5.0 + square * (2.0 / 7.0)));
    let series = s * (excess + count * tail);
    if s.abs() < 0.01 { series } else { count * log_ratio - excess }
}

/// The error of Stirling's formula, as in [`STIRLING_ERRORS`], for any count.
#[inline(always)]
fn stirling_error(count: f64) -> f64 {
    let low_bits = (count + Unfused::ROUNDER).to_bits() as usize;
    let listed = STIRLING_ERRORS[low_bits % STIRLING_ERRORS.len()];
    let reciprocal = 1.0 / count;
    let square = reciprocal * reciprocal;
    let series = reciprocal * (1.0 / 12.0 - square * (1.0 / 360.0 - square * (1.0 / 1260.0)));
    if count < STIRLING_ERRORS.len() as f64 { listed } else { series }
}
