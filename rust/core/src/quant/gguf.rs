//! Tensors in GGUF's block formats, whose kernels run only on the CPU.

use super::blocks::matrix;
use super::{Format, QuantizedTensor};
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::ops::kernel_call::KernelCall;
use crate::tensor::Tensor;
use ndrs_kernels::gguf::{self, BlockFormat, Encoder, Unrepresentable};

/// Encoding a value takes about as long as moving this many bytes.
const ENCODING_WORK: usize = 16;

impl QuantizedTensor {
    /// One of GGUF's formats over its blocks, with no copy. `bytes` is uint8, and has `shape` but for its
    /// last axis, which is the bytes of a row. It may be at any address.
    ///
    /// ```
    /// use ndrs::quant::{Format, QuantizedTensor};
    /// use ndrs::{DType, Tensor};
    ///
    /// // The scale 0.5 as float16, and then 32 levels.
    /// let bytes = Tensor::from_vec([&[0x00, 0x38][..], &[6u8; 32]].concat(), &[1, 34])?;
    /// let weight = QuantizedTensor::from_blocks(Format::Q8_0, bytes, &[1, 32])?;
    /// assert_eq!(weight.dequantize(DType::F32)?.to_vec::<f32>()?, [3.0; 32]);
    /// # Ok::<(), ndrs::Error>(())
    /// ```
    pub fn from_blocks(format: Format, bytes: Tensor, shape: &[usize]) -> Result<QuantizedTensor> {
        let name = format.name();
        if format.gguf_block().is_none() {
            bail!(Value, "from_blocks: {name} is not one of GGUF's block formats");
        }
        if bytes.dtype() != DType::U8 {
            bail!(Type, "from_blocks: the blocks must be uint8, not {}", bytes.dtype());
        }
        let block = format.default_block();
        let (byte_shape, scale_shape) = format.shapes(shape, block)?;
        if bytes.shape() != byte_shape {
            bail!(
                Value,
                "from_blocks: {name} of shape {} needs bytes of shape {}, not {}",
                Tuple(shape),
                Tuple(&byte_shape),
                Tuple(bytes.shape())
            );
        }
        let no_scales = Tensor::uninit("from_blocks", &scale_shape, DType::F32, bytes.device())?;
        QuantizedTensor::from_parts(format, bytes, no_scales, shape, block)
    }

    /// The bytes of its blocks, if it is in one of GGUF's formats.
    pub fn blocks(&self) -> Option<&Tensor> {
        self.format().gguf_block().map(|_| self.codes())
    }
}

/// The float32 values of a matrix of blocks, which has `cols` values to a row.
pub(super) fn decode(format: BlockFormat, bytes: &Tensor, cols: usize) -> Result<Tensor> {
    let [rows, _] = matrix(bytes.shape());
    let block_count = bytes.size() / format.block.bytes;
    KernelCall::new("dequantize")
        .input_bytes(bytes)?
        .output::<f32>(&[rows, cols])?
        .par_rows(block_count, |isa, bytes, out| gguf::decode(isa, format, bytes, out))
}

/// The bytes of the blocks for `x`, whose rows are whole blocks.
pub(super) fn encode(
    x: &Tensor,
    format: Format,
    block_format: BlockFormat,
    byte_shape: &[usize],
) -> Result<Tensor> {
    let name = format.name();
    let Some(encoder) = Encoder::of(block_format) else {
        let mut written = Vec::new();
        for other in Format::ALL {
            if other.block_format().and_then(Encoder::of).is_some() {
                written.push(other.name());
            }
        }
        let written = written.join(", ");
        bail!(Value, "quantize: ndrs only reads {name}; of GGUF's formats it writes {written}");
    };
    format.check_device(x.device())?;
    let refusal = |Unrepresentable| {
        error!(
            Value,
            "quantize: the {} tensor of shape {} has NaN, infinity or a magnitude over {}, the most \
             that the float16 scales of {name} reach",
            x.dtype(),
            Tuple(x.shape()),
            encoder.limit
        )
    };
    KernelCall::new("quantize")
        .input::<f32>(x)?
        .output::<u8>(byte_shape)?
        .extra_work(x.size().saturating_mul(ENCODING_WORK))
        .par_rows(x.size() / block_format.block.values, |isa, values, out| {
            encoder.encode(isa, values, out).map_err(refusal)
        })
}
