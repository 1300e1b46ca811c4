//! The shard index: a JSON file whose `weight_map` gives the file that holds each tensor.

use super::json::{Json, Object};
use crate::error::{Result, io_error};
use crate::io::source::Source;
use crate::io::write::{folder_of, is_named, replace_file};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Component, Path, PathBuf};

pub(super) const EXTENSION: &str = ".safetensors.index.json";
pub(super) const PYTORCH_EXTENSION: &str = ".bin.index.json";
const NO_WEIGHT_MAP: &str = "this is not a shard index: it has no weight_map";

/// The path of each shard, with the names that it is said to hold.
pub(super) type Shards = BTreeMap<PathBuf, BTreeSet<String>>;

pub(super) fn read(source: &Source) -> Result<Shards> {
    let index: Value =
        serde_json::from_str(&source.read_text()?).map_err(|error| source.invalid_json(error))?;
    parse(&index, folder_of(&source.path)).map_err(|reason| source.invalid(reason))
}

/// Whether a path is named as an index that `save` writes.
pub(super) fn is_index(path: &Path) -> bool {
    is_named(path, EXTENSION)
}

/// The shards of the index at `path`, or none if there is no index there that can be read.
pub(super) fn shards_at(path: &Path) -> Shards {
    Source::open(path).and_then(|source| read(&source)).unwrap_or_default()
}

fn parse(index: &Value, folder: &Path) -> Result<Shards, String> {
    let Some(weight_map) = index["weight_map"].as_object() else {
        return Err(NO_WEIGHT_MAP.into());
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

/// One plain tensor of an index that is to be written.
pub(super) struct Row<'a> {
    pub name: String,
    pub file: &'a str,
    pub nbytes: usize,
}

/// Writes an index, with any other keys that the index at `template` has.
pub(super) fn write(path: &Path, rows: &[Row], template: Option<&Path>) -> Result<()> {
    let mut names = HashSet::new();
    let mut weight_map = Object::default();
    let mut total_size = 0usize;
    for Row { name, file, nbytes } in rows {
        if !names.insert(name) {
            bail!(Value, "save: {}: the name {name:?} is already taken", path.display());
        }
        weight_map.0.push((name.clone(), Json::from(*file)));
        total_size = total_size.saturating_add(*nbytes);
    }
    let index = match template {
        Some(template) => read_in_order(template)?,
        None => Object::default(),
    };
    let metadata = match index.get("metadata") {
        Some(Json::Object(metadata)) => metadata.clone(),
        _ => Object::default(),
    };
    let index = index
        .with("metadata", metadata.with("total_size", total_size))
        .with("weight_map", weight_map);

    replace_file(path, |file| writeln!(file, "{}", index.to_text()).map_err(io_error(path)))
}

fn read_in_order(path: &Path) -> Result<Object> {
    let source = Source::open(path)?;
    match serde_json::from_str(&source.read_text()?) {
        Ok(Json::Object(index)) => Ok(index),
        Ok(_) => Err(source.invalid(NO_WEIGHT_MAP)),
        Err(error) => Err(source.invalid_json(error)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn groups_names_by_shard() {
        let index = json!({"weight_map": {"a": "one", "b": "sub/two", "c": "./one"}});
        let want = Shards::from([
            ("model/one".into(), ["a".into(), "c".into()].into()),
            ("model/sub/two".into(), ["b".into()].into()),
        ]);
        assert_eq!(parse(&index, Path::new("model")), Ok(want));
    }

    #[test]
    fn refuses_shards_outside_the_folder() {
        for file in [json!("../a"), json!("/a"), json!("a/../../b"), json!("a\n"), json!(5)] {
            let error = parse(&json!({"weight_map": {"a": file}}), Path::new(".")).unwrap_err();
            assert!(error.contains("not a file in the index's folder"), "{error}");
        }
        for index in [json!([]), json!({}), json!({"weight_map": []})] {
            assert_eq!(parse(&index, Path::new(".")).unwrap_err(), NO_WEIGHT_MAP);
        }
    }

    #[test]
    fn keeps_a_templates_other_keys_in_their_order() {
        let folder = tempfile::tempdir().unwrap();
        let template = folder.path().join("old");
        let old =
            r#"{"weight_map": {"old": "x"}, "metadata": {"total_size": 1, "a": [null, 0.5]}}"#;
        std::fs::write(&template, old).unwrap();
        let row = |name: &str, nbytes| Row { name: name.into(), file: "shard", nbytes };
        let path = folder.path().join("new");
        write(&path, &[row("é😀", 3), row("a", 4)], Some(&template)).unwrap();
        // This is the text of Python's `json.dumps` with `indent=2`.
        let want = r#"{
  "weight_map": {
    "\u00e9\ud83d\ude00": "shard",
    "a": "shard"
  },
  "metadata": {
    "total_size": 7,
    "a": [
      null,
      0.5
    ]
  }
}
"#;
        assert_eq!(std::fs::read_to_string(&path).unwrap(), want);
        assert!(write(&path, &[row("a", 1), row("a", 1)], None).is_err());
    }
}
