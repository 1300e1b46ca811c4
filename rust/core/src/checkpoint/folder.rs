//! The names of the weights' files in a model folder.

use super::index;
use crate::error::{Result, io_error};
use crate::io::format::{safetensors, torch};
use crate::io::write::is_named;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

/// What transformers calls a model's weights, without the extension.
pub(super) const MODEL_STEM: &str = "model";
/// What PEFT calls an adapter's. It reads them from one file only.
pub(super) const ADAPTER_STEM: &str = "adapter_model";
/// What diffusers calls those of each part of a pipeline.
pub(super) const DIFFUSION_STEM: &str = "diffusion_pytorch_model";
/// What transformers calls a model's weights in PyTorch's own format.
pub(super) const PYTORCH_STEM: &str = "pytorch_model";
pub(super) const PYTORCH_EXTENSION: &str = ".bin";

/// The file or the index that stands for a folder.
pub(super) fn find_weights(folder: &Path) -> Result<PathBuf> {
    let mut files = Vec::new();
    for file in folder.read_dir().map_err(io_error(folder))? {
        let file = file.map_err(io_error(folder))?;
        if !file.file_name().as_encoded_bytes().starts_with(b".") {
            files.push(file.path());
        }
    }
    files.retain(|file| !is_training_state(file));

    let named = |stem: &str, extension: &str| format!("{MAIN_SEPARATOR}{stem}{extension}");
    // As in transformers, a file comes before its index, and .safetensors before .bin.
    let endings_in_order = [
        vec![named(MODEL_STEM, safetensors::EXTENSION)],
        vec![named(MODEL_STEM, index::EXTENSION)],
        vec![index::EXTENSION.into()],
        vec![named(ADAPTER_STEM, safetensors::EXTENSION)],
        vec![named(DIFFUSION_STEM, safetensors::EXTENSION)],
        vec![safetensors::EXTENSION.into()],
        vec![named(PYTORCH_STEM, PYTORCH_EXTENSION)],
        vec![named(PYTORCH_STEM, index::PYTORCH_EXTENSION)],
        vec![index::PYTORCH_EXTENSION.into()],
        vec![named(ADAPTER_STEM, PYTORCH_EXTENSION)],
        vec![named(DIFFUSION_STEM, PYTORCH_EXTENSION)],
        torch::EXTENSIONS.map(String::from).into(),
    ];
    for endings in endings_in_order {
        let has_ending = |file: &&PathBuf| endings.iter().any(|ending| is_named(file, ending));
        let found: Vec<&PathBuf> = files.iter().filter(has_ending).collect();
        match found[..] {
            [] => {}
            [only] if !is_one_of_several_shards(only) => return Ok(only.clone()),
            _ => bail!(
                Value,
                "load: {}: the folder has shards or several checkpoints, and no {MODEL_STEM}{} or \
                 {PYTORCH_STEM}{}; name one file",
                folder.display(),
                index::EXTENSION,
                index::PYTORCH_EXTENSION
            ),
        }
    }
    bail!(
        Value,
        "load: {}: the folder has no .safetensors file, and no weights of PyTorch's such as \
         {PYTORCH_STEM}{PYTORCH_EXTENSION}",
        folder.display()
    )
}

/// Whether a file is one that a trainer saves beside the weights.
fn is_training_state(file: &Path) -> bool {
    const STARTS: [&str; 6] =
        ["training_args", "optimizer", "scheduler", "scaler", "rng_state", "random_states"];
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    is_pytorch(file) && STARTS.iter().any(|start| name.starts_with(start))
}

/// Whether a path is named as one of PyTorch's files, or as an index of them.
pub(super) fn is_pytorch(path: &Path) -> bool {
    is_named(path, index::PYTORCH_EXTENSION)
        || torch::EXTENSIONS.iter().any(|extension| is_named(path, extension))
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
