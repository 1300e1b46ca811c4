//! Which files of a folder a checkpoint that is being saved takes the place of.

use super::folder::{
    ADAPTER_STEM, DIFFUSION_STEM, MODEL_STEM, PYTORCH_EXTENSION, PYTORCH_STEM, find_weights,
    is_pytorch,
};
use super::index;
use super::layout::native;
use crate::error::{Error, Result};
use crate::io::archive::Archive;
use crate::io::format::safetensors;
use crate::io::reader::detect_format;
use crate::io::source::Source;
use crate::io::write::{folder_of, is_named};
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

/// The name of a file or an index, without its extension.
pub(super) fn checkpoint_stem(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    for extension in
        [index::EXTENSION, safetensors::EXTENSION, index::PYTORCH_EXTENSION, PYTORCH_EXTENSION]
    {
        if is_named(path, extension) {
            return name[..name.len() - extension.len()].into();
        }
    }
    name.into()
}

/// The names of the plain tensors in a file or an index, or none if it cannot be read.
pub(super) fn stored_names(path: &Path) -> BTreeSet<String> {
    if is_named(path, ".json") {
        return index::shards_at(path).into_values().flatten().collect();
    }
    let contents = Source::open(path).and_then(|file| (detect_format(&file)?.read_contents)(&file));
    contents.unwrap_or_default().tensors.into_iter().map(|tensor| tensor.name).collect()
}

/// When a checkpoint is written as shards with an index.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sharding {
    Always,
    /// When it does not fit one shard.
    IfLarge,
    /// Only when the caller gives a shard's size, since whatever reads the file knows it by name.
    IfAsked,
}

/// The paths of a checkpoint that is being saved.
pub(super) struct Target {
    pub index: PathBuf,
    /// The index's name without its extension.
    pub stem: String,
    /// The file that the checkpoint is if it has no shards.
    pub single: PathBuf,
    pub sharding: Sharding,
}

impl Target {
    fn new(folder: &Path, stem: &str, sharding: Sharding) -> Target {
        Target {
            index: folder.join(format!("{stem}{}", index::EXTENSION)),
            stem: stem.into(),
            single: folder.join(format!("{stem}{}", safetensors::EXTENSION)),
            sharding,
        }
    }

    pub fn for_index(path: &Path) -> Target {
        let target = Target::new(folder_of(path), &checkpoint_stem(path), Sharding::Always);
        Target { index: path.into(), ..target }
    }

    /// The checkpoint that `load` reads from a folder, if `archive` is a new version of it. Otherwise
    /// a model.safetensors, which `load` will prefer.
    pub fn for_folder(folder: &Path, archive: &Archive) -> Result<Target> {
        let model = Target::new(folder, MODEL_STEM, Sharding::IfLarge);
        let Ok(found) = find_weights(folder) else { return Ok(model) };
        if is_pytorch(&found) {
            return Target::beside_pytorch(folder, &found, archive);
        }
        let stem = checkpoint_stem(&found);
        let is_model = stem.eq_ignore_ascii_case(MODEL_STEM);
        if !is_model && !shares_a_name(&found, archive) {
            if [ADAPTER_STEM, DIFFUSION_STEM].contains(&stem.as_str()) {
                return Err(other_weights(folder, &found));
            }
            return Ok(model);
        }
        if index::is_index(&found) {
            let sharding = if is_model { Sharding::IfLarge } else { Sharding::Always };
            return Ok(Target { index: found, ..Target::new(folder, &stem, sharding) });
        }
        let sharding = if is_model { Sharding::IfLarge } else { Sharding::IfAsked };
        Ok(Target { single: found, ..Target::new(folder, &stem, sharding) })
    }

    /// The .safetensors checkpoint that loaders prefer to `found`, which is PyTorch's. That stays, since
    /// it may hold more than tensors.
    fn beside_pytorch(folder: &Path, found: &Path, archive: &Archive) -> Result<Target> {
        let stem = checkpoint_stem(found);
        let has_loaders_name =
            [PYTORCH_STEM, ADAPTER_STEM, DIFFUSION_STEM].contains(&stem.as_str());
        if has_loaders_name && !shares_a_name(found, archive) && !stored_names(found).is_empty() {
            return Err(other_weights(folder, found));
        }
        Ok(match stem.as_str() {
            ADAPTER_STEM | DIFFUSION_STEM => Target::new(folder, &stem, Sharding::IfAsked),
            _ => Target::new(folder, MODEL_STEM, Sharding::IfLarge),
        })
    }

    pub fn folder(&self) -> &Path {
        folder_of(&self.index)
    }

    /// Whether a file at `single` is an older form of this checkpoint, which an index replaces.
    /// transformers and `load` read a model.safetensors in preference to its index.
    fn owns_single(&self) -> bool {
        self.sharding != Sharding::Always || self.stem.eq_ignore_ascii_case(MODEL_STEM)
    }

    /// What to delete once `single` has been written. The index is first, so that it never names a
    /// shard that is gone.
    pub fn replaced_by_single(&self) -> Vec<PathBuf> {
        [vec![self.index.clone()], self.old_shards()].concat()
    }

    /// What to delete once new shards and their index have been written.
    pub fn replaced_by_shards(&self) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        if self.owns_single() {
            if self.shards_of_others(self.folder()).contains(&real_path(&self.single)) {
                bail!(
                    Value,
                    "save: {}: another index in the folder needs this file, which new shards \
                     would replace; use another folder",
                    self.single.display()
                );
            }
            files.push(self.single.clone());
        }
        files.extend(self.old_shards());
        Ok(files)
    }

    /// The shards that the present index names, and that nothing else is known to need.
    fn old_shards(&self) -> Vec<PathBuf> {
        let mut files: Vec<PathBuf> = index::shards_at(&self.index).into_keys().collect();
        // An index could name any file, even through a link to another folder.
        let real_folder = real_path(self.folder());
        files.retain(|file| {
            is_named(file, safetensors::EXTENSION)
                && *file != self.single
                && real_path(folder_of(file)).starts_with(&real_folder)
        });

        if files.is_empty() {
            return files;
        }

        let mut folders: BTreeSet<&Path> = files.iter().map(|file| folder_of(file)).collect();
        folders.insert(self.folder());
        let needed: HashSet<PathBuf> =
            folders.into_iter().flat_map(|folder| self.shards_of_others(folder)).collect();
        files.retain(|file| !needed.contains(&real_path(file)));
        files
    }

    /// The real paths of the shards that the other indexes in a folder name. Variants and backups
    /// count, such as model.safetensors.index.fp16.json and model.safetensors.index.json.bak.
    fn shards_of_others(&self, folder: &Path) -> HashSet<PathBuf> {
        let mut shards = HashSet::new();
        for file in folder.read_dir().into_iter().flatten().flatten() {
            let name = file.file_name().to_string_lossy().to_ascii_lowercase();
            let is_own = folder == self.folder() && self.index.ends_with(file.file_name());
            if name.contains("index") && name.contains(".json") && !is_own {
                shards.extend(index::shards_at(&file.path()).keys().map(|shard| real_path(shard)));
            }
        }
        shards
    }
}

/// The error for tensors that would hide a model of which they are no version.
fn other_weights(folder: &Path, weights: &Path) -> Error {
    error!(
        Value,
        "save: {}: the folder's weights are in {}, which has none of these tensors' names; name the \
         file to write",
        folder.display(),
        weights.display()
    )
}

/// A path with its symlinks followed, or as it is if it leads nowhere.
fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// Whether a checkpoint has a tensor, or a part of one, with the name of one of an archive's.
fn shares_a_name(checkpoint: &Path, archive: &Archive) -> bool {
    let stored = stored_names(checkpoint);
    archive.items.iter().any(|(name, _)| {
        stored.contains(name) || stored.contains(&format!("{name}{}", native::CODES))
    })
}
