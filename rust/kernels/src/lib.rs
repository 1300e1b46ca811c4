//! SIMD kernels over contiguous runs of elements. This crate knows nothing of tensors.
//!
//! Most kernels are branch-free scalar loops, compiled once per instruction set and vectorised by
//! LLVM. The register machine in [`chain`] and the transposes use intrinsics. No kernel
//! needs aligned memory unless it says so, and none touches a byte outside its run.

#[macro_use]
mod kernel;

pub mod arith;
pub mod bins;
pub mod bisect;
pub mod cast;
pub mod chain;
pub mod compact;
pub mod compare;
pub mod complex;
pub mod copy;
mod division;
mod extreme;
pub mod fold;
mod formula;
pub mod gather;
pub mod gguf;
pub mod interpolate;
pub mod intervals;
mod isa;
pub mod join;
mod lanes;
pub mod lookup;
pub mod math;
pub mod narrow;
pub mod nonzero;
pub mod normalise;
mod output;
pub mod packed;
pub mod pad;
pub mod pick;
mod pixels;
mod plain;
pub mod product;
pub mod put;
pub mod random;
mod real;
mod rect;
pub mod repeat;
pub mod resize;
pub mod rows;
pub mod runs;
mod safe_kernel;
pub mod scale_search;
pub mod scan;
pub mod search;
pub mod sequence;
pub mod sort;
mod strided;
mod tiles;
mod transpose;
pub mod variance;
mod vector;
mod wide;
mod widened;

pub use isa::Isa;
pub use kernel::{Elem, Kernel, Run};
pub use lanes::Extents;
pub use output::{Output, Tally};
pub use plain::Plain;
pub use real::Float;
pub use strided::{Strided, StridedMut};
pub use tiles::{Tile, Tiles, Tiling};
pub use widened::widened;
