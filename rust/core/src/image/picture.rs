//! One image on its way through the steps. Decoding and resizing are put off, so that they stop at
//! what a crop keeps.

use super::decode::Image;
use super::read::{Mode, in_mode};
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
    /// Its pixels may be the user's or the cache's, so they are never written.
    image: Image,
    /// The part of the image that is shown, before the pending resize.
    window: Crop,
    pending: Option<Resize>,
}

impl Picture {
    pub fn new(image: Image) -> Picture {
        let window = Crop { corner: [0, 0], size: image.size() };
        Picture { image, window, pending: None }
    }

    fn of_pixels(pixels: Tensor) -> Picture {
        Picture::new(Image::Decoded(pixels))
    }

    pub fn size(&self) -> [usize; 2] {
        match &self.pending {
            Some(resize) => [0, 1].map(|axis| resize.axes[axis].kept.len()),
            None => self.window.size,
        }
    }

    /// uint8 of shape (height, width, 3).
    pub fn into_pixels(self) -> Result<Tensor> {
        let Crop { corner: [top, left], size: [height, width] } = self.window;
        let rows = self.pending.as_ref().map_or(height, Resize::rows_needed);
        let decoded = self.image.top_rows(top + rows)?;
        let pixels = in_mode(&decoded.narrow(0, top, rows)?.narrow(1, left, width)?, Mode::Rgb)?;
        match self.pending {
            Some(resize) => resize.run(&pixels),
            None => Ok(pixels),
        }
    }

    pub fn resize(self, size: [usize; 2], filter: Filter, sampling: Sampling) -> Result<Picture> {
        if size == self.size() {
            return Ok(self);
        }
        let pending = Some(Resize::new(self.size(), size, filter, sampling)?);
        let settled = match self.pending {
            Some(_) => Picture::of_pixels(self.into_pixels()?),
            None => self,
        };
        Ok(Picture { pending, ..settled })
    }

    /// The crop must lie in the picture.
    pub fn crop(mut self, Crop { corner, size }: Crop) -> Picture {
        for axis in [0, 1] {
            match &mut self.pending {
                Some(resize) => {
                    let start = resize.axes[axis].kept.start + corner[axis];
                    resize.axes[axis].kept = start..start + size[axis];
                }
                None => {
                    self.window.corner[axis] += corner[axis];
                    self.window.size[axis] = size[axis];
                }
            }
        }
        self
    }

    pub fn mirror(self) -> Result<Picture> {
        Ok(Picture::of_pixels(self.into_pixels()?.flip(Some(&[1]))?))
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
        Ok(Picture::of_pixels(padded))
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
