//! The exponential, gamma and beta distributions.
//!
//! Gamma numbers come from the method of Marsaglia and Tsang (2000), which needs a shape of at least 1.
//! For a smaller shape k, one of shape k + 1 is multiplied by U^(1/k), for a uniform U. A beta number is
//! X / (X + Y), for two gamma numbers.

use super::batch::{
    Distribution, Method, Unfused, exp, fill, first_accepted, ln, open_fraction, whole_groups,
};
use super::{LOW_HALF, Stream, Tag, UNTAGGED, packed_block};
use crate::isa::Isa;
use crate::output::Output;
use std::f64::consts::PI;

/// The parts in the tags of the blocks for X and Y.
const X_PART: u32 = 0;
const Y_PART: u32 = 1;
/// The tag of the block that holds the U of each.
const SMALL_SHAPE_TAG: Tag = Tag { part: 2, attempt: 0 };
/// Below this |t|, the logarithm of the chance of acceptance would cancel, and is taken as a series.
const SERIES_LIMIT: f64 = 1.0 / 256.0;

/// Fills `out` with exponential numbers, one for each position of `stream`. The parameter is the
/// scale, with one value for each number or one for all.
pub fn exponentials(isa: Isa, stream: Stream, parameters: [&[f64]; 1], out: Output<f64>) {
    fill::<Exponential, 1>(isa, stream, parameters, out)
}

/// As [`exponentials`], for gamma numbers. The parameters are the shape, which is finite and not
/// negative, and the scale.
pub fn gammas(isa: Isa, stream: Stream, parameters: [&[f64]; 2], out: Output<f64>) {
    fill::<Gamma, 2>(isa, stream, parameters, out)
}

/// As [`exponentials`], for beta numbers. Both parameters are finite and positive.
pub fn betas(isa: Isa, stream: Stream, parameters: [&[f64]; 2], out: Output<f64>) {
    fill::<Beta, 2>(isa, stream, parameters, out)
}

struct Exponential;

impl Distribution<1> for Exponential {
    type Value = f64;

    #[inline(always)]
    fn draw(_: Isa, stream: Stream, [scales]: [&[f64]; 1], count: usize, out: &mut Output<f64>) {
        let len = whole_groups(scales.len());
        let scales = &scales[..len];
        column!(fractions[i < len] = open_fraction(packed_block(stream.skip(i), UNTAGGED)[0]));
        column!(values[i < len] = -ln(fractions[i]) * scales[i]);
        out.write_slice(&values[..count]);
    }
}

/// Gamma numbers of scale 1, in which a shape below 1 is raised by 1.
struct MarsagliaTsang;

impl Method for MarsagliaTsang {
    /// With d = shape − ⅓, a normal x and t = x / (3 √d), the candidate is d (1 + t)³. The logarithm of
    /// its chance is 3d (ln(1 + t) − t + t²/2 − t³/3).
    #[inline(always)]
    fn attempt(blocks: &[[u64; 2]], shapes: &[f64], candidates: &mut [f64]) {
        let len = whole_groups(candidates.len());
        let blocks = &blocks[..len];
        let shapes = &shapes[..len];
        let candidates = &mut candidates[..len];
        column!(radii[i < len] = (-2.0 * ln(open_fraction(blocks[i][0]))).sqrt());
        column!(angles[i < len] = PI * open_fraction(blocks[i][1] & !LOW_HALF));
        column!(log_fractions[i < len] = ln(open_fraction(blocks[i][1] << 32)));
        column!(normals[i < len] = radii[i] * Unfused::of(angles[i]).cos().0);
        column!(d[i < len] = shapes[i] + if shapes[i] < 1.0 { 2.0 / 3.0 } else { -1.0 / 3.0 });
        column!(t[i < len] = normals[i] / (3.0 * d[i].sqrt()));
        column!(logs[i < len] = ln(1.0 + t[i]));
        for i in 0..len {
            let t = t[i];
            let direct = 3.0 * d[i] * (logs[i] - t * (1.0 - t * (0.5 - t * (1.0 / 3.0))));
            let product = normals[i] * t;
            let series = product * product * (-1.0 / 12.0 + t * (1.0 / 15.0 - t * (1.0 / 18.0)));
            // If t is not above −1, this is −∞ or NaN, and so the candidate is rejected.
            let log_chance = if t.abs() < SERIES_LIMIT { series } else { direct };
            let root = 1.0 + t;
            let candidate = d[i] * (root * root * root);
            candidates[i] = if log_fractions[i] < log_chance { candidate } else { f64::NAN };
        }
    }
}

#[inline(always)]
fn has_small_shape(shapes: &[f64]) -> bool {
    shapes.iter().fold(false, |found, &shape| found | (shape < 1.0))
}

/// ln U for a shape that was raised, and 0 for any other.
#[inline(always)]
fn log_correction(word: u64, shape: f64) -> f64 {
    let log = ln(open_fraction(word));
    if shape < 1.0 { log } else { 0.0 }
}

struct Gamma;

impl Distribution<2> for Gamma {
    type Value = f64;

    #[inline(always)]
    fn draw(
        isa: Isa,
        stream: Stream,
        [shapes, scales]: [&[f64]; 2],
        count: usize,
        out: &mut Output<f64>,
    ) {
        let len = whole_groups(shapes.len());
        let shapes = &shapes[..len];
        column!(values[_i < len] = 0.0);
        first_accepted::<MarsagliaTsang>(isa, stream, X_PART, shapes, values);
        if has_small_shape(shapes) {
            column!(words[i < len] = packed_block(stream.skip(i), SMALL_SHAPE_TAG)[0]);
            // A shape of −0 must give −∞, as 0 does.
            column!(exponents[i < len] = log_correction(words[i], shapes[i]) / shapes[i].abs());
            for i in 0..len {
                values[i] *= exp(exponents[i]);
            }
        }
        let values = &values[..count];
        let scales = &scales[..count];
        out.write_with(count, |i| values[i] * scales[i]);
    }
}

struct Beta;

impl Distribution<2> for Beta {
    type Value = f64;

    #[inline(always)]
    fn draw(isa: Isa, stream: Stream, [a, b]: [&[f64]; 2], count: usize, out: &mut Output<f64>) {
        let len = whole_groups(a.len());
        let a = &a[..len];
        let b = &b[..len];
        column!(x[_i < len] = 0.0);
        column!(y[_i < len] = 0.0);
        first_accepted::<MarsagliaTsang>(isa, stream, X_PART, a, x);
        first_accepted::<MarsagliaTsang>(isa, stream, Y_PART, b, y);
        if has_small_shape(a) || has_small_shape(b) {
            // With tiny shapes both factors would underflow, and even their logarithms may overflow. Only
            // their ratio counts, so the greater is taken as 1.
            column!(blocks[i < len] = packed_block(stream.skip(i), SMALL_SHAPE_TAG));
            column!(x_logs[i < len] = log_correction(blocks[i][0], a[i]));
            column!(y_logs[i < len] = log_correction(blocks[i][1], b[i]));
            column!(
                log_ratios[i < len] = {
                    let least = if a[i] < b[i] { a[i] } else { b[i] };
                    (x_logs[i] * (least / a[i]) - y_logs[i] * (least / b[i])) / least
                }
            );
            for i in 0..len {
                let lesser = exp(-log_ratios[i].abs());
                x[i] *= if log_ratios[i] < 0.0 { lesser } else { 1.0 };
                y[i] *= if log_ratios[i] < 0.0 { 1.0 } else { lesser };
            }
        }
        // With huge shapes, the sum of the whole numbers would overflow.
        column!(values[i < len] = 0.5 * x[i] / (0.5 * x[i] + 0.5 * y[i]));
        out.write_slice(&values[..count]);
    }
}
