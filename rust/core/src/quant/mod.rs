//! Quantised tensors: small codes, and a float32 scale for each block of them.

mod encode;
mod linear;

use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result, Tuple};
use crate::graph::fuse;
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
        let bytes = if self == Format::Int4 { cols.div_ceil(2) } else { cols };
        let rows: usize = leading.iter().product();
        Ok(([leading, &[bytes]].concat(), [rows.div_ceil(block[0]), cols.div_ceil(block[1])]))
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

    /// The values: each product in float32, or in float64 if that is asked for, cast to `dtype`.
    pub fn dequantize(&self, dtype: DType) -> Result<Tensor> {
        if !dtype.is_float() {
            bail!(Type, "dequantize: {dtype} is not a floating-point dtype");
        }
        let [rows, cols] = matrix(&self.shape);
        let codes = self.codes.shaped(&[rows, self.codes.shape()[self.shape.len() - 1]])?;
        let scales = by_row(&self.scales, self.block[0], 0..rows)?;
        decode(self.format, &codes, &scales, cols, self.block[1], dtype)?.shaped(&self.shape)
    }
}

/// The rows and columns of a shape that has an axis.
pub(crate) fn matrix(shape: &[usize]) -> [usize; 2] {
    [shape[..shape.len() - 1].iter().product(), shape[shape.len() - 1]]
}

/// The scales of each of some rows, where blocks have `height` of them.
pub(crate) fn by_row(
    scales: &Tensor,
    height: usize,
    rows: std::ops::Range<usize>,
) -> Result<Tensor> {
    if height == 1 {
        return scales.narrow(0, rows.start, rows.len());
    }
    if scales.size() == 0 {
        return Tensor::uninit(
            "dequantize",
            &[rows.len(), scales.shape()[1]],
            scales.dtype(),
            scales.device(),
        );
    }
    let blocks = Tensor::from_fn("dequantize", &[rows.len()], DType::I64, |at| {
        ((rows.start + at) / height).into()
    })?;
    scales.take(&blocks.to(scales.device())?, 0)
}

/// Applies `each` to a matrix as rows by groups by columns, with one of `scales` to a group. The
/// whole groups go first, then a short one if there is one, and the results are joined.
fn by_groups(
    x: &Tensor,
    scales: Option<&Tensor>,
    width: usize,
    each: impl Fn(&Tensor, Option<Tensor>) -> Result<Tensor>,
) -> Result<Tensor> {
    let ([rows, cols], mut parts) = (matrix(x.shape()), vec![]);
    for (first, count, len) in [(0, cols / width, width), (cols / width, 1, cols % width)] {
        if count > 0 && len > 0 {
            let groups = x.narrow(1, first * width, count * len)?.shaped(&[rows, count, len])?;
            let scales = scales.map(|scales| scales.narrow(1, first, count)?.expand_dims(&[2]));
            let result = each(&groups, scales.transpose()?)?;
            parts.push(result.shaped(&[rows, result.shape()[1..].iter().product()])?);
        }
    }
    if parts.len() == 1 { Ok(parts.remove(0)) } else { Tensor::concat(&parts, 1) }
}

/// Decodes a matrix of `cols` columns that has a row of scales for each row.
fn decode(
    format: Format,
    codes: &Tensor,
    scales: &Tensor,
    cols: usize,
    width: usize,
    dtype: DType,
) -> Result<Tensor> {
    if codes.size() == 0 {
        return Tensor::uninit("dequantize", &[codes.shape()[0], cols], dtype, codes.device());
    }
    fuse(|| {
        let (codes, zero) = match format {
            Format::Int4 => {
                let pairs = codes.astype(DType::U16)?;
                (
                    ((&pairs | (&pairs << 4)?)? & 0x0f0f)?.view(DType::U8)?.narrow(1, 0, cols)?,
                    Some(8),
                )
            }
            _ => (codes.clone(), None),
        };
        by_groups(&codes, Some(scales), width, |codes, scales| {
            let wide = codes.astype(dtype.widened())?;
            let levels = zero.map_or(Ok(wide.clone()), |zero| wide - zero)?;
            (levels * scales.expect("scales were given"))?.cast(dtype)
        })
    })
}

impl fmt::Debug for QuantizedTensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (shape, block) = (Tuple(&self.shape), self.block.map(|extent| extent as isize));
        write!(
            f,
            "QuantizedTensor({}, shape={shape}, block={}, device='{}')",
            self.format.name(),
            Tuple(&block),
            self.device()
        )
    }
}
