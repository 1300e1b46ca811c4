//! Normalises images: scales and shifts each channel, casts it and changes its layout, in registers.
//!
//! The work goes by *groups* of 16 pixels. With `C` channels a group has `16 * C` results, which are
//! `C` *blocks* of 16 that are each dense in the target. A planar target has one block for each
//! channel, and an interleaved one mixes the channels in every block. Either way, block `b` of every
//! group reads its source with the same byte shuffles and uses the same constants. So each of the `C`
//! blocks is planned once, and then run down a row of groups with its plan held in registers. Blocks
//! that can be shuffled from the same loads, as the planes of RGB bytes can, are run together.

mod block;
mod dispatch;
mod fit;
mod formula;
mod gather;
mod layout;
mod load;
mod normaliser;
mod store;

pub use fit::{Estimate, fit};
pub use formula::{Formula, Scaling, Split};
pub use layout::{Channels, GROUP, MAX_CHANNELS, Rows, SourceLayout, TargetLayout};
pub use normaliser::Normaliser;
