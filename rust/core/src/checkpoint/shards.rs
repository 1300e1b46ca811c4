//! Saving tensors as shards with an index, in the place of older ones.

use super::folder::{ADAPTER_STEM, shard_names};
use super::layout::native;
use super::target::{Sharding, Target};
use super::{index, overwrite};
use crate::error::{Result, io_error};
use crate::io::archive::{Archive, Item, Metadata};
use crate::io::file_type::FileType;
use crate::io::format::safetensors;
use crate::io::save::save_file;
use crate::io::snapshot::with_shared_memory_held;
use crate::io::write::{check_replaceable, is_taken, replace_file, sync_file};
use std::fs;
use std::path::Path;

/// The most that a shard holds unless another size is asked for.
pub(super) const DEFAULT_SHARD_BYTES: usize = 5_000_000_000;

/// Cuts a list into runs of up to `shard_bytes`. An item that is larger gets a run of its own.
pub fn split_by_size<T>(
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

/// The items of one shard.
type Shard<'a> = &'a [(String, Item)];

/// Saves shards of up to `shard_bytes` and their index, given a folder or the index's own path. In a
/// folder they replace the checkpoint that `load` reads, and what fits one shard needs no index.
///
/// Shards get names that are not in use, and the index is replaced last. So at every moment the path
/// holds the old checkpoint or the new one, whole. The old shards are then deleted, unless another
/// index names them.
pub fn save_shards(path: impl AsRef<Path>, archive: &Archive, shard_bytes: usize) -> Result<()> {
    let path = path.as_ref();
    if FileType::of_path(path).is_some() && !path.is_dir() {
        bail!(
            Value,
            "save: {}: shards need a folder or a name that ends in {}",
            path.display(),
            index::EXTENSION
        );
    }
    save_checkpoint(path, archive, Some(shard_bytes))
}

/// As [`save_shards`], where the caller may have left the size of a shard open.
pub(super) fn save_checkpoint(
    path: &Path,
    archive: &Archive,
    shard_bytes: Option<usize>,
) -> Result<()> {
    let is_folder = !index::is_index(path);
    let target = if is_folder {
        overwrite::check_folder(path, archive)?;
        Target::for_folder(path, archive)?
    } else {
        overwrite::check_index(path, archive)?;
        Target::for_index(path)
    };
    let shard_bytes = match (shard_bytes, target.sharding) {
        (Some(asked), _) => asked,
        (None, Sharding::IfAsked) => usize::MAX,
        (None, _) => DEFAULT_SHARD_BYTES,
    };
    let shards = split_by_size(&archive.items, shard_bytes, |(_, item)| item.nbytes());
    let is_sharded = shards.len() > 1 || target.sharding == Sharding::Always;
    if is_sharded && target.sharding == Sharding::IfAsked && target.stem == ADAPTER_STEM {
        bail!(Value, "save: {}: PEFT cannot load an adapter in shards", path.display());
    }

    let mut stale =
        if is_sharded { target.replaced_by_shards()? } else { target.replaced_by_single() };
    stale.retain(|file| is_taken(file));
    if archive.items.is_empty() && (!stale.is_empty() || is_taken(&target.single)) {
        bail!(Value, "save: {}: there are no tensors to replace these weights", path.display());
    }
    for file in stale.iter().chain([&target.index]) {
        check_replaceable(file)?;
    }

    if is_folder {
        fs::create_dir_all(path).map_err(io_error(path))?;
    }
    if is_sharded {
        with_shared_memory_held(archive, || write_sharded(&target, &shards, &archive.metadata))?;
    } else {
        save_file(&target.single, &native::split(&archive.items, &archive.metadata)?)?;
        if !stale.is_empty() {
            sync_file(&target.single)?;
        }
    }
    for file in &stale {
        fs::remove_file(file).map_err(io_error(file))?;
    }
    Ok(())
}

/// Writes shards and their index, or leaves none of them.
fn write_sharded(target: &Target, shards: &[Shard], metadata: &Metadata) -> Result<()> {
    let names = unused_names(target, shards.len());
    let outcome = write_files(target, shards, &names, metadata);
    if outcome.is_err() {
        for name in &names {
            // The error that stopped the writing is the one to report.
            let _ = fs::remove_file(target.folder().join(name));
        }
    }
    outcome
}

/// Names for shards that no file has: the usual ones, or those with `.1`, `.2` and so on added.
fn unused_names(target: &Target, count: usize) -> Vec<String> {
    let mut names = shard_names(&target.stem, count, "");
    let mut attempt = 0;
    while names.iter().any(|name| is_taken(&target.folder().join(name))) {
        attempt += 1;
        names = shard_names(&target.stem, count, &format!(".{attempt}"));
    }
    names
}

/// Writes each shard under its name, and then the index.
fn write_files(
    target: &Target,
    shards: &[Shard],
    names: &[String],
    metadata: &Metadata,
) -> Result<()> {
    // The old checkpoint is about to be deleted, so the new one must survive a power cut.
    let must_sync = target.index.exists() || target.single.exists();
    let mut rows = Vec::new();
    for (items, file) in shards.iter().zip(names) {
        let plain = native::split(items, metadata)?;
        for (name, item) in &plain.items {
            rows.push(index::Row { name: name.clone(), file, nbytes: item.nbytes() });
        }
        let path = target.folder().join(file);
        replace_file(&path, |file| safetensors::write(file, &plain, &path))?;
        if must_sync {
            sync_file(&path)?;
        }
    }
    rows.sort_by(|row, other| row.name.cmp(&other.name));
    index::write(&target.index, &rows, None)?;
    if must_sync {
        sync_file(&target.index)?;
    }
    Ok(())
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
