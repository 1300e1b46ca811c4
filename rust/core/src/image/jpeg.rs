//! JPEG goes to zune-jpeg directly, since the `image` crate fills in what a cut-off file lacks.

use super::refusal::{CUT_OFF, check_size};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::ops::kernel_call::write_tensor;
use crate::tensor::Tensor;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, ScanlineReadStatus};

const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];

/// A JPEG whose headers have been read.
pub(super) struct Jpeg {
    decoder: JpegDecoder<ZCursor<Vec<u8>>>,
    size: [usize; 2],
    channels: usize,
    /// Whether its rows come in order, and it is known to be whole without decoding them all.
    can_stop_early: bool,
}

impl Jpeg {
    pub fn open(bytes: Vec<u8>) -> Result<Jpeg> {
        let is_whole = bytes.ends_with(&END_OF_IMAGE);
        let options =
            DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
        // Headers are read leniently, since cameras leave stray bytes between them. Pixels are not.
        let mut decoder =
            JpegDecoder::new_with_options(ZCursor::new(bytes), options.set_strict_mode(false));
        decoder.decode_headers().map_err(describe)?;
        let (width, height) = decoder.dimensions().expect("the headers have been read");
        check_size(width, height)?;

        let is_grey = decoder.input_colorspace() == Some(ColorSpace::Luma);
        let colours = if is_grey { ColorSpace::Luma } else { ColorSpace::RGB };
        decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(colours));
        let is_sequential = decoder.info().is_some_and(|info| info.sof.is_sequential_dct());
        Ok(Jpeg {
            decoder,
            size: [height, width],
            channels: colours.num_components(),
            can_stop_early: is_whole && is_sequential,
        })
    }

    /// The height and the width, as stored.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    pub fn exif(&self) -> Option<&[u8]> {
        self.decoder.exif().map(Vec::as_slice)
    }

    /// At least the first `count` stored rows, as uint8 of shape (rows, width, channels).
    pub fn top_rows(mut self, count: usize) -> Result<Tensor> {
        let [height, width] = self.size;
        let rows = if self.can_stop_early { count } else { height };
        // A tensor's memory comes from the cache. Fresh pages would cost a large photo as much as decoding.
        write_tensor("read", &[rows, width, self.channels], DType::U8, |mut pixels| {
            let pixels = pixels.write_with(pixels.remaining(), |_| 0);
            if rows < height {
                self.read_scanlines(pixels)
            } else {
                self.decoder.decode_into(pixels).map_err(describe)
            }
        })
    }

    /// Fills whole rows, and decodes no further.
    fn read_scanlines(&mut self, mut pixels: &mut [u8]) -> Result<()> {
        let row_bytes = self.size[1] * self.channels;
        let mut scanlines = self.decoder.scanline_output();
        while !pixels.is_empty() {
            match scanlines.read_scanlines(pixels, row_bytes).map_err(describe)? {
                ScanlineReadStatus::RowsProcessed { rows: rows @ 1.. } => {
                    pixels = &mut pixels[rows * row_bytes..];
                }
                _ => bail!(Value, "{CUT_OFF}"),
            }
        }
        Ok(())
    }
}

fn describe(error: DecodeErrors) -> Error {
    if error.is_recoverable_eof() {
        error!(Value, "{CUT_OFF}")
    } else {
        error!(Value, "the JPEG is damaged: {error}")
    }
}
