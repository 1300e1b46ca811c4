//! What every format's writer shares: replacing a file in one step, and writing elements.

use super::sink::Sink;
use crate::device::Device;
use crate::error::{Result, io_error};
use crate::graph;
use crate::runtime::host;
use crate::tensor::Tensor;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// The start of the name of every temporary file and folder.
pub(crate) const TEMPORARY_PREFIX: &str = ".ndrs-";
/// The end of the name of an [`AtomicFile`] that has not been committed.
pub(crate) const TEMPORARY_SUFFIX: &str = ".tmp";
/// The most bytes that are gathered from a view, or fetched from a GPU, at a time.
const PIECE_BYTES: usize = 1 << 25;

/// A temporary file that takes the place of a path on `commit`, and is otherwise deleted.
pub(crate) struct AtomicFile {
    file: NamedTempFile,
    path: PathBuf,
}

impl AtomicFile {
    /// It has the mode of the file at `path`, or else the umask's. A symlink there is not followed.
    pub fn new(path: &Path) -> Result<AtomicFile> {
        let old = fs::symlink_metadata(path).ok().filter(|old| !old.is_symlink());
        if let Some(old) = &old {
            if old.is_dir() {
                return Err(io_error(path)(ErrorKind::IsADirectory.into()));
            }
            if !old.is_file() {
                bail!(Value, "save: {}: this is not a regular file", path.display());
            }
        }
        check_replaceable(path)?;
        let mut options = File::options();
        options.write(true).create_new(true);
        #[cfg(unix)]
        {
            // The old file may be private, so the new one is until it has been given the same mode.
            let mode = if old.is_some() { 0o600 } else { 0o666 };
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
        }
        let file = tempfile::Builder::new()
            .prefix(TEMPORARY_PREFIX)
            .suffix(TEMPORARY_SUFFIX)
            .make_in(folder_of(path), |name| options.open(name))
            .map_err(io_error(path))?;
        if let Some(old) = old {
            file.as_file().set_permissions(old.permissions()).map_err(io_error(path))?;
        }
        Ok(AtomicFile { file, path: path.into() })
    }

    pub fn commit(self) -> Result<()> {
        let AtomicFile { file, path } = self;
        let outcome = host::without_gil(|| {
            // A power cut could lose the old file along with the new, so the new one must reach the
            // disk first. With no old file there is nothing to lose, and no need to wait.
            if path.exists() {
                file.as_file().sync_all()?;
            }
            file.persist(&path)?;
            Ok(())
        });
        outcome.map_err(io_error(&path))
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.as_file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.as_file().flush()
    }
}

impl Seek for AtomicFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.as_file().seek(to)
    }
}

/// Replaces the file at `path` in one step with what `write` writes, unless that fails.
pub(crate) fn replace_file(
    path: &Path,
    write: impl FnOnce(&mut dyn Sink) -> Result<()>,
) -> Result<()> {
    let mut file = AtomicFile::new(path)?;
    write(&mut file)?;
    file.commit()
}

/// Refuses a file that is read-only, or that this user may not write. The system would let it be
/// renamed over or deleted, since it asks only about the folder.
pub(crate) fn check_replaceable(path: &Path) -> Result<()> {
    let Ok(old) = fs::symlink_metadata(path) else { return Ok(()) };
    if !old.is_file() {
        return Ok(());
    }
    check_write_permission(path, &old).map_err(io_error(path))
}

#[cfg(unix)]
fn check_write_permission(path: &Path, file: &fs::Metadata) -> io::Result<()> {
    // The superuser may write any file, but a read-only one is still meant to stay.
    if file.permissions().readonly() {
        return Err(io::Error::from_raw_os_error(libc::EACCES));
    }
    // Opening the file to find out would make an overlay file system copy all of it.
    let path = std::ffi::CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: `path` ends in a NUL and outlives the call, which only reads it.
    if unsafe { libc::faccessat(libc::AT_FDCWD, path.as_ptr(), libc::W_OK, libc::AT_EACCESS) } == 0
    {
        return Ok(());
    }
    let error = io::Error::last_os_error();
    if error.kind() == ErrorKind::PermissionDenied { Err(error) } else { Ok(()) }
}

#[cfg(not(unix))]
fn check_write_permission(_: &Path, file: &fs::Metadata) -> io::Result<()> {
    if file.permissions().readonly() { Err(ErrorKind::PermissionDenied.into()) } else { Ok(()) }
}

/// Waits until a file's contents are on the disk.
pub(crate) fn sync_file(path: &Path) -> Result<()> {
    let file = File::options().append(true).open(path).map_err(io_error(path))?;
    file.sync_all().map_err(io_error(path))
}

/// Whether anything has this path, even a broken symlink.
pub(crate) fn is_taken(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok()
}

/// The folder that a file is in.
pub(crate) fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    }
}

/// Whether a path ends in `ending`, in any letter case. `ending` must be in lower case.
pub(crate) fn is_named(path: &Path, ending: &str) -> bool {
    path.to_string_lossy().to_ascii_lowercase().ends_with(ending)
}

/// Writes a tensor's elements in row-major order, as they were at one moment. `path` is for errors.
pub(crate) fn write_elements(to: &mut dyn Write, tensor: &Tensor, path: &Path) -> Result<()> {
    if tensor.nbytes() <= PIECE_BYTES {
        return write_pieces(to, tensor, path);
    }
    let _guard = tensor.read_guard()?;
    // Recording an op could wait for a thread that is itself waiting for the guard.
    graph::eagerly(|| write_pieces(to, tensor, path))
}

fn write_pieces(to: &mut dyn Write, tensor: &Tensor, path: &Path) -> Result<()> {
    let outermost_axis = tensor.shape().iter().position(|&extent| extent > 1);
    if tensor.nbytes() > PIECE_BYTES
        && let Some(axis) = outermost_axis
    {
        let extent = tensor.shape()[axis];
        let step = (PIECE_BYTES / (tensor.nbytes() / extent)).max(1);
        for start in (0..extent).step_by(step) {
            let piece = tensor.narrow(axis, start, step.min(extent - start))?;
            write_pieces(to, &piece, path)?;
        }
        return Ok(());
    }
    let dense = tensor.to(Device::Cpu)?.contiguous()?;
    host::without_gil_if_heavy(dense.nbytes(), || {
        to.write_all(&dense.as_cpu_slice()?).map_err(io_error(path))
    })
}
