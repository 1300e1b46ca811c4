//! Choosing the scales with which small groups of values lose the least when they are rounded to levels.
//!
//! The error is a ragged function of the scale, so a search tries a few scales near the one that just
//! covers the group. Each gives the values their levels, and is then refitted to those by least squares.
//! Sixteen groups are searched at once, one to a lane.

pub(crate) mod affine;
pub(crate) mod groups;
pub(crate) mod symmetric;

pub use groups::Levels;
pub use symmetric::{GROUP, ScaleType, Symmetric, symmetric_scales};
