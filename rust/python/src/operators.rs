//! Python's operators.
#![allow(unsafe_op_in_unsafe_fn)] // PyO3 trips this in methods that a macro declares.

use crate::args::Object;
use crate::error::{Result, raise};
use crate::operand::Other;
use crate::tensor::{PyTensor, wrap};
use ndrs::{Arg, Op, apply};
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;

/// Which side of an operator the tensor whose method is called is on.
#[derive(Clone, Copy)]
enum Side {
    Left,
    Right,
}

impl PyTensor {
    #[inline]
    fn apply_with(&self, op: Op, other: Arg, side: Side) -> Result<PyTensor> {
        let this = Arg::Tensor(&self.0);
        let args = match side {
            Side::Left => [this, other],
            Side::Right => [other, this],
        };
        wrap(apply(op, &args))
    }

    fn binary(&self, op: Op, other: Other, side: Side) -> Result<PyTensor> {
        self.apply_with(op, other.into_operand(&self.0)?.arg(), side)
    }

    fn divmod(&self, other: Other, side: Side) -> Result<(PyTensor, PyTensor)> {
        let other = other.into_operand(&self.0)?;
        let quotient = self.apply_with(Op::FloorDivide, other.arg(), side)?;
        let remainder = self.apply_with(Op::Remainder, other.arg(), side)?;
        Ok((quotient, remainder))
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
                self.binary(Op::$op, other, Side::Left)
            }

            fn $reflected(&self, other: Other) -> Result<PyTensor> {
                self.binary(Op::$op, other, Side::Right)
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

fn refuse_modulus(modulus: Option<Object>) -> Result<()> {
    if modulus.is_some() {
        raise!(PyTypeError, "pow: a modulus is not supported");
    }
    Ok(())
}

#[pymethods]
impl PyTensor {
    fn __pow__(&self, other: Other, modulus: Option<Object>) -> Result<PyTensor> {
        refuse_modulus(modulus)?;
        self.binary(Op::Pow, other, Side::Left)
    }

    fn __rpow__(&self, other: Other, modulus: Option<Object>) -> Result<PyTensor> {
        refuse_modulus(modulus)?;
        self.binary(Op::Pow, other, Side::Right)
    }

    fn __ipow__(&self, other: Other, modulus: Option<Object>) -> Result<()> {
        refuse_modulus(modulus)?;
        self.update(Op::Pow, other)
    }

    fn __matmul__(&self, other: Other) -> Result<PyTensor> {
        let other = other.into_operand(&self.0)?.to_tensor_like(&self.0)?;
        wrap(self.0.matmul(&other))
    }

    fn __rmatmul__(&self, other: Other) -> Result<PyTensor> {
        let other = other.into_operand(&self.0)?.to_tensor_like(&self.0)?;
        wrap(other.matmul(&self.0))
    }

    fn __imatmul__(&self, other: Other) -> Result<()> {
        let PyTensor(product) = self.__matmul__(other)?;
        Ok(product.copy_into("matmul", &self.0)?)
    }

    fn __divmod__(&self, other: Other) -> Result<(PyTensor, PyTensor)> {
        self.divmod(other, Side::Left)
    }

    fn __rdivmod__(&self, other: Other) -> Result<(PyTensor, PyTensor)> {
        self.divmod(other, Side::Right)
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
        self.binary(op, other, Side::Left)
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
