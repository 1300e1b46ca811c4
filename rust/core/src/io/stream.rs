//! Takes the next file from a stream that may hold several.
//!
//! A .npy file says how long it is, and NumPy's users write them one after another. A file in any other
//! format runs to the end of the stream.

use super::format::npy;
use super::source::{STREAM_NAME, Source};
use crate::error::{Error, Result, io_error};
use crate::layout::checked_bytes;
use crate::runtime::buffer::Buffer;
use crate::tensor::Tensor;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

/// The next file of a stream.
pub(crate) enum NextFile {
    /// A .npy file, which has been read straight into its tensor.
    Tensor(Tensor),
    /// The bytes of a file in another format.
    Bytes(Vec<u8>),
}

fn stream_error(error: io::Error) -> Error {
    io_error(Path::new(STREAM_NAME))(error)
}

fn at_end() -> Error {
    stream_error(io::Error::new(ErrorKind::UnexpectedEof, "there is nothing left to load"))
}

/// Reads the next file, and no byte past it.
pub(crate) fn read_next(from: &mut dyn Read) -> Result<NextFile> {
    let mut bytes = Vec::new();
    from.take(npy::MAGIC.len() as u64).read_to_end(&mut bytes).map_err(stream_error)?;
    if bytes.is_empty() {
        return Err(at_end());
    }
    if bytes == npy::MAGIC {
        return read_npy(&mut npy::MAGIC.chain(from)).map(NextFile::Tensor);
    }
    from.read_to_end(&mut bytes).map_err(stream_error)?;
    Ok(NextFile::Bytes(bytes))
}

/// The number of bytes that [`read_next`] would take from a stream that is in memory.
pub(crate) fn next_len(stream: &[u8]) -> Result<usize> {
    if stream.is_empty() {
        return Err(at_end());
    }
    let npy_len = npy::read_entry(&mut &stream[..]).ok().and_then(|entry| {
        let nbytes = checked_bytes("load", &entry.shape, entry.dtype.itemsize()).ok()?;
        Some(entry.offset as usize + nbytes)
    });
    Ok(npy_len.map_or(stream.len(), |len| len.min(stream.len())))
}

fn read_npy(from: &mut dyn Read) -> Result<Tensor> {
    // The source holds no bytes. It checks sizes, so that the errors are those of a file.
    let mut source = Source::in_memory(STREAM_NAME, &[]);
    let entry = npy::read_entry(from).map_err(|reason| source.invalid(reason))?;
    let nbytes = source.checked_size(&entry)?;
    let buffer = Buffer::zeroed("load", entry.nbytes());
    let found = match &buffer {
        Ok(buffer) => {
            // SAFETY: the buffer is new, so nothing else refers to it, and it is this many zeros.
            let bytes = unsafe { std::slice::from_raw_parts_mut(buffer.ptr(), entry.nbytes()) };
            fill(bytes, from)
        }
        // A size that cannot be allocated is more often a damaged header than a vast stream.
        Err(_) => io::copy(&mut from.take(nbytes), &mut io::sink()),
    };
    source.len = entry.offset + found.map_err(stream_error)?;
    source.check_entry(&entry)?;
    // SAFETY: the buffer has the entry's size, and was initialised from the start.
    Ok(unsafe { entry.tensor_from_buffer(buffer?) })
}

/// Reads until `bytes` is full or the stream ends, and returns the number read.
fn fill(bytes: &mut [u8], from: &mut dyn Read) -> io::Result<u64> {
    let mut filled = 0;
    while filled < bytes.len() {
        match from.read(&mut bytes[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled as u64)
}
