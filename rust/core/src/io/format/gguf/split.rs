//! Models that llama-gguf-split has cut into files such as model-00001-of-00003.gguf.
//!
//! Each part is a whole GGUF file. The first has the model's metadata, and all have the `split.` keys.

use crate::error::Result;
use crate::io::archive::Metadata;
use crate::io::metadata::Value;
use std::path::{Path, PathBuf};

const PART_KEY: &str = "split.no";
const PART_COUNT_KEY: &str = "split.count";
const TENSOR_COUNT_KEY: &str = "split.tensors.count";

/// A file's place among the parts of a model.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Split {
    /// Counted from 0.
    pub part: u64,
    pub part_count: u64,
    /// The number of tensors in all the parts.
    pub tensor_count: Option<u64>,
}

impl Split {
    /// Takes the keys out of the metadata of a file that is one of several parts.
    pub fn take(metadata: &mut Metadata) -> Option<Split> {
        let part_count = metadata.get(PART_COUNT_KEY)?.as_u64().filter(|&count| count > 1)?;
        metadata.remove(PART_COUNT_KEY);
        let mut take_number = |key| metadata.remove(key).as_ref().and_then(Value::as_u64);
        let part = take_number(PART_KEY).unwrap_or(0);
        let tensor_count = take_number(TENSOR_COUNT_KEY);
        Some(Split { part, part_count, tensor_count })
    }

    /// The path of a part, given that of this one.
    pub fn path_of(self, part: u64, own_path: &Path) -> Result<PathBuf> {
        let count = self.part_count;
        let ending = |part: u64| format!("-{:05}-of-{count:05}.gguf", part.saturating_add(1));
        let name = own_path.file_name().unwrap_or_default().to_string_lossy();
        let Some(stem) = name.strip_suffix(&ending(self.part)) else {
            bail!(
                Value,
                "load: {}: this is one of {count} parts of a split model, and the others cannot \
                 be found unless its name ends in {}",
                own_path.display(),
                ending(self.part)
            );
        };
        Ok(own_path.with_file_name(format!("{stem}{}", ending(part))))
    }
}
