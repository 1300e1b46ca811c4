//! Checks that weights which are saved into a model folder are in the layout that its config declares.
//!
//! transformers gives random values to each weight that it does not find, so a mismatch would leave a
//! model that loads and is wrong.

use super::folder::{ADAPTER_STEM, DIFFUSION_STEM, MODEL_STEM, find_weights};
use super::layout::names::is_weight_part;
use super::target::{checkpoint_stem, stored_names};
use super::{config, index};
use crate::error::Result;
use crate::io::archive::{Archive, Item};
use crate::io::write::folder_of;
use std::collections::HashSet;
use std::path::Path;

const ADAPTER_CONFIG: &str = "adapter_config.json";

/// Checks an archive that is to be all the weights of `folder`.
pub(super) fn check_folder(folder: &Path, archive: &Archive) -> Result<()> {
    if config::read_quantization(folder)?.is_some() {
        bail!(
            Value,
            "save: {}: config.json says that the weights here are in a quantised layout, which \
             save does not write; use `ndrs convert` or another folder",
            folder.display()
        );
    }
    if has_config(folder) {
        refuse_quantized(folder, archive)?;
    }
    Ok(())
}

/// Checks an archive that is to be the index at `path`, with its shards.
pub(super) fn check_index(path: &Path, archive: &Archive) -> Result<()> {
    let folder = folder_of(path);
    if has_config(folder) && is_model_file(path) {
        check_folder(folder, archive)?;
    }
    Ok(())
}

/// Checks an archive that is to be the .safetensors file at `path`. In a quantised model that may be
/// a shard's plain entries, as `load` gives them.
pub(super) fn check_file(path: &Path, archive: &Archive) -> Result<()> {
    let folder = folder_of(path);
    let has_quantized = archive.items.iter().any(|(_, item)| matches!(item, Item::Quantized(_)));
    // This comes first, since finding the model's files lists a folder that may be vast.
    if !has_quantized && !declares_quantization(folder) {
        return Ok(());
    }
    if !has_config(folder) || !is_model_file(path) {
        return Ok(());
    }
    refuse_quantized(path, archive)?;
    // A new file takes the place of the whole checkpoint, unless it is a shard.
    let is_whole_model = !path.exists() && has_loaders_name(path);
    let replaced = match find_weights(folder) {
        Ok(weights) if is_whole_model => weights,
        _ => path.into(),
    };
    let new_names: HashSet<&str> = archive.items.iter().map(|(name, _)| name.as_str()).collect();
    for name in stored_names(&replaced) {
        if is_weight_part(&name) && !new_names.contains(name.as_str()) {
            bail!(
                Value,
                "save: {}: config.json says that the weights here are in a quantised layout, but \
                 {name:?} is not among the tensors; use `ndrs convert` or another folder",
                path.display()
            );
        }
    }
    Ok(())
}

fn refuse_quantized(path: &Path, archive: &Archive) -> Result<()> {
    for (name, item) in &archive.items {
        if matches!(item, Item::Quantized(_)) {
            bail!(
                Value,
                "save: {}: {name:?} is quantised, and only ndrs would load it in this model \
                 folder; use `ndrs convert`, dequantize it, or save under another name",
                path.display()
            );
        }
    }
    Ok(())
}

fn has_config(folder: &Path) -> bool {
    folder.join(config::FILE_NAME).exists() || folder.join(ADAPTER_CONFIG).exists()
}

/// A config.json that cannot be read may belong to any program, and declares nothing.
fn declares_quantization(folder: &Path) -> bool {
    config::read_quantization(folder).is_ok_and(|settings| settings.is_some())
}

/// Whether transformers, PEFT or diffusers looks for a file or an index of this name, or of this name
/// with a variant such as `.fp16`.
fn has_loaders_name(path: &Path) -> bool {
    let stem = checkpoint_stem(path).to_ascii_lowercase();
    let without_variant = stem.split('.').next().unwrap_or_default();
    [MODEL_STEM, ADAPTER_STEM, DIFFUSION_STEM].contains(&without_variant) && !stem.contains("-of-")
}

/// Whether a file or an index holds weights that its folder's config describes.
fn is_model_file(path: &Path) -> bool {
    if has_loaders_name(path) {
        return true;
    }
    let folder = folder_of(path);
    let path = folder.join(path.file_name().unwrap_or_default());
    let Ok(weights) = find_weights(folder) else { return false };
    if !has_loaders_name(&weights) && !declares_quantization(folder) {
        return false;
    }
    weights == path || (index::is_index(&weights) && index::shards_at(&weights).contains_key(&path))
}
