//! What holds the bytes of a file that is being read: the file system, or memory.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::sync::Arc;

/// Bytes that several threads can read at any offsets.
#[derive(Clone)]
pub(crate) enum Medium {
    File(Arc<File>),
    Memory(&'static [u8]),
}

impl Medium {
    /// Fills `into` from `offset`, without reading what `into` holds.
    pub fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<()> {
        match self {
            Medium::File(file) => read_file_at(file, into, offset),
            Medium::Memory(bytes) => {
                let rest = usize::try_from(offset).ok().and_then(|offset| bytes.get(offset..));
                rest.unwrap_or_default().read_exact(into)
            }
        }
    }
}

#[cfg(unix)]
fn read_file_at(file: &File, into: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, into, offset)
}

#[cfg(windows)]
fn read_file_at(file: &File, into: &mut [u8], offset: u64) -> io::Result<()> {
    use std::os::windows::fs::FileExt;
    let mut done = 0;
    while done < into.len() {
        match file.seek_read(&mut into[done..], offset + done as u64)? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            count => done += count,
        }
    }
    Ok(())
}

/// Reads a medium in sequence. It keeps its own position, so a damaged file that leads it astray gives
/// the same error on either medium.
pub(crate) struct MediumCursor {
    medium: Medium,
    len: u64,
    position: u64,
}

impl MediumCursor {
    /// A cursor at the start of a medium that has `len` bytes.
    pub fn new(medium: Medium, len: u64) -> MediumCursor {
        MediumCursor { medium, len, position: 0 }
    }
}

impl Read for MediumCursor {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.len.saturating_sub(self.position).min(into.len() as u64) as usize;
        self.medium.read_at(&mut into[..count], self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for MediumCursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.len.checked_add_signed(step),
        };
        let outside = || io::Error::new(ErrorKind::InvalidInput, "an offset is outside the file");
        self.position = position.ok_or_else(outside)?;
        Ok(self.position)
    }
}
