//! The ops, one family to a file. Each validates its arguments, then runs or is recorded.

mod build;
mod copy;
mod create;
mod dense;
mod elementwise;
mod index;
mod operators;
mod reduce;

pub use elementwise::{Arg, AsArg, apply, apply_into, clip};
pub use index::{Index, Slice};
pub use reduce::Reduction;
