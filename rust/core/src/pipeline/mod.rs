//! Preprocessing graphs in lmflow's YAML, run as fused programs.
//!
//! ```
//! use ndrs::{pipeline::Pipeline, tensor};
//!
//! let pipeline = Pipeline::from_yaml(
//!     "nodes:
//!        - { kernel: AffineKernel, input_ports: [in], output_ports: [out], options: { scale: 2, shift: 1 } }
//! input_ports: [in]
//! output_ports: [out]",
//! )?;
//! assert_eq!(pipeline.run(&[tensor![10u8, 200]])?[0].to_vec::<u8>()?, [21, 255]);
//! # Ok::<(), ndrs::Error>(())
//! ```

mod arithmetic;
mod built_in;
mod graph;
mod kernels;
mod keys;
mod lmflow;
mod map;
mod order;
mod parse;
mod run;
mod stages;
mod stream;
#[cfg(test)]
mod tests;
mod value;
mod worker;

pub use kernels::Kernels;
pub use map::{Frame, Map};
pub use run::Pipeline;
pub use stream::Stream;
pub use value::{Options, Value};
