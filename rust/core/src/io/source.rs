//! An open file, and tensors from ranges of it.

use crate::device::Device;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::layout::{Layout, Order, checked_bytes};
use crate::runtime::buffer::Buffer;
use crate::runtime::{host, pool};
use crate::storage::{Access, DataPtr, Storage, View};
use crate::tensor::Tensor;
use memmap2::{MmapOptions, MmapRaw};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

/// Threads share a read in pieces of this size.
const PIECE: usize = 1 << 21;
/// The most JSON that is read, which is the safetensors format's own limit for a header.
pub(super) const MAX_JSON: u64 = 100_000_000;

/// `count` words from `offset` in each element, whose bytes are in the wrong order.
#[derive(Clone, Copy, Debug)]
pub(super) struct Swap {
    pub offset: usize,
    pub word: usize,
    pub count: usize,
}

/// Where a tensor is in a file.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub order: Order,
    pub swaps: Vec<Swap>,
    pub offset: u64,
}

impl Entry {
    /// The size of one that has passed [`Source::check`].
    pub fn nbytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.itemsize()
    }

    /// The tensor, from a buffer that holds its bytes as they are in the file.
    pub fn tensor(&self, buffer: Buffer) -> Tensor {
        if !self.swaps.is_empty() {
            // SAFETY: the buffer is owned, and has been filled with this many bytes.
            let bytes = unsafe { std::slice::from_raw_parts_mut(buffer.ptr(), self.nbytes()) };
            for element in bytes.chunks_exact_mut(self.dtype.itemsize()) {
                for &Swap { offset, word, count } in &self.swaps {
                    element[offset..][..word * count]
                        .chunks_exact_mut(word)
                        .for_each(<[u8]>::reverse);
                }
            }
        }
        self.over(buffer.into())
    }

    fn over(&self, data: DataPtr) -> Tensor {
        let storage = Storage::new(data, self.nbytes(), Device::Cpu, Access::Writable);
        let layout = Layout::dense(&self.shape, self.dtype.itemsize(), self.order);
        Tensor(View { storage, layout, dtype: self.dtype })
    }
}

pub(super) struct Source {
    pub path: PathBuf,
    pub file: File,
    pub len: u64,
    modified: Option<SystemTime>,
    map: Option<Arc<MmapRaw>>,
}

#[cfg(unix)]
fn read_at(file: &File, into: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, into, offset)
}

#[cfg(windows)]
fn read_at(file: &File, into: &mut [u8], offset: u64) -> io::Result<()> {
    let mut done = 0;
    while done < into.len() {
        match std::os::windows::fs::FileExt::seek_read(
            file,
            &mut into[done..],
            offset + done as u64,
        )? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            count => done += count,
        }
    }
    Ok(())
}

impl Source {
    pub fn open(path: &Path) -> Result<Source> {
        let failed = |source| Error::Io { path: path.into(), source };
        // Opening a pipe would wait for a writer, so the kind is checked first.
        match std::fs::metadata(path).map_err(failed)? {
            about if about.is_dir() => return Err(failed(ErrorKind::IsADirectory.into())),
            about if !about.is_file() => {
                bail!(Value, "load: {}: this is not a regular file", path.display())
            }
            _ => {}
        }
        let file = File::open(path).map_err(failed)?;
        let about = file.metadata().map_err(failed)?;
        Ok(Source {
            path: path.into(),
            len: about.len(),
            modified: about.modified().ok(),
            file,
            map: None,
        })
    }

    /// # Safety
    ///
    /// Nothing may change or truncate the file while its tensors live.
    pub unsafe fn map(&mut self) -> Result<()> {
        // SAFETY: the caller's promise. Reserving no swap lets a file larger than memory open.
        let map = unsafe { MmapOptions::new().no_reserve_swap().map_copy(&self.file) };
        self.map = Some(Arc::new(map.map_err(|error| self.failed(error))?.into()));
        Ok(())
    }

    pub fn invalid(&self, why: impl std::fmt::Display) -> Error {
        error!(Value, "load: {}: {why}", self.path.display())
    }

    pub fn failed(&self, source: io::Error) -> Error {
        match source.kind() {
            ErrorKind::UnexpectedEof => {
                self.invalid("the file became shorter while it was being read")
            }
            _ => Error::Io { path: self.path.clone(), source },
        }
    }

    /// Checks that the file holds `what`, which is `bytes` long from `offset`.
    pub fn require(&self, offset: u64, bytes: u64, what: &str) -> Result<()> {
        let (end, len) = (offset.saturating_add(bytes), self.len);
        if end > len {
            return Err(self.invalid(format!(
                "the file is cut off: {what} ends at byte {end}, but it has {len}"
            )));
        }
        Ok(())
    }

    pub fn bytes(&self, offset: u64, count: usize, what: &str) -> Result<Vec<u8>> {
        self.require(offset, count as u64, what)?;
        let mut bytes = vec![0; count];
        read_at(&self.file, &mut bytes, offset).map_err(|error| self.failed(error))?;
        Ok(bytes)
    }

    /// The first bytes, by which a format is known.
    pub fn start(&self) -> Result<Vec<u8>> {
        let start = self.bytes(0, self.len.min(64) as usize, "the header")?;
        self.refuse_placeholder(&start).map(|()| start)
    }

    /// The file, to be read from its start.
    pub fn stream(&self) -> Result<&File> {
        io::Seek::rewind(&mut &self.file).map(|()| &self.file).map_err(|error| self.failed(error))
    }

    /// The JSON of a whole file, which may start with a byte order mark. The words `as_null` are
    /// replaced wherever they stand, in strings too.
    pub fn json(&self, as_null: &[&str]) -> Result<serde_json::Value> {
        if self.len > MAX_JSON {
            return Err(
                self.invalid(format!("its {} bytes are past the limit of {MAX_JSON}", self.len))
            );
        }
        let bytes = self.bytes(0, self.len as usize, "the text")?;
        self.refuse_placeholder(&bytes)?;
        let text = String::from_utf8(bytes)
            .map_err(|why| self.invalid(format!("this is not UTF-8: {why}")))?;
        let text = as_null.iter().fold(text, |text, word| text.replace(word, "null"));
        serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|why| self.invalid(format!("this is not valid JSON: {why}")))
    }

    /// Names what is left of a download that did not happen, from its first bytes.
    fn refuse_placeholder(&self, start: &[u8]) -> Result<()> {
        match start {
            [] => Err(self.invalid("the file is empty")),
            _ if start.starts_with(b"version https://git-lfs") => {
                Err(self.invalid("this is a Git LFS pointer; run `git lfs pull` to get the file"))
            }
            _ => Ok(()),
        }
    }

    /// The bytes of an entry, once its shape is known to be sound.
    pub fn size_of(&self, entry: &Entry) -> Result<u64> {
        let op = format!("load: {}", self.path.display());
        checked_bytes(&op, &entry.shape, entry.dtype.itemsize()).map(|bytes| bytes as u64)
    }

    /// Checks that the file holds an entry.
    pub fn check(&self, entry: &Entry) -> Result<()> {
        self.require(entry.offset, self.size_of(entry)?, "the data")
    }

    /// Whether [`tensor`](Self::tensor) would read nothing.
    pub fn maps(&self, entry: &Entry) -> bool {
        let inside = |map: &Arc<MmapRaw>| entry.offset as usize + entry.nbytes() <= map.len();
        entry.swaps.is_empty() && self.map.as_ref().is_some_and(inside)
    }

    pub fn tensor(&self, entry: &Entry) -> Result<Tensor> {
        self.check(entry)?;
        let Some(map) = self.map.as_ref().filter(|_| self.maps(entry)) else {
            return host::without_gil_if_heavy(entry.nbytes(), || {
                Ok(entry.tensor(self.read(entry.offset, entry.nbytes())?))
            });
        };
        let address = map.as_mut_ptr().expose_provenance() + entry.offset as usize;
        // SAFETY: the range is in the map, which is private, and the caller of `map` promised that the
        // file stays as it is.
        Ok(entry.over(unsafe { DataPtr::borrowed(address, Box::new(map.clone())) }))
    }

    fn read(&self, offset: u64, bytes: usize) -> Result<Buffer> {
        let (buffer, failure, pieces) =
            (Buffer::uninit("load", bytes)?, OnceLock::new(), bytes.div_ceil(PIECE));
        pool::for_each(pool::threads_for(pieces, bytes), pieces, &|pieces| {
            let (start, end) = (pieces.start * PIECE, bytes.min(pieces.end * PIECE));
            // SAFETY: the ranges are disjoint parts of the new buffer, and are only written
            // until the read has filled them.
            let part =
                unsafe { std::slice::from_raw_parts_mut(buffer.ptr().add(start), end - start) };
            if let Err(error) = read_at(&self.file, part, offset + start as u64) {
                drop(failure.set(error));
            }
        });
        failure.into_inner().map_or(Ok(()), |error| Err(self.failed(error)))?;
        let now = self.file.metadata().map_err(|error| self.failed(error))?;
        if (now.len(), now.modified().ok()) != (self.len, self.modified) {
            return Err(self.invalid("the file changed while it was being read"));
        }
        Ok(buffer)
    }
}
