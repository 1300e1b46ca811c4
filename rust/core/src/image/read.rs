//! Image files as tensors.

use super::decode::{Image, format_of};
use crate::dtype::DType;
use crate::error::{Error, Result, io_error};
use crate::graph::fuse_built_in;
use crate::io::source::Source;
use crate::ops::Padding;
use crate::runtime::host;
use crate::tensor::Tensor;
use std::path::Path;

/// The channels that an image is read as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Red, green and blue. Alpha is dropped.
    Rgb,
    /// Those and alpha, which is 255 where the file has none.
    Rgba,
    /// One channel of luma.
    Grey,
}

/// The image in a JPEG, PNG, WebP, BMP or GIF file, as uint8 of shape (height, width, channels).
///
/// The format is known by the file's contents. Its EXIF orientation is applied, and 16 bits are scaled
/// to 8. A file that is empty, cut off or damaged is an error that names it.
pub fn read(path: impl AsRef<Path>, mode: Mode) -> Result<Tensor> {
    let path = path.as_ref();
    decode_bytes(&path.display().to_string(), read_bytes(path)?, mode)
}

/// As [`read`], for a file's bytes. `name` stands for them in an error.
pub fn decode(name: &str, bytes: &[u8], mode: Mode) -> Result<Tensor> {
    decode_bytes(name, bytes.to_vec(), mode)
}

/// Whether a path is a file that starts as an image does.
pub(crate) fn is_image_file(path: &Path) -> bool {
    let start = Source::open(path).and_then(|file| file.read_magic());
    start.is_ok_and(|start| is_image(&start))
}

/// Whether a file that starts with these bytes is an image.
pub(crate) fn is_image(start: &[u8]) -> bool {
    format_of(start).is_some()
}

/// Decodes a whole image. A `Value` error gives only the cause.
pub(super) fn all_pixels(image: Image, mode: Mode) -> Result<Tensor> {
    let [height, _] = image.size();
    in_mode(&host::without_gil(|| image.top_rows(height))?, mode)?.contiguous()
}

pub(super) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    host::without_gil(|| std::fs::read(path)).map_err(io_error(path))
}

fn decode_bytes(name: &str, bytes: Vec<u8>, mode: Mode) -> Result<Tensor> {
    let image = host::without_gil(|| Image::open(bytes));
    image.and_then(|image| all_pixels(image, mode)).map_err(|error| match error {
        Error::Value(cause) => error!(Value, "read: {name}: {cause}"),
        error => error,
    })
}

/// Converts grey or RGB, with alpha or without. The result is a view where it can be.
pub(super) fn in_mode(pixels: &Tensor, mode: Mode) -> Result<Tensor> {
    let [height, width, channels] = *pixels.shape() else {
        unreachable!("an image has three axes")
    };
    let colours = if channels < 3 { 1 } else { 3 };
    let colour = pixels.narrow(2, 0, colours)?;
    let rgb =
        || if colours == 3 { Ok(colour.clone()) } else { colour.broadcast_to(&[height, width, 3]) };
    match mode {
        Mode::Rgb => rgb(),
        Mode::Rgba if channels == 4 => Ok(pixels.clone()),
        Mode::Rgba => {
            let rgba = rgb()?.pad(&[[0, 0], [0, 0], [0, 1]], Padding::Constant(u8::MAX.into()))?;
            if channels > colours {
                rgba.narrow(2, 3, 1)?.assign(pixels.narrow(2, colours, 1)?)?;
            }
            Ok(rgba)
        }
        Mode::Grey if colours == 1 => Ok(colour),
        Mode::Grey => luma(&colour),
    }
}

/// Luma by the weights of ITU-R BT.601, as Pillow has it.
fn luma(rgb: &Tensor) -> Result<Tensor> {
    /// 0.299, 0.587 and 0.114, in 65,536ths. Every sum is under 2²⁴, and so exact in float32.
    const WEIGHTS: [f32; 3] = [19595.0, 38470.0, 7471.0];
    fuse_built_in(|| {
        let term =
            |channel: usize| rgb.narrow(2, channel, 1)?.astype(DType::F32)? * WEIGHTS[channel];
        let sum = ((term(0)? + term(1)?)? + term(2)?)?;
        ((sum + 32768)? * (1.0 / 65536.0))?.astype(DType::U8)
    })
}
