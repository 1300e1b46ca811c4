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

/// Threads share a read in pieces of this size.
const PIECE: usize = 1 << 21;

/// Where a tensor is in a file.
pub(super) struct Entry {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub order: Order,
    /// Whether its byte order is not the machine's.
    pub swapped: bool,
    pub offset: u64,
}

pub(super) struct Source {
    path: PathBuf,
    file: File,
    pub len: u64,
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
        Ok(Source {
            path: path.into(),
            len: file.metadata().map_err(failed)?.len(),
            file,
            map: None,
        })
    }

    /// # Safety
    ///
    /// Nothing may change or truncate the file while its tensors live.
    pub unsafe fn mapped(mut self) -> Result<Source> {
        // SAFETY: the caller's promise. Reserving no swap lets a file larger than memory open.
        let map = unsafe { MmapOptions::new().no_reserve_swap().map_copy(&self.file) };
        self.map = Some(Arc::new(map.map_err(|error| self.failed(error))?.into()));
        Ok(self)
    }

    pub fn invalid(&self, why: impl std::fmt::Display) -> Error {
        error!(Value, "load: {}: {why}", self.path.display())
    }

    fn failed(&self, source: io::Error) -> Error {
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

    pub fn tensor(&self, entry: &Entry) -> Result<Tensor> {
        let Entry { dtype, ref shape, order, swapped, offset } = *entry;
        let bytes =
            checked_bytes(&format!("load: {}", self.path.display()), shape, dtype.itemsize())?;
        self.require(offset, bytes as u64, "the data")?;
        let data = match &self.map {
            Some(map) if !swapped && offset as usize + bytes <= map.len() => {
                // SAFETY: the range is in the map, which is private, and the caller of `mapped`
                // promised that the file stays as it is.
                unsafe {
                    DataPtr::borrowed(
                        map.as_mut_ptr().expose_provenance() + offset as usize,
                        Box::new(map.clone()),
                    )
                }
            }
            _ => {
                self.read(offset, bytes, if swapped { dtype.real().itemsize() } else { 1 })?.into()
            }
        };
        let storage = Storage::new(data, bytes, Device::Cpu, Access::Writable);
        Ok(Tensor(View { storage, layout: Layout::dense(shape, dtype.itemsize(), order), dtype }))
    }

    /// Reads a range, and reverses each `word` bytes of it.
    fn read(&self, offset: u64, bytes: usize, word: usize) -> Result<Buffer> {
        let (buffer, failure, pieces) =
            (Buffer::uninit("load", bytes)?, OnceLock::new(), bytes.div_ceil(PIECE));
        host::released_for(bytes, || {
            pool::for_each(pool::threads_for(pieces, bytes), pieces, &|pieces| {
                let (start, end) = (pieces.start * PIECE, bytes.min(pieces.end * PIECE));
                // SAFETY: the ranges are disjoint parts of the new buffer, and are only written
                // until the read has filled them.
                let part =
                    unsafe { std::slice::from_raw_parts_mut(buffer.ptr().add(start), end - start) };
                match read_at(&self.file, part, offset + start as u64) {
                    Ok(()) if word > 1 => part.chunks_exact_mut(word).for_each(<[u8]>::reverse),
                    Ok(()) => {}
                    Err(error) => drop(failure.set(error)),
                }
            })
        });
        failure.into_inner().map_or(Ok(buffer), |error| Err(self.failed(error)))
    }
}
