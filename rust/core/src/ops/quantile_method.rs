//! The definitions of a quantile: which ranks of a sorted lane it is made from, and how.

use crate::error::{Error, Result};
use std::str::FromStr;

/// How a quantile is chosen from the sorted elements. The methods are NumPy's, and parse from its names.
///
/// The first five start from the position `q * (count - 1)`. The others are the rest of Hyndman and
/// Fan's nine definitions, whose numbers are given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum QuantileMethod {
    /// Interpolates between the two elements around the position. This is definition 7.
    #[default]
    Linear,
    /// The element at or below the position.
    Lower,
    /// The element at or above the position.
    Higher,
    /// The element nearest the position. A tie goes to the even rank.
    Nearest,
    /// The mean of `Lower` and `Higher`.
    Midpoint,
    /// Definition 1, which picks an element.
    InvertedCdf,
    /// Definition 2.
    AveragedInvertedCdf,
    /// Definition 3, which picks an element.
    ClosestObservation,
    /// Definition 4.
    InterpolatedInvertedCdf,
    /// Definition 5.
    Hazen,
    /// Definition 6.
    Weibull,
    /// Definition 8.
    MedianUnbiased,
    /// Definition 9.
    NormalUnbiased,
}

const NAMES: [(&str, QuantileMethod); 13] = [
    ("linear", QuantileMethod::Linear),
    ("lower", QuantileMethod::Lower),
    ("higher", QuantileMethod::Higher),
    ("nearest", QuantileMethod::Nearest),
    ("midpoint", QuantileMethod::Midpoint),
    ("inverted_cdf", QuantileMethod::InvertedCdf),
    ("averaged_inverted_cdf", QuantileMethod::AveragedInvertedCdf),
    ("closest_observation", QuantileMethod::ClosestObservation),
    ("interpolated_inverted_cdf", QuantileMethod::InterpolatedInvertedCdf),
    ("hazen", QuantileMethod::Hazen),
    ("weibull", QuantileMethod::Weibull),
    ("median_unbiased", QuantileMethod::MedianUnbiased),
    ("normal_unbiased", QuantileMethod::NormalUnbiased),
];

impl FromStr for QuantileMethod {
    type Err = Error;

    fn from_str(name: &str) -> Result<QuantileMethod> {
        match NAMES.iter().find(|(known, _)| *known == name) {
            Some(&(_, method)) => Ok(method),
            None => {
                let known = NAMES.map(|(known, _)| known).join(", ");
                bail!(Value, "{name:?} is not a method of quantiles; use one of {known}")
            }
        }
    }
}

/// Where a quantile lies in a sorted lane.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub rank: usize,
    /// How far it is from that element to the next, from 0 up to but not including 1.
    pub fraction: f64,
}

impl QuantileMethod {
    /// Whether every quantile is one of the elements, and so has their dtype.
    pub(super) fn picks_an_element(self) -> bool {
        use QuantileMethod::*;
        matches!(self, Lower | Higher | Nearest | InvertedCdf | ClosestObservation)
    }

    /// The place of quantile `q` among `count` elements, of which there is at least one.
    pub(super) fn place(self, q: f64, count: usize) -> Place {
        let count = count as f64;
        let last = count - 1.0;
        // Hyndman and Fan's continuous definitions differ only in these two constants.
        let plotted = |alpha: f64, beta: f64| count * q + (alpha + q * (1.0 - alpha - beta)) - 1.0;
        let position = match self {
            QuantileMethod::Linear => last * q,
            QuantileMethod::Lower => (last * q).floor(),
            QuantileMethod::Higher => (last * q).ceil(),
            QuantileMethod::Nearest => (last * q).round_ties_even(),
            QuantileMethod::Midpoint => (last * q).floor().midpoint((last * q).ceil()),
            QuantileMethod::InvertedCdf => (count * q).ceil() - 1.0,
            QuantileMethod::AveragedInvertedCdf => {
                ((count * q).ceil() - 1.0).midpoint((count * q).floor())
            }
            QuantileMethod::ClosestObservation => (count * q).round_ties_even() - 1.0,
            QuantileMethod::InterpolatedInvertedCdf => plotted(0.0, 1.0),
            QuantileMethod::Hazen => plotted(0.5, 0.5),
            QuantileMethod::Weibull => plotted(0.0, 0.0),
            QuantileMethod::MedianUnbiased => plotted(1.0 / 3.0, 1.0 / 3.0),
            QuantileMethod::NormalUnbiased => plotted(0.375, 0.375),
        };
        let position = position.clamp(0.0, last);
        let rank = position as usize;
        Place { rank, fraction: position - rank as f64 }
    }
}

/// The number that is `fraction` of the way from `low` to `high`. The fraction is between 0 and 1.
pub(super) fn interpolate(low: f64, high: f64, fraction: f64) -> f64 {
    let gap = high - low;
    if fraction == 0.5 {
        low.midpoint(high)
    } else if !gap.is_finite() {
        low * (1.0 - fraction) + high * fraction
    } else if fraction < 0.5 {
        low + gap * fraction
    } else {
        // Measured from the nearer end, the result cannot pass that end.
        high - gap * (1.0 - fraction)
    }
}
