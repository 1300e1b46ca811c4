//! Appends casts and ops that may take several instructions.

use super::complex;
use super::instr::{Cast, Expr, Program, Value};
use super::op::Op;
use super::term::Term;
use crate::dtype::{DType, Kind};
use ndrs_kernels::Isa;

impl Op {
    /// Whether [`Program::apply`] takes operands of this compute type.
    pub(crate) fn supports(self, compute: DType) -> bool {
        let has_kernel = self.kernel(compute, Isa::BASELINE).is_some();
        has_kernel || (compute.is_complex() && complex::supports(self))
    }
}

impl Term<'_, '_> {
    /// This term as `to`, rounded once.
    pub fn cast(self, to: DType) -> Self {
        self.append(|program| program.cast(self.value, to))
    }
}

impl Program {
    /// `op` on operands that already have a compute type that it supports. The result is not narrowed.
    pub fn apply(&mut self, op: Op, args: &[Value]) -> Value {
        let compute = self.dtype(args[args.len() - 1]);
        if compute.is_complex() && op != Op::Where {
            return complex::expand(self, op, args);
        }
        self.push_op(op, args)
    }

    /// As [`apply`](Self::apply), for a program that only the CPU runs. A complex op that has a kernel
    /// stays one instruction.
    pub fn apply_on_cpu(&mut self, op: Op, args: &[Value]) -> Value {
        let compute = self.dtype(args[args.len() - 1]);
        if compute.is_complex() && op.kernel(compute, Isa::BASELINE).is_none() {
            return complex::expand(self, op, args);
        }
        self.push_op(op, args)
    }

    /// `value` as `to`, rounded once.
    pub fn cast(&mut self, value: Value, to: DType) -> Value {
        let from = self.dtype(value);
        if from == to {
            return value;
        }
        if from.is_complex() || to.is_complex() {
            return self.cast_by_parts(value, to);
        }
        // Narrow floats convert only to and from float32.
        let source = if to.is_narrow() {
            self.before_narrowing(value)
        } else if from.is_narrow() {
            self.plain_cast(value, DType::F32)
        } else {
            value
        };
        self.plain_cast(source, to)
    }

    /// A cast to or from a complex type, which converts the real and imaginary parts separately.
    fn cast_by_parts(&mut self, value: Value, to: DType) -> Value {
        let from_complex = self.dtype(value).is_complex();
        let real = if from_complex { self.apply(Op::Real, &[value]) } else { value };
        let real = self.cast(real, to.real());
        let imag =
            if from_complex { self.apply(Op::Imag, &[value]) } else { self.constant(0, to.real()) };
        let imag = self.cast(imag, to.real());
        match to.kind() {
            Kind::Complex => self.apply(Op::Complex, &[real, imag]),
            Kind::Bool => self.apply(Op::BitwiseOr, &[real, imag]),
            _ => real,
        }
    }

    /// A float32 that rounds to any narrow float as `value` does. Where float32 cannot hold `value`
    /// exactly, rounding to odd prevents the error of rounding twice.
    fn before_narrowing(&mut self, value: Value) -> Value {
        let from = self.dtype(value);
        if from == DType::F32 || from.itemsize() < 4 {
            self.plain_cast(value, DType::F32)
        } else {
            self.push(DType::F32, Expr::Cast(Cast::Odd, value))
        }
    }

    /// A cast with a choice of what overflow gives: the largest finite value of a float `to` if
    /// `saturate`, and otherwise infinity or NaN.
    pub fn cast_saturating(&mut self, value: Value, to: DType, saturate: bool) -> Value {
        let from = self.dtype(value);
        // The plain cast to float8_e4m3fn saturates. Those to the other floats do not.
        if to == DType::F8E4M3 {
            if saturate || from == to {
                return self.cast(value, to);
            }
            let wide = self.before_narrowing(value);
            return self.push(to, Expr::Cast(Cast::OrNan, wide));
        }
        let may_overflow = from.is_float() || to.is_narrow();
        match to.float_info() {
            Some(info) if saturate && may_overflow => self.clip_and_cast(value, to, info.max),
            _ => self.cast(value, to),
        }
    }

    /// `value` clipped to the range from `-max` to `max`, as the float `to`.
    fn clip_and_cast(&mut self, value: Value, to: DType, max: f64) -> Value {
        let wide = if to.is_narrow() {
            self.before_narrowing(value)
        } else {
            self.cast(value, self.dtype(value).widened().promote(to))
        };
        let low = self.constant(-max, self.dtype(wide));
        let high = self.constant(max, self.dtype(wide));
        let raised = self.apply(Op::Maximum, &[wide, low]);
        let clipped = self.apply(Op::Minimum, &[raised, high]);
        self.cast(clipped, to)
    }
}
