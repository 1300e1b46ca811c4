//! Python's operators.
#![allow(unsafe_op_in_unsafe_fn)] // PyO3 trips this in methods that a macro declares.

use crate::args::Object;
use crate::error::{Result, raise};
use crate::operand::Other;
use crate::tensor::{PyTensor, wrap};
use ndrs::{Arg, Op, apply};
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;

impl PyTensor {
    fn binary(&self, op: Op, other: Other, reflected: bool) -> Result<PyTensor> {
        let other = other.into_operand(&self.0)?;
        let (a, b) = (Arg::Tensor(&self.0), other.arg());
        wrap(apply(op, &if reflected { [b, a] } else { [a, b] }))
    }

    fn update(&self, op: Op, other: Other) -> Result<()> {
        Ok(self.0.update(op, other.into_operand(&self.0)?.arg())?)
    }
}

macro_rules! binary {
    ($($op:ident $forward:ident $reflected:ident $in_place:ident;)+) => {
        #[pymethods]
        impl PyTensor {$(
            fn $forward(&self, other: Other) -> Result<PyTensor> {
                self.binary(Op::$op, other, false)
            }

            fn $reflected(&self, other: Other) -> Result<PyTensor> {
                self.binary(Op::$op, other, true)
            }

            fn $in_place(&self, other: Other) -> Result<()> {
                self.update(Op::$op, other)
            }
        )+}
    };
}

binary! {
    Add __add__ __radd__ __iadd__;
    Subtract __sub__ __rsub__ __isub__;
    Multiply __mul__ __rmul__ __imul__;
    Divide __truediv__ __rtruediv__ __itruediv__;
    FloorDivide __floordiv__ __rfloordiv__ __ifloordiv__;
    Remainder __mod__ __rmod__ __imod__;
    BitwiseAnd __and__ __rand__ __iand__;
    BitwiseOr __or__ __ror__ __ior__;
    BitwiseXor __xor__ __rxor__ __ixor__;
    BitwiseLeftShift __lshift__ __rlshift__ __ilshift__;
    BitwiseRightShift __rshift__ __rrshift__ __irshift__;
}

fn no_modulus(modulus: Option<Object>) -> Result<()> {
    if modulus.is_some() {
        raise!(PyTypeError, "pow: a modulus is not supported");
    }
    Ok(())
}

#[pymethods]
impl PyTensor {
    fn __pow__(&self, other: Other, modulus: Option<Object>) -> Result<PyTensor> {
        no_modulus(modulus).and_then(|()| self.binary(Op::Pow, other, false))
    }

    fn __rpow__(&self, other: Other, modulus: Option<Object>) -> Result<PyTensor> {
        no_modulus(modulus).and_then(|()| self.binary(Op::Pow, other, true))
    }

    fn __ipow__(&self, other: Other, modulus: Option<Object>) -> Result<()> {
        no_modulus(modulus).and_then(|()| self.update(Op::Pow, other))
    }

    fn __matmul__(&self, other: Other) -> Result<PyTensor> {
        wrap(self.0.matmul(&other.into_operand(&self.0)?.to_tensor_like(&self.0)?))
    }

    fn __rmatmul__(&self, other: Other) -> Result<PyTensor> {
        wrap(other.into_operand(&self.0)?.to_tensor_like(&self.0)?.matmul(&self.0))
    }

    fn __imatmul__(&self, other: Other) -> Result<()> {
        Ok(self.__matmul__(other)?.0.copy_into("matmul", &self.0)?)
    }

    fn __divmod__(&self, other: Other) -> Result<(PyTensor, PyTensor)> {
        let other = other.into_operand(&self.0)?;
        Ok((wrap(self.0.floor_divide(other.arg()))?, wrap(self.0.remainder(other.arg()))?))
    }

    fn __rdivmod__(&self, other: Other) -> Result<(PyTensor, PyTensor)> {
        let other = other.into_operand(&self.0)?;
        let each = |op| wrap(apply(op, &[other.arg(), Arg::Tensor(&self.0)]));
        Ok((each(Op::FloorDivide)?, each(Op::Remainder)?))
    }

    fn __richcmp__(&self, other: Other, comparison: CompareOp) -> Result<PyTensor> {
        let op = match comparison {
            CompareOp::Lt => Op::Less,
            CompareOp::Le => Op::LessEqual,
            CompareOp::Eq => Op::Equal,
            CompareOp::Ne => Op::NotEqual,
            CompareOp::Gt => Op::Greater,
            CompareOp::Ge => Op::GreaterEqual,
        };
        self.binary(op, other, false)
    }

    fn __neg__(&self) -> Result<PyTensor> {
        wrap(self.0.negative())
    }

    fn __pos__(&self) -> Result<PyTensor> {
        wrap(self.0.positive())
    }

    fn __abs__(&self) -> Result<PyTensor> {
        wrap(self.0.abs())
    }

    fn __invert__(&self) -> Result<PyTensor> {
        wrap(self.0.bitwise_invert())
    }
}
