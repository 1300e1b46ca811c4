//! Resizes images with a separable filter. Bytes and float32 come out as Pillow 13's do, bit for bit.
//!
//! There is one arithmetic loop, which takes weighted sums of whole rows. It does the vertical pass as
//! it stands. The horizontal pass transposes a band of rows, so that each column becomes a row.

mod filter;
mod resizer;
mod sample;
mod taps;

pub use filter::{Filter, Sampling};
pub use resizer::{Axis, Resizer};
pub use sample::Sample;
