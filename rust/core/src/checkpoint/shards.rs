//! Saving tensors as shards with an index, in the place of older ones.

use super::folder::{MODEL_STEM, shard_names};
use super::layout::native;
use super::{config, index};
use crate::error::{Result, io_error};
use crate::io::archive::{Archive, Item, Metadata};
use crate::io::format::safetensors;
use crate::io::save::format_named_by;
use crate::io::source::Source;
use crate::io::write::{folder_of, is_named, is_taken, sync_file};
use std::fs;
use std::path::{Path, PathBuf};

/// The most that a shard holds unless another size is asked for.
pub(super) const DEFAULT_SHARD_BYTES: usize = 5_000_000_000;

/// Cuts a list into runs of up to `shard_bytes`. An item that is larger gets a run of its own.
pub(super) fn split_by_size<T>(
    items: &[T],
    shard_bytes: usize,
    size_of: impl Fn(&T) -> usize,
) -> Vec<&[T]> {
    let mut runs = Vec::new();
    let mut start = 0;
    let mut bytes = 0usize;
    for (position, item) in items.iter().enumerate() {
        let size = size_of(item);
        if position > start && bytes.saturating_add(size) > shard_bytes {
            runs.push(&items[start..position]);
            start = position;
            bytes = 0;
        }
        bytes = bytes.saturating_add(size);
    }
    if start < items.len() {
        runs.push(&items[start..]);
    }
    runs
}

/// Saves shards of up to `shard_bytes` and their index, given a folder or the index's own path. In a
/// folder, what fits one shard becomes model.safetensors.
///
/// Shards get names that are not in use, and the index is replaced last. So at every moment the path
/// holds the old checkpoint or the new one, whole. The old shards are then deleted.
pub fn save_shards(path: impl AsRef<Path>, archive: &Archive, shard_bytes: usize) -> Result<()> {
    let path = path.as_ref();
    if format_named_by(path).is_some() && !path.is_dir() {
        bail!(
            Value,
            "save: {}: shards need a folder or a name that ends in {}",
            path.display(),
            index::EXTENSION
        );
    }
    let is_folder = !is_named(path, index::EXTENSION);
    let target = if is_folder {
        Target::new(path.join(format!("{MODEL_STEM}{}", index::EXTENSION)))
    } else {
        Target::new(path.into())
    };
    let folder = target.folder();
    if config::read_quantization(folder)?.is_some() {
        bail!(
            Value,
            "save: {}: config.json says that the weights here are in a quantised layout, which \
             save does not write; use `ndrs convert` or another folder",
            folder.display()
        );
    }
    if is_folder {
        fs::create_dir_all(folder).map_err(io_error(folder))?;
    }

    let shards = split_by_size(&archive.items, shard_bytes, |(_, item)| item.nbytes());
    let mut stale = target.old_shards();
    if is_folder && shards.len() <= 1 {
        safetensors::write(&target.single, &native::split(&archive.items, &archive.metadata)?)?;
        if target.index.exists() {
            sync_file(&target.single)?;
        }
        // The index goes first, so that it never names a shard that is gone.
        stale.insert(0, target.index.clone());
    } else {
        let names = target.unused_names(shards.len());
        let new_shards: Vec<PathBuf> = names.iter().map(|name| folder.join(name)).collect();
        if let Err(error) = target.write(&shards, &names, &archive.metadata) {
            for shard in &new_shards {
                // The error that stopped the writing is the one to report.
                let _ = fs::remove_file(shard);
            }
            return Err(error);
        }
        stale.retain(|file| !new_shards.contains(file));
        if is_folder {
            stale.push(target.single.clone());
        }
    }
    for file in stale.iter().filter(|file| is_taken(file)) {
        fs::remove_file(file).map_err(io_error(file))?;
    }
    Ok(())
}

/// The paths of a checkpoint that is being saved.
struct Target {
    index: PathBuf,
    /// The index's name without its extension.
    stem: String,
    /// The file that the checkpoint is if it has no shards.
    single: PathBuf,
}

impl Target {
    fn new(index: PathBuf) -> Target {
        let name = index.file_name().unwrap_or_default().to_string_lossy();
        let stem = name[..name.len() - index::EXTENSION.len()].to_string();
        let single = folder_of(&index).join(format!("{stem}{}", safetensors::EXTENSION));
        Target { index, stem, single }
    }

    fn folder(&self) -> &Path {
        folder_of(&self.index)
    }

    /// The shards of the index that is there now, if there is one that can be read.
    fn old_shards(&self) -> Vec<PathBuf> {
        let shards = Source::open(&self.index).and_then(|source| index::read(&source));
        let mut files: Vec<PathBuf> = shards.unwrap_or_default().into_keys().collect();
        // An index could name any file, and only shards may be deleted.
        files.retain(|file| is_named(file, safetensors::EXTENSION) && *file != self.single);
        files
    }

    /// Names for shards that no file has: the usual ones, or those with `.1`, `.2` and so on added.
    fn unused_names(&self, count: usize) -> Vec<String> {
        let mut names = shard_names(&self.stem, count, "");
        let mut attempt = 0;
        while names.iter().any(|name| is_taken(&self.folder().join(name))) {
            attempt += 1;
            names = shard_names(&self.stem, count, &format!(".{attempt}"));
        }
        names
    }

    /// Writes each shard under its name, and then the index.
    fn write(
        &self,
        shards: &[&[(String, Item)]],
        names: &[String],
        metadata: &Metadata,
    ) -> Result<()> {
        // The old checkpoint is about to be deleted, so the new one must survive a power cut.
        let must_sync = self.index.exists() || self.single.exists();
        let mut rows = Vec::new();
        for (items, file) in shards.iter().zip(names) {
            let plain = native::split(items, metadata)?;
            for (name, item) in &plain.items {
                rows.push(index::Row { name: name.clone(), file, nbytes: item.nbytes() });
            }
            let path = self.folder().join(file);
            safetensors::write(&path, &plain)?;
            if must_sync {
                sync_file(&path)?;
            }
        }
        rows.sort_by(|row, other| row.name.cmp(&other.name));
        index::write(&self.index, &rows, None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fills_each_shard_and_never_leaves_one_empty() {
        let runs = split_by_size(&[4, 6, 1, 30, 0, 10], 10, |&size| size);
        assert_eq!(runs, [&[4, 6][..], &[1], &[30], &[0, 10]]);
        assert!(split_by_size::<usize>(&[], 10, |&size| size).is_empty());
    }
}
