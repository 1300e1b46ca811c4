//! Replacing a file in one step.

use crate::error::{Result, io_error};
use crate::runtime::host;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// A temporary file that takes the place of a path on `commit`, and is otherwise deleted.
pub(super) struct AtomicFile {
    file: NamedTempFile,
    path: PathBuf,
}

impl AtomicFile {
    /// It has the mode of the file at `path`, or else the umask's. A symlink there is not followed.
    pub fn new(path: &Path) -> Result<AtomicFile> {
        let old = fs::symlink_metadata(path).ok().filter(|old| !old.is_symlink());
        match &old {
            Some(old) if old.is_dir() => {
                return Err(io_error(path)(ErrorKind::IsADirectory.into()));
            }
            Some(old) if !old.is_file() => {
                bail!(Value, "save: {}: this is not a regular file", path.display())
            }
            _ => {}
        }
        let mut options = File::options();
        options.write(true).create_new(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(
            &mut options,
            if old.is_some() { 0o600 } else { 0o666 },
        );
        let mut builder = tempfile::Builder::new();
        let file = builder
            .prefix(".ndrs-")
            .suffix(".tmp")
            .make_in(folder_of(path), |name| options.open(name));
        let file = file.map_err(io_error(path))?;
        old.map_or(Ok(()), |old| file.as_file().set_permissions(old.permissions()))
            .map_err(io_error(path))?;
        Ok(AtomicFile { file, path: path.into() })
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn commit(self) -> Result<()> {
        let AtomicFile { file, path } = self;
        host::without_gil(|| {
            // Only an old file can be lost to a power cut, so only then is the disk waited for.
            if path.exists() {
                file.as_file().sync_all()?;
            }
            file.persist(&path).map(drop).map_err(|failure| failure.error)
        })
        .map_err(io_error(&path))
    }
}

/// The folder that a file is in.
pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
