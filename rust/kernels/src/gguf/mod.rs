//! The block formats of GGUF files: decoding and encoding.
//!
//! A block holds the levels of 32 or 256 neighbouring values, with their scales. Each format is a type
//! that implements `Block`, whose one duty is to unpack itself. All the arithmetic is shared.

mod bits;
mod block;
mod decode;
mod encode;
mod format;
mod k_blocks;
mod small_blocks;

pub(crate) use block::RUN;
pub use decode::decode;
pub use encode::{Encoder, Unrepresentable};
pub(crate) use format::Scratch;
pub use format::{BlockFormat, GgufBlock};
