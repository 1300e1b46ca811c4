//! Loading all that a path, some bytes or a stream holds.

use super::reader::Reader;
use crate::device::Device;
use crate::error::Result;
use crate::io::archive::Loaded;
use crate::io::source::{BYTES_NAME, STREAM_NAME, Source};
use crate::io::stream::{self, NextFile};
use std::io::Read;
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

/// As [`load`], for the contents of one file. The tensors are copies, and do not borrow `bytes`.
///
/// ```no_run
/// let bytes = std::fs::read("model.safetensors")?;
/// let weights = ndrs::io::load_bytes(&bytes)?.into_archive()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn load_bytes(bytes: &[u8]) -> Result<Loaded> {
    load_in_memory(BYTES_NAME, bytes)
}

/// As [`load`], for the next file of a stream.
///
/// A .npy file is read up to its end and no further, so several may follow each other. A file in any
/// other format is the rest of the stream, which is held in memory while its tensors are copied out. A
/// stream with nothing left gives an [`Error::Io`](crate::Error::Io) of the kind `UnexpectedEof`.
pub fn load_from_reader(mut reader: impl Read) -> Result<Loaded> {
    match stream::read_next(&mut reader)? {
        NextFile::Tensor(tensor) => Ok(Loaded::Tensor(tensor)),
        NextFile::Bytes(bytes) => load_in_memory(STREAM_NAME, &bytes),
    }
}

/// As [`load_from_reader`] for a stream that is in memory, and with one copy less. On success `bytes`
/// is what follows the file.
pub fn load_next(bytes: &mut &[u8]) -> Result<Loaded> {
    let (file, rest) = bytes.split_at(stream::next_len(bytes)?);
    let loaded = load_in_memory(STREAM_NAME, file)?;
    *bytes = rest;
    Ok(loaded)
}

fn load_in_memory(name: &str, bytes: &[u8]) -> Result<Loaded> {
    // SAFETY: only the source and its cursors keep this reference, and they are dropped with the
    // reader before this function returns. The tensors that it returns are copies.
    let unbounded: &'static [u8] = unsafe { &*std::ptr::from_ref(bytes) };
    match Reader::of_source(Source::in_memory(name, unbounded)) {
        #[cfg(feature = "image")]
        Err(_) if crate::image::is_image(bytes) => {
            crate::image::decode(name, bytes, crate::image::Mode::Rgb).map(Loaded::Tensor)
        }
        reader => reader?.load(Device::Cpu),
    }
}

#[cfg_attr(not(feature = "image"), expect(unused_variables))]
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
