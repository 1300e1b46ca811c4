//! The operands of elementwise ops: tensors and numbers.

use crate::dtype::{DType, Scalar};
use crate::tensor::Tensor;

/// An operand of an elementwise op.
#[derive(Clone, Copy, Debug)]
pub enum Arg<'a> {
    /// A tensor.
    Tensor(&'a Tensor),
    /// A number, which takes the dtype of the tensors beside it if they are of its kind.
    Scalar(Scalar),
}

impl<'a> Arg<'a> {
    /// The tensor, if it is one.
    #[inline]
    pub fn tensor(&self) -> Option<&'a Tensor> {
        if let Arg::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    /// The number, if it is one.
    pub fn scalar(&self) -> Option<Scalar> {
        if let Arg::Scalar(scalar) = self { Some(*scalar) } else { None }
    }

    /// The dtype that some operands promote to.
    #[inline(always)]
    pub fn promote(args: &[Arg]) -> DType {
        let tensor_dtypes = args.iter().filter_map(Arg::tensor).map(Tensor::dtype);
        let mut dtype = match args {
            [Arg::Tensor(only)] => return only.dtype(),
            [Arg::Tensor(first), Arg::Tensor(second)] => {
                return first.dtype().promote(second.dtype());
            }
            [Arg::Tensor(tensor), Arg::Scalar(_)] | [Arg::Scalar(_), Arg::Tensor(tensor)] => {
                tensor.dtype()
            }
            _ => DType::promote_all(tensor_dtypes),
        };
        for arg in args {
            if let Arg::Scalar(scalar) = arg {
                dtype = scalar.promote(dtype);
            }
        }
        dtype
    }
}

/// A tensor, a reference to one, or a Rust number.
pub trait AsArg {
    /// This as an operand.
    fn as_arg(&self) -> Arg<'_>;
}

impl AsArg for Tensor {
    fn as_arg(&self) -> Arg<'_> {
        Arg::Tensor(self)
    }
}

impl AsArg for &Tensor {
    fn as_arg(&self) -> Arg<'_> {
        Arg::Tensor(self)
    }
}

impl AsArg for Arg<'_> {
    fn as_arg(&self) -> Arg<'_> {
        *self
    }
}

impl<T: Into<Scalar> + Copy> AsArg for T {
    fn as_arg(&self) -> Arg<'_> {
        Arg::Scalar((*self).into())
    }
}
