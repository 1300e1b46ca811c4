//! Safetensors shards, their index, and model folders.

use super::replace::{AtomicFile, folder_of};
use super::save::{is_named, write_safetensors};
use super::source::Source;
use super::{Archive, coded};
use crate::error::{Result, io_error};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Component, Path, PathBuf};

const SINGLE: &str = ".safetensors";
pub(super) const INDEX: &str = ".safetensors.index.json";
pub(super) const DEFAULT_BYTES: usize = 5_000_000_000;

/// The file or index that stands for a folder. As in transformers, model.safetensors comes first.
pub(super) fn weights_in(folder: &Path) -> Result<PathBuf> {
    let listing = folder.read_dir().and_then(|files| files.map(|file| Ok(file?.path())).collect());
    let mut files: Vec<PathBuf> = listing.map_err(io_error(folder))?;
    files.retain(|file| {
        !file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    });
    let named = |ending: &str| -> Vec<&PathBuf> {
        files.iter().filter(|file| is_named(file, ending)).collect()
    };
    let model = |ending: &str| named(&format!("{}model{ending}", std::path::MAIN_SEPARATOR));
    let found = [model(SINGLE), model(INDEX), named(INDEX), named(SINGLE)]
        .into_iter()
        .find(|found| !found.is_empty());
    match found.as_deref() {
        Some([only])
            if !only.file_name().is_some_and(|name| is_one_of_many(&name.to_string_lossy())) =>
        {
            Ok(only.to_path_buf())
        }
        Some(_) => bail!(
            Value,
            "load: {}: the folder has shards or several checkpoints, and no model{INDEX}; name one file",
            folder.display()
        ),
        None => bail!(
            Value,
            "load: {}: the folder has no .safetensors file; ndrs never loads pickles such as pytorch_model.bin",
            folder.display()
        ),
    }
}

fn is_one_of_many(name: &str) -> bool {
    let total =
        name.rsplit_once("-of-").and_then(|(_, rest)| rest.split('.').next()?.parse::<u32>().ok());
    total.is_some_and(|total| total > 1)
}

/// Each shard of an index, with the names that it is said to hold.
pub(super) fn read_index(source: &Source) -> Result<BTreeMap<PathBuf, BTreeSet<String>>> {
    let (index, mut shards) = (source.json(&[])?, BTreeMap::<_, BTreeSet<_>>::new());
    let Some(map) = index["weight_map"].as_object() else {
        return Err(source.invalid("this is not a shard index: it has no weight_map"));
    };
    for (name, file) in map {
        // The name is judged, and not where it leads, so that a model cache's symlinks work.
        let inside = |file: &&Path| {
            file.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
                && !file.to_string_lossy().contains(char::is_control)
        };
        let Some(file) = file.as_str().map(Path::new).filter(inside) else {
            return Err(source.invalid(format!(
                "the shard of {name:?} is {:?}, which is not a file in the index's folder",
                file.to_string()
            )));
        };
        shards.entry(folder_of(&source.path).join(file)).or_default().insert(name.clone());
    }
    Ok(shards)
}

pub(super) fn is_target(path: &Path) -> bool {
    is_named(path, INDEX)
        || path.is_dir()
        || path.to_string_lossy().ends_with(std::path::is_separator)
}

/// Saves shards of up to `shard_bytes` and their index, given a folder or the index's own path. In a
/// folder, what fits one shard becomes model.safetensors.
///
/// Shards get names that are not in use, and the index is replaced last. So at every moment the path
/// holds the old checkpoint or the new one, whole. The old shards are then deleted.
pub fn save_shards(path: impl AsRef<Path>, archive: &Archive, shard_bytes: usize) -> Result<()> {
    let path = path.as_ref();
    if [SINGLE, ".npy", ".npz"].iter().any(|ending| is_named(path, ending)) && !path.is_dir() {
        bail!(
            Value,
            "save: {}: shards need a folder or a name that ends in {INDEX}",
            path.display()
        );
    }
    let in_folder = !is_named(path, INDEX);
    let index = if in_folder { path.join(format!("model{INDEX}")) } else { path.into() };
    let (folder, name) =
        (folder_of(&index), index.file_name().unwrap_or_default().to_string_lossy());
    let stem = &name[..name.len() - INDEX.len()];
    if coded::config_in(folder)?.is_some() {
        bail!(
            Value,
            "save: {}: config.json says that the weights here are in a quantised layout, which save does not write; use `ndrs convert` or another folder",
            folder.display()
        );
    }
    let (mut parts, mut rest) = (vec![], &archive.items[..]);
    while !rest.is_empty() {
        let mut bytes = 0usize;
        let fitting = rest.iter().take_while(|(_, item)| {
            bytes = bytes.saturating_add(item.nbytes());
            bytes <= shard_bytes
        });
        parts.extend(rest.split_off(..fitting.count().max(1)));
    }
    let old = if index.exists() {
        Source::open(&index).and_then(|old| read_index(&old)).unwrap_or_default()
    } else {
        BTreeMap::new()
    };
    let (single, mut stale): (_, Vec<PathBuf>) =
        (folder.join(format!("{stem}{SINGLE}")), old.into_keys().collect());
    // An index could name any file, and only shards are ours to delete.
    stale.retain(|file| is_named(file, SINGLE) && *file != single);
    if in_folder {
        fs::create_dir_all(folder).map_err(io_error(folder))?;
    }
    if in_folder && parts.len() <= 1 {
        write_safetensors(&single, &archive.items, &archive.metadata)?;
        if index.exists() {
            sync(&single)?;
        }
        stale.insert(0, index.clone());
    } else {
        let names = |attempt: usize| -> Vec<String> {
            let mark = if attempt == 0 { String::new() } else { format!(".{attempt}") };
            (1..=parts.len())
                .map(|n| format!("{stem}-{n:05}-of-{:05}{mark}{SINGLE}", parts.len()))
                .collect()
        };
        let unused = |names: &Vec<String>| {
            names.iter().all(|name| fs::symlink_metadata(folder.join(name)).is_err())
        };
        let names = (0..).map(names).find(unused).unwrap_or_default();
        let replaces = index.exists() || single.exists();
        write_shards(&index, archive, &parts, &names, replaces).inspect_err(|_| {
            names.iter().for_each(|name| drop(fs::remove_file(folder.join(name))));
        })?;
        stale.retain(|file| !names.iter().any(|name| *file == folder.join(name)));
        stale.extend(in_folder.then_some(single));
    }
    stale
        .iter()
        .filter(|file| fs::symlink_metadata(file).is_ok())
        .try_for_each(|file| fs::remove_file(file).map_err(io_error(file)))
}

fn sync(path: &Path) -> Result<()> {
    File::options().append(true).open(path).and_then(|file| file.sync_all()).map_err(io_error(path))
}

fn write_shards(
    index: &Path,
    archive: &Archive,
    parts: &[&[(String, super::Item)]],
    names: &[String],
    durable: bool,
) -> Result<()> {
    let (mut map, mut total) = (BTreeMap::new(), 0);
    for (part, file) in parts.iter().zip(names) {
        for (name, tensor) in coded::flatten(part, &archive.metadata)?.0 {
            total += tensor.nbytes();
            if map.insert(name.clone(), file).is_some() {
                bail!(Value, "save: {}: the name {name:?} is already taken", index.display());
            }
        }
        let path = folder_of(index).join(file);
        write_safetensors(&path, part, &archive.metadata)?;
        if durable {
            sync(&path)?;
        }
    }
    let file = AtomicFile::new(index)?;
    writeln!(file.file(), "{:#}", json!({"metadata": {"total_size": total}, "weight_map": map}))
        .map_err(io_error(index))?;
    file.commit()
}
