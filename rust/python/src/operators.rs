//! Python's operators.
#![allow(unsafe_op_in_unsafe_fn)] // PyO3 trips this in methods that a macro declares.

use crate::args::Object;
use crate::error::{Result, raise};
use crate::operand::{Operand, Other, simple_arg};
use crate::tensor::{PyTensor, wrap_value};
use ndrs::{Arg, Op, apply, apply_into};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;

/// Which side of an operator the tensor whose method is called is on.
#[derive(Clone, Copy)]
enum Side {
    Left,
    Right,
}

impl Side {
    /// The tensor's value and the other operand's, from left to right.
    #[inline(always)]
    fn order<T>(self, own: T, other: T) -> [T; 2] {
        match self {
            Side::Left => [own, other],
            Side::Right => [other, own],
        }
    }
}

/// The function of one of Python's operators, such as `PyAnyMethods::add`.
type Operator<'py> = fn(&Object<'py>, &Object<'py>) -> PyResult<Object<'py>>;

impl PyTensor {
    #[inline(always)]
    fn apply_with(&self, op: Op, other: Arg, side: Side) -> Result<PyTensor> {
        wrap_value(apply(op, &side.order(Arg::Tensor(&self.0), other)))
    }

    /// `native` of the other operand; or, if that is [rich](Other::Rich),
    /// `operator` with a NumPy array in this tensor's place.
    #[inline]
    fn operate<'py, T: IntoPyObject<'py>>(
        &self,
        other: Other<'py>,
        side: Side,
        operator: impl FnOnce(&Object<'py>, &Object<'py>) -> PyResult<Object<'py>>,
        native: impl FnOnce(Operand<'py>) -> Result<T>,
    ) -> Result<Object<'py>> {
        let py = other.object().py();
        if let Other::Rich(rich) = &other {
            let array = self.numpy(py)?;
            let own = if self.is_scalar() { array.get_item(())? } else { array };
            let [left, right] = side.order(own, rich.clone());
            return Ok(operator(&left, &right)?);
        }
        Ok(native(other.to_operand(&self.0)?)?.into_bound_py_any(py)?)
    }

    fn binary<'py>(
        &self,
        op: Op,
        operator: Operator<'py>,
        other: Other<'py>,
        side: Side,
    ) -> Result<Object<'py>> {
        if let Some(arg) = simple_arg(other.object()) {
            let py = other.object().py();
            return Ok(Bound::new(py, self.apply_with(op, arg, side)?)?.into_any());
        }
        self.operate(other, side, operator, |other| self.apply_with(op, other.arg(), side))
    }

    /// As with a Python number, a scalar leaves a list to repeat itself.
    fn multiply<'py>(&self, other: Other<'py>, side: Side) -> Result<Object<'py>> {
        if self.is_scalar() && other.is_repeatable() {
            let py = other.object().py();
            return Ok(py.NotImplemented().into_bound(py));
        }
        self.binary(Op::Multiply, |left, right| left.mul(right), other, side)
    }

    fn power<'py>(&self, other: Other<'py>, side: Side) -> Result<Object<'py>> {
        self.binary(Op::Pow, |left, right| left.pow(right, left.py().None()), other, side)
    }

    fn divmod<'py>(&self, other: Other<'py>, side: Side) -> Result<Object<'py>> {
        let native = |other: Operand| {
            let quotient = self.apply_with(Op::FloorDivide, other.arg(), side)?;
            let remainder = self.apply_with(Op::Remainder, other.arg(), side)?;
            Ok((quotient, remainder))
        };
        self.operate(other, side, |left, right| left.divmod(right), native)
    }

    fn matrix_product<'py>(&self, other: Other<'py>, side: Side) -> Result<Object<'py>> {
        let native = |other: Operand| {
            let other = other.to_tensor_like(&self.0)?;
            let [left, right] = side.order(&self.0, &other);
            wrap_value(left.matmul(right))
        };
        self.operate(other, side, |left, right| left.matmul(right), native)
    }
}

/// The left side of an in-place operator. A scalar does not convert to it, so its operator gives
/// `NotImplemented`, and Python computes a new value and rebinds the name.
struct Target<'a>(&'a PyTensor);

impl<'a> TryFrom<&'a Bound<'_, PyTensor>> for Target<'a> {
    type Error = PyErr;

    fn try_from(tensor: &'a Bound<'_, PyTensor>) -> PyResult<Target<'a>> {
        if tensor.get().is_scalar() {
            // Python drops this error, so it has no message to allocate.
            return Err(PyTypeError::new_err(()));
        }
        Ok(Target(tensor.get()))
    }
}

impl Target<'_> {
    fn update(self, op: Op, other: Other) -> Result<()> {
        let tensor = &self.0.0;
        if let Some(arg) = simple_arg(other.object()) {
            return Ok(apply_into(op, &[Arg::Tensor(tensor), arg], tensor)?);
        }
        Ok(tensor.update(op, other.to_operand(tensor)?.arg())?)
    }
}

macro_rules! binary {
    ($($op:ident $operator:ident $forward:ident $reflected:ident $in_place:ident;)+) => {
        #[pymethods]
        impl PyTensor {$(
            fn $forward<'py>(&self, other: Other<'py>) -> Result<Object<'py>> {
                self.binary(Op::$op, |left, right| left.$operator(right), other, Side::Left)
            }

            fn $reflected<'py>(&self, other: Other<'py>) -> Result<Object<'py>> {
                self.binary(Op::$op, |left, right| left.$operator(right), other, Side::Right)
            }

            fn $in_place(this: Target, other: Other) -> Result<()> {
                this.update(Op::$op, other)
            }
        )+}
    };
}

binary! {
    Add add __add__ __radd__ __iadd__;
    Subtract sub __sub__ __rsub__ __isub__;
    Divide div __truediv__ __rtruediv__ __itruediv__;
    FloorDivide floor_div __floordiv__ __rfloordiv__ __ifloordiv__;
    Remainder rem __mod__ __rmod__ __imod__;
    BitwiseAnd bitand __and__ __rand__ __iand__;
    BitwiseOr bitor __or__ __ror__ __ior__;
    BitwiseXor bitxor __xor__ __rxor__ __ixor__;
    BitwiseLeftShift lshift __lshift__ __rlshift__ __ilshift__;
    BitwiseRightShift rshift __rshift__ __rrshift__ __irshift__;
}

fn refuse_modulus(modulus: Option<Object>) -> Result<()> {
    if modulus.is_some() {
        raise!(PyTypeError, "pow: a modulus is not supported");
    }
    Ok(())
}

#[pymethods]
impl PyTensor {
    fn __mul__<'py>(&self, other: Other<'py>) -> Result<Object<'py>> {
        self.multiply(other, Side::Left)
    }

    fn __rmul__<'py>(&self, other: Other<'py>) -> Result<Object<'py>> {
        self.multiply(other, Side::Right)
    }

    fn __imul__(this: Target, other: Other) -> Result<()> {
        this.update(Op::Multiply, other)
    }

    fn __pow__<'py>(&self, other: Other<'py>, modulus: Option<Object>) -> Result<Object<'py>> {
        refuse_modulus(modulus)?;
        self.power(other, Side::Left)
    }

    fn __rpow__<'py>(&self, other: Other<'py>, modulus: Option<Object>) -> Result<Object<'py>> {
        refuse_modulus(modulus)?;
        self.power(other, Side::Right)
    }

    fn __ipow__(this: Target, other: Other, modulus: Option<Object>) -> Result<()> {
        refuse_modulus(modulus)?;
        this.update(Op::Pow, other)
    }

    fn __matmul__<'py>(&self, other: Other<'py>) -> Result<Object<'py>> {
        self.matrix_product(other, Side::Left)
    }

    fn __rmatmul__<'py>(&self, other: Other<'py>) -> Result<Object<'py>> {
        self.matrix_product(other, Side::Right)
    }

    fn __imatmul__(this: Target, other: Other) -> Result<()> {
        let Target(PyTensor(tensor)) = this;
        let other = other.to_operand(tensor)?.to_tensor_like(tensor)?;
        Ok(tensor.matmul(&other)?.copy_into("matmul", tensor)?)
    }

    fn __divmod__<'py>(&self, other: Other<'py>) -> Result<Object<'py>> {
        self.divmod(other, Side::Left)
    }

    fn __rdivmod__<'py>(&self, other: Other<'py>) -> Result<Object<'py>> {
        self.divmod(other, Side::Right)
    }

    fn __richcmp__<'py>(&self, other: Other<'py>, comparison: CompareOp) -> Result<Object<'py>> {
        let (op, operator): (Op, Operator) = match comparison {
            CompareOp::Lt => (Op::Less, |left, right| left.rich_compare(right, CompareOp::Lt)),
            CompareOp::Le => (Op::LessEqual, |left, right| left.rich_compare(right, CompareOp::Le)),
            CompareOp::Eq => (Op::Equal, |left, right| left.rich_compare(right, CompareOp::Eq)),
            CompareOp::Ne => (Op::NotEqual, |left, right| left.rich_compare(right, CompareOp::Ne)),
            CompareOp::Gt => (Op::Greater, |left, right| left.rich_compare(right, CompareOp::Gt)),
            CompareOp::Ge => {
                (Op::GreaterEqual, |left, right| left.rich_compare(right, CompareOp::Ge))
            }
        };
        self.binary(op, operator, other, Side::Left)
    }

    fn __neg__(&self) -> Result<PyTensor> {
        wrap_value(self.0.negative())
    }

    fn __pos__(&self) -> Result<PyTensor> {
        wrap_value(self.0.positive())
    }

    fn __abs__(&self) -> Result<PyTensor> {
        wrap_value(self.0.abs())
    }

    fn __invert__(&self) -> Result<PyTensor> {
        wrap_value(self.0.bitwise_invert())
    }
}
