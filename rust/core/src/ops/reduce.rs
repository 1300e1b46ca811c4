//! Reductions over any axes.

use super::axes::Axes;
use super::builder::Builder;
use super::fast_path::{self, SmallFold};
use super::moment::Lanes;
use crate::dtype::{DType, Kind, Scalar};
use crate::error::{Result, Tuple};
use crate::layout::{AxisSet, Dims, Layout, Order};
use crate::program::{Expr, Fold, Moment, Program, Reduce, Statistic};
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

    /// The fold for elements of `dtype`. A sum of bools is a logical or, and their product an and.
    fn fold_for(self, dtype: DType) -> Fold {
        match (self.fold(), dtype) {
            (Fold::Sum, DType::Bool) => Fold::Max,
            (Fold::Prod, DType::Bool) => Fold::Min,
            (fold, _) => fold,
        }
    }

    /// The dtype of the result, unless one is asked for.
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
        let op = reduction.name();
        let axes = AxisSet::new(op, axes, self.ndim())?;
        let dtype = dtype.unwrap_or_else(|| reduction.dtype(self.dtype()));
        let fold = reduction.fold_for(dtype);
        self.dtype().check_numeric(op)?;
        self.dtype().check_cast(op, dtype)?;
        let is_integer_mean = reduction == Reduction::Mean && dtype.kind() < Kind::Float;
        if is_integer_mean || fold.kernels(dtype.widened(), Isa::BASELINE).is_none() {
            bail!(Type, "{op}: not supported for {dtype}");
        }

        let shape = self.reduced_shape(axes, keepdims);
        if self.size() == 0 {
            return self.reduce_empty(reduction, axes, dtype, &shape);
        }
        let is_mean = reduction == Reduction::Mean;
        let small = SmallFold { op, fold, is_mean, dtype, axes, shape: &shape };
        if let Some(result) = fast_path::try_fold(self, small)? {
            return Ok(result);
        }
        let count = self.reduced_count(axes);
        if count == 1 && matches!(fold, Fold::Min | Fold::Max) && dtype != DType::Bool {
            return self.astype(dtype)?.shaped(&shape);
        }

        let mut result = if fold == Fold::Sum && dtype.kind() >= Kind::Float {
            let statistic = if is_mean { Statistic::Mean } else { Statistic::Sum };
            let moment = Moment { statistic, count, element: dtype, result: dtype };
            Lanes { op, elements: self, centres: &[], axes }.moment(moment)?
        } else {
            self.fold_as(op, fold, axes, dtype)?
        };
        if !keepdims {
            result.0.layout = Layout::dense(&shape, dtype.itemsize(), Order::RowMajor);
        }
        Ok(result)
    }

    /// Folds the elements, cast to `dtype`, and keeps the axes. The tensor must not be empty.
    fn fold_as(&self, op: &'static str, fold: Fold, axes: AxisSet, dtype: DType) -> Result<Tensor> {
        let (mut builder, value) = Builder::over(op, self);
        let value = builder.cast(value, dtype);
        let value = builder.cast(value, dtype.widened());
        let mut finish = Program::default();
        let total = finish.push(dtype.widened(), Expr::Input(0));
        finish.cast(total, dtype);
        builder.result(value, Some(Box::new(Reduce { fold, value, axes, finish, retry: None })))
    }

    /// The shape of a reduction over `axes`.
    #[inline]
    pub(super) fn reduced_shape(&self, axes: AxisSet, keepdims: bool) -> Dims {
        let mut shape = Dims::new();
        for (axis, &extent) in self.shape().iter().enumerate() {
            if !axes.has(axis) {
                shape.push(extent);
            } else if keepdims {
                shape.push(1);
            }
        }
        shape
    }

    /// The number of elements that go into each result of a reduction over `axes`.
    pub(super) fn reduced_count(&self, axes: AxisSet) -> usize {
        let shape = self.shape();
        (0..shape.len()).filter(|&axis| axes.has(axis)).map(|axis| shape[axis]).product()
    }

    /// The reduction of a tensor with no elements, which has `shape`.
    #[cold]
    fn reduce_empty(
        &self,
        reduction: Reduction,
        axes: AxisSet,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Tensor> {
        let value = match reduction {
            Reduction::Min | Reduction::Max if self.reduced_count(axes) == 0 => {
                let op = reduction.name();
                bail!(
                    Value,
                    "{op}: there are no elements to reduce in shape {}",
                    Tuple(self.shape())
                )
            }
            Reduction::Mean if dtype.is_complex() => Scalar::Complex(f64::NAN, f64::NAN),
            Reduction::Mean => Scalar::Float(f64::NAN),
            Reduction::Prod | Reduction::All => Scalar::Float(1.0),
            _ => Scalar::Float(0.0),
        };
        Tensor::full_in(shape, value, dtype, Order::RowMajor, self.device())
    }
}

macro_rules! methods {
    ($($name:ident $reduction:ident),+) => {
        impl Tensor {
            $(#[doc = concat!("[`Reduction::", stringify!($reduction), "`] over some [`Axes`].")]
            pub fn $name<'a>(&self, axes: impl Into<Axes<'a>>) -> Result<Tensor> {
                let axes = axes.into();
                self.reduce(Reduction::$reduction, axes.list(), axes.keepdims, None)
            })+
        }
    };
}
methods!(sum Sum, mean Mean, prod Prod, all All, any Any, min Min, max Max);
