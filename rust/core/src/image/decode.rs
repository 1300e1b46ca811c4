//! Hands a file's bytes to the decoder of its format, and turns the image upright.

use super::jpeg::Jpeg;
use super::refusal::{CUT_OFF, MAX_PIXELS, check_size};
use crate::error::Result;
use crate::tensor::Tensor;
use image::error::ImageError;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};
use std::io::{Cursor, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The bytes of the widest pixel, which is RGBA of 16 bits.
const MAX_PIXEL_BYTES: u64 = 8;

/// An upright image with 1 or 3 channels of colour, and perhaps alpha.
pub(super) enum Image {
    /// uint8 of shape (height, width, channels), which may be a view.
    Decoded(Tensor),
    /// A JPEG is decoded once it is known how many of its rows are needed.
    Jpeg(Box<Jpeg>),
}

impl Image {
    /// Reads a file's bytes. Here and in `top_rows`, a `Value` error gives only the cause.
    pub fn open(bytes: Vec<u8>) -> Result<Image> {
        catching_panics(|| match format_of(&bytes) {
            Some(ImageFormat::Jpeg) => open_jpeg(bytes),
            Some(format) => decode_other(&bytes, format).map(Image::Decoded),
            None if bytes.is_empty() => bail!(Value, "the file is empty"),
            None => bail!(Value, "this is not a JPEG, PNG, WebP, BMP or GIF image"),
        })
    }

    /// Its height and width.
    pub fn size(&self) -> [usize; 2] {
        match self {
            Image::Decoded(pixels) => [pixels.shape()[0], pixels.shape()[1]],
            Image::Jpeg(jpeg) => jpeg.size(),
        }
    }

    /// The pixels of at least its first `count` rows.
    pub fn top_rows(self, count: usize) -> Result<Tensor> {
        match self {
            Image::Decoded(pixels) => Ok(pixels),
            Image::Jpeg(jpeg) => catching_panics(|| jpeg.top_rows(count)),
        }
    }
}

/// One odd file among millions must not end a training run, even if it finds a decoder's bug.
fn catching_panics<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    let decoded = catch_unwind(AssertUnwindSafe(decode));
    decoded.unwrap_or_else(|_| Err(error!(Value, "the decoder failed on it")))
}

/// The format of a file that starts with these bytes, if it is one that can be decoded.
pub(super) fn format_of(start: &[u8]) -> Option<ImageFormat> {
    use ImageFormat::{Bmp, Gif, Jpeg, Png, WebP};
    image::guess_format(start).ok().filter(|format| matches!(format, Jpeg | Png | WebP | Bmp | Gif))
}

fn open_jpeg(bytes: Vec<u8>) -> Result<Image> {
    let jpeg = Jpeg::open(bytes)?;
    match jpeg.exif().and_then(Orientation::from_exif_chunk) {
        None | Some(Orientation::NoTransforms) => Ok(Image::Jpeg(Box::new(jpeg))),
        Some(orientation) => {
            let [height, _] = jpeg.size();
            upright(jpeg.top_rows(height)?, orientation).map(Image::Decoded)
        }
    }
}

/// The view of stored pixels that shows them as the camera meant.
fn upright(pixels: Tensor, orientation: Orientation) -> Result<Tensor> {
    let transposed = || pixels.swap_axes(0, 1);
    match orientation {
        Orientation::NoTransforms => Ok(pixels),
        Orientation::FlipHorizontal => pixels.flip(Some(&[1])),
        Orientation::FlipVertical => pixels.flip(Some(&[0])),
        Orientation::Rotate180 => pixels.flip(Some(&[0, 1])),
        Orientation::Rotate90FlipH => transposed(),
        Orientation::Rotate90 => transposed()?.flip(Some(&[1])),
        Orientation::Rotate270 => transposed()?.flip(Some(&[0])),
        Orientation::Rotate270FlipH => transposed()?.flip(Some(&[0, 1])),
    }
}

/// Whether a file stops short, for the formats whose decoders report that as any other damage.
fn lacks_its_end(bytes: &[u8], format: ImageFormat) -> bool {
    const GIF_TRAILER: u8 = b';';
    match (format, bytes) {
        (ImageFormat::Gif, [.., last]) => *last != GIF_TRAILER,
        // After its magic, a RIFF file has the number of bytes that follow.
        (ImageFormat::WebP, [_, _, _, _, a, b, c, d, rest @ ..]) => {
            rest.len() < u32::from_le_bytes([*a, *b, *c, *d]) as usize
        }
        _ => false,
    }
}

/// Whether a PNG's palette ends within a colour, on which the png crate would panic.
fn has_partial_colour(png: &[u8]) -> bool {
    const SIGNATURE_BYTES: usize = 8;
    const CHECKSUM_BYTES: usize = 4;
    let mut chunks = &png[SIGNATURE_BYTES..];
    while let Some((&[a, b, c, d, ref name @ ..], rest)) = chunks.split_first_chunk::<8>() {
        let len = u32::from_be_bytes([a, b, c, d]) as usize;
        if name == b"PLTE" {
            return !len.is_multiple_of(3);
        }
        chunks = rest.get(len.saturating_add(CHECKSUM_BYTES)..).unwrap_or_default();
    }
    false
}

fn decode_other(bytes: &[u8], format: ImageFormat) -> Result<Tensor> {
    if format == ImageFormat::Png && has_partial_colour(bytes) {
        bail!(Value, "the image is damaged: its palette ends within a colour");
    }
    let describe = |error: ImageError| {
        let hit_end = matches!(&error, ImageError::IoError(error) if error.kind() == ErrorKind::UnexpectedEof);
        if hit_end || lacks_its_end(bytes, format) {
            error!(Value, "{CUT_OFF}")
        } else {
            error!(Value, "the image is damaged or unsupported: {error}")
        }
    };
    let mut limits = Limits::no_limits();
    limits.max_alloc = Some(MAX_PIXELS * MAX_PIXEL_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(describe)?;
    let width = decoder.dimensions().0 as usize;
    let height = decoder.dimensions().1 as usize;
    check_size(width, height)?;

    let orientation = decoder.orientation().map_err(describe)?;
    let image = DynamicImage::from_decoder(decoder).map_err(describe)?;
    let channels = usize::from(image.color().channel_count());
    let samples = match channels {
        1 => image.into_luma8().into_raw(),
        2 => image.into_luma_alpha8().into_raw(),
        3 => image.into_rgb8().into_raw(),
        _ => image.into_rgba8().into_raw(),
    };
    upright(Tensor::from_vec(samples, &[height, width, channels])?, orientation)
}
