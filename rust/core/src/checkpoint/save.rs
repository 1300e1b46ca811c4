//! Saving to any path: a file, a shard index or a folder.

use super::layout::native;
use super::shards::save_checkpoint;
use super::{index, overwrite};
use crate::error::Result;
use crate::io::archive::Archive;
use crate::io::format::interface::Holds;
use crate::io::format::safetensors;
use crate::io::save::{format_named_by, save_file};
use crate::io::write::is_named;
use crate::tensor::Tensor;
use std::path::{Path, is_separator};

/// Saves one tensor: as .npy, as `arr_0` in .npz, or as `tensor` in .safetensors.
///
/// The path is replaced in one step, keeping its mode. A symlink is replaced, and not written through.
/// A read-only file is refused.
pub fn save(path: impl AsRef<Path>, tensor: &Tensor) -> Result<()> {
    let path = path.as_ref();
    if let Some(format) = format_named_by(path)
        && let Holds::OneTensor { write } = format.holds
    {
        return write(path, tensor);
    }
    save_archive(path, &Archive::of_one(path, tensor.clone().into())?)
}

/// Saves named tensors as [`save`] does: to .safetensors, .npz, .gguf, a .safetensors.index.json with its
/// shards, or a folder, which must exist or be named with a final slash.
///
/// In a model folder, weights in a layout that its config does not declare are refused.
pub fn save_archive(path: impl AsRef<Path>, archive: &Archive) -> Result<()> {
    let path = path.as_ref();
    let is_folder = path.is_dir() || path.to_string_lossy().ends_with(is_separator);
    if is_folder || index::is_index(path) {
        save_checkpoint(path, archive, None)
    } else if is_named(path, safetensors::EXTENSION) {
        overwrite::check_file(path, archive)?;
        save_file(path, &native::split(&archive.items, &archive.metadata)?)
    } else {
        save_file(path, archive)
    }
}
