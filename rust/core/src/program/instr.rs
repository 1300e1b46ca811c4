//! Instructions, and the programs that are made of them.

use super::op::Op;
use crate::dtype::{DType, Item, Scalar};
use ndrs_kernels::{Isa, Kernel, cast};
use smallvec::SmallVec;

/// The result of an instruction, by its position.
pub(crate) type Value = usize;

/// A conversion that takes one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cast {
    /// As `astype`. A narrow float converts only to and from float32.
    Plain,
    /// To float32, rounding to odd, on the way to a narrow float.
    Odd,
    /// From float32 to float8_e4m3fn, with NaN on overflow.
    OrNan,
    /// The same bits, as another dtype of the same width.
    Bits,
    /// The real part of a complex number.
    Real,
    /// The imaginary part of a complex number.
    Imag,
}

impl Cast {
    /// The CPU kernel.
    pub fn kernel(self, from: DType, to: DType, isa: Isa) -> Option<Kernel> {
        match self {
            Cast::Plain => cast::cast(from.elem(), to.elem(), isa),
            Cast::Odd => cast::odd(from.elem(), isa),
            Cast::OrNan => cast::e4m3_or_nan(from.elem(), isa),
            Cast::Bits => cast::bits(from.elem(), isa),
            Cast::Real => cast::real(from.elem(), isa),
            Cast::Imag => cast::imag(from.elem(), isa),
        }
    }
}

/// What an instruction computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Expr {
    /// The element of the input with this number.
    Input(usize),
    Const(Item),
    Cast(Cast, Value),
    /// An op and its operands. The last operand is repeated to fill the array, so the third entry
    /// always has the op's compute type.
    Apply(Op, [Value; 3]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Instr {
    pub dtype: DType,
    pub expr: Expr,
}

impl Instr {
    /// The values that this instruction reads.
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
        let instr = Instr { dtype, expr };
        let value = self.instrs.len();
        debug_assert!(instr.args().iter().all(|&arg| arg < value));
        self.instrs.push(instr);
        value
    }

    /// A constant that the caller knows to fit `dtype`.
    pub fn constant(&mut self, value: impl Into<Scalar>, dtype: DType) -> Value {
        let item = value.into().encode("constant", dtype).expect("the constant fits its dtype");
        self.push(dtype, Expr::Const(item))
    }

    /// One [`Cast::Plain`], or nothing if `value` already has the dtype `to`.
    pub(super) fn plain_cast(&mut self, value: Value, to: DType) -> Value {
        if self.dtype(value) == to { value } else { self.push(to, Expr::Cast(Cast::Plain, value)) }
    }

    /// One instruction for `op`, which must have a kernel for the type of its operands.
    pub(super) fn push_op(&mut self, op: Op, args: &[Value]) -> Value {
        debug_assert_eq!(args.len(), op.arity());
        let last = args[args.len() - 1];
        let padded = std::array::from_fn(|index| args.get(index).copied().unwrap_or(last));
        self.push(op.signature(self.dtype(last)).raw, Expr::Apply(op, padded))
    }

    /// Appends `other`, whose inputs become the values `inputs`, and returns the new position of its
    /// value `result`.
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
        self.instrs.iter().map(|instr| self.cost_of(instr)).sum()
    }

    fn cost_of(&self, instr: &Instr) -> usize {
        let float32_cost = match instr.expr {
            Expr::Input(_) | Expr::Const(_) => return 0,
            Expr::Cast(_, from) if instr.dtype.is_fp8() || self.dtype(from).is_fp8() => 8,
            Expr::Cast(..) => 2,
            Expr::Apply(op, _) => op.cost(),
        };
        // Wider types put fewer elements in a vector.
        let arg_widths = instr.args().iter().map(|&arg| self.dtype(arg).itemsize());
        let widest = arg_widths.fold(instr.dtype.itemsize(), usize::max);
        float32_cost * widest.div_ceil(4)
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
