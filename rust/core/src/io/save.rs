//! Sends a file to the format that its name or its type asks for.

use super::archive::{Archive, Item};
use super::entry::Compression;
use super::file_type::FileType;
use super::format::interface::Holds;
use super::format::{extensions_in_words, npz};
use super::sink::Sink;
use super::snapshot::with_shared_memory_held;
use super::write::replace_file;
use crate::error::Result;
use crate::tensor::Tensor;
use std::path::Path;

/// What a file is to hold. A reference to a tensor or to an archive converts to it.
#[derive(Clone, Copy, Debug)]
pub enum Savable<'a> {
    /// One tensor, which is `arr_0` in .npz, and `tensor` in .safetensors and .gguf.
    Tensor(&'a Tensor),
    /// Named tensors, which .npy cannot hold.
    Archive(&'a Archive),
}

impl<'a> From<&'a Tensor> for Savable<'a> {
    fn from(tensor: &'a Tensor) -> Savable<'a> {
        Savable::Tensor(tensor)
    }
}

impl<'a> From<&'a Archive> for Savable<'a> {
    fn from(archive: &'a Archive) -> Savable<'a> {
        Savable::Archive(archive)
    }
}

/// Writes a whole file. `path` is for errors.
pub(crate) fn write_file(
    sink: &mut dyn Sink,
    contents: Savable,
    file_type: FileType,
    path: &Path,
) -> Result<()> {
    let format = file_type.format();
    match (&format.holds, contents) {
        (Holds::OneTensor { write }, Savable::Tensor(tensor)) => write(sink, tensor, path),
        (Holds::OneTensor { .. }, Savable::Archive(_)) => bail!(
            Value,
            "save: {}: {} holds one plain tensor, with no name or metadata; use .safetensors",
            path.display(),
            format.extension
        ),
        (Holds::NamedTensors { .. }, Savable::Tensor(tensor)) => {
            let archive = file_type.archive_of_one(tensor.clone().into());
            write_file(sink, Savable::Archive(&archive), file_type, path)
        }
        (Holds::NamedTensors { write, .. }, Savable::Archive(archive)) => {
            with_shared_memory_held(archive, || match file_type {
                FileType::CompressedNpz => npz::write(sink, archive, path, Compression::Deflated),
                _ => write(sink, archive, path),
            })
        }
        (Holds::ReadOnly, _) => unreachable!("a file type is a format that is written"),
    }
}

/// Saves one file, in the format that its name asks for.
pub(crate) fn save_file<'a>(path: &Path, contents: impl Into<Savable<'a>>) -> Result<()> {
    let Some(file_type) = FileType::of_path(path) else {
        bail!(
            Value,
            "save: {}: the name must end in {}, or be a folder's",
            path.display(),
            extensions_in_words()
        );
    };
    replace_file(path, |file| write_file(file, contents.into(), file_type, path))
}

impl Archive {
    /// One item, under the name that `save` gives a lone tensor at `path`, which must name one file.
    pub fn of_one(path: &Path, item: Item) -> Result<Archive> {
        let Some(file_type) = FileType::of_path(path).filter(|_| !path.is_dir()) else {
            bail!(
                Value,
                "save: {}: a lone tensor needs a file's name, which must end in {}",
                path.display(),
                extensions_in_words()
            );
        };
        Ok(file_type.archive_of_one(item))
    }

    /// Saves this as a deflated .npz file.
    pub fn save_compressed(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        if FileType::of_path(path) != Some(FileType::Npz) {
            bail!(Value, "save: {}: only .npz can be compressed", path.display());
        }
        replace_file(path, |file| write_file(file, self.into(), FileType::CompressedNpz, path))
    }
}
