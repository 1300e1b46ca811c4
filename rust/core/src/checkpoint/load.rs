//! Loading all that a path holds.

use super::reader::Reader;
use crate::device::Device;
use crate::error::Result;
use crate::io::archive::Loaded;
use std::path::Path;

/// Reads a file, a shard index or a model folder into memory of its own. With the `image` feature,
/// an image file gives its RGB pixels.
pub fn load(path: impl AsRef<Path>) -> Result<Loaded> {
    load_to(path, Device::Cpu)
}

/// As [`load`], moving each tensor to a device as it is read.
pub fn load_to(path: impl AsRef<Path>, device: Device) -> Result<Loaded> {
    load_opened(path.as_ref(), Reader::open(&path), device)
}

/// Maps files copy-on-write, so that writes to the tensors never reach them. Only the headers are
/// read until the tensors are used. What is compressed or in a foreign byte order is read at once.
///
/// # Safety
///
/// Nothing may change or truncate the files while the tensors live.
pub unsafe fn map(path: impl AsRef<Path>) -> Result<Loaded> {
    let reader = Reader::open(&path).and_then(|reader| {
        // SAFETY: the reader's only tensors are those returned here, and this function's contract
        // keeps the files unchanged while they live.
        unsafe { reader.mapped() }
    });
    load_opened(path.as_ref(), reader, Device::Cpu)
}

fn load_opened(path: &Path, reader: Result<Reader>, device: Device) -> Result<Loaded> {
    match reader {
        // An image has no entry that a reader could list, so it is not one of the file formats.
        #[cfg(feature = "image")]
        Err(_) if crate::image::is_image_file(path) => {
            let pixels = crate::image::read(path, crate::image::Mode::Rgb)?;
            Ok(Loaded::Tensor(pixels.to(device)?))
        }
        reader => reader?.load(device),
    }
}
