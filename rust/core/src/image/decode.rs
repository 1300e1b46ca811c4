//! Hands a file's bytes to the decoder of its format, and turns the image upright.

use crate::dtype::DType;
use crate::error::Result;
use crate::ops::kernel_call::write_tensor;
use crate::tensor::Tensor;
use image::error::ImageError;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};
use std::io::{Cursor, ErrorKind};
use std::panic::catch_unwind;
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

/// An image with more pixels than this is refused from its header.
pub const MAX_PIXELS: u64 = 1 << 28;
/// The bytes of the widest pixel, which is RGBA of 16 bits.
const MAX_PIXEL_BYTES: u64 = 8;

const CUT_OFF: &str = "the file is cut off";

/// The upright image in a file, as uint8 of shape (height, width, channels), which may be a view.
/// There are 1 or 3 channels of colour, and perhaps alpha. A `Value` error gives only the cause.
pub(super) fn decode(bytes: &[u8]) -> Result<Tensor> {
    // One odd file among millions must not end a training run, even if it finds a decoder's bug.
    let decoded = catch_unwind(|| decode_by_format(bytes));
    decoded.unwrap_or_else(|_| Err(error!(Value, "the decoder failed on it")))
}

/// The format of a file that starts with these bytes, if it is one that can be decoded.
pub(super) fn format_of(start: &[u8]) -> Option<ImageFormat> {
    use ImageFormat::{Bmp, Gif, Jpeg, Png, WebP};
    image::guess_format(start).ok().filter(|format| matches!(format, Jpeg | Png | WebP | Bmp | Gif))
}

fn decode_by_format(bytes: &[u8]) -> Result<Tensor> {
    match format_of(bytes) {
        Some(ImageFormat::Jpeg) => decode_jpeg(bytes),
        Some(format) => decode_other(bytes, format),
        None if bytes.is_empty() => bail!(Value, "the file is empty"),
        None => bail!(Value, "this is not a JPEG, PNG, WebP, BMP or GIF image"),
    }
}

fn check_size(width: usize, height: usize) -> Result<()> {
    match width as u64 * height as u64 {
        0 => bail!(Value, "the image has no pixels"),
        1..=MAX_PIXELS => Ok(()),
        _ => bail!(Value, "the image is {width} × {height}, past the limit of {MAX_PIXELS} pixels"),
    }
}

/// JPEG is decoded directly, since the `image` crate fills in what a cut-off file lacks.
fn decode_jpeg(bytes: &[u8]) -> Result<Tensor> {
    let describe = |error: DecodeErrors| {
        if error.is_recoverable_eof() {
            error!(Value, "{CUT_OFF}")
        } else {
            error!(Value, "the JPEG is damaged: {error}")
        }
    };
    let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
    // Headers are read leniently, since cameras leave stray bytes between them. Pixels are not.
    let mut decoder =
        JpegDecoder::new_with_options(ZCursor::new(bytes), options.set_strict_mode(false));
    decoder.decode_headers().map_err(describe)?;
    let (width, height) = decoder.dimensions().expect("the headers have been read");
    check_size(width, height)?;

    let is_grey = decoder.input_colorspace() == Some(ColorSpace::Luma);
    let colours = if is_grey { ColorSpace::Luma } else { ColorSpace::RGB };
    decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(colours));
    // A tensor's memory comes from the cache. Fresh pages would cost a large photo as much as decoding.
    let shape = [height, width, colours.num_components()];
    let pixels = write_tensor("read", &shape, DType::U8, |mut pixels| {
        decoder.decode_into(pixels.write_with(pixels.remaining(), |_| 0)).map_err(describe)
    })?;
    let orientation = decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif));
    upright(pixels, orientation.unwrap_or(Orientation::NoTransforms))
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

fn decode_other(bytes: &[u8], format: ImageFormat) -> Result<Tensor> {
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
