//! Casts, copies and assignment.

use super::builder::{Builder, coincide};
use super::fast_path;
use super::operand::{Arg, AsArg};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::graph;
use crate::layout::{Dims, Order, checked_bytes};
use crate::program::Cast;
use crate::tensor::Tensor;

impl Tensor {
    /// A new row-major tensor of another dtype.
    ///
    /// A cast to a float rounds once, to nearest even. Overflow gives infinity, but saturates in
    /// float8_e4m3fn, which has none. From float to integer it truncates and saturates, with 0 for
    /// NaN. Between integers it wraps.
    pub fn astype(&self, dtype: DType) -> Result<Tensor> {
        let from = self.dtype();
        from.check_cast("astype", dtype)?;
        if dtype.is_record() {
            return self.copy_records();
        }
        // Only the register machine uses the float16 instructions, which repays planning.
        let quick = match from == dtype {
            true => fast_path::try_copy(self),
            false => {
                fast_path::try_run("astype", &[Arg::Tensor(self)], (&[from], dtype), 2, |isa| {
                    Cast::Plain
                        .kernel(from, dtype, isa)
                        .filter(|_| self.size() <= 512 || ![from, dtype].contains(&DType::F16))
                })
            }
        };
        if let Some(result) = quick? {
            return Ok(result);
        }
        let (mut builder, value) = Builder::over("astype", self);
        let value = builder.program.cast(value, dtype);
        builder.finish(value, None)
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
        if order == Order::RowMajor { self.copy() } else { Ok(self.t().copy()?.t()) }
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
            if self.may_share_memory(out)?
                && !(elementwise && self.shape() == out.shape() && coincide(&self.0, &out.0)?)
            {
                return self.copy();
            }
        }
        Ok(self.clone())
    }

    /// The same elements in another shape, of which one length may be −1. It is a view if the strides
    /// allow, and otherwise a copy.
    pub fn reshape(&self, shape: &[isize]) -> Result<Tensor> {
        self.shaped(&self.resolve_shape(shape)?)
    }

    /// As [`reshape`](Self::reshape), but an error where that would copy.
    pub fn reshape_no_copy(&self, shape: &[isize]) -> Result<Tensor> {
        self.reshape_view(&self.resolve_shape(shape)?)
    }

    /// [`reshape`](Self::reshape) to a shape that is known to have as many elements.
    pub(crate) fn shaped(&self, shape: &[usize]) -> Result<Tensor> {
        checked_bytes("reshape", shape, self.dtype().itemsize())?;
        self.reshaped(shape).map_or_else(|| self.copy()?.reshape_view(shape), Ok)
    }

    /// This without leading axes of length 1 beyond `rank`, which NumPy allows in what is assigned.
    pub(super) fn without_extra_axes(&self, rank: usize) -> Tensor {
        let extra = self.shape()[..self.ndim().saturating_sub(rank)]
            .iter()
            .take_while(|&&extent| extent == 1);
        self.with(self.layout().select(extra.count()..self.ndim()))
    }

    fn reshaped(&self, shape: &[usize]) -> Option<Tensor> {
        self.layout().reshaped(shape, self.dtype().itemsize()).map(|layout| self.with(layout))
    }

    fn reshape_view(&self, shape: &[usize]) -> Result<Tensor> {
        self.reshaped(shape).ok_or_else(|| {
            let (from, strides) = (Tuple(self.shape()), Tuple(self.strides()));
            error!(
                Value,
                "reshape: shape {from} with strides {strides} needs a copy to become {}",
                Tuple(shape)
            )
        })
    }

    fn resolve_shape(&self, asked: &[isize]) -> Result<Dims> {
        let mut shape: Dims = asked.iter().map(|extent| extent.unsigned_abs()).collect();
        let known =
            checked_bytes("reshape", &shape, self.dtype().itemsize())? / self.dtype().itemsize();
        let mut unknown = (0..asked.len()).filter(|&axis| asked[axis] < 0);
        match (unknown.next(), unknown.next()) {
            (None, _) if known == self.size() => {}
            (Some(axis), None)
                if asked[axis] == -1 && known != 0 && self.size().is_multiple_of(known) =>
            {
                shape[axis] = self.size() / known
            }
            _ => bail!(
                Value,
                "reshape: shape {} cannot become {}",
                Tuple(self.shape()),
                Tuple(asked)
            ),
        }
        Ok(shape)
    }

    /// Sets every element from `value`, which is broadcast, and cast as `astype` does. It may overlap
    /// this tensor: it is read as if copied first.
    pub fn assign(&self, value: impl AsArg) -> Result<()> {
        if self.dtype().is_record() {
            return self.assign_records(value.as_arg());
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

    /// Whether two tensors are known to have the same elements, without computing either.
    fn is_same_view(&self, other: &Tensor) -> Result<bool> {
        Ok(!graph::is_pending(&self.0)
            && !graph::is_pending(&other.0)
            && self.dtype() == other.dtype()
            && self.shape() == other.shape()
            && coincide(&self.0, &other.0)?)
    }
}
