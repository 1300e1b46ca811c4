//! Reductions over any axes.

use super::builder::{Builder, check_kind};
use crate::dtype::{DType, Kind};
use crate::error::{Result, Tuple};
use crate::layout::{AxisSet, Dims, Order};
use crate::program::{Expr, Fold, Op, Program, Reduce};
use crate::runtime::Isa;
use crate::tensor::Tensor;

/// What a reduction computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum. Integers give 64 bits, and floats are added pairwise, in float32 at least.
    Sum,
    /// The mean. Integers give float64, and an empty mean is NaN.
    Mean,
    /// The product. Integers give 64 bits.
    Prod,
    /// Whether every element is true.
    All,
    /// Whether any is.
    Any,
    /// The least element. NaN propagates.
    Min,
    /// The greatest element. NaN propagates.
    Max,
}

impl Reduction {
    fn name(self) -> &'static str {
        match self {
            Reduction::Mean => "mean",
            Reduction::All => "all",
            Reduction::Any => "any",
            _ => self.fold().name(),
        }
    }

    fn fold(self) -> Fold {
        match self {
            Reduction::Sum | Reduction::Mean => Fold::Sum,
            Reduction::Prod => Fold::Prod,
            Reduction::Min | Reduction::All => Fold::Min,
            Reduction::Max | Reduction::Any => Fold::Max,
        }
    }

    pub(super) fn dtype(self, input: DType) -> DType {
        match (self, input.kind()) {
            (Reduction::Min | Reduction::Max, _) => input,
            (Reduction::All | Reduction::Any, _) => DType::Bool,
            _ if input.is_fp8() => DType::F32,
            (Reduction::Sum | Reduction::Prod, Kind::Bool | Kind::Signed) => DType::I64,
            (Reduction::Sum | Reduction::Prod, Kind::Unsigned) => DType::U64,
            (Reduction::Mean, Kind::Bool | Kind::Signed | Kind::Unsigned) => DType::F64,
            _ => input,
        }
    }
}

impl Tensor {
    /// Reduces the given axes, or all of them. With a `dtype`, the elements are first cast to it.
    pub fn reduce(
        &self,
        reduction: Reduction,
        axes: Option<&[isize]>,
        keepdims: bool,
        dtype: Option<DType>,
    ) -> Result<Tensor> {
        let (op, shape) = (reduction.name(), self.shape());
        let axes = AxisSet::new(op, axes, shape.len())?;
        let dtype = dtype.unwrap_or_else(|| reduction.dtype(self.dtype()));
        let fold = match (reduction.fold(), dtype) {
            (Fold::Sum, DType::Bool) => Fold::Max,
            (Fold::Prod, DType::Bool) => Fold::Min,
            (fold, _) => fold,
        };
        self.dtype().check_numeric(op)?;
        self.dtype().check_cast(op, dtype)?;
        if reduction == Reduction::Mean && dtype.kind() < Kind::Float
            || fold.kernels(dtype.widened(), Isa::BASELINE).is_none()
        {
            bail!(Type, "{op}: not supported for {dtype}");
        }
        let count: usize =
            (0..shape.len()).filter(|&axis| axes.has(axis)).map(|axis| shape[axis]).product();
        if reduction != Reduction::Mean {
            let extent = |axis: usize| {
                if axes.has(axis) { keepdims.then_some(1) } else { Some(shape[axis]) }
            };
            let result: Dims = (0..shape.len()).filter_map(extent).collect();
            if let Some(result) =
                super::fast_path::try_fold(op, self, (fold, dtype), axes, &result)?
            {
                return Ok(result);
            }
            if count == 1 && matches!(fold, Fold::Min | Fold::Max) && dtype != DType::Bool {
                return self.astype(dtype)?.shaped(&result);
            }
        }
        let kept = if self.size() == 0 {
            let value: f64 = match reduction {
                Reduction::Min | Reduction::Max if count == 0 => {
                    bail!(Value, "{op}: there are no elements to reduce in shape {}", Tuple(shape))
                }
                Reduction::Mean => f64::NAN,
                Reduction::Prod | Reduction::All => 1.0,
                _ => 0.0,
            };
            let kept: Dims =
                (0..shape.len()).map(|axis| if axes.has(axis) { 1 } else { shape[axis] }).collect();
            let value = if value.is_nan() && dtype.is_complex() {
                crate::Scalar::Complex(value, value)
            } else {
                value.into()
            };
            Tensor::full_in(&kept, value, dtype, Order::RowMajor, self.device())?
        } else {
            let (mut builder, value) = Builder::over(op, self);
            let value = builder.program.cast(value, dtype);
            let value = builder.program.cast(value, dtype.widened());
            let mut finish = Program::default();
            let mut total = finish.push(dtype.widened(), Expr::Input(0));
            if reduction == Reduction::Mean {
                // Float32 cannot hold every count.
                let wide = dtype.promote(DType::F64);
                let operands = [finish.cast(total, wide), finish.constant(count, wide)];
                total = finish.apply(Op::Divide, &operands);
            }
            finish.cast(total, dtype);

            builder.result(value, Some(Box::new(Reduce { fold, value, axes, finish })))?
        };
        Ok(if keepdims {
            kept
        } else {
            kept.with(kept.layout().select((0..shape.len()).filter(|&axis| !axes.has(axis))))
        })
    }

    /// Writes this tensor to `out`, as an op's `out=` does: the shapes must be equal, and the cast
    /// must stay within its kind.
    pub fn copy_into(&self, op: &str, out: &Tensor) -> Result<()> {
        check_kind(op, self.dtype(), out)?;
        if self.shape() != out.shape() {
            bail!(
                Value,
                "{op}: the result has shape {}, but out has {}",
                Tuple(self.shape()),
                Tuple(out.shape())
            );
        }
        out.check_writable(op)?;
        out.assign(self)
    }
}

macro_rules! methods {
    ($($name:ident $reduction:ident),+) => {
        impl Tensor {
            $(#[doc = concat!("[`Reduction::", stringify!($reduction), "`] over the given axes, or all of them.")]
            pub fn $name(&self, axes: Option<&[isize]>, keepdims: bool) -> Result<Tensor> {
                self.reduce(Reduction::$reduction, axes, keepdims, None)
            })+
        }
    };
}
methods!(sum Sum, mean Mean, prod Prod, all All, any Any, min Min, max Max);
