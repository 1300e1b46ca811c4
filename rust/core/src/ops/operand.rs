//! The operands of elementwise ops: tensors and numbers.

use crate::dtype::{DType, Scalar};
use crate::tensor::Tensor;

/// An operand of an elementwise op.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Arg<'a> {
    Tensor(&'a Tensor),
    Scalar(Scalar),
}

impl<'a> Arg<'a> {
    /// The tensor, if it is one.
    pub fn tensor(&self) -> Option<&'a Tensor> {
        if let Arg::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    /// The number, if it is one.
    pub fn scalar(&self) -> Option<Scalar> {
        if let Arg::Scalar(scalar) = self { Some(*scalar) } else { None }
    }

    /// The dtype that some operands promote to.
    #[inline]
    pub fn promote(args: &[Arg]) -> DType {
        let mut dtypes = args.iter().filter_map(Arg::tensor).map(Tensor::dtype);
        let strong = match args.len() {
            ..=2 => dtypes.by_ref().reduce(DType::promote).unwrap_or(DType::Bool),
            _ => DType::promote_all(dtypes),
        };
        args.iter().filter_map(Arg::scalar).fold(strong, |dtype, scalar| scalar.promote(dtype))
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
