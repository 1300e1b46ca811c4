//! Hands a file's bytes to the decoder of its format, and turns the image upright.

use image::error::ImageError;
use image::metadata::Orientation;
use image::{DynamicImage, GrayImage, ImageDecoder, ImageFormat, ImageReader, Limits, RgbImage};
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

/// The image in a file, or the reason why there is none.
pub(super) fn decode(bytes: &[u8]) -> Result<DynamicImage, String> {
    // One odd file among millions must not end a training run, even if it finds a decoder's bug.
    catch_unwind(|| decode_by_format(bytes))
        .unwrap_or_else(|_| Err("the decoder failed on it".into()))
}

fn decode_by_format(bytes: &[u8]) -> Result<DynamicImage, String> {
    use ImageFormat::{Bmp, Gif, Jpeg, Png, WebP};
    match image::guess_format(bytes) {
        Ok(Jpeg) => decode_jpeg(bytes),
        Ok(format @ (Png | WebP | Bmp | Gif)) => decode_other(bytes, format),
        _ if bytes.is_empty() => Err("the file is empty".into()),
        _ => Err("this is not a JPEG, PNG, WebP, BMP or GIF image".into()),
    }
}

fn check_size(width: u32, height: u32) -> Result<(), String> {
    match u64::from(width) * u64::from(height) {
        0 => Err("the image has no pixels".into()),
        1..=MAX_PIXELS => Ok(()),
        _ => Err(format!("the image is {width} × {height}, past the limit of {MAX_PIXELS} pixels")),
    }
}

/// JPEG is decoded directly, since the `image` crate fills in what a cut-off file lacks.
fn decode_jpeg(bytes: &[u8]) -> Result<DynamicImage, String> {
    let describe = |error: DecodeErrors| {
        if error.is_recoverable_eof() {
            CUT_OFF.into()
        } else {
            format!("the JPEG is damaged: {error}")
        }
    };
    let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
    // Headers are read leniently, since cameras leave stray bytes between them. Pixels are not.
    let mut decoder =
        JpegDecoder::new_with_options(ZCursor::new(bytes), options.set_strict_mode(false));
    decoder.decode_headers().map_err(describe)?;
    let info = decoder.info().expect("the headers have been read");
    let width = u32::from(info.width);
    let height = u32::from(info.height);
    check_size(width, height)?;

    let is_grey = decoder.input_colorspace() == Some(ColorSpace::Luma);
    let colours = if is_grey { ColorSpace::Luma } else { ColorSpace::RGB };
    decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(colours));
    let pixels = decoder.decode().map_err(describe)?;
    let image = if is_grey {
        GrayImage::from_raw(width, height, pixels).map(DynamicImage::from)
    } else {
        RgbImage::from_raw(width, height, pixels).map(DynamicImage::from)
    };
    let mut image = image.ok_or("the JPEG has fewer pixels than its header says")?;
    if let Some(orientation) = decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif)) {
        image.apply_orientation(orientation);
    }
    Ok(image)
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

fn decode_other(bytes: &[u8], format: ImageFormat) -> Result<DynamicImage, String> {
    let describe = |error: ImageError| match error {
        ImageError::IoError(error) if error.kind() == ErrorKind::UnexpectedEof => CUT_OFF.into(),
        _ if lacks_its_end(bytes, format) => CUT_OFF.into(),
        error => format!("the image is damaged or unsupported: {error}"),
    };
    let mut limits = Limits::no_limits();
    limits.max_alloc = Some(MAX_PIXELS * MAX_PIXEL_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(describe)?;
    let (width, height) = decoder.dimensions();
    check_size(width, height)?;

    let orientation = decoder.orientation().map_err(describe)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(describe)?;
    image.apply_orientation(orientation);
    Ok(image)
}
