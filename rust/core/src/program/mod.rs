//! Typed expressions over one element of each input: what an op means, apart from any layout.
//!
//! Every rounding is an instruction of its own. So splicing programs together, which is all that
//! fusion does, cannot change a value.

mod build;
mod complex;
mod instr;
mod moment;
mod op;
mod power;
mod reduce;
mod term;
#[cfg(test)]
mod tests;

pub(crate) use instr::{Cast, Expr, Instr, Program, Value};
pub(crate) use moment::{Moment, OutOfRange, Scaling, Statistic};
pub use op::Op;
pub(crate) use op::{Rule, Signature};
pub(crate) use power::ShortPower;
pub(crate) use reduce::{Fold, Reduce, Retry};
pub(crate) use term::Term;
