//! Saving to a file, a shard index, a folder, bytes or a stream.

use super::layout::native;
use super::shards::save_checkpoint;
use super::{index, overwrite};
use crate::error::{Result, io_error};
use crate::io::archive::Archive;
use crate::io::file_type::FileType;
use crate::io::format::safetensors;
use crate::io::save::{Savable, save_file, write_file};
use crate::io::sink::{Sink, StreamSink, memory_for};
use crate::io::source::{BYTES_NAME, STREAM_NAME};
use crate::io::write::is_named;
use crate::tensor::Tensor;
use std::io::Write;
use std::path::{Path, is_separator};

/// Saves one tensor: as .npy, as `arr_0` in .npz, or as `tensor` in .safetensors.
///
/// The path is replaced in one step, keeping its mode. A symlink is replaced, and not written through.
/// A read-only file is refused.
pub fn save(path: impl AsRef<Path>, tensor: &Tensor) -> Result<()> {
    let path = path.as_ref();
    if FileType::of_path(path) == Some(FileType::Npy) {
        return save_file(path, tensor);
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

/// The bytes of the file that [`save`] writes for a tensor, or [`save_archive`] for an archive.
///
/// ```
/// use ndrs::io::{self, FileType};
///
/// let bytes = io::save_bytes(&ndrs::tensor![1, 2], FileType::Npy)?;
/// assert_eq!(io::load_bytes(&bytes)?.into_tensor()?.to_vec::<i32>()?, [1, 2]);
/// # Ok::<(), ndrs::Error>(())
/// ```
pub fn save_bytes<'a>(contents: impl Into<Savable<'a>>, file_type: FileType) -> Result<Vec<u8>> {
    save_in_memory(contents.into(), file_type, Path::new(BYTES_NAME))
}

/// Writes what [`save_bytes`] gives to a stream, which need not seek, and flushes that.
///
/// A .npz file is built in memory first. The other formats go out a piece at a time, so an error may
/// leave part of a file, and `writer` must not write to the tensors.
pub fn save_to_writer<'a>(
    mut writer: impl Write,
    contents: impl Into<Savable<'a>>,
    file_type: FileType,
) -> Result<()> {
    let name = Path::new(STREAM_NAME);
    if matches!(file_type, FileType::Npz | FileType::CompressedNpz) {
        let bytes = save_in_memory(contents.into(), file_type, name)?;
        writer.write_all(&bytes).map_err(io_error(name))?;
    } else {
        save_to_sink(&mut StreamSink::new(&mut writer), contents.into(), file_type, name)?;
    }
    writer.flush().map_err(io_error(name))
}

fn save_in_memory(contents: Savable, file_type: FileType, name: &Path) -> Result<Vec<u8>> {
    let mut memory = match contents {
        Savable::Tensor(tensor) => memory_for([tensor.nbytes()])?,
        Savable::Archive(archive) => {
            memory_for(archive.items.iter().map(|(_, item)| item.nbytes()))?
        }
    };
    save_to_sink(&mut memory, contents, file_type, name)?;
    let mut bytes = memory.into_inner();
    if file_type == FileType::CompressedNpz {
        bytes.shrink_to_fit();
    }
    Ok(bytes)
}

fn save_to_sink(
    sink: &mut dyn Sink,
    contents: Savable,
    file_type: FileType,
    name: &Path,
) -> Result<()> {
    if let (Savable::Archive(archive), FileType::Safetensors) = (contents, file_type) {
        let plain = native::split(&archive.items, &archive.metadata)?;
        return write_file(sink, Savable::Archive(&plain), file_type, name);
    }
    write_file(sink, contents, file_type, name)
}
