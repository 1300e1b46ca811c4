//! Sends a file to the format that its name asks for.

use super::archive::{Archive, Item};
use super::entry::Compression;
use super::format::interface::{FileFormat, Holds};
use super::format::{extensions_in_words, npz, writable_formats};
use super::snapshot::with_shared_memory_held;
use super::write::is_named;
use crate::error::Result;
use std::path::Path;

/// The format that a path's extension names.
pub(crate) fn format_named_by(path: &Path) -> Option<&'static FileFormat> {
    writable_formats().find(|format| is_named(path, format.extension))
}

/// Saves named tensors as one file.
pub(crate) fn save_file(path: &Path, archive: &Archive) -> Result<()> {
    let Some(format) = format_named_by(path) else {
        bail!(
            Value,
            "save: {}: the name must end in {}, or be a folder's",
            path.display(),
            extensions_in_words()
        );
    };
    match format.holds {
        Holds::NamedTensors { write, .. } => {
            with_shared_memory_held(archive, || write(path, archive))
        }
        Holds::OneTensor { .. } => bail!(
            Value,
            "save: {}: {} holds one plain tensor, with no name or metadata; use .safetensors",
            path.display(),
            format.extension
        ),
        Holds::ReadOnly => unreachable!("a path names only a format that is written"),
    }
}

impl Archive {
    /// One item, under the name that `save` gives a lone tensor at `path`, which must name one file.
    pub fn of_one(path: &Path, item: Item) -> Result<Archive> {
        let Some(format) = format_named_by(path).filter(|_| !path.is_dir()) else {
            bail!(
                Value,
                "save: {}: a lone tensor needs a file's name, which must end in {}",
                path.display(),
                extensions_in_words()
            );
        };
        let name = match format.holds {
            Holds::NamedTensors { default_name, .. } => default_name,
            Holds::OneTensor { .. } | Holds::ReadOnly => "",
        };
        Ok([(name, item)].into_iter().collect())
    }

    /// Saves this as a deflated .npz file.
    pub fn save_compressed(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        if !is_named(path, npz::EXTENSION) {
            bail!(Value, "save: {}: only .npz can be compressed", path.display());
        }
        with_shared_memory_held(self, || npz::write(path, self, Compression::Deflated))
    }
}
