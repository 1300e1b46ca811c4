//! Where an image comes from.

use super::decode::Image;
use super::read::{Mode, all_pixels, read_bytes};
use crate::dtype::DType;
use crate::error::{Error, Result, Tuple};
use crate::runtime::host;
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
        let image = host::without_gil(|| self.open());
        image.and_then(|image| all_pixels(image, mode)).map_err(|error| self.blame(0, error))
    }

    /// Its image. An error about its contents does not name it: `blame` does.
    pub(super) fn open(&self) -> Result<Image> {
        match self {
            Source::Path(path) => Image::open(read_bytes(path)?),
            Source::Encoded(bytes) => Image::open(bytes.clone()),
            Source::Pixels(pixels) => with_channels(pixels).map(Image::Decoded),
        }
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
    pixels.device().check_cpu("image")?;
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
