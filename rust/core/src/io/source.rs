//! A file that is open for reading, and tensors from ranges of it.

use super::entry::Entry;
use super::medium::{Medium, MediumCursor};
use crate::error::{Error, Result, io_error};
use crate::layout::checked_bytes;
use crate::runtime::buffer::Buffer;
use crate::runtime::{host, pool};
use crate::storage::DataPtr;
use crate::tensor::Tensor;
use memmap2::{MmapOptions, MmapRaw};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

/// Threads share a read in pieces of this size.
const PIECE_BYTES: usize = 1 << 21;
/// How much of a file's start is read to tell its format.
const MAGIC_BYTES: u64 = 64;
/// The largest JSON file that is read, which is the safetensors format's own limit for a header.
pub const MAX_JSON_BYTES: u64 = 100_000_000;

/// What stands for the path in an error about a file in memory.
pub(crate) const BYTES_NAME: &str = "<bytes>";
/// What stands for the path in an error about a reader or a writer.
pub(crate) const STREAM_NAME: &str = "<stream>";

/// A file that is being read, on a disk or in memory. Its errors name its path.
pub(crate) struct Source {
    pub path: PathBuf,
    handle: Handle,
    /// The length when it was opened.
    pub len: u64,
    /// `None` for a file in memory.
    version: Option<Version>,
    map: Option<Arc<MmapRaw>>,
}

enum Handle {
    Open(Medium),
    /// The file is opened for each read, by a path that does not depend on the current folder.
    Closed(PathBuf),
}

/// What tells a file from a later state of it, and from another that has taken its name.
#[derive(PartialEq)]
struct Version {
    len: u64,
    modified: Option<SystemTime>,
    #[cfg(unix)]
    inode: u64,
}

impl Version {
    fn of(file: &File) -> io::Result<Version> {
        let metadata = file.metadata()?;
        Ok(Version {
            len: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            inode: std::os::unix::fs::MetadataExt::ino(&metadata),
        })
    }
}

fn open_regular_file(path: &Path) -> Result<File> {
    // Opening a pipe would wait for a writer, so the kind of file is checked first.
    let kind = std::fs::metadata(path).map_err(io_error(path))?.file_type();
    if kind.is_dir() {
        return Err(io_error(path)(ErrorKind::IsADirectory.into()));
    }
    if !kind.is_file() {
        bail!(Value, "load: {}: this is not a regular file", path.display());
    }
    File::open(path).map_err(io_error(path))
}

impl Source {
    pub fn open(path: &Path) -> Result<Source> {
        let file = open_regular_file(path)?;
        let version = Version::of(&file).map_err(io_error(path))?;
        Ok(Source {
            path: path.into(),
            handle: Handle::Open(Medium::File(Arc::new(file))),
            len: version.len,
            version: Some(version),
            map: None,
        })
    }

    /// A file whose contents are `bytes`. Its tensors are copies, so only the source and its cursors
    /// refer to them. `name` stands for its path.
    pub fn in_memory(name: &str, bytes: &'static [u8]) -> Source {
        Source {
            path: name.into(),
            handle: Handle::Open(Medium::Memory(bytes)),
            len: bytes.len() as u64,
            version: None,
            map: None,
        }
    }

    /// Gives up the file's descriptor. Each later read opens the file again, and fails if it has been
    /// changed or replaced.
    pub fn close(&mut self) -> Result<()> {
        let path = std::path::absolute(&self.path).map_err(io_error(&self.path))?;
        self.handle = Handle::Closed(path);
        Ok(())
    }

    fn medium(&self) -> Result<Medium> {
        match &self.handle {
            Handle::Open(medium) => Ok(medium.clone()),
            Handle::Closed(path) => {
                let medium = Medium::File(Arc::new(open_regular_file(path)?));
                self.check_unchanged(&medium)?;
                Ok(medium)
            }
        }
    }

    /// Maps the file copy-on-write, so that [`tensor`](Self::tensor) need not read it.
    ///
    /// # Safety
    ///
    /// Nothing may change or truncate the file while its tensors live.
    pub unsafe fn map(&mut self) -> Result<()> {
        let Medium::File(file) = self.medium()? else { return Ok(()) };
        // Reserving no swap lets a file larger than memory open.
        let mut options = MmapOptions::new();
        options.no_reserve_swap();
        // SAFETY: a mapping is sound while its file stays as it is. Only this file's tensors read
        // the mapping, and this function's contract covers their lifetimes.
        let map = unsafe { options.map_copy(&*file) };
        let map = map.map_err(|error| self.read_error(error))?;
        self.map = Some(Arc::new(map.into()));
        Ok(())
    }

    /// The error for a file whose contents are wrong.
    pub fn invalid(&self, reason: impl Display) -> Error {
        error!(Value, "load: {}: {reason}", self.path.display())
    }

    /// The error for a read that the system failed. Ranges are checked before they are read, so an
    /// early end means that the file has shrunk.
    pub fn read_error(&self, error: io::Error) -> Error {
        if error.kind() == ErrorKind::UnexpectedEof {
            return self.invalid("the file became shorter while it was being read");
        }
        io_error(&self.path)(error)
    }

    /// Checks that the file holds `what`, which is `bytes` long from `offset`.
    pub fn check_range(&self, offset: u64, bytes: u64, what: &str) -> Result<()> {
        let end = offset.saturating_add(bytes);
        if end > self.len {
            return Err(self.invalid(format!(
                "the file is cut off: {what} ends at byte {end}, but it has {}",
                self.len
            )));
        }
        Ok(())
    }

    /// Reads `count` bytes from `offset`. `what` names them in an error.
    pub fn read_bytes(&self, offset: u64, count: usize, what: &str) -> Result<Vec<u8>> {
        self.check_range(offset, count as u64, what)?;
        let mut bytes = vec![0; count];
        self.medium()?.read_at(&mut bytes, offset).map_err(|error| self.read_error(error))?;
        Ok(bytes)
    }

    /// The first bytes, by which a format is known.
    pub fn read_magic(&self) -> Result<Vec<u8>> {
        let start = self.read_bytes(0, self.len.min(MAGIC_BYTES) as usize, "the header")?;
        self.refuse_placeholder(&start)?;
        Ok(start)
    }

    /// A cursor at the file's start.
    pub fn cursor(&self) -> Result<MediumCursor> {
        Ok(MediumCursor::new(self.medium()?, self.len))
    }

    /// The whole text of a JSON file, without the byte order mark that it may start with.
    pub fn read_text(&self) -> Result<String> {
        if self.len > MAX_JSON_BYTES {
            let reason = format!("its {} bytes are past the limit of {MAX_JSON_BYTES}", self.len);
            return Err(self.invalid(reason));
        }
        let bytes = self.read_bytes(0, self.len as usize, "the text")?;
        self.refuse_placeholder(&bytes)?;
        let text = std::str::from_utf8(&bytes)
            .map_err(|error| self.invalid(format!("this is not UTF-8: {error}")))?;
        Ok(text.trim_start_matches('\u{feff}').into())
    }

    /// The error for text that does not parse as JSON.
    pub fn invalid_json(&self, error: serde_json::Error) -> Error {
        self.invalid(format!("this is not valid JSON: {error}"))
    }

    /// Refuses the files that a failed or skipped download leaves, given their first bytes.
    fn refuse_placeholder(&self, start: &[u8]) -> Result<()> {
        if start.is_empty() {
            return Err(self.invalid("the file is empty"));
        }
        if start.starts_with(b"version https://git-lfs") {
            return Err(
                self.invalid("this is a Git LFS pointer; run `git lfs pull` to get the file")
            );
        }
        Ok(())
    }

    /// The bytes of an entry's elements, or an error if its shape is too big for a tensor.
    pub fn checked_size(&self, entry: &Entry) -> Result<u64> {
        let op = format!("load: {}", self.path.display());
        Ok(checked_bytes(&op, &entry.shape, entry.dtype.itemsize())? as u64)
    }

    /// Checks that the file holds all of an entry.
    pub fn check_entry(&self, entry: &Entry) -> Result<()> {
        self.check_range(entry.offset, self.checked_size(entry)?, "the data")
    }

    /// The file's mapping, if there is one in which an entry can be used as it is.
    pub fn mapping_of(&self, entry: &Entry) -> Option<&Arc<MmapRaw>> {
        let map = self.map.as_ref()?;
        let is_inside = entry.offset as usize + entry.nbytes() <= map.len();
        (is_inside && entry.swaps.is_empty()).then_some(map)
    }

    /// An entry's tensor: a view of the mapping if it can be, and otherwise a copy.
    pub fn tensor(&self, entry: &Entry) -> Result<Tensor> {
        self.check_entry(entry)?;
        let Some(map) = self.mapping_of(entry) else {
            return host::without_gil_if_heavy(entry.nbytes(), || {
                let buffer = self.read_buffer(entry.offset, entry.nbytes())?;
                // SAFETY: `read_buffer` has filled a buffer of exactly this entry's size.
                Ok(unsafe { entry.tensor_from_buffer(buffer) })
            });
        };
        let address = map.as_mut_ptr().expose_provenance() + entry.offset as usize;
        // SAFETY: `mapping_of` has checked that the entry lies inside the mapping, which the owner
        // keeps alive. It is private and writable, and `map` requires the file to stay as it is.
        let data = unsafe { DataPtr::borrowed(address, Box::new(map.clone())) };
        Ok(entry.tensor_over(data))
    }

    /// Reads a range into a new buffer, on several threads if it is large.
    fn read_buffer(&self, offset: u64, bytes: usize) -> Result<Buffer> {
        let buffer = Buffer::uninit("load", bytes)?;
        let medium = self.medium()?;
        let first_error = OnceLock::new();
        let piece_count = bytes.div_ceil(PIECE_BYTES);
        pool::for_each(pool::threads_for(piece_count, bytes), piece_count, &|pieces| {
            let start = pieces.start * PIECE_BYTES;
            let end = bytes.min(pieces.end * PIECE_BYTES);
            debug_assert!(start <= end);
            // SAFETY: the pool gives each call its own pieces, so the ranges are disjoint parts of
            // the new buffer. Only `read_at` uses the slice, and it only writes.
            let part =
                unsafe { std::slice::from_raw_parts_mut(buffer.ptr().add(start), end - start) };
            if let Err(error) = medium.read_at(part, offset + start as u64) {
                first_error.get_or_init(|| error);
            }
        });
        if let Some(error) = first_error.into_inner() {
            return Err(self.read_error(error));
        }
        self.check_unchanged(&medium)?;
        Ok(buffer)
    }

    fn check_unchanged(&self, medium: &Medium) -> Result<()> {
        let Medium::File(file) = medium else { return Ok(()) };
        let version = Version::of(file).map_err(|error| self.read_error(error))?;
        if Some(version) != self.version {
            return Err(self.invalid("the file changed while it was being read"));
        }
        Ok(())
    }
}

#[cfg(test)]
impl Source {
    /// A temporary file with these contents, which has no name once it is open.
    pub fn with_contents(bytes: &[u8]) -> Source {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), bytes).unwrap();
        Source::open(file.path()).unwrap()
    }
}
