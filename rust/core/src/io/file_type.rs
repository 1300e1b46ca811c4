//! The kinds of file that can be written where no path's extension says which.

use super::archive::{Archive, Item};
use super::format::interface::FileFormat;
use super::format::{extensions_in_words, gguf, npy, npz, safetensors};
use super::write::is_named;
use crate::error::{Error, Result};
use std::path::Path;
use std::str::FromStr;

/// A format that ndrs writes. It parses from the format's extension, with or without the dot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileType {
    /// NumPy's .npy, which holds one tensor with no name.
    Npy,
    /// NumPy's .npz.
    Npz,
    /// NumPy's .npz, deflated.
    CompressedNpz,
    /// .safetensors.
    Safetensors,
    /// llama.cpp's .gguf.
    Gguf,
}

impl FileType {
    /// The type that a path's extension names, in any letter case.
    pub fn of_path(path: &Path) -> Option<FileType> {
        let named = [FileType::Npy, FileType::Npz, FileType::Safetensors, FileType::Gguf];
        named.into_iter().find(|file_type| is_named(path, file_type.format().extension))
    }

    /// The archive of one item, under the name that `save` gives a lone tensor in this type of file.
    pub fn archive_of_one(self, item: Item) -> Archive {
        [(self.format().holds.lone_name(), item)].into_iter().collect()
    }

    pub(crate) fn format(self) -> &'static FileFormat {
        match self {
            FileType::Npy => &npy::FORMAT,
            FileType::Npz | FileType::CompressedNpz => &npz::FORMAT,
            FileType::Safetensors => &safetensors::FORMAT,
            FileType::Gguf => &gguf::FORMAT,
        }
    }
}

impl FromStr for FileType {
    type Err = Error;

    fn from_str(extension: &str) -> Result<FileType> {
        FileType::of_path(Path::new(&format!(".{extension}"))).ok_or_else(|| {
            error!(Value, "save: the format must be {}, not {extension:?}", extensions_in_words())
        })
    }
}
