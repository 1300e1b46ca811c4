//! Tensors whose values follow from their positions: ranges, diagonals and triangles.

use super::operand::Arg;
use crate::device::Device;
use crate::dtype::{DType, Scalar};
use crate::error::{Result, Tuple};
use crate::graph;
use crate::layout::checked_bytes;
use crate::tensor::Tensor;

impl Tensor {
    /// The int64 numbers below `len`.
    pub(crate) fn positions(len: usize, device: Device) -> Result<Tensor> {
        const ROW: usize = 256;
        let counting = |len: usize, step: usize| {
            Tensor::from_fn("arange", &[len], DType::I64, |at| (at * step).into())
        };
        if len <= 16 * ROW {
            return counting(len, 1)?.to(device);
        }
        // A short column plus a short row does the bulk of the work in the executor.
        checked_bytes("arange", &[len], 8)?;
        if len > u32::MAX as usize {
            // A hopeless length must fail before its column, which is huge too, is written.
            Tensor::uninit("arange", &[len], DType::U8, device)?;
        }
        let rows = Tensor::positions(len.div_ceil(ROW), device)?.expand_dims(&[1])?;
        let row = counting(ROW, 1)?.to(device)?;
        graph::fuse(|| (rows * ROW)? + row)?.reshape(&[-1])?.narrow(0, 0, len)
    }

    /// A matrix with ones on diagonal `k`, which is above the main one if positive.
    pub fn eye(rows: usize, cols: usize, k: isize, dtype: DType, device: Device) -> Result<Tensor> {
        checked_bytes("eye", &[rows, cols], dtype.itemsize())?;
        graph::fuse(|| Tensor::diagonals(rows, cols, device)?.equal(k)?.cast(dtype))
    }

    /// Each element's column less its row.
    fn diagonals(rows: usize, cols: usize, device: Device) -> Result<Tensor> {
        if rows == 0 || cols == 0 {
            return Tensor::uninit("eye", &[rows, cols], DType::I64, device);
        }
        Tensor::positions(cols, device)? - Tensor::positions(rows, device)?.expand_dims(&[1])?
    }

    fn triangle(&self, op: &str, keeps: crate::Op, k: isize) -> Result<Tensor> {
        let &[.., rows, cols] = self.shape() else {
            bail!(Value, "{op}: shape {} is not a matrix's", Tuple(self.shape()))
        };
        graph::fuse(|| {
            let diagonals = Tensor::diagonals(rows, cols, self.device())?;
            crate::apply(keeps, &[Arg::Tensor(&diagonals), Arg::Scalar(k.into())])?
                .r#where(self, false)
        })
    }

    /// The matrices with zeros above diagonal `k`.
    pub fn tril(&self, k: isize) -> Result<Tensor> {
        self.triangle("tril", crate::Op::LessEqual, k)
    }

    /// The matrices with zeros below diagonal `k`.
    pub fn triu(&self, k: isize) -> Result<Tensor> {
        self.triangle("triu", crate::Op::GreaterEqual, k)
    }

    /// `count` evenly spaced values from `start` to `stop`, which is the last of them if `endpoint`.
    pub fn linspace(
        start: Scalar,
        stop: Scalar,
        count: usize,
        endpoint: bool,
        dtype: DType,
        device: Device,
    ) -> Result<Tensor> {
        let steps = (count.saturating_sub(usize::from(endpoint))).max(1) as f64;
        let spaced = |start: f64, stop: f64| {
            // Halving keeps the distance finite.
            let scale = if (stop - start).is_infinite() { 2.0 } else { 1.0 };
            let positions = Tensor::positions(count, device)?.astype(DType::F64)?;
            let values = (((&positions * ((stop / scale - start / scale) / steps))?
                + start / scale)?
                * scale)?;
            positions.equal(steps)?.r#where(stop, positions.equal(0)?.r#where(start, values)?)
        };
        graph::fuse(|| {
            let real = spaced(start.to_f64(), stop.to_f64())?;
            match stop.promote(start.promote(DType::F64)).is_complex() {
                true => real.complex(spaced(start.imag(), stop.imag())?)?.cast(dtype),
                false if dtype.is_integer() => real.floor()?.cast(dtype),
                false => real.cast(dtype),
            }
        })
    }

    /// `start`, `start + step`, … up to but not including `stop`, in main memory. Integers are exact,
    /// and floats are computed in float64 and then cast.
    pub fn arange(
        start: impl Into<Scalar>,
        stop: impl Into<Scalar>,
        step: impl Into<Scalar>,
        dtype: DType,
    ) -> Result<Tensor> {
        let bounds @ [start, stop, step] = [start.into(), stop.into(), step.into()];
        const LONG: usize = 1 << 12;
        let refuse =
            || error!(Value, "arange: cannot count from {start} to {stop} in steps of {step}");
        let exact = bounds.map(|bound| match bound {
            Scalar::Int(value) if value.unsigned_abs() < 1 << 100 => Some(value),
            _ => None,
        });
        if let [Some(start), Some(stop), Some(step)] = exact {
            let count =
                (stop - start + step - step.signum()).checked_div(step).ok_or_else(refuse)?;
            let count = usize::try_from(count.max(0)).map_err(|_| refuse())?;
            let ends = [start, start + count.saturating_sub(1) as i128 * step].map(Scalar::Int);
            if count < LONG
                || ends.iter().any(|end| end.overflows(DType::I64) || end.overflows(dtype))
            {
                return Tensor::from_fn("arange", &[count], dtype, |at| {
                    Scalar::Int(start + at as i128 * step)
                });
            }
            return graph::fuse(|| {
                ((Tensor::positions(count, Device::Cpu)? * step as i64)? + start)?.astype(dtype)
            });
        }
        let [start, stop, step] = bounds.map(Scalar::to_f64);
        let count = ((stop - start) / step).ceil();
        if step == 0.0 || count.is_nan() || count >= isize::MAX as f64 {
            return Err(refuse());
        }
        // A quotient that underflows to zero still leaves room for `start`.
        let count =
            (count as usize).max(usize::from(start != stop && (stop > start) == (step > 0.0)));
        if count >= LONG {
            return graph::fuse(|| {
                ((Tensor::positions(count, Device::Cpu)? * step)? + start)?.cast(dtype)
            });
        }
        Tensor::from_fn("arange", &[count], dtype, |at| {
            Scalar::Float(if at == 0 { start } else { start + at as f64 * step })
        })
    }
}
