//! Running sums and products, and differences.

use super::index::Slice;
use super::kernel_call::{self, GpuLaunch, each_lane};
use super::reduce::Reduction;
use crate::device::Device;
use crate::dtype::{DType, Kind};
use crate::error::Result;
use crate::layout::{Order, resolve_axis};
use crate::tensor::Tensor;
use ndrs_kernels::scan;

/// On a GPU, a thread takes this many elements of a lane.
const CHUNK: usize = 64;

impl Tensor {
    /// The running sum along an axis. Its dtype is that of `sum`, and floats accumulate in float64.
    /// With `initial`, it starts with the empty sum.
    pub fn cumulative_sum(
        &self,
        axis: isize,
        dtype: Option<DType>,
        initial: bool,
    ) -> Result<Tensor> {
        self.cumulative("cumulative_sum", false, axis, dtype, initial)
    }

    /// As [`cumulative_sum`](Self::cumulative_sum), for products.
    pub fn cumulative_prod(
        &self,
        axis: isize,
        dtype: Option<DType>,
        initial: bool,
    ) -> Result<Tensor> {
        self.cumulative("cumulative_prod", true, axis, dtype, initial)
    }

    fn cumulative(
        &self,
        op: &'static str,
        product: bool,
        axis: isize,
        dtype: Option<DType>,
        initial: bool,
    ) -> Result<Tensor> {
        self.dtype().check_numeric(op)?;
        let dtype = dtype.unwrap_or(Reduction::Sum.dtype(self.dtype()));
        let compute = match dtype.kind() {
            Kind::Complex => DType::C128,
            Kind::Float if dtype == DType::F32 && self.device() == Device::Cpu => dtype,
            Kind::Float => DType::F64,
            _ if dtype == DType::U64 => dtype,
            _ => DType::I64,
        };
        let (extents, own) = self.split_extents(op, axis)?;
        let input = if dtype == compute {
            self.to_row_major(compute)?
        } else {
            crate::fuse(|| self.cast(dtype)?.cast(compute))?.to_row_major(compute)?
        };
        let result = if extents[1] == 1 {
            input.astype(dtype)?
        } else {
            input.scan(op, product, extents)?.cast(dtype)?
        };
        if !initial {
            return Ok(result);
        }
        let mut shape = self.shape().to_vec();
        shape[own] = 1;
        Tensor::concat(
            &[Tensor::full_in(&shape, product, dtype, Order::RowMajor, self.device())?, result],
            axis,
        )
    }

    fn scan(
        &self,
        op: &'static str,
        product: bool,
        extents @ [outer, len, inner]: [usize; 3],
    ) -> Result<Tensor> {
        let (dtype, chunks) = (self.dtype(), len.div_ceil(CHUNK));
        let run = |carries: Option<&Tensor>, shape: &[usize], totals_only: bool| {
            let out = Tensor::uninit(op, shape, dtype, self.device())?;
            let carried = carries.map_or(Ok(0), Tensor::address)?;
            let words = [
                out.address()?,
                self.address()?,
                carried,
                len,
                inner,
                CHUNK,
                product.into(),
                totals_only.into(),
            ];
            // SAFETY: the tensors are dense and aligned, with these extents.
            unsafe {
                let cpu = |isa, work| {
                    let kernel = scan::scan(dtype.elem(), product, isa)
                        .expect("each compute type has a scan");
                    each_lane(kernel, self, &out, extents, len, work)
                };
                kernel_call::run(op, &[self, carries.unwrap_or(self), &out], 0, cpu, || {
                    GpuLaunch::new("scan", &[dtype], outer * chunks * inner, &words)
                })?;
            }
            Ok(out)
        };
        if self.device() == Device::Cpu || chunks <= 1 {
            return run(None, self.shape(), false);
        }
        // The running totals of the chunks are what each chunk starts from.
        let carries =
            run(None, &[outer, chunks, inner], true)?.scan(op, product, [outer, chunks, inner])?;
        run(Some(&carries), self.shape(), false)
    }

    /// The differences of neighbours along an axis, taken `n` times. For bool it is whether they differ.
    pub fn diff(&self, n: usize, axis: isize) -> Result<Tensor> {
        let axis = resolve_axis("diff", axis, self.ndim())?;
        let part = |x: &Tensor, start, stop| x.slice_axis(axis, Slice { start, stop, step: 1 });
        (0..n.min(self.shape()[axis])).try_fold(self.clone(), |x, _| {
            let (later, earlier) = (part(&x, Some(1), None)?, part(&x, None, Some(-1))?);
            if x.dtype() == DType::Bool { later.not_equal(earlier) } else { later - earlier }
        })
    }
}
