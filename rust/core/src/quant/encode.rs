//! Choosing scales and codes. But for GGUF's formats it is all fused ops, so every device has kernels
//! for it.

use super::blocks::{map_groups, matrix, scales_for_rows};
use super::{Format, QuantizedTensor, gguf};
use crate::dtype::{DType, FloatInfo};
use crate::error::{Result, Tuple};
use crate::graph::fuse_built_in;
use crate::ops::{Padding, Reduction};
use crate::tensor::Tensor;

/// The levels that int4 tries for a block's largest magnitude. Those past 7 clip it, which makes the
/// grid finer for the rest.
const INT4_TOP_LEVELS: [f64; 10] = [6.5, 7.0, 7.25, 7.5, 7.75, 8.0, 8.4, 8.9, 9.5, 10.3];

/// A matrix of float32 values, cut into blocks.
struct Blocks {
    values: Tensor,
    block_rows: usize,
    block_cols: usize,
}

/// The best scale so far for each block, and its squared error relative to the largest magnitude.
struct BestScales {
    scales: Tensor,
    errors: Tensor,
}

impl Blocks {
    /// `each` of the values over their blocks' scales. Those come as rows by groups by columns.
    fn map_scaled(
        &self,
        scales: &Tensor,
        each: impl Fn(Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let scales = scales_for_rows(scales, self.block_rows, 0..self.values.shape()[0])?;
        fuse_built_in(|| {
            map_groups(&self.values, self.block_cols, |groups| {
                each((&groups.values / groups.select_scales(&scales)?)?)
            })
        })
    }

    /// Reduces a value for each group of each row to one for each block.
    fn reduce_rows(&self, reduction: Reduction, per_row: Tensor) -> Result<Tensor> {
        if self.block_rows == 1 {
            return Ok(per_row);
        }
        let transposed = map_groups(&per_row.t(), self.block_rows, |groups| {
            reduce_groups(reduction, &groups.values)
        })?;
        transposed.t().contiguous()
    }

    /// The largest magnitude in each block.
    fn absmax(&self) -> Result<Tensor> {
        let per_row = fuse_built_in(|| {
            map_groups(&self.values, self.block_cols, |groups| {
                reduce_groups(Reduction::Max, &groups.values.abs()?)
            })
        })?;
        self.reduce_rows(Reduction::Max, per_row)
    }

    /// The sum over each block of `term(level, exact)`, where `exact` is a value over its scale and
    /// `level` is that rounded to int4.
    fn sum_over_levels(
        &self,
        scales: &Tensor,
        term: impl Fn(Tensor, Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let per_row = self.map_scaled(scales, |exact| {
            reduce_groups(Reduction::Sum, &term(int4_levels(&exact)?, exact)?)
        })?;
        self.reduce_rows(Reduction::Sum, per_row)
    }

    /// The scales that put each block's largest magnitude at `top_level`.
    fn try_int4_scales(&self, absmax: &Tensor, top_level: f64) -> Result<BestScales> {
        let scales = at_least_normal((absmax / top_level)?)?;
        let errors = self.sum_over_levels(&scales, |level, exact| (level - exact)?.square())?;
        Ok(BestScales { scales, errors: (errors / (top_level * top_level))? })
    }

    /// The best of a few scales by squared error, refitted to its levels by least squares.
    fn int4_scales(&self, absmax: &Tensor) -> Result<Tensor> {
        let mut best = self.try_int4_scales(absmax, INT4_TOP_LEVELS[0])?;
        for &top_level in &INT4_TOP_LEVELS[1..] {
            let tried = self.try_int4_scales(absmax, top_level)?;
            best = BestScales {
                errors: best.errors.minimum(&tried.errors)?,
                scales: tried.errors.less(best.errors)?.r#where(tried.scales, best.scales)?,
            };
        }
        let scales = best.scales;
        let correlation = self.sum_over_levels(&scales, |level, exact| level * exact)?;
        let norm = self.sum_over_levels(&scales, |level, _| level.square())?;
        fuse_built_in(|| norm.equal(0)?.r#where(&scales, (&scales * (correlation / &norm)?)?))
    }
}

/// Reduces rows by groups by columns to rows by groups.
fn reduce_groups(reduction: Reduction, groups: &Tensor) -> Result<Tensor> {
    groups.reduce(reduction, Some(&[2]), false, None)
}

fn int4_levels(exact: &Tensor) -> Result<Tensor> {
    exact.round()?.clip(-8, 7)
}

/// The codes, one to a byte, of values that have been divided by their scales.
pub(super) fn int4_codes(exact: &Tensor) -> Result<Tensor> {
    (int4_levels(exact)? + 8)?.astype(DType::U8)
}

/// Scales that can be divided by.
fn at_least_normal(scales: Tensor) -> Result<Tensor> {
    scales.maximum(f32::MIN_POSITIVE)
}

/// The largest magnitude that a format's codes stand for.
fn largest_level(format: Format) -> f64 {
    match format {
        Format::Int8 => 127.0,
        Format::Int4 => 8.0,
        _ => format.code_dtype().float_info().expect("fp8 codes are floats").max,
    }
}

/// The largest scale of a dtype whose product with every code is finite, in that dtype and in float32.
fn largest_scale(format: Format, info: FloatInfo) -> f64 {
    let margin = 1.0 - info.eps.max(f32::EPSILON.into());
    info.max.min(f32::MAX.into()) / largest_level(format) * margin
}

/// The least values of `dtype` that are not below `scales`. Rounding down could make a small one 0.
fn round_up(scales: &Tensor, dtype: DType) -> Result<Tensor> {
    let nearest = scales.astype(dtype)?;
    nearest.less(scales)?.r#where(nearest.nextafter(f64::INFINITY)?, nearest)
}

/// Two int4 codes to a byte. An odd row ends with the code for 0.
pub(super) fn pack_int4(codes: &Tensor) -> Result<Tensor> {
    let even_rows = if codes.shape()[1].is_multiple_of(2) {
        codes.contiguous()?
    } else {
        codes.pad(&[[0, 0], [0, 1]], Padding::Constant(8.into()))?
    };
    let pairs = even_rows.view(DType::U16)?;
    fuse_built_in(|| (&pairs | (&pairs >> 4)?)?.astype(DType::U8))
}

impl Tensor {
    /// The values as codes, with a scale for each `block` of rows and columns, or the format's default.
    ///
    /// int8 and fp8 scale a block's largest magnitude to their largest code. int4 and GGUF's formats
    /// search for the scale with the least squared error. NaN and infinity are refused, as is a value that
    /// would overflow the float16 scales of a GGUF format.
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
        let Some(scale_info) = scale_dtype.float_info().filter(|_| !scale_dtype.is_fp8()) else {
            bail!(Type, "quantize: scales cannot be {scale_dtype}");
        };
        if let Some(block_format) = format.block_format() {
            if !matches!(scale_dtype, DType::F16 | DType::F32 | DType::F64) {
                bail!(
                    Type,
                    "quantize: the scales of {} are float16, not {scale_dtype}",
                    format.name()
                );
            }
            let blocks = gguf::encode(self, format, block_format, &code_shape)?;
            return QuantizedTensor::from_blocks(format, blocks, self.shape());
        }
        if self.size() == 0 {
            let codes =
                Tensor::uninit("quantize", &code_shape, format.code_dtype(), self.device())?;
            let scales = Tensor::uninit("quantize", &scale_shape, DType::F32, self.device())?;
            return QuantizedTensor::from_parts(format, codes, scales, self.shape(), block);
        }

        let [block_rows, block_cols] = block;
        let values = self.cast(DType::F32)?.shaped(&matrix(self.shape()))?;
        let blocks = Blocks { values, block_rows, block_cols };
        let absmax = blocks.absmax()?;
        if !absmax.max(..)?.item()?.to_f64().is_finite() {
            bail!(
                Value,
                "quantize: the {} tensor of shape {} has NaN, infinity or a value too large for float32",
                self.dtype(),
                Tuple(self.shape())
            );
        }

        let ideal_scales = match format {
            Format::Int4 => blocks.int4_scales(&absmax)?,
            _ => (&absmax / largest_level(format))?,
        };
        let scales = fuse_built_in(|| {
            let storable = round_up(&at_least_normal(ideal_scales)?, scale_dtype)?;
            let capped = storable.minimum(largest_scale(format, scale_info))?;
            absmax.equal(0)?.r#where(1, capped)?.cast(DType::F32)
        })?;

        let mut codes = blocks.map_scaled(&scales, |exact| match format {
            Format::Int8 => exact.round()?.clip(-127, 127)?.astype(DType::I8),
            Format::Int4 => int4_codes(&exact),
            _ => exact.astype_saturating(format.code_dtype(), true),
        })?;
        if format == Format::Int4 {
            codes = pack_int4(&codes)?;
        }
        QuantizedTensor::from_parts(format, codes.shaped(&code_shape)?, scales, self.shape(), block)
    }
}
