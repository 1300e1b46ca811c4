//! Typed expressions over one element of each input: what an op means, apart from any layout.
//!
//! Every rounding is an instruction of its own. So splicing programs together, which is all that
//! fusion does, cannot change a value.

mod complex;
mod op;
mod term;

pub use op::Op;
pub(crate) use op::{Rule, Signature};

use crate::dtype::{DType, Item, Kind, Scalar};
use crate::layout::AxisSet;
use ndrs_kernels::{Isa, Kernel, cast, fold};
use smallvec::SmallVec;

/// The result of an instruction, by its position.
pub(crate) type Value = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cast {
    /// As `astype`. A narrow float converts to and from float32 alone.
    Plain,
    /// To float32, rounding to odd, on the way to a narrow float.
    Odd,
    /// From float32 to float8_e4m3fn, with NaN on overflow.
    OrNan,
    /// The same bits, as another dtype of the same width.
    Bits,
    /// The real part of a complex number.
    Real,
    /// Its imaginary part.
    Imag,
}

impl Cast {
    pub fn kernel(self, from: DType, to: DType, isa: Isa) -> Option<Kernel> {
        match self {
            Cast::Plain => cast::cast(from.elem(), to.elem(), isa),
            Cast::Odd => cast::odd(from.elem(), isa),
            Cast::OrNan => cast::e4m3_or_nan(from.elem(), isa),
            Cast::Bits => cast::bits(from.elem(), isa),
            Cast::Real | Cast::Imag => cast::part(from.elem(), self == Cast::Imag, isa),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Expr {
    Input(usize),
    Const(Item),
    Cast(Cast, Value),
    /// The operands come first, and the last one is of the compute type.
    Apply(Op, [Value; 3]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Instr {
    pub dtype: DType,
    pub expr: Expr,
}

impl Instr {
    pub fn args(&self) -> &[Value] {
        match &self.expr {
            Expr::Input(_) | Expr::Const(_) => &[],
            Expr::Cast(_, value) => std::slice::from_ref(value),
            Expr::Apply(op, args) => &args[..op.arity()],
        }
    }
}

/// Instructions, each of which uses only earlier ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Program {
    pub instrs: SmallVec<[Instr; 6]>,
}

impl Program {
    pub fn dtype(&self, value: Value) -> DType {
        self.instrs[value].dtype
    }

    pub fn push(&mut self, dtype: DType, expr: Expr) -> Value {
        self.instrs.push(Instr { dtype, expr });
        self.instrs.len() - 1
    }

    /// A constant that the caller knows to fit `dtype`.
    pub fn constant(&mut self, value: impl Into<Scalar>, dtype: DType) -> Value {
        let item = value.into().encode("constant", dtype).expect("the constant fits its dtype");
        self.push(dtype, Expr::Const(item))
    }

    /// `value` as `to`, rounded once.
    pub fn cast(&mut self, mut value: Value, to: DType) -> Value {
        if self.dtype(value) != to && (to.is_complex() || self.dtype(value).is_complex()) {
            let parts = [Op::Real, Op::Imag].map(|part| {
                let part = match (self.dtype(value).is_complex(), part) {
                    (true, _) => self.apply(part, &[value]),
                    (false, Op::Real) => value,
                    (false, _) => self.constant(0, to.real()),
                };
                self.cast(part, to.real())
            });
            return match to.kind() {
                Kind::Complex => self.apply(Op::Complex, &parts),
                Kind::Bool => self.apply(Op::BitwiseOr, &parts),
                _ => parts[0],
            };
        }
        if self.dtype(value) != to && (to.is_narrow() || self.dtype(value).is_narrow()) {
            value = if to.is_narrow() {
                self.before_narrowing(value)
            } else {
                self.step(value, DType::F32)
            };
        }
        self.step(value, to)
    }

    fn step(&mut self, value: Value, to: DType) -> Value {
        if self.dtype(value) == to { value } else { self.push(to, Expr::Cast(Cast::Plain, value)) }
    }

    /// A float32 that rounds to any narrow float as `value` does.
    fn before_narrowing(&mut self, value: Value) -> Value {
        match self.dtype(value) {
            from if from != DType::F32 && from.itemsize() >= 4 => {
                self.push(DType::F32, Expr::Cast(Cast::Odd, value))
            }
            _ => self.step(value, DType::F32),
        }
    }

    /// A cast that either saturates at the largest finite value of a float, or does not.
    pub fn cast_saturating(&mut self, value: Value, to: DType, saturate: bool) -> Value {
        let from = self.dtype(value);
        match (to.float_info(), to == DType::F8E4M3, saturate) {
            (_, true, false) if from != to => {
                let wide = self.before_narrowing(value);
                self.push(to, Expr::Cast(Cast::OrNan, wide))
            }
            (Some(info), false, true) if from.is_float() || to.is_narrow() => {
                let wide = match to.is_narrow() {
                    true => self.before_narrowing(value),
                    false => self.cast(value, from.widened().promote(to)),
                };
                let [low, high] =
                    [-info.max, info.max].map(|max| self.constant(max, self.dtype(wide)));
                let raised = self.apply(Op::Maximum, &[wide, low]);
                let clipped = self.apply(Op::Minimum, &[raised, high]);
                self.cast(clipped, to)
            }
            _ => self.cast(value, to),
        }
    }

    /// `op` on operands that are already of a compute type that it takes. Nothing is narrowed.
    pub fn apply(&mut self, op: Op, args: &[Value]) -> Value {
        let last = args[args.len() - 1];
        if self.dtype(last).is_complex() && op != Op::Where {
            return complex::expand(self, op, args);
        }
        let padded = std::array::from_fn(|i| args.get(i).copied().unwrap_or(last));
        self.push(op.signature(self.dtype(last)).raw, Expr::Apply(op, padded))
    }

    /// Appends `other`, with `inputs` for its inputs, and returns where its `result` went.
    pub fn splice(&mut self, other: &Program, inputs: &[Value], result: Value) -> Value {
        let mut moved: SmallVec<[Value; 8]> = SmallVec::new();
        for &Instr { dtype, expr } in &other.instrs {
            let value = match expr {
                Expr::Input(input) => inputs[input],
                Expr::Const(_) => self.push(dtype, expr),
                Expr::Cast(cast, value) => self.push(dtype, Expr::Cast(cast, moved[value])),
                Expr::Apply(op, args) => {
                    self.push(dtype, Expr::Apply(op, args.map(|arg| moved[arg])))
                }
            };
            moved.push(value);
        }
        moved[result]
    }

    /// The rough cost of one element, where a float32 addition is 1.
    pub fn cost(&self) -> usize {
        let cost = |instr: &Instr| {
            let width =
                instr.args().iter().map(|&arg| self.dtype(arg).itemsize()).max().unwrap_or(0);
            let scale = width.max(instr.dtype.itemsize()).div_ceil(4);
            scale
                * match instr.expr {
                    Expr::Input(_) | Expr::Const(_) => 0,
                    Expr::Cast(_, from) if instr.dtype.is_fp8() || self.dtype(from).is_fp8() => 8,
                    Expr::Cast(..) => 2,
                    Expr::Apply(op, _) => op.cost(),
                }
        };
        self.instrs.iter().map(cost).sum()
    }

    /// The names of the casts and ops, in order.
    pub fn describe(&self) -> impl Iterator<Item = &'static str> + use<'_> {
        self.instrs.iter().filter_map(|instr| match instr.expr {
            Expr::Input(_) | Expr::Const(_) => None,
            Expr::Cast(..) => Some(instr.dtype.name()),
            Expr::Apply(op, _) => Some(op.name()),
        })
    }
}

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
    /// Turns a total, its one input, into an element of the result, its last value.
    pub finish: Program,
}

impl Reduce {
    pub fn dtype(&self) -> DType {
        self.finish.dtype(self.finish.instrs.len() - 1)
    }
}
