//! Finds a cheap formula that gives exactly the entries of a 256-entry table.
//!
//! A byte has only 256 values, so a formula is proved by running it on all of them. The proof runs
//! the very arithmetic and store that the kernel will, and so holds on each instruction set.

use super::formula::{Formula, Split};
use super::layout::{Channels, Rows, SourceLayout, TargetLayout};
use super::normaliser::Normaliser;
use crate::lookup::EVERY_BYTE;
use crate::{Elem, Isa};

/// The steps, in units of the last place, by which the constants of an affine formula are nudged.
/// Nudging moves a result that lies almost halfway between two 16-bit floats to the right side.
const NUDGES: [i32; 7] = [0, 1, -1, 2, -2, 3, -3];

/// The function that a table is thought to hold: about `(x * before - mean) * after`.
///
/// A poor estimate makes [`fit`] fail, and never makes it wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Estimate {
    pub before: f64,
    pub mean: f64,
    pub after: f64,
}

/// The cheapest formulas, one for each estimate and all of one variant, that give the bits in
/// `tables`. That holds 256 results of type `target` for each estimate.
pub fn fit(isa: Isa, target: Elem, tables: &[u8], estimates: &[Estimate]) -> Option<Vec<Formula>> {
    let table_bytes = 256 * target.width();
    assert_eq!(tables.len(), estimates.len() * table_bytes, "each estimate needs a table");
    let searches =
        [Search::affine, Search::split_affine, Search::split_last_factor, Search::split_factors];
    searches.into_iter().find_map(|search| {
        let channels = estimates.iter().zip(tables.chunks(table_bytes));
        channels
            .map(|(&estimate, table)| search(&Search { isa, target, table, estimate }))
            .collect()
    })
}

/// The search for one channel's formula.
struct Search<'a> {
    isa: Isa,
    target: Elem,
    table: &'a [u8],
    estimate: Estimate,
}

impl Search<'_> {
    fn scale(&self) -> f64 {
        self.estimate.before * self.estimate.after
    }

    /// Subtracting from zero keeps the offset +0 where the mean is 0.
    fn offset(&self) -> f64 {
        0.0 - self.estimate.mean * self.estimate.after
    }

    fn affine(&self) -> Option<Formula> {
        // In float32 no bits are dropped, so a nudge spoils as many results as it mends.
        let nudges = if self.target == Elem::F32 { &NUDGES[..1] } else { &NUDGES[..] };
        for &scale_steps in nudges {
            for &offset_steps in nudges {
                let formula = Formula::Affine {
                    scale: nudge(self.scale() as f32, scale_steps),
                    offset: nudge(self.offset() as f32, offset_steps),
                };
                if self.matches(formula) {
                    return Some(formula);
                }
            }
        }
        None
    }

    /// The high parts are multiples of a quantum so coarse that `x * scale + offset` is exact in
    /// them. The low parts add about 16 more bits, so the one rounding is nearly that of float64.
    fn split_affine(&self) -> Option<Formula> {
        let largest = 256.0 * self.scale().abs() + self.offset().abs();
        let quantum = (largest.log2().ceil() - 23.0).exp2();
        let split = |value: f64| {
            let high = (value / quantum).round() * quantum;
            Split { high: high as f32, low: (value - high) as f32 }
        };
        let formula =
            Formula::SplitAffine { scale: split(self.scale()), offset: split(self.offset()) };
        self.matches(formula).then_some(formula)
    }

    fn split_last_factor(&self) -> Option<Formula> {
        let formula = Formula::SplitLastFactor {
            before: self.estimate.before as f32,
            mean: self.estimate.mean as f32,
            after: split_toward_zero(self.estimate.after),
        };
        self.matches(formula).then_some(formula)
    }

    fn split_factors(&self) -> Option<Formula> {
        let formula = Formula::SplitFactors {
            before: split_toward_zero(self.estimate.before),
            mean: self.estimate.mean as f32,
            after: split_toward_zero(self.estimate.after),
        };
        self.matches(formula).then_some(formula)
    }

    /// Whether a formula gives the table's bits for every byte.
    fn matches(&self, formula: Formula) -> bool {
        let source = SourceLayout { elem: Elem::U8, pixel_stride: 1, channel_stride: 0 };
        let target =
            TargetLayout { elem: self.target, channels: Channels::Interleaved, streams: false };
        let Some(normaliser) = Normaliser::new(self.isa, source, target, &[formula]) else {
            return false;
        };
        let mut results = [0u8; 256 * size_of::<f32>()];
        let rows = Rows {
            source: EVERY_BYTE.as_ptr(),
            source_stride: 0,
            target: results.as_mut_ptr(),
            target_stride: 0,
            count: 1,
            pixels: EVERY_BYTE.len(),
        };
        // SAFETY: the source is 256 dense bytes, and `results` has room for 256 of the widest type.
        unsafe { normaliser.run(rows) };
        results[..self.table.len()] == *self.table
    }
}

/// The float32 that is some steps above or below `value`.
fn nudge(mut value: f32, steps: i32) -> f32 {
    for _ in 0..steps.abs() {
        value = if steps > 0 { value.next_up() } else { value.next_down() };
    }
    value
}

/// Splits a factor into parts of its own sign, so that a zero keeps the sign of a plain product.
fn split_toward_zero(value: f64) -> Split {
    let mut high = value.abs() as f32;
    if f64::from(high) > value.abs() {
        high = high.next_down();
    }
    let low = (value.abs() - f64::from(high)) as f32;
    let sign = value.signum() as f32;
    Split { high: high * sign, low: low * sign }
}
