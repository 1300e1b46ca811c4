//! The ways in which a model folder's weights can be quantised.

use super::layout::LAYOUTS;
use super::layout::interface::{Layout, WeightParts, WeightSpec};
use super::layout::skipped::SkippedModules;
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::quant::{Format, WHOLE};
use std::fmt;

/// A format and a block that transformers can load, with the layout that stores them.
///
/// | Format | Layout | Blocks |
/// |---|---|---|
/// | int8 | compressed-tensors | A row |
/// | int4 | compressed-tensors | 128, 64 or 32 columns |
/// | fp8 | fp8 | 128 × 128 |
#[derive(Clone, Copy)]
pub struct Scheme {
    format: Format,
    block: [usize; 2],
    pub(super) layout: &'static dyn Layout,
}

impl Scheme {
    /// Every scheme of a format, from the largest block to the smallest. There is at least one.
    fn all(format: Format) -> Result<Vec<Scheme>> {
        let Some(&layout) = LAYOUTS.iter().find(|layout| !layout.blocks(format).is_empty()) else {
            bail!(Value, "save: no layout of a model folder holds {}", format.name());
        };
        Ok(layout.blocks(format).iter().map(|&block| Scheme { format, block, layout }).collect())
    }

    /// The scheme with this format and block.
    pub fn new(format: Format, block: [usize; 2]) -> Result<Scheme> {
        let scheme = Scheme::all(format)?.into_iter().find(|scheme| scheme.block == block);
        scheme.ok_or_else(|| {
            let block = block_text(block);
            error!(Value, "save: a model folder cannot hold {} in blocks of {block}", format.name())
        })
    }

    /// The scheme of a format with the smallest block. A weight that it does not fit, none does.
    pub fn finest(format: Format) -> Result<Scheme> {
        let schemes = Scheme::all(format)?;
        Ok(schemes[schemes.len() - 1])
    }

    /// The scheme of a format with the largest block that fits weights of all these shapes.
    pub fn coarsest(format: Format, shapes: &[[usize; 2]]) -> Result<Scheme> {
        let finest = Scheme::finest(format)?;
        for shape in shapes {
            finest.check_fits(shape)?;
        }
        let fits_all = |scheme: &Scheme| shapes.iter().all(|shape| scheme.fits(shape));
        Ok(Scheme::all(format)?.into_iter().find(fits_all).unwrap_or(finest))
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

    fn check_fits(&self, shape: &[usize]) -> Result<()> {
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

    /// The dtype in which the scales of a weight that had `dtype` are stored. Give it to
    /// [`Tensor::quantize_for`](crate::Tensor::quantize_for), so that storing them loses nothing.
    pub fn scale_dtype(&self, dtype: DType) -> DType {
        self.layout.scale_dtype(dtype)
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
