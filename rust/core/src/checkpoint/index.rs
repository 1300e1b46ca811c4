//! The shard index: a JSON file whose `weight_map` gives the file that holds each tensor.

use crate::error::{Result, io_error};
use crate::io::source::Source;
use crate::io::write::{AtomicFile, folder_of};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Component, Path, PathBuf};

pub(super) const EXTENSION: &str = ".safetensors.index.json";

/// The path of each shard, with the names that it is said to hold.
pub(super) type Shards = BTreeMap<PathBuf, BTreeSet<String>>;

pub(super) fn read(source: &Source) -> Result<Shards> {
    let index: Value =
        serde_json::from_str(&source.read_text()?).map_err(|error| source.invalid_json(error))?;
    parse(&index, folder_of(&source.path)).map_err(|reason| source.invalid(reason))
}

fn parse(index: &Value, folder: &Path) -> Result<Shards, String> {
    let Some(weight_map) = index["weight_map"].as_object() else {
        return Err("this is not a shard index: it has no weight_map".into());
    };
    let mut shards = Shards::new();
    for (name, file) in weight_map {
        let Some(file) = file.as_str().filter(|file| stays_in_folder(file)) else {
            return Err(format!(
                "the shard of {name:?} is {:?}, which is not a file in the index's folder",
                file.to_string()
            ));
        };
        shards.entry(folder.join(file)).or_default().insert(name.clone());
    }
    Ok(shards)
}

/// Only the name is checked, and not where it leads, so that a model cache's symlinks work.
fn stays_in_folder(file: &str) -> bool {
    let is_downward = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    Path::new(file).components().all(is_downward) && !file.contains(char::is_control)
}

/// Writes an index, given the file of each tensor and the bytes of them all.
pub(super) fn write(path: &Path, files: &BTreeMap<String, &str>, total_bytes: usize) -> Result<()> {
    let index = json!({"metadata": {"total_size": total_bytes}, "weight_map": files});
    let file = AtomicFile::new(path)?;
    writeln!(file.file(), "{index:#}").map_err(io_error(path))?;
    file.commit()
}
