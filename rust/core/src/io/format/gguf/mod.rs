//! llama.cpp's GGUF format, versions 2 and 3.
//!
//! A file is the magic, the version, the counts of tensors and of metadata keys, the metadata, a row
//! for each tensor, and then the tensors' data. The data, and each tensor in it, starts at a multiple
//! of the file's alignment. Numbers are little-endian, and shapes are stored innermost axis first.

mod layout;
mod read;
pub(crate) mod split;
mod types;
mod values;
mod write;

pub use types::GgufType;
pub use write::{GgufTensorSpec, GgufWriter};

use super::interface::{FileFormat, Holds};

pub(crate) const FORMAT: FileFormat = FileFormat {
    extension: layout::EXTENSION,
    matches_magic: |start| start.starts_with(layout::MAGIC),
    read_contents: read::read_contents,
    holds: Holds::NamedTensors { default_name: "tensor", write: write::write },
};

#[cfg(test)]
mod tests;
