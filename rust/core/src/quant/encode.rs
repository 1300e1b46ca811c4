//! Choosing scales and codes. It is all fused ops, so every device has kernels for it.

use super::{Format, QuantizedTensor, by_groups, by_row, matrix};
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::fuse;
use crate::ops::Reduction;
use crate::tensor::Tensor;

/// The levels that int4 tries for a block's largest magnitude. Those past 7 clip it, which makes the
/// grid finer for the rest.
const INT4_TOPS: [f64; 10] = [6.5, 7.0, 7.25, 7.5, 7.75, 8.0, 8.4, 8.9, 9.5, 10.3];

/// A matrix of finite float32 values, cut into blocks.
struct Blocks {
    x: Tensor,
    block: [usize; 2],
}

impl Blocks {
    /// `each` of the values and of their block's entry in `scales`.
    fn map(
        &self,
        scales: Option<&Tensor>,
        each: impl Fn(&Tensor, Option<Tensor>) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let scales = scales.map(|scales| by_row(scales, self.block[0], 0..self.x.shape()[0]));
        let scales = scales.transpose()?;
        fuse(|| by_groups(&self.x, scales.as_ref(), self.block[1], each))
    }

    /// As `map`, reduced over each block.
    fn reduce(
        &self,
        how: Reduction,
        scales: Option<&Tensor>,
        each: impl Fn(&Tensor, Option<Tensor>) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let last = |x: &Tensor| x.reduce(how, Some(&[2]), false, None);
        let by_row = self.map(scales, |x, scales| last(&each(x, scales)?))?;
        if self.block[0] == 1 {
            return Ok(by_row);
        }
        by_groups(&by_row.t(), None, self.block[0], |x, _| last(x))?.t().contiguous()
    }

    /// The sum over each block of `term` of the levels that `unit` gives, and of the values over it.
    fn sum(
        &self,
        unit: &Tensor,
        term: impl Fn(Tensor, Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        self.reduce(Reduction::Sum, Some(unit), |x, unit| {
            let exact = (x / unit.expect("a unit was given"))?;
            term(exact.round()?.clip(-8, 7)?, exact)
        })
    }

    /// The best of a few scales by squared error, refitted to its levels by least squares.
    fn int4_scales(&self, absmax: &Tensor) -> Result<Tensor> {
        let mut best: Option<(Tensor, Tensor)> = None;
        for top in INT4_TOPS {
            let scales = usable((absmax / top)?)?;
            let error =
                (self.sum(&scales, |level, exact| (level - exact)?.square())? / (top * top))?;
            best = Some(match best {
                None => (error, scales),
                Some((least, kept)) => {
                    (least.minimum(&error)?, error.less(least)?.r#where(scales, kept)?)
                }
            });
        }
        let (_, scales) = best.expect("there are candidates");
        let along = self.sum(&scales, |level, exact| level * exact)?;
        let norm = self.sum(&scales, |level, _| level.square())?;
        fuse(|| norm.equal(0)?.r#where(&scales, (&scales * (along / &norm)?)?))
    }
}

/// Scales that can be divided by.
fn usable(scales: Tensor) -> Result<Tensor> {
    scales.maximum(f32::MIN_POSITIVE)
}

impl Tensor {
    /// The values as codes, with a scale for each `block` of rows and columns, or the format's default.
    ///
    /// int8 and fp8 scale a block's largest magnitude to their largest code. int4 searches for the
    /// scale with the least squared error. NaN and infinity are refused.
    pub fn quantize(&self, format: Format, block: Option<[usize; 2]>) -> Result<QuantizedTensor> {
        self.quantize_for(format, block, DType::F32)
    }

    /// As [`quantize`](Self::quantize), with scales that lose nothing when stored as `scale_dtype`.
    pub fn quantize_for(
        &self,
        format: Format,
        block: Option<[usize; 2]>,
        scale_dtype: DType,
    ) -> Result<QuantizedTensor> {
        let block = block.unwrap_or(format.default_block());
        let (code_shape, scale_shape) = format.shapes(self.shape(), block)?;
        self.dtype().check_cast("quantize", DType::F32)?;
        let Some(info) = scale_dtype.float_info().filter(|_| !scale_dtype.is_fp8()) else {
            bail!(Type, "quantize: scales cannot be {scale_dtype}");
        };
        if self.size() == 0 {
            let empty =
                |shape: &[usize], dtype| Tensor::uninit("quantize", shape, dtype, self.device());
            let (codes, scales) =
                (empty(&code_shape, format.code_dtype())?, empty(&scale_shape, DType::F32)?);
            return QuantizedTensor::from_parts(format, codes, scales, self.shape(), block);
        }
        let blocks = Blocks { x: self.cast(DType::F32)?.shaped(&matrix(self.shape()))?, block };
        let absmax = blocks.reduce(Reduction::Max, None, |x, _| x.abs())?;
        if !absmax.max(None, false)?.item()?.to_f64().is_finite() {
            bail!(
                Value,
                "quantize: the {} tensor of shape {} has NaN, infinity or a value too large for float32",
                self.dtype(),
                crate::error::Tuple(self.shape())
            );
        }
        let top = match format {
            Format::Int8 => 127.0,
            Format::Int4 => 8.0,
            _ => format.code_dtype().float_info().map_or(1.0, |info| info.max),
        };
        let scales =
            if format == Format::Int4 { blocks.int4_scales(&absmax)? } else { (&absmax / top)? };
        let scales = fuse(|| {
            // Rounding up keeps a small scale from becoming 0, and the cap keeps every product finite.
            let (scales, cap) = (
                usable(scales)?,
                info.max.min(f32::MAX.into()) / top * (1.0 - info.eps.max(f32::EPSILON.into())),
            );
            let near = scales.astype(scale_dtype)?;
            let up =
                near.less(&scales)?.r#where(near.nextafter(f64::INFINITY)?, near)?.minimum(cap)?;
            absmax.equal(0)?.r#where(1, up)?.cast(DType::F32)
        })?;
        let codes = blocks.map(Some(&scales), |x, scales| {
            let exact = (x / scales.expect("scales were given"))?;
            match format {
                Format::Int8 => exact.round()?.clip(-127, 127)?.astype(DType::I8),
                Format::Int4 => (exact.round()?.clip(-8, 7)? + 8)?.astype(DType::U8),
                _ => exact.astype_saturating(format.code_dtype(), true),
            }
        })?;
        let codes = if format == Format::Int4 { pack(&codes)? } else { codes };
        QuantizedTensor::from_parts(format, codes.shaped(&code_shape)?, scales, self.shape(), block)
    }
}

/// Two codes to a byte. An odd row ends with the code for 0.
fn pack(codes: &Tensor) -> Result<Tensor> {
    let even = match codes.shape()[1] % 2 {
        0 => codes.contiguous()?,
        _ => codes.pad(&[[0, 0], [0, 1]], crate::Padding::Constant(8.into()))?,
    };
    let pairs = even.view(DType::U16)?;
    fuse(|| (&pairs | (&pairs >> 4)?)?.astype(DType::U8))
}
