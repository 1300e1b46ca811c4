//! Where an image comes from.

use super::read::{Mode, decode_channels, in_mode, read_channels};
use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result, Tuple};
use crate::tensor::Tensor;
use std::path::PathBuf;

/// An image to prepare.
#[derive(Clone)]
pub enum Source {
    /// An image file.
    Path(PathBuf),
    /// The bytes of one.
    Encoded(Vec<u8>),
    /// uint8 pixels in main memory, of shape (height, width), or with 1, 3 or 4 channels last.
    Pixels(Tensor),
}

impl Source {
    /// How an error names it, given its place in a list.
    pub(super) fn name(&self, index: usize) -> String {
        match self {
            Source::Path(path) => path.display().to_string(),
            _ => format!("image {index}"),
        }
    }

    /// Its pixels, as [`read`](super::read) gives those of a file.
    pub fn read(&self, mode: Mode) -> Result<Tensor> {
        self.view(0, mode)?.contiguous()
    }

    /// A view of its pixels, as uint8 of shape (height, width, channels).
    pub(super) fn view(&self, index: usize, mode: Mode) -> Result<Tensor> {
        let pixels = match self {
            Source::Path(path) => read_channels(path)?,
            Source::Encoded(bytes) => decode_channels(&self.name(index), bytes)?,
            Source::Pixels(pixels) => {
                with_channels(pixels).map_err(|error| self.blame(index, error))?
            }
        };
        in_mode(&pixels, mode)
    }

    /// An error about its contents, with its name added.
    pub(super) fn blame(&self, index: usize, error: Error) -> Error {
        match error {
            Error::Value(cause) => error!(Value, "{}: {cause}", self.name(index)),
            Error::Type(cause) => error!(Type, "{}: {cause}", self.name(index)),
            error => error,
        }
    }
}

/// Checks a user's pixels, and gives grey ones an axis of channels.
fn with_channels(pixels: &Tensor) -> Result<Tensor> {
    if pixels.dtype() != DType::U8 {
        bail!(Type, "expected uint8 pixels, not {}", pixels.dtype());
    }
    if pixels.device() != Device::Cpu {
        bail!(
            Device,
            "image: not supported on {}; move the pixels to the CPU with to()",
            pixels.device()
        );
    }
    match *pixels.shape() {
        [_, _] if pixels.size() > 0 => pixels.expand_dims(&[2]),
        [_, _, 1 | 3 | 4] if pixels.size() > 0 => Ok(pixels.clone()),
        _ => bail!(
            Value,
            "expected (height, width) and 1, 3 or 4 channels, not {}",
            Tuple(pixels.shape())
        ),
    }
}
