//! Reductions of a program's values.

use super::instr::{Cast, Expr, Program, Value};
use super::moment::Moment;
use super::op::Op;
use crate::dtype::{DType, Scalar};
use crate::layout::AxisSet;
use ndrs_kernels::{Isa, fold};
use smallvec::SmallVec;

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

    /// The CPU kernels that read each NaN as `filler`, if that has no effect on the total.
    fn kernels_for_filled_nans(self, filler: f64, dtype: DType, isa: Isa) -> Option<fold::Fold> {
        match self {
            Fold::Sum if filler == 0.0 => fold::nan_sum(dtype.elem(), isa),
            Fold::Min if filler == f64::INFINITY => fold::nan_min(dtype.elem(), isa),
            Fold::Max if filler == f64::NEG_INFINITY => fold::nan_max(dtype.elem(), isa),
            _ => None,
        }
    }
}

/// How to take a plain sum again with scaled terms, for the lanes where it leaves its range.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Retry {
    pub moment: Moment,
    /// The program's values for the operands of the op: the element, and then the centres.
    pub operands: SmallVec<[Value; 3]>,
}

/// A reduction of one of a program's values.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reduce {
    pub fold: Fold,
    pub value: Value,
    pub axes: AxisSet,
    /// Turns a total into an element of the result, as dividing does for a mean. The total is its only
    /// input, and the element is its last value.
    pub finish: Program,
    /// Only the CPU's reductions have one.
    pub retry: Option<Retry>,
}

impl Reduce {
    /// This reduction once its op is spliced into another program, where it has these values, and a
    /// loop whose reduced axes are `axes`.
    pub fn spliced(&self, value: Value, operands: &[Value], axes: AxisSet) -> Reduce {
        let mut spliced = Reduce { value, axes, ..self.clone() };
        if let Some(retry) = &mut spliced.retry {
            retry.operands = operands.into();
        }
        spliced
    }

    /// The value of `program` whose runs the CPU folds, and the kernels that fold them. Some kernels take
    /// the program's last step themselves, which saves a pass through a buffer.
    pub fn kernels(&self, program: &Program, isa: Isa) -> (Value, fold::Fold) {
        let dtype = program.dtype(self.value);
        let elem = dtype.elem();
        let (operand, kernels) = match (self.fold, program.instrs[self.value].expr) {
            (Fold::Max, Expr::Apply(Op::Abs, [x, ..])) if program.dtype(x) == dtype => {
                (x, fold::max_abs(elem, isa))
            }
            (Fold::Sum, Expr::Apply(Op::Abs, [x, ..])) if program.dtype(x) == dtype => {
                (x, fold::sum_of_magnitudes(elem, isa))
            }
            (Fold::Sum, Expr::Apply(Op::Square | Op::Multiply, [x, y, _])) if x == y => {
                (x, fold::sum_of_squares(elem, isa))
            }
            (Fold::Sum, Expr::Cast(Cast::Plain, x)) => {
                (x, fold::widening_sum(program.dtype(x).elem(), elem, isa))
            }
            (_, Expr::Apply(Op::Where, [condition, x, filler])) => {
                let is_number = Expr::Apply(Op::Equal, [x; 3]);
                match program.instrs[filler].expr {
                    Expr::Const(filler) if program.instrs[condition].expr == is_number => {
                        let filler = Scalar::decode(dtype, &filler.0).to_f64();
                        (x, self.fold.kernels_for_filled_nans(filler, dtype, isa))
                    }
                    _ => (self.value, None),
                }
            }
            _ => (self.value, None),
        };
        if let Some(kernels) = kernels {
            return (operand, kernels);
        }
        let kernels = self.fold.kernels(dtype, isa);
        (self.value, kernels.expect("reductions are validated when they are made"))
    }

    /// The dtype of the result.
    pub fn dtype(&self) -> DType {
        self.finish.dtype(self.finish.instrs.len() - 1)
    }
}
