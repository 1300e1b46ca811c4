//! Multiplying by quantised weights without decoding them all.

use super::blocks::matrix;
use super::{Format, QuantizedTensor};
use crate::backend::cuda::gpu_launch::products::packed_linear;
use crate::device::Device;
use crate::dtype::{DType, Kind};
use crate::error::Result;
use crate::nn::{add_bias, check_linear_shapes};
use crate::ops::kernel_call::{Cpu, KernelCall};
use crate::tensor::Tensor;
use ndrs_kernels::Output;
use ndrs_kernels::gguf::BlockFormat;
use ndrs_kernels::packed::{Code, GROUP, Packing};
use ndrs_kernels::product::{Linear, Weights};

/// Up to this many inputs, a GPU decodes weights in registers. Past it a matrix product is quicker.
const MAX_GPU_INPUTS: usize = 32;
/// Where there is no kernel, about this many weights are decoded at a time for a matrix product.
const PANEL_SIZE: usize = 1 << 21;

impl QuantizedTensor {
    /// `x @ self.T + bias`, for weights of outputs by inputs.
    ///
    /// It is the product with the dequantised weights, accumulated in float32. A floating-point `x`
    /// keeps its dtype, as it would beside weights of that dtype.
    pub fn linear(&self, x: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        check_linear_shapes(x.shape(), self.shape())?;
        if x.dtype().kind() > Kind::Float {
            bail!(Type, "linear: quantised weights do not take {}", x.dtype());
        }
        x.device().check_same("linear", self.device())?;
        let dtype = if x.dtype().is_float() { x.dtype() } else { DType::F32 };
        let inputs = x.to_row_major(dtype.widened())?.shaped(&matrix(x.shape()))?;
        let product = if !self.has_kernel_for(&inputs) {
            self.multiply_by_panels(&inputs)?
        } else if let Some(format) = self.format().block_format() {
            self.multiply_gguf_blocks(format, &inputs)?
        } else {
            self.multiply_packed(&inputs)?
        };
        let mut shape = x.shape().to_vec();
        shape[x.ndim() - 1] = self.shape()[0];
        add_bias(product.shaped(&shape)?, bias, dtype)
    }

    /// Whether a kernel multiplies these inputs by the codes as they are.
    fn has_kernel_for(&self, inputs: &Tensor) -> bool {
        let [input_count, cols] = matrix(inputs.shape());
        let [_, block_cols] = self.block();
        (self.device() == Device::Cpu || input_count <= MAX_GPU_INPUTS)
            && inputs.dtype() == DType::F32
            && cols > 0
            && (block_cols >= cols || block_cols.is_multiple_of(GROUP))
    }

    /// Decodes some rows of weights at a time, and multiplies by those as by any matrix.
    fn multiply_by_panels(&self, inputs: &Tensor) -> Result<Tensor> {
        let [rows, cols] = matrix(self.shape());
        let dtype = inputs.dtype();
        // Each panel writes its own columns, and together they cover the result.
        let out = Tensor::uninit("linear", &[inputs.shape()[0], rows], dtype, inputs.device())?;
        if out.size() == 0 {
            return Ok(out);
        }
        let panel_rows = PANEL_SIZE.div_ceil(cols.max(1)).next_multiple_of(64);
        for first in (0..rows).step_by(panel_rows) {
            let count = panel_rows.min(rows - first);
            let panel = self.decode_rows(first..first + count, dtype)?;
            out.narrow(1, first, count)?.assign(inputs.matmul_wide(&panel.t())?)?;
        }
        Ok(out)
    }

    fn multiply_packed(&self, inputs: &Tensor) -> Result<Tensor> {
        let [rows, cols] = matrix(self.shape());
        let [block_rows, block_cols] = self.block();
        let packing = Packing {
            code: match self.format() {
                Format::Int8 => Code::I8,
                Format::Int4 => Code::I4,
                Format::Fp8 => Code::E4M3,
                Format::Fp8E5M2 => Code::E5M2,
                other => unreachable!("{other:?} has a kernel of its own"),
            },
            rows,
            cols,
            block_rows: block_rows.min(rows),
            block_cols: block_cols.min(cols),
        };
        let input_count = inputs.shape()[0];
        let call = KernelCall::new("linear")
            .input::<f32>(inputs)?
            .input_bytes(self.codes())?
            .input::<f32>(self.scales())?
            .output::<f32>(&[input_count, rows])?
            .extra_work(input_count * rows * cols);
        if call.is_on_gpu() {
            return call.launch(|(inputs, codes, scales), out| {
                packed_linear(packing, inputs, codes, scales, out)
            });
        }
        call.run(|cpu, (inputs, codes, scales), out| {
            multiply_on_cpu(cpu, inputs, Weights::Packed { packing, codes, scales }, out)
        })
    }

    fn multiply_gguf_blocks(&self, format: BlockFormat, inputs: &Tensor) -> Result<Tensor> {
        let [rows, cols] = matrix(self.shape());
        let input_count = inputs.shape()[0];
        KernelCall::new("linear")
            .input::<f32>(inputs)?
            .input_bytes(self.codes())?
            .output::<f32>(&[input_count, rows])?
            .extra_work(input_count * rows * cols)
            .run(|cpu, (inputs, bytes), out| {
                multiply_on_cpu(cpu, inputs, Weights::Gguf { format, cols, bytes }, out)
            })
    }
}

fn multiply_on_cpu(cpu: &Cpu, inputs: &[f32], weights: Weights, out: Output<f32>) -> Result<()> {
    let linear = Linear::new(cpu.isa, inputs, weights);
    cpu.par_tiles(linear.tiling(cpu.threads_for(usize::MAX)), out, |tiles| linear.fill(tiles))
}
