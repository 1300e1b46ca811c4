//! One image on its way through the steps. A resize is put off, so that only its crop is computed.

use super::resize::Resize;
use crate::error::Result;
use crate::ops::Padding;
use crate::tensor::Tensor;
use ndrs_kernels::resize::{Filter, Sampling};

/// A rectangle of pixels.
#[derive(Clone, Copy)]
pub(super) struct Crop {
    /// The top row and the left column.
    pub corner: [usize; 2],
    pub size: [usize; 2],
}

/// What fills the border that padding adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Border {
    /// One colour.
    Constant([u8; 3]),
    /// The nearest pixel.
    Edge,
    /// A mirror image that does not repeat the edge.
    Reflect,
    /// A mirror image that does.
    Symmetric,
}

/// The pixels added before and after the rows, and before and after the columns.
pub type Margins = [[usize; 2]; 2];

pub(super) struct Picture {
    /// uint8 of shape (height, width, 3). It may be the user's or the cache's, so it is never written.
    pixels: Tensor,
    pending: Option<Resize>,
}

impl Picture {
    pub fn new(pixels: Tensor) -> Picture {
        Picture { pixels, pending: None }
    }

    pub fn size(&self) -> [usize; 2] {
        match &self.pending {
            Some(resize) => [0, 1].map(|axis| resize.axes[axis].kept.len()),
            None => [0, 1].map(|axis| self.pixels.shape()[axis]),
        }
    }

    pub fn into_pixels(self) -> Result<Tensor> {
        match self.pending {
            Some(resize) => resize.run(&self.pixels),
            None => Ok(self.pixels),
        }
    }

    pub fn resize(self, size: [usize; 2], filter: Filter, sampling: Sampling) -> Result<Picture> {
        if size == self.size() {
            return Ok(self);
        }
        let pending = Some(Resize::new(self.size(), size, filter, sampling)?);
        Ok(Picture { pixels: self.into_pixels()?, pending })
    }

    /// The crop must lie in the picture.
    pub fn crop(mut self, Crop { corner, size }: Crop) -> Result<Picture> {
        for axis in [0, 1] {
            match &mut self.pending {
                Some(resize) => {
                    let start = resize.axes[axis].kept.start + corner[axis];
                    resize.axes[axis].kept = start..start + size[axis];
                }
                None => self.pixels = self.pixels.narrow(axis, corner[axis], size[axis])?,
            }
        }
        Ok(self)
    }

    pub fn mirror(self) -> Result<Picture> {
        Ok(Picture::new(self.into_pixels()?.flip(Some(&[1]))?))
    }

    pub fn pad(self, margins: Margins, border: Border) -> Result<Picture> {
        if margins == [[0; 2]; 2] {
            return Ok(self);
        }
        let widths = [margins[0], margins[1], [0, 0]];
        let pixels = self.into_pixels()?;
        let padded = match border {
            Border::Edge => pixels.pad(&widths, Padding::Edge)?,
            Border::Reflect => pixels.pad(&widths, Padding::Reflect)?,
            Border::Symmetric => pixels.pad(&widths, Padding::Symmetric)?,
            Border::Constant(colour) => {
                let padded = pixels.pad(&widths, Padding::Constant(colour[0].into()))?;
                if colour != [colour[0]; 3] {
                    paint_margins(&padded, margins, colour)?;
                }
                padded
            }
        };
        Ok(Picture::new(padded))
    }
}

fn paint_margins(pixels: &Tensor, margins: Margins, colour: [u8; 3]) -> Result<()> {
    let colour = Tensor::from_vec(colour.to_vec(), &[3])?;
    for (axis, [before, after]) in margins.into_iter().enumerate() {
        pixels.narrow(axis, 0, before)?.assign(&colour)?;
        pixels.narrow(axis, pixels.shape()[axis] - after, after)?.assign(&colour)?;
    }
    Ok(())
}
