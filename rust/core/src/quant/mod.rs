//! Quantised tensors: small codes, and a scale for each block of them.

mod blocks;
mod decode;
mod encode;
mod gguf;
mod linear;
#[cfg(feature = "files")]
mod signed;

#[cfg(feature = "files")]
pub(crate) use blocks::scales_for_rows;
pub use ndrs_kernels::gguf::GgufBlock;
#[cfg(feature = "files")]
pub(crate) use signed::{SIGNED_INT4_BLOCK, quantize_signed_int4};

use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result, Tuple};
use crate::layout::checked_bytes;
use crate::tensor::Tensor;
use ndrs_kernels::gguf::BlockFormat;
use std::fmt;

/// How a [`QuantizedTensor`] codes its values.
///
/// The first four are symmetric about zero, and keep their codes and scales apart. The others are GGUF's,
/// whose blocks each hold the codes and scales of 32 or 256 values of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// int8.
    Int8,
    /// −8 to 7, with 8 added, two to a uint8. The first is in the low half.
    Int4,
    /// float8_e4m3fn.
    Fp8,
    /// float8_e5m2.
    Fp8E5M2,
    /// 4.5 bits a value, with a scale for each 32.
    Q4_0,
    /// 5 bits a value, with a scale and an offset for each 32.
    Q4_1,
    /// 5.5 bits a value, with a scale for each 32.
    Q5_0,
    /// 6 bits a value, with a scale and an offset for each 32.
    Q5_1,
    /// 8.5 bits a value, with a scale for each 32.
    Q8_0,
    /// 2.625 bits a value, in blocks of 256.
    Q2K,
    /// 3.4375 bits a value, in blocks of 256.
    Q3K,
    /// 4.5 bits a value, in blocks of 256.
    Q4K,
    /// 5.5 bits a value, in blocks of 256.
    Q5K,
    /// 6.5625 bits a value, in blocks of 256.
    Q6K,
    /// 4.5 bits a value, with uneven levels and a scale for each 32.
    Iq4Nl,
    /// 4.25 bits a value: 4-bit floats, with a power of two for each 32.
    Mxfp4,
}

/// In a block, a whole axis.
pub const WHOLE: usize = usize::MAX;

impl Format {
    const ALL: [Format; 16] = [
        Format::Int8,
        Format::Int4,
        Format::Fp8,
        Format::Fp8E5M2,
        Format::Q4_0,
        Format::Q4_1,
        Format::Q5_0,
        Format::Q5_1,
        Format::Q8_0,
        Format::Q2K,
        Format::Q3K,
        Format::Q4K,
        Format::Q5K,
        Format::Q6K,
        Format::Iq4Nl,
        Format::Mxfp4,
    ];

    /// `int8`, `int4`, `fp8`, `fp8_e5m2`, or GGUF's name in lower case, such as `q4_k`.
    pub fn name(self) -> &'static str {
        match self {
            Format::Int8 => "int8",
            Format::Int4 => "int4",
            Format::Fp8 => "fp8",
            Format::Fp8E5M2 => "fp8_e5m2",
            Format::Q4_0 => "q4_0",
            Format::Q4_1 => "q4_1",
            Format::Q5_0 => "q5_0",
            Format::Q5_1 => "q5_1",
            Format::Q8_0 => "q8_0",
            Format::Q2K => "q2_k",
            Format::Q3K => "q3_k",
            Format::Q4K => "q4_k",
            Format::Q5K => "q5_k",
            Format::Q6K => "q6_k",
            Format::Iq4Nl => "iq4_nl",
            Format::Mxfp4 => "mxfp4",
        }
    }

    /// The kernels' description of it, if it is one of GGUF's.
    fn block_format(self) -> Option<BlockFormat> {
        BlockFormat::named(self.name())
    }

    /// Its blocks, if it is one of GGUF's formats.
    pub fn gguf_block(self) -> Option<GgufBlock> {
        self.block_format().map(|format| format.block)
    }

    /// The format that has this number in a GGUF file, if ndrs has it.
    pub fn from_gguf_type(type_id: u32) -> Option<Format> {
        let has_id =
            |format: &Format| format.gguf_block().is_some_and(|block| block.type_id == type_id);
        Format::ALL.into_iter().find(has_id)
    }

    /// The dtype of the codes.
    pub fn code_dtype(self) -> DType {
        match self {
            Format::Int8 => DType::I8,
            Format::Fp8 => DType::F8E4M3,
            Format::Fp8E5M2 => DType::F8E5M2,
            _ => DType::U8,
        }
    }

    /// The rows and columns that share a scale unless others are asked for. GGUF's formats take no others.
    pub fn default_block(self) -> [usize; 2] {
        if let Some(block) = self.gguf_block() {
            return [1, block.values];
        }
        match self {
            Format::Int8 => [1, WHOLE],
            Format::Int4 => [1, 128],
            _ => [128, 128],
        }
    }

    /// The shapes of the codes and of the scales for a tensor of `shape`.
    pub(crate) fn shapes(
        self,
        shape: &[usize],
        block: [usize; 2],
    ) -> Result<(Vec<usize>, [usize; 2])> {
        checked_bytes("quantize", shape, 8)?;
        let Some((&cols, leading)) = shape.split_last().filter(|_| !block.contains(&0)) else {
            bail!(
                Value,
                "quantize: shape {} cannot be cut into blocks of {}",
                Tuple(shape),
                Tuple(&block)
            );
        };
        let rows: usize = leading.iter().product();
        if let Some(GgufBlock { values, bytes, .. }) = self.gguf_block() {
            let name = self.name();
            if block != self.default_block() {
                bail!(Value, "quantize: the block of {name} is always (1, {values})");
            }
            if !cols.is_multiple_of(values) {
                let shape = Tuple(shape);
                bail!(
                    Value,
                    "quantize: {name} needs a last axis that {values} divides, not shape {shape}"
                );
            }
            return Ok(([leading, &[cols / values * bytes]].concat(), [rows, 0]));
        }
        let row_bytes = if self == Format::Int4 { cols.div_ceil(2) } else { cols };
        let code_shape = [leading, &[row_bytes]].concat();
        let scale_shape = [rows.div_ceil(block[0]), cols.div_ceil(block[1])];
        Ok((code_shape, scale_shape))
    }

    /// Refuses a GPU for GGUF's formats, which have no kernels there.
    fn check_device(self, device: Device) -> Result<()> {
        if self.gguf_block().is_some() && device != Device::Cpu {
            bail!(
                Device,
                "quantize: {} is supported only on the CPU, not on {device}",
                self.name()
            );
        }
        Ok(())
    }
}

impl std::str::FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Format> {
        Format::ALL.into_iter().find(|format| format.name() == name).ok_or_else(|| {
            let names = Format::ALL.map(Format::name).join(", ");
            error!(Value, "quantize: {name:?} is not a format; the formats are {names}")
        })
    }
}

/// A tensor whose values are its codes times the scales of their blocks.
///
/// Its last axis is the columns, and all the others together are the rows. The last block along each
/// may be short.
///
/// ```
/// use ndrs::{DType, quant::Format, tensor};
///
/// let weight = tensor![[1.0f32, -0.5], [0.0, 254.0]].quantize(Format::Int8, None)?;
/// assert_eq!(weight.codes().to_vec::<i8>()?, [127, -64, 0, 127]);
/// assert_eq!(weight.dequantize(DType::F32)?.to_vec::<f32>()?[3], 254.0);
/// assert_eq!(weight.linear(&tensor![0.0f32, 1.0], None)?.to_vec::<f32>()?[1], 254.0);
/// # Ok::<(), ndrs::Error>(())
/// ```
#[derive(Clone)]
pub struct QuantizedTensor {
    format: Format,
    codes: Tensor,
    scales: Tensor,
    shape: Vec<usize>,
    block: [usize; 2],
}

impl QuantizedTensor {
    /// One that is made of the given parts. Scales of a narrower float are widened.
    pub fn from_parts(
        format: Format,
        codes: Tensor,
        scales: Tensor,
        shape: &[usize],
        block: [usize; 2],
    ) -> Result<QuantizedTensor> {
        let (code_shape, scale_shape) = format.shapes(shape, block)?;
        if codes.dtype() != format.code_dtype() || !scales.dtype().is_float() {
            bail!(
                Type,
                "quantize: {} needs {} codes and floating-point scales, not {} and {}",
                format.name(),
                format.code_dtype(),
                codes.dtype(),
                scales.dtype()
            );
        }
        if codes.shape() != code_shape || scales.shape() != scale_shape {
            bail!(
                Value,
                "quantize: shape {} needs codes of shape {} and scales of {}, not {} and {}",
                Tuple(shape),
                Tuple(&code_shape),
                Tuple(&scale_shape),
                Tuple(codes.shape()),
                Tuple(scales.shape())
            );
        }
        if codes.device() != scales.device() {
            bail!(
                Value,
                "quantize: the codes are on {} and the scales on {}",
                codes.device(),
                scales.device()
            );
        }
        format.check_device(codes.device())?;
        Ok(QuantizedTensor {
            format,
            codes,
            scales: scales.cast(DType::F32)?,
            shape: shape.into(),
            block,
        })
    }

    /// How it is coded.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The codes. They have the tensor's shape, but half its columns for int4. Those of GGUF's formats are
    /// the [`blocks`](Self::blocks).
    pub fn codes(&self) -> &Tensor {
        &self.codes
    }

    /// A float32 matrix with one scale for each block. It has no columns in GGUF's formats, whose blocks
    /// hold their own scales.
    pub fn scales(&self) -> &Tensor {
        &self.scales
    }

    /// The shape of the values.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The rows and columns that share a scale, either of which may be [`WHOLE`].
    pub fn block(&self) -> [usize; 2] {
        self.block
    }

    /// The bytes of the codes and scales.
    pub fn nbytes(&self) -> usize {
        self.codes.nbytes() + self.scales.nbytes()
    }

    /// Where it is.
    pub fn device(&self) -> Device {
        self.codes.device()
    }

    /// This one if it is on `device`, and otherwise a copy that is.
    pub fn to(&self, device: Device) -> Result<QuantizedTensor> {
        self.format.check_device(device)?;
        Ok(QuantizedTensor {
            codes: self.codes.to(device)?,
            scales: self.scales.to(device)?,
            ..self.clone()
        })
    }
}

impl fmt::Debug for QuantizedTensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let shape = Tuple(&self.shape);
        // `WHOLE` is shown as −1, as Python spells it.
        let block = self.block.map(|extent| extent as isize);
        write!(
            f,
            "QuantizedTensor({}, shape={shape}, block={}, device='{}')",
            self.format.name(),
            Tuple(&block),
            self.device()
        )
    }
}
