//! Tensor files: .npy and .safetensors. A file is known by its contents, not by its name.

mod literal;
mod npy;
mod safetensors;
mod source;

use crate::error::Result;
use crate::tensor::Tensor;
use source::Source;
use std::collections::BTreeMap;
use std::path::Path;

/// Named tensors, in the order of their file.
#[derive(Clone, Debug, Default)]
pub struct Archive {
    /// The tensors and their names.
    pub tensors: Vec<(String, Tensor)>,
    /// The file's own notes.
    pub metadata: BTreeMap<String, String>,
}

impl Archive {
    /// The tensor with this name.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.tensors.iter().find(|(own, _)| own == name).map(|(_, tensor)| tensor)
    }
}

/// What a file holds.
#[derive(Clone, Debug)]
pub enum Loaded {
    /// One tensor, from .npy.
    Tensor(Tensor),
    /// Named tensors.
    Archive(Archive),
}

/// Reads a file into memory of its own.
pub fn load(path: impl AsRef<Path>) -> Result<Loaded> {
    open(&Source::open(path.as_ref())?)
}

/// Maps a file copy-on-write, so that writes to the tensors never reach it. Only the header is read
/// until the tensors are used.
///
/// # Safety
///
/// Nothing may change or truncate the file while the tensors live.
pub unsafe fn map(path: impl AsRef<Path>) -> Result<Loaded> {
    // SAFETY: the caller's promise.
    open(&unsafe { Source::open(path.as_ref())?.mapped() }?)
}

fn open(source: &Source) -> Result<Loaded> {
    let start = source.bytes(0, source.len.min(64) as usize, "the header")?;
    if start.starts_with(npy::MAGIC) {
        return source.tensor(&npy::read_header(source)?).map(Loaded::Tensor);
    }
    if !safetensors::is_one(&start) {
        return Err(source.invalid(match &start[..] {
            [] => "the file is empty",
            _ if start.starts_with(b"version https://git-lfs") => {
                "this is a Git LFS pointer; run `git lfs pull` to get the file"
            }
            _ => "this is not a .npy or .safetensors file",
        }));
    }
    let (entries, metadata) = safetensors::read_header(source)?;
    let tensors = entries.into_iter().map(|(name, entry)| Ok((name, source.tensor(&entry)?)));
    Ok(Loaded::Archive(Archive { tensors: tensors.collect::<Result<_>>()?, metadata }))
}
