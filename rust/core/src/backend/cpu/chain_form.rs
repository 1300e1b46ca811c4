//! Which of a program's instructions the register machine has.

use crate::dtype::{DType, Kind};
use crate::program::{Expr, Instr, Op, Program, Value};
use ndrs_kernels::chain::{Code, LaneType};

/// The machine's lanes and instruction for an op on `dtype`, if it has them.
pub(super) fn chain_code(op: Op, dtype: DType) -> Option<(LaneType, Code)> {
    let lane = LaneType::of(dtype.elem())?;
    let is_float = dtype.is_float();
    let is_signed = dtype.kind() != Kind::Unsigned;
    let code = match op {
        Op::Add => Code::Add,
        Op::Subtract => Code::Sub,
        Op::Multiply => Code::Mul,
        Op::Negative => Code::Neg,
        Op::Square => Code::Square,
        Op::Minimum if is_signed => Code::Min,
        Op::Maximum if is_signed => Code::Max,
        Op::Abs if is_signed => Code::Abs,
        Op::Divide if is_float => Code::Div,
        Op::Sqrt if is_float => Code::Sqrt,
        Op::Round if is_float => Code::Round,
        Op::BitwiseAnd => Code::And,
        Op::BitwiseOr => Code::Or,
        Op::BitwiseXor => Code::Xor,
        Op::BitwiseLeftShift => Code::Shl,
        Op::BitwiseRightShift if is_signed => Code::Shr,
        Op::BitwiseRightShift => Code::ShrUnsigned,
        _ => return None,
    };
    Some((lane, code))
}

/// A `where` and the comparison that is its condition, which the machine does in one instruction.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub lane: LaneType,
    /// The form that has `otherwise` in the accumulator.
    pub code: Code,
    pub compared: [Value; 2],
    pub then: Value,
    pub otherwise: Value,
}

impl Choice {
    /// The choice that `instr` makes, if it compares values of the type that it chooses between.
    #[inline]
    pub fn of(program: &Program, instr: &Instr) -> Option<Choice> {
        let Expr::Apply(Op::Where, [condition, then, otherwise]) = instr.expr else { return None };
        let Expr::Apply(op, [left, right, _]) = program.instrs[condition].expr else { return None };
        let lane = LaneType::of(instr.dtype.elem())?;
        if program.dtype(left) != instr.dtype || instr.dtype.kind() == Kind::Unsigned {
            return None;
        }
        let choice = |code, compared| Choice { lane, code, compared, then, otherwise };
        Some(match op {
            Op::Less => choice(Code::TakeIfLess, [left, right]),
            Op::Greater => choice(Code::TakeIfLess, [right, left]),
            Op::LessEqual => choice(Code::TakeIfLessEqual, [left, right]),
            Op::GreaterEqual => choice(Code::TakeIfLessEqual, [right, left]),
            Op::Equal => choice(Code::TakeIfEqual, [left, right]),
            Op::NotEqual => Choice {
                then: otherwise,
                otherwise: then,
                ..choice(Code::TakeIfEqual, [left, right])
            },
            _ => return None,
        })
    }

    /// The values that it reads, which do not include the condition.
    pub fn operands(&self) -> [Value; 4] {
        [self.compared[0], self.compared[1], self.then, self.otherwise]
    }
}
