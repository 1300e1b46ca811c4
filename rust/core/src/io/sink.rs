//! What a format's writer writes to: a file, memory or a stream.

use crate::error::Result;
use std::io::{self, Cursor, ErrorKind, Read, Seek, SeekFrom, Write};

/// The bytes of a file that is being written, which starts empty.
pub(crate) trait Sink: Write + Seek {}

impl<T: Write + Seek> Sink for T {}

/// Writes `count` zeros.
pub(super) fn write_zeros(to: &mut dyn Write, count: u64) -> io::Result<()> {
    io::copy(&mut io::repeat(0).take(count), to).map(drop)
}

/// A sink that can only go forwards. What a seek skips is written as zeros, as in a file.
pub(crate) struct StreamSink<'a> {
    stream: &'a mut dyn Write,
    position: u64,
}

impl<'a> StreamSink<'a> {
    pub fn new(stream: &'a mut dyn Write) -> StreamSink<'a> {
        StreamSink { stream, position: 0 }
    }
}

impl Write for StreamSink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.stream.write(bytes)?;
        self.position += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

impl Seek for StreamSink<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let gap = match to {
            SeekFrom::Start(position) => position.checked_sub(self.position),
            SeekFrom::Current(step) | SeekFrom::End(step) => step.try_into().ok(),
        };
        let backwards = || io::Error::new(ErrorKind::NotSeekable, "a stream cannot go back");
        write_zeros(self, gap.ok_or_else(backwards)?)?;
        Ok(self.position)
    }
}

/// A sink in memory, with room for a file whose tensors have these sizes in bytes.
///
/// Asking for it all at once saves moving it as it grows. It also makes a size that cannot be had,
/// such as that of a vast broadcast view, an error and not an abort.
pub(crate) fn memory_for(sizes: impl IntoIterator<Item = usize>) -> Result<Cursor<Vec<u8>>> {
    /// More than any format takes to describe and pad one tensor, names and records aside.
    const OVERHEAD: usize = 1024;
    let mut size = OVERHEAD;
    for nbytes in sizes {
        size = size.saturating_add(nbytes).saturating_add(OVERHEAD);
    }
    let mut bytes = Vec::new();
    if bytes.try_reserve_exact(size).is_err() {
        bail!(Memory, "save: cannot allocate {size} bytes");
    }
    Ok(Cursor::new(bytes))
}
