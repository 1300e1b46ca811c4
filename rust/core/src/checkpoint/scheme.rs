//! The ways in which a model folder's weights can be quantised.

use super::layout::LAYOUTS;
use super::layout::interface::{Layout, WeightParts, WeightSpec};
use super::layout::skipped::SkippedModules;
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::quant::{Format, QuantizedTensor, WHOLE, quantize_signed_int4};
use crate::tensor::Tensor;
use std::fmt;

/// A format and a block that transformers can load, with the layout that stores them.
///
/// | Format | Layout | Blocks |
/// |---|---|---|
/// | int8 | compressed-tensors | A row |
/// | int4 | compressed-tensors | 32 columns |
/// | fp8 | fp8 | 128 × 128 |
#[derive(Clone, Copy)]
pub struct Scheme {
    format: Format,
    block: [usize; 2],
    pub(super) layout: &'static dyn Layout,
}

impl Scheme {
    /// The scheme in which a model folder holds a format.
    pub fn new(format: Format) -> Result<Scheme> {
        for &layout in LAYOUTS.iter() {
            if let Some(block) = layout.block(format) {
                return Ok(Scheme { format, block, layout });
            }
        }
        bail!(Value, "save: no layout of a model folder holds {}", format.name())
    }

    /// The format of the codes.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The rows and columns that share a scale, either of which may be [`WHOLE`].
    pub fn block(&self) -> [usize; 2] {
        self.block
    }

    /// Whether a shape is a matrix of whole blocks. transformers misreads a partial block, and
    /// refuses a partial group.
    pub fn fits(&self, shape: &[usize]) -> bool {
        let is_whole_blocks =
            |axis: usize| self.block[axis] == WHOLE || shape[axis].is_multiple_of(self.block[axis]);
        shape.len() == 2 && is_whole_blocks(0) && is_whole_blocks(1)
    }

    pub(super) fn check_fits(&self, shape: &[usize]) -> Result<()> {
        if !self.fits(shape) {
            bail!(
                Value,
                "save: {} needs a matrix of whole blocks of {}, not shape {}",
                self.format.name(),
                block_text(self.block),
                Tuple(shape)
            );
        }
        Ok(())
    }

    /// The dtype in which the scales of the weight `name`, which had `dtype`, are stored.
    pub fn scale_dtype(&self, name: &str, dtype: DType) -> DType {
        // transformers casts a decoded weight to the model's dtype, but leaves an expert's in that of
        // its scales.
        let is_cast_on_load = !name.contains(".experts.");
        match self.layout.scale_dtype(dtype) {
            // A float32 for each 32 values would cost a whole bit for each.
            DType::F32 if self.format == Format::Int4 && is_cast_on_load => DType::BF16,
            stored => stored,
        }
    }

    /// Quantises whole blocks of a weight's rows, with scales that lose nothing when stored as
    /// `scale_dtype`. Those of int4 may be negative.
    pub fn quantize(&self, rows: &Tensor, scale_dtype: DType) -> Result<QuantizedTensor> {
        self.check_fits(rows.shape())?;
        match self.format {
            Format::Int4 => quantize_signed_int4(&rows.to(Device::Cpu)?, scale_dtype),
            format => rows.quantize_for(format, Some(self.block), scale_dtype),
        }
    }

    /// The `quantization_config` for config.json, as JSON.
    pub fn config(&self, skipped: &SkippedModules) -> String {
        self.layout.config(self.format, self.block, skipped).to_text()
    }

    /// The plain tensors that store a weight.
    pub(super) fn parts(
        &self,
        name: &str,
        shape: [usize; 2],
        scale_dtype: DType,
    ) -> Result<WeightParts> {
        self.check_fits(&shape)?;
        let format = self.format;
        let (_, scale_shape) = format.shapes(&shape, self.block)?;
        self.layout.parts(&WeightSpec { name, shape, format, scale_shape, scale_dtype })
    }
}

/// A block as Python shows it, with -1 for a whole axis.
fn block_text(block: [usize; 2]) -> String {
    Tuple(&block.map(|extent| i64::try_from(extent).unwrap_or(-1))).to_string()
}

impl fmt::Debug for Scheme {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Scheme({}, block={})", self.format.name(), block_text(self.block))
    }
}
