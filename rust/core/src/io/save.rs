//! Saving, in the format that a path names.

use super::replace::AtomicFile;
use super::{Archive, Item, Metadata, Writer, coded, npy, npz, shards};
use crate::device::Device;
use crate::error::{Result, io_error};
use crate::runtime::host;
use crate::tensor::Tensor;
use std::io::Write;
use std::path::Path;

/// The most bytes that are gathered from a view, or fetched from a GPU, at a time.
const PIECE: usize = 1 << 25;

pub(super) fn is_named(path: &Path, ending: &str) -> bool {
    path.to_string_lossy().to_ascii_lowercase().ends_with(ending)
}

/// Writes a tensor's elements in row-major order. `path` is for errors.
pub(super) fn write_elements(to: &mut dyn Write, tensor: &Tensor, path: &Path) -> Result<()> {
    let axis = tensor.shape().iter().position(|&extent| extent > 1);
    if let Some(axis) = axis.filter(|_| tensor.nbytes() > PIECE) {
        let extent = tensor.shape()[axis];
        let step = (PIECE / (tensor.nbytes() / extent)).max(1);
        return (0..extent).step_by(step).try_for_each(|start| {
            write_elements(to, &tensor.narrow(axis, start, step.min(extent - start))?, path)
        });
    }
    let dense = tensor.to(Device::Cpu)?.contiguous()?;
    host::without_gil_if_heavy(dense.nbytes(), || {
        to.write_all(&dense.as_cpu_slice()?).map_err(io_error(path))
    })
}

/// Saves one tensor: as .npy, as `arr_0` in .npz, or as `tensor` in .safetensors.
///
/// The path is replaced in one step, keeping its mode. A symlink is replaced, and not written through.
pub fn save(path: impl AsRef<Path>, tensor: &Tensor) -> Result<()> {
    let path = path.as_ref();
    if !is_named(path, ".npy") {
        return save_archive(path, &Archive::of_one(path, tensor.clone().into()));
    }
    let file = AtomicFile::new(path)?;
    npy::write(&mut file.file(), tensor, path)?;
    file.commit()
}

/// Saves named tensors as [`save`] does: to .safetensors, .npz, a .safetensors.index.json with its
/// shards, or a folder, which must exist or be named with a final slash.
pub fn save_archive(path: impl AsRef<Path>, archive: &Archive) -> Result<()> {
    match path.as_ref() {
        path if shards::is_target(path) => {
            shards::save_shards(path, archive, shards::DEFAULT_BYTES)
        }
        path if is_named(path, ".safetensors") => {
            write_safetensors(path, &archive.items, &archive.metadata)
        }
        path if is_named(path, ".npz") => archive.save_npz(path, false),
        path if is_named(path, ".npy") => {
            bail!(
                Value,
                "save: {}: .npy holds one plain tensor, with no name or metadata; use .safetensors",
                path.display()
            )
        }
        path => bail!(
            Value,
            "save: {}: the name must end in .npy, .npz or .safetensors, or be a folder's",
            path.display()
        ),
    }
}

pub(super) fn write_safetensors(
    path: &Path,
    items: &[(String, Item)],
    metadata: &Metadata,
) -> Result<()> {
    let (tensors, metadata) = coded::flatten(items, metadata)?;
    let listed: Vec<_> =
        tensors.iter().map(|(name, tensor)| (&name[..], tensor.dtype(), tensor.shape())).collect();
    let mut writer = Writer::create(path, &listed, &metadata)?;
    tensors.iter().try_for_each(|(name, tensor)| writer.append(name, tensor))?;
    writer.finish()
}

impl Archive {
    /// One item, under the name that [`save`] gives it at `path`.
    pub fn of_one(path: &Path, item: Item) -> Archive {
        [(if is_named(path, ".npz") { "arr_0" } else { "tensor" }, item)].into_iter().collect()
    }

    /// Saves this as .npz, deflated if `compress`.
    pub fn save_npz(&self, path: impl AsRef<Path>, compress: bool) -> Result<()> {
        let (path, mut tensors) = (path.as_ref(), vec![]);
        if !is_named(path, ".npz") {
            bail!(Value, "save: {}: only .npz can be compressed", path.display());
        }
        for (name, item) in &self.items {
            let Item::Tensor(tensor) = item else {
                bail!(
                    Type,
                    "save: {}: .npz cannot hold {name:?}, which is quantised; use .safetensors",
                    path.display()
                );
            };
            tensors.push((&name[..], tensor));
        }
        let file = AtomicFile::new(path)?;
        npz::write(file.file(), &tensors, &self.metadata, compress, path)?;
        file.commit()
    }
}
