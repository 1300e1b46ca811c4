//! Statistics that are one sum over each lane, and forms of them that stay within a float's range.
//!
//! A lane's *deviations* are its elements less any centres, and its *terms* are those or their
//! squares. The plain sum of the terms can overflow, and squares can underflow, where the statistic
//! does neither. The other forms scale the deviations by a power of two, which is exact, and undo
//! that in float64 at the end. Two sums are taken at once as the parts of one complex total.

use super::instr::{Expr, Program, Value};
use super::op::Op;
use super::term::Term;
use crate::dtype::DType;
use std::cell::RefCell;

/// What is made of a lane's sum.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Statistic {
    /// The sum of the deviations.
    Sum,
    /// Their mean.
    Mean,
    /// The sum of their squares, over `divisor`.
    Variance { divisor: f64 },
    /// The square root of the variance.
    StandardDeviation { divisor: f64 },
    /// `1 / sqrt(mean of the squares + eps)`. Only its overflow is guarded against, so `eps` must
    /// dwarf any square that underflows.
    InverseRms { eps: f64 },
}

/// The scales at which the terms are added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scaling {
    /// One sum, with no scale.
    Plain,
    /// One sum, scaled down. It is right for a lane whose plain sum overflows.
    Down,
    /// One sum, scaled up. It is right for a lane whose plain sum underflows.
    Up,
    /// The plain sum if it is finite, and otherwise one that is scaled down. The terms are real.
    PlainOrDown,
    /// A sum that is scaled up if it is finite, and otherwise one that is scaled down. It is right
    /// for a lane whose plain sum underflows or overflows. The terms are real.
    UpOrDown,
}

/// On which sides of their range some plain sums were found.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct OutOfRange {
    /// Whether one was too small to be reliable.
    pub below: bool,
    /// Whether one was infinite or NaN.
    pub above: bool,
}

impl OutOfRange {
    pub fn merge(&mut self, other: OutOfRange) {
        self.below |= other.below;
        self.above |= other.above;
    }

    /// The scaling that is right for all of those sums, if there are any.
    pub fn scaling(self) -> Option<Scaling> {
        match (self.below, self.above) {
            (false, false) => None,
            (true, false) => Some(Scaling::Up),
            (false, true) => Some(Scaling::Down),
            (true, true) => Some(Scaling::UpOrDown),
        }
    }
}

/// A statistic of lanes of `count` elements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Moment {
    pub statistic: Statistic,
    pub count: usize,
    /// The float or complex dtype that the elements are cast to. Sums are in its widened form.
    pub element: DType,
    pub result: DType,
}

/// The greatest finite value of a dtype's real part, or 0 if that is not a float.
fn greatest_float(dtype: DType) -> f64 {
    dtype.real().float_info().map_or(0.0, |info| info.max)
}

/// `function` of a real value, or of each part of a complex one.
fn map_parts(
    program: &mut Program,
    value: Value,
    function: impl Fn(&mut Program, Value) -> Value,
) -> Value {
    if !program.dtype(value).is_complex() {
        return function(program, value);
    }
    let parts = [Op::Real, Op::Imag].map(|op| {
        let part = program.apply(op, &[value]);
        function(program, part)
    });
    program.apply(Op::Complex, &parts)
}

fn scaled(program: &mut Program, value: Value, scale: f64) -> Value {
    if scale == 1.0 {
        return value;
    }
    map_parts(program, value, |program, part| {
        let scale = program.constant(scale, program.dtype(part));
        program.apply(Op::Multiply, &[part, scale])
    })
}

fn squared_magnitude(program: &mut Program, value: Value) -> Value {
    if !program.dtype(value).is_complex() {
        return program.apply(Op::Square, &[value]);
    }
    let squares = [Op::Real, Op::Imag].map(|op| {
        let part = program.apply(op, &[value]);
        program.apply(Op::Square, &[part])
    });
    program.apply(Op::Add, &squares)
}

impl Moment {
    fn has_squares(&self) -> bool {
        !matches!(self.statistic, Statistic::Sum | Statistic::Mean)
    }

    /// The dtype of the terms, and of their plain sum.
    pub fn term_dtype(&self) -> DType {
        let wide = self.element.widened();
        if self.has_squares() { wide.real() } else { wide }
    }

    /// Whether the plain sum can leave its range, for a tensor of `source`. It cannot if the
    /// elements have a narrower range than the sum, as integers and float16 do.
    pub fn may_leave_range(&self, source: DType) -> bool {
        let greatest_element = greatest_float(source).min(greatest_float(self.element));
        greatest_element > greatest_float(self.term_dtype()) / 2.0
    }

    /// A plain sum of less than this magnitude may have lost digits to underflow that the result has.
    pub fn least_reliable_sum(&self) -> f64 {
        match (self.statistic, self.term_dtype().float_info()) {
            (Statistic::StandardDeviation { .. }, Some(info)) => {
                info.smallest_normal * self.count as f64
            }
            _ => 0.0,
        }
    }

    /// The scale of the first sum, and of the second if there is one.
    fn scales(&self, scaling: Scaling) -> (f64, Option<f64>) {
        // Scaled up, the least subnormal has a normal square. Scaled down, 2⁴⁰ squares of twice the
        // greatest float have a finite sum.
        let up = 2f64.powi(if self.term_dtype().real() == DType::F32 { 86 } else { 600 });
        let down = up.recip();
        match scaling {
            Scaling::Plain => (1.0, None),
            Scaling::Down => (down, None),
            Scaling::Up => (up, None),
            Scaling::PlainOrDown => (1.0, Some(down)),
            Scaling::UpOrDown => (up, Some(down)),
        }
    }

    /// Appends the value that is summed. `operands` are the element, and then the centres.
    pub fn summand(&self, program: &mut Program, operands: &[Value], scaling: Scaling) -> Value {
        let (first_scale, second_scale) = self.scales(scaling);
        let first = self.term(program, operands, first_scale);
        let Some(second_scale) = second_scale else { return first };
        let second = self.term(program, operands, second_scale);
        program.apply(Op::Complex, &[first, second])
    }

    fn term(&self, program: &mut Program, operands: &[Value], scale: f64) -> Value {
        // The operands are scaled down, since their difference could overflow. The difference is
        // scaled up, since the operands could.
        let scaled_down = |program: &mut Program, operand: Value| {
            let wide = program.cast(operand, self.element.widened());
            scaled(program, wide, scale.min(1.0))
        };
        let element = program.cast(operands[0], self.element);
        let mut deviation = scaled_down(program, element);
        for &centre in &operands[1..] {
            let centre = scaled_down(program, centre);
            deviation = program.apply(Op::Subtract, &[deviation, centre]);
        }
        deviation = scaled(program, deviation, scale.max(1.0));
        if self.has_squares() { squared_magnitude(program, deviation) } else { deviation }
    }

    /// The program that turns the total of the [`summand`](Self::summand) into the result.
    pub fn finish(&self, scaling: Scaling) -> Program {
        let (first_scale, second_scale) = self.scales(scaling);
        let mut program = Program::default();
        if let Some(second_scale) = second_scale {
            let totals = program.push(self.term_dtype().promote(DType::C64), Expr::Input(0));
            let first = program.apply(Op::Real, &[totals]);
            let second = program.apply(Op::Imag, &[totals]);
            let choice = [
                program.apply(Op::IsFinite, &[first]),
                self.conclude(&mut program, first, first_scale),
                self.conclude(&mut program, second, second_scale),
            ];
            program.apply(Op::Where, &choice);
            return program;
        }
        let total = program.push(self.term_dtype(), Expr::Input(0));
        if self.statistic == Statistic::Sum && scaling == Scaling::Plain {
            program.cast(total, self.result);
        } else {
            map_parts(&mut program, total, |program, part| {
                self.conclude(program, part, first_scale)
            });
        }
        program
    }

    /// Appends the statistic of a real `total`, whose deviations were multiplied by `scale`.
    fn conclude(&self, program: &mut Program, total: Value, scale: f64) -> Value {
        let program = RefCell::new(program);
        let result = self.result.real();
        // Float32 cannot hold every count.
        let total = Term::new(&program, total).cast(DType::F64);
        let count = self.count as f64;
        let unscaled = |term| if scale == 1.0 { term } else { term / scale };
        let statistic = match self.statistic {
            Statistic::Sum => unscaled(total),
            Statistic::Mean => unscaled(total / count),
            Statistic::Variance { divisor } => unscaled(unscaled(total / divisor)),
            Statistic::StandardDeviation { divisor } => unscaled((total / divisor).sqrt()),
            Statistic::InverseRms { eps } if scale == 1.0 => {
                ((total / count).cast(result) + eps).sqrt().unary(Op::Reciprocal)
            }
            Statistic::InverseRms { eps } => {
                total.constant(scale) / (total / count + eps * scale * scale).sqrt()
            }
        };
        statistic.cast(result).value
    }
}
