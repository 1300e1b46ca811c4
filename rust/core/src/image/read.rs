//! Image files as tensors.

use super::decode as codecs;
use crate::error::{Result, io_error};
use crate::runtime::host;
use crate::tensor::Tensor;
use image::DynamicImage;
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
    let bytes = host::without_gil(|| std::fs::read(path)).map_err(io_error(path))?;
    decode(&path.display().to_string(), &bytes, mode)
}

/// As [`read`], for a file's bytes. `name` stands for them in an error.
pub fn decode(name: &str, bytes: &[u8], mode: Mode) -> Result<Tensor> {
    host::without_gil(|| {
        let image =
            codecs::decode(bytes).map_err(|cause| error!(Value, "read: {name}: {cause}"))?;
        let height = image.height() as usize;
        let width = image.width() as usize;
        let pixels = match mode {
            Mode::Rgb => image.into_rgb8().into_raw(),
            Mode::Rgba => image.into_rgba8().into_raw(),
            Mode::Grey => into_luma(image),
        };
        let channels = pixels.len() / (height * width);
        Tensor::from_vec(pixels, &[height, width, channels])
    })
}

/// Luma by the weights of ITU-R BT.601, as Pillow has it. The `image` crate's are those of BT.709.
fn into_luma(image: DynamicImage) -> Vec<u8> {
    /// 0.299, 0.587 and 0.114, with 16 fractional bits.
    const WEIGHTS: [u32; 3] = [19595, 38470, 7471];
    if let DynamicImage::ImageLuma8(grey) = image {
        return grey.into_raw();
    }
    let luma = |pixel: &[u8; 3]| {
        let sum: u32 =
            pixel.iter().zip(WEIGHTS).map(|(&value, weight)| u32::from(value) * weight).sum();
        ((sum + (1 << 15)) >> 16) as u8
    };
    image.into_rgb8().as_chunks().0.iter().map(luma).collect()
}
