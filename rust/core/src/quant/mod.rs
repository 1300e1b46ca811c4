//! Quantised tensors: small codes, and a float32 scale for each block of them.

mod blocks;
mod decode;
mod encode;
mod linear;

#[cfg(feature = "files")]
pub(crate) use blocks::scales_for_rows;

use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result, Tuple};
use crate::layout::checked_bytes;
use crate::tensor::Tensor;
use std::fmt;

/// How a [`QuantizedTensor`] codes its values. Every format is symmetric about zero.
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
}

/// In a block, a whole axis.
pub const WHOLE: usize = usize::MAX;

impl Format {
    /// `int8`, `int4`, `fp8` or `fp8_e5m2`.
    pub fn name(self) -> &'static str {
        match self {
            Format::Int8 => "int8",
            Format::Int4 => "int4",
            Format::Fp8 => "fp8",
            Format::Fp8E5M2 => "fp8_e5m2",
        }
    }

    /// The dtype of the codes.
    pub fn code_dtype(self) -> DType {
        match self {
            Format::Int8 => DType::I8,
            Format::Int4 => DType::U8,
            Format::Fp8 => DType::F8E4M3,
            Format::Fp8E5M2 => DType::F8E5M2,
        }
    }

    /// The rows and columns that share a scale unless others are asked for.
    pub fn default_block(self) -> [usize; 2] {
        match self {
            Format::Int8 => [1, WHOLE],
            Format::Int4 => [1, 128],
            Format::Fp8 | Format::Fp8E5M2 => [128, 128],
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
        let row_bytes = if self == Format::Int4 { cols.div_ceil(2) } else { cols };
        let rows: usize = leading.iter().product();
        let code_shape = [leading, &[row_bytes]].concat();
        let scale_shape = [rows.div_ceil(block[0]), cols.div_ceil(block[1])];
        Ok((code_shape, scale_shape))
    }
}

impl std::str::FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Format> {
        let all = [Format::Int8, Format::Int4, Format::Fp8, Format::Fp8E5M2];
        all.into_iter().find(|format| format.name() == name).ok_or_else(|| {
            error!(Value, "quantize: {name:?} is not a format; use int8, int4, fp8 or fp8_e5m2")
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

    /// The codes. They have the tensor's shape, but half its columns for int4.
    pub fn codes(&self) -> &Tensor {
        &self.codes
    }

    /// A float32 matrix with one scale for each block.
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
