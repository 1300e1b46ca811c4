//! Multiplying by quantised weights without decoding them all.

use super::{Format, QuantizedTensor, WHOLE, by_row, decode, matrix};
use crate::dtype::{DType, Kind};
use crate::error::{Result, Tuple};
use crate::ops::kernel_call::{self, GpuLaunch, parallel_for};
use crate::storage::pointer;
use crate::tensor::Tensor;
use ndrs_kernels::packed::{self, Code, GROUP, Linear};

/// Up to this many inputs, weights are decoded in registers. Past it a matrix product is quicker.
const FEW_INPUTS: usize = 32;
/// The weights that are decoded at a time for a matrix product.
const PANEL: usize = 1 << 21;
/// On a GPU, this many threads share one result.
const TEAM: usize = 32;

impl QuantizedTensor {
    /// `x @ self.T + bias`, for weights of outputs by inputs.
    ///
    /// It is the product with the dequantised weights, accumulated in float32. A floating-point `x`
    /// keeps its dtype, as it would beside weights of that dtype.
    pub fn linear(&self, x: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        let (&[n, k], Some(last)) = (self.shape(), x.shape().last()) else {
            return Err(self.mismatch(x));
        };
        if *last != k {
            return Err(self.mismatch(x));
        }
        if x.dtype().kind() > Kind::Float {
            bail!(Type, "linear: quantised weights do not take {}", x.dtype());
        }
        if x.device() != self.device() {
            bail!(
                Value,
                "linear: the tensors are on {} and {}; move one with to()",
                x.device(),
                self.device()
            );
        }
        let dtype = if x.dtype().is_float() { x.dtype() } else { DType::F32 };
        let (m, wide) = (matrix(x.shape())[0], dtype.widened());
        let inputs = x.to_row_major(wide)?.shaped(&[m, k])?;
        let out = Tensor::uninit("linear", &[m, n], wide, x.device())?;
        let width = if self.block[1] >= k { WHOLE } else { self.block[1] };
        if m <= FEW_INPUTS
            && wide == DType::F32
            && k > 0
            && (width == WHOLE || width.is_multiple_of(GROUP))
        {
            self.in_registers(&inputs, &out)?;
        } else {
            self.by_panels(&inputs, &out)?;
        }
        crate::nn::biased(out.shaped(&[&x.shape()[..x.ndim() - 1], &[n]].concat())?, bias, dtype)
    }

    fn mismatch(&self, x: &Tensor) -> crate::Error {
        error!(
            Value,
            "linear: a weight of shape {} does not take an input of shape {}",
            Tuple(self.shape()),
            Tuple(x.shape())
        )
    }

    fn by_panels(&self, x: &Tensor, out: &Tensor) -> Result<()> {
        let [n, k] = matrix(self.shape());
        let step = PANEL.div_ceil(k.max(1)).next_multiple_of(64);
        for rows in (0..n)
            .step_by(step)
            .map(|first| first..n.min(first + step))
            .take_while(|_| out.size() > 0)
        {
            let (codes, part) = (
                self.codes.narrow(0, rows.start, rows.len())?,
                out.narrow(1, rows.start, rows.len())?,
            );
            let scales = by_row(&self.scales, self.block[0], rows)?;
            let panel = decode(self.format, &codes, &scales, k, self.block[1], x.dtype())?;
            part.assign(x.matmul_wide(&panel.t())?)?;
        }
        Ok(())
    }

    fn in_registers(&self, x: &Tensor, out: &Tensor) -> Result<()> {
        let ([n, k], m) = (matrix(self.shape()), x.shape()[0]);
        let (codes, scales) = (self.codes.contiguous()?, self.scales.to_row_major(DType::F32)?);
        let block = [self.block[0].min(n.max(1)), self.block[1].min(k)];
        let code = match self.format {
            Format::Int8 => Code::I8,
            Format::Int4 => Code::I4,
            Format::Fp8 => Code::E4M3,
            Format::Fp8E5M2 => Code::E5M2,
        };
        let words = [
            out.address()?,
            x.address()?,
            codes.address()?,
            scales.address()?,
            block[0],
            block[1],
            n,
            k,
            code as usize,
        ];
        let cpu = |isa, work| {
            Ok(parallel_for(n.div_ceil(16), work, |part| {
                let [out, x, codes, scales] = [0, 1, 2, 3].map(|at| pointer(words[at]));
                let (first, end) = (16 * part.start, n.min(16 * part.end));
                let job = Linear {
                    out: out.cast(),
                    x: x.cast(),
                    codes,
                    scales: scales.cast(),
                    block,
                    m,
                    n,
                    k,
                    first,
                    end,
                };
                // SAFETY: the tensors are claimed, dense, aligned and of these shapes, and each thread
                // has its own columns of the output.
                unsafe { packed::linear(code, isa)(job) }
            }))
        };
        let gpu = || GpuLaunch::new("packed_linear", &[], TEAM * m * n, &words);
        // SAFETY: as above.
        unsafe { kernel_call::run("linear", &[x, &codes, &scales, out], m * n * k, cpu, gpu) }
    }
}
