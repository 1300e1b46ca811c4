//! Reductions of a program's values.

use super::instr::{Program, Value};
use crate::dtype::DType;
use crate::layout::AxisSet;
use ndrs_kernels::{Isa, fold};

/// How a reduction merges two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fold {
    Sum,
    Prod,
    Min,
    Max,
}

impl Fold {
    #[cfg(all(test, feature = "cuda"))]
    pub const ALL: &[Fold] = &[Fold::Sum, Fold::Prod, Fold::Max, Fold::Min];

    pub fn name(self) -> &'static str {
        match self {
            Fold::Sum => "sum",
            Fold::Prod => "prod",
            Fold::Min => "min",
            Fold::Max => "max",
        }
    }

    /// The CPU kernels for totals of `dtype`.
    pub fn kernels(self, dtype: DType, isa: Isa) -> Option<fold::Fold> {
        match self {
            Fold::Sum => fold::sum(dtype.elem(), isa),
            Fold::Prod => fold::product(dtype.elem(), isa),
            Fold::Min => fold::min(dtype.elem(), isa),
            Fold::Max => fold::max(dtype.elem(), isa),
        }
    }
}

/// A reduction of one of a program's values.
#[derive(Clone, Debug)]
pub(crate) struct Reduce {
    pub fold: Fold,
    pub value: Value,
    pub axes: AxisSet,
    /// Turns a total into an element of the result, as dividing does for a mean. The total is its only
    /// input, and the element is its last value.
    pub finish: Program,
}

impl Reduce {
    /// The dtype of the result.
    pub fn dtype(&self) -> DType {
        self.finish.dtype(self.finish.instrs.len() - 1)
    }
}
