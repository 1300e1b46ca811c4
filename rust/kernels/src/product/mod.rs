//! Matrix products of every type, from strided operands or quantised weights.
//!
//! | Files | Job |
//! |---|---|
//! | `element`, `codec`, `sums` | Arithmetic in registers, the ways of storing values, and where results go |
//! | `dot_kernel`, `panel_kernel`, `tiny` | The loops for few rows, for many, and for a tiny right operand |
//! | `source`, `coded`, `gguf`, `complex` | Operands, which yield parts of themselves decoded |
//! | `pairs`, `halves` | Quicker arithmetic for bfloat16 on AVX-512, and for 64-bit integers on AVX2 |
//! | `plan`, `blocking`, `scratch` | Which loop runs, and on what parts |
//! | `operand`, `strided`, `quantised`, `row_dots`, `conjugate_dot`, `outer` | The public products |
//!
//! No operand is ever decoded whole.

mod blocking;
mod codec;
mod coded;
mod complex;
mod conjugate_dot;
mod dot_kernel;
mod element;
mod gguf;
#[cfg(target_arch = "x86_64")]
mod halves;
mod operand;
mod outer;
#[cfg(target_arch = "x86_64")]
mod pairs;
mod panel_kernel;
mod plan;
mod quantised;
mod row_dots;
mod scratch;
mod source;
mod strided;
mod sums;
mod tiny;

pub use conjugate_dot::conjugate_dot;
pub use operand::Operand;
pub use outer::outer;
pub use plan::depth_parts;
pub use quantised::{Linear, Weights};
pub use row_dots::row_dots;
pub use strided::Product;
