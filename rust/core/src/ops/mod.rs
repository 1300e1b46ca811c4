//! The ops, one family to a file. Each validates its arguments, then runs or is recorded.

mod argmax;
mod builder;
mod contract;
mod copy;
mod create;
mod elementwise;
mod fast_path;
mod gather;
mod index;
mod join;
pub(crate) mod kernel_call;
mod matmul;
mod operand;
mod operators;
mod pick;
mod read;
mod record;
mod reduce;
mod row_major;
mod scan;
mod search;
mod selection;
mod sequence;
mod sets;
mod sort;
mod stats;

pub use elementwise::{apply, apply_into, clip};
pub use index::{Index, Slice};
pub use join::{Padding, broadcast_shapes};
pub use operand::{Arg, AsArg};
pub use record::register_op;
pub use reduce::Reduction;
pub use sets::Unique;
