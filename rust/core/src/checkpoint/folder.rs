//! The names of the weights' files in a model folder.

use super::index;
use crate::error::{Result, io_error};
use crate::io::format::safetensors;
use crate::io::write::is_named;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

/// What transformers calls a model's weights, without the extension.
pub(super) const MODEL_STEM: &str = "model";
/// What PEFT calls an adapter's. It reads them from one file only.
pub(super) const ADAPTER_STEM: &str = "adapter_model";
/// What diffusers calls those of each part of a pipeline.
pub(super) const DIFFUSION_STEM: &str = "diffusion_pytorch_model";

/// The file or the index that stands for a folder.
pub(super) fn find_weights(folder: &Path) -> Result<PathBuf> {
    let mut files = Vec::new();
    for file in folder.read_dir().map_err(io_error(folder))? {
        let file = file.map_err(io_error(folder))?;
        if !file.file_name().as_encoded_bytes().starts_with(b".") {
            files.push(file.path());
        }
    }
    // As in transformers, model.safetensors comes before its index.
    let endings_in_order = [
        format!("{MAIN_SEPARATOR}{MODEL_STEM}{}", safetensors::EXTENSION),
        format!("{MAIN_SEPARATOR}{MODEL_STEM}{}", index::EXTENSION),
        index::EXTENSION.into(),
        format!("{MAIN_SEPARATOR}{ADAPTER_STEM}{}", safetensors::EXTENSION),
        format!("{MAIN_SEPARATOR}{DIFFUSION_STEM}{}", safetensors::EXTENSION),
        safetensors::EXTENSION.into(),
    ];
    for ending in endings_in_order {
        let found: Vec<&PathBuf> = files.iter().filter(|file| is_named(file, &ending)).collect();
        match found[..] {
            [] => {}
            [only] if !is_one_of_several_shards(only) => return Ok(only.clone()),
            _ => bail!(
                Value,
                "load: {}: the folder has shards or several checkpoints, and no {MODEL_STEM}{}; \
                 name one file",
                folder.display(),
                index::EXTENSION
            ),
        }
    }
    bail!(
        Value,
        "load: {}: the folder has no .safetensors file; ndrs never loads pickles such as \
         pytorch_model.bin",
        folder.display()
    )
}

/// Whether a file has a name like model-00001-of-00002.safetensors.
fn is_one_of_several_shards(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let Some((_, rest)) = name.rsplit_once("-of-") else { return false };
    let count = rest.split('.').next().unwrap_or_default();
    count.parse::<u32>().is_ok_and(|count| count > 1)
}

/// The names of `count` shards, such as model-00001-of-00002.safetensors. `mark` goes before each
/// extension.
pub fn shard_names(stem: &str, count: usize, mark: &str) -> Vec<String> {
    let name = |number| format!("{stem}-{number:05}-of-{count:05}{mark}{}", safetensors::EXTENSION);
    (1..=count).map(name).collect()
}
