//! Casts, copies and assignment.

use super::builder::{Builder, check_kind, coincide};
use super::fast_path::{self, KernelOp};
use super::operand::{Arg, AsArg};
use super::put::try_fill;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::graph;
use crate::layout::{Order, is_same_shape};
use crate::program::Cast;
use crate::tensor::Tensor;

/// Only the general path uses the processor's float16 conversions, which repay its planning for more
/// elements than this.
const MAX_SMALL_F16_CAST: usize = 512;

impl Tensor {
    /// A new row-major tensor of another dtype.
    ///
    /// A cast to a float rounds once, to nearest even. Overflow gives infinity, but saturates in
    /// float8_e4m3fn, which has none. From float to integer it truncates and saturates, with 0 for
    /// NaN. Between integers it wraps.
    pub fn astype(&self, dtype: DType) -> Result<Tensor> {
        self.dtype().check_cast("astype", dtype)?;
        if dtype.is_record() {
            return self.copy_records();
        }
        if let Some(result) = self.try_small_cast(dtype)? {
            return Ok(result);
        }
        let (mut builder, value) = Builder::over("astype", self);
        let value = builder.cast(value, dtype);
        builder.finish(value, None)
    }

    #[inline]
    fn try_small_cast(&self, to: DType) -> Result<Option<Tensor>> {
        let from = self.dtype();
        if from == to {
            return fast_path::try_copy(self);
        }
        if (from == DType::F16 || to == DType::F16) && self.size() > MAX_SMALL_F16_CAST {
            return Ok(None);
        }
        let args = &[Arg::Tensor(self)];
        let op = KernelOp { name: "astype", args, from: [from; 3], to, result: to, cost: 2 };
        fast_path::try_run(&op, None, |isa| Cast::Plain.kernel(from, to, isa))
    }

    /// As [`astype`](Self::astype) to a float, with a choice on overflow: the largest finite value if
    /// `saturate`, and otherwise infinity, or NaN where there is none.
    pub fn astype_saturating(&self, dtype: DType, saturate: bool) -> Result<Tensor> {
        self.dtype().check_cast("astype", dtype)?;
        if !dtype.is_float() {
            bail!(Type, "astype: saturate applies to floating-point dtypes, not {dtype}");
        }
        let (mut builder, value) = Builder::over("astype", self);
        let value = builder.program.cast_saturating(value, dtype, saturate);
        builder.finish(value, None)
    }

    /// A new row-major tensor with the same values.
    pub fn copy(&self) -> Result<Tensor> {
        self.astype(self.dtype())
    }

    /// A new tensor with the same values, dense in the given order.
    pub fn copy_in(&self, order: Order) -> Result<Tensor> {
        match order {
            Order::RowMajor => self.copy(),
            Order::ColumnMajor => Ok(self.t().copy()?.t()),
        }
    }

    /// This tensor if it is row-major and dense, and otherwise a copy that is.
    pub fn contiguous(&self) -> Result<Tensor> {
        if self.is_contiguous() { Ok(self.clone()) } else { self.copy() }
    }

    /// This tensor if it is on `device`, and otherwise a copy that is.
    pub fn to(&self, device: Device) -> Result<Tensor> {
        if device == self.device() {
            return Ok(self.clone());
        }
        with_cuda!({
            let target = crate::storage::View::uninit("to", self.shape(), self.dtype(), device)?;
            if self.size() > 0 {
                crate::backend::cuda::transfer::copy("to", &target, &self.contiguous()?.0)?;
            }
            Ok(Tensor(target))
        })
    }

    /// This tensor, or a copy if writing to `outputs` could change it before it is read. If
    /// `elementwise`, being exactly an output is harmless.
    #[cfg(feature = "cuda")]
    pub(crate) fn apart_from(&self, outputs: &[Tensor], elementwise: bool) -> Result<Tensor> {
        for out in outputs {
            let is_harmless =
                elementwise && self.shape() == out.shape() && coincide(&self.0, &out.0)?;
            if !is_harmless && self.may_share_memory(out)? {
                return self.copy();
            }
        }
        Ok(self.clone())
    }

    /// Sets every element from `value`, which is broadcast, and cast as `astype` does. It may overlap
    /// this tensor: it is read as if copied first.
    pub fn assign(&self, value: impl AsArg) -> Result<()> {
        if self.dtype().is_record() {
            return self.assign_records(value.as_arg());
        }
        if fast_path::try_assign(self, value.as_arg())? {
            return Ok(());
        }
        if let Arg::Scalar(scalar) = value.as_arg()
            && try_fill(self, scalar)?.is_some()
        {
            return Ok(());
        }
        let mut builder = Builder::new("assign");
        let value = match value.as_arg() {
            Arg::Tensor(source) => {
                source.dtype().check_cast("assign", self.dtype())?;
                let source = source.without_extra_axes(self.ndim());
                // Python's `x[i] += y` ends by assigning the slice to itself.
                if source.is_same_view(self)? {
                    return self.check_writable("assign");
                }
                builder.input(&source)?
            }
            scalar => builder.operand(scalar, self.dtype())?,
        };
        builder.write(value, self)
    }

    /// Writes this tensor to `out`, as an op's `out=` does: the shapes must be equal, and the cast
    /// must stay within its kind.
    pub fn copy_into(&self, op: &str, out: &Tensor) -> Result<()> {
        check_kind(op, self.dtype(), out)?;
        if self.shape() != out.shape() {
            let shape = Tuple(self.shape());
            bail!(Value, "{op}: the result has shape {shape}, but out has {}", Tuple(out.shape()));
        }
        out.check_writable(op)?;
        out.assign(self)
    }

    /// This without leading axes of length 1 beyond `rank`, which NumPy allows in what is assigned.
    pub(super) fn without_extra_axes(&self, rank: usize) -> Tensor {
        let extra = &self.shape()[..self.ndim().saturating_sub(rank)];
        match extra.iter().take_while(|&&extent| extent == 1).count() {
            0 => self.clone(),
            dropped => self.with(self.layout().select(dropped..self.ndim())),
        }
    }

    /// Whether two tensors are known to have the same elements, without computing either.
    fn is_same_view(&self, other: &Tensor) -> Result<bool> {
        Ok(!graph::is_pending(&self.0)
            && !graph::is_pending(&other.0)
            && self.dtype() == other.dtype()
            && is_same_shape(self.shape(), other.shape())
            && coincide(&self.0, &other.0)?)
    }
}
