//! Writing a whole quantised model folder.

use super::folder::{MODEL_STEM, shard_names};
use super::layout::names::is_router;
use super::layout::skipped::SkippedModules;
use super::scheme::Scheme;
use super::shards::{DEFAULT_SHARD_BYTES, split_by_size};
use super::writer::{ItemSpec, ShardSpec, ShardWriter, write_index};
use super::{config, index};
use crate::error::{Result, io_error};
use crate::io::archive::{Archive, Item, Metadata};
use crate::io::format::safetensors::{self, TensorSpec};
use crate::io::stage::StagedPath;
use crate::io::write::is_taken;
use crate::quant::Format;
use crate::tensor::Tensor;
use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

/// A model whose Linear layers are to be quantised, in a folder that transformers loads.
///
/// ```
/// use ndrs::checkpoint::QuantizedModel;
/// use ndrs::{DType, Tensor, io, quant::Format};
///
/// # let parent = tempfile::tempdir().unwrap();
/// # let folder = parent.path().join("model");
/// let weight = Tensor::full(&[4, 64], 0.5, DType::F32)?;
/// let weights = [("layers.0.mlp.up_proj.weight", weight)].into_iter().collect();
/// let config = r#"{"model_type": "llama"}"#;
/// QuantizedModel::new(&weights, config, Format::Int8, |name| name.contains("_proj"))?.save(&folder)?;
/// assert_eq!(io::Reader::open(&folder)?.list()[0].format(), Some(Format::Int8));
/// # Ok::<(), ndrs::Error>(())
/// ```
pub struct QuantizedModel<'a> {
    tensors: Vec<PlannedTensor<'a>>,
    metadata: &'a Metadata,
    config: String,
    shard_bytes: usize,
}

struct PlannedTensor<'a> {
    values: &'a Tensor,
    spec: ItemSpec,
    stored_bytes: usize,
}

impl<'a> QuantizedModel<'a> {
    /// Plans the folder, given plain `weights` and the text of their config.json.
    ///
    /// `is_linear` is asked about each floating-point matrix whose name ends in `.weight`, and picks
    /// those to quantise. They must be the weights of Linear layers, not of embeddings, and whole
    /// blocks of the [`Scheme`] of `format`. The routers of a mixture of experts are never quantised.
    pub fn new(
        weights: &'a Archive,
        config: &str,
        format: Format,
        is_linear: impl Fn(&str) -> bool,
    ) -> Result<QuantizedModel<'a>> {
        let scheme = Scheme::new(format)?;
        let mut plain = Vec::new();
        let mut chosen = BTreeSet::new();
        let mut skipped = Vec::new();
        for (name, item) in &weights.items {
            if let Item::Opaque(entry) = item {
                bail!(Type, "save: no tensor can hold {name:?}, which is {:?}", entry.kind.name());
            }
            let Item::Tensor(values) = item else {
                bail!(Type, "save: {name:?} is already quantised; dequantize it first");
            };
            plain.push((name, values));
            let is_candidate =
                name.ends_with(".weight") && values.dtype().is_float() && !is_router(name);
            match *values.shape() {
                [_, _] if is_candidate && is_linear(name) => {
                    scheme.check_fits(values.shape())?;
                    chosen.insert(name.as_str());
                }
                [_, _, ..] => skipped.push(name.as_str()),
                _ => {}
            }
        }
        if chosen.is_empty() {
            bail!(Value, "save: no weight was chosen to be quantised");
        }

        let mut tensors = Vec::new();
        for (name, values) in plain {
            let spec = match *values.shape() {
                [rows, cols] if chosen.contains(name.as_str()) => ItemSpec::Quantized {
                    name: name.clone(),
                    shape: [rows, cols],
                    scheme,
                    scale_dtype: scheme.scale_dtype(name, values.dtype()),
                },
                _ => ItemSpec::Plain(TensorSpec::new(name, values.dtype(), values.shape())),
            };
            tensors.push(PlannedTensor { values, stored_bytes: spec.nbytes()?, spec });
        }
        let settings = scheme.config(&SkippedModules::new(&Vec::from_iter(chosen), &skipped)?);
        Ok(QuantizedModel {
            tensors,
            metadata: &weights.metadata,
            config: config::with_quantization(config, &settings)?,
            shard_bytes: DEFAULT_SHARD_BYTES,
        })
    }

    /// Sets the most that a shard holds, which is 5 GB by default.
    pub fn shard_bytes(self, shard_bytes: usize) -> Self {
        QuantizedModel { shard_bytes, ..self }
    }

    /// Quantises the weights one at a time, and writes them with config.json. The folder must not
    /// exist, and appears whole or not at all.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let target = folder.as_ref();
        if is_taken(target) {
            return Err(io_error(target)(ErrorKind::AlreadyExists.into()));
        }
        let staged = StagedPath::new(target)?;
        let folder = staged.path();
        fs::create_dir(&folder).map_err(io_error(target))?;
        fs::write(folder.join(config::FILE_NAME), &self.config).map_err(io_error(target))?;

        let groups = split_by_size(&self.tensors, self.shard_bytes, |tensor| tensor.stored_bytes);
        let files = match groups.len() {
            1 => vec![format!("{MODEL_STEM}{}", safetensors::EXTENSION)],
            count => shard_names(MODEL_STEM, count, ""),
        };
        let mut shards = Vec::new();
        for (tensors, file) in groups.into_iter().zip(files) {
            let items: Vec<ItemSpec> = tensors.iter().map(|tensor| tensor.spec.clone()).collect();
            let mut writer = ShardWriter::create(folder.join(&file), &items, self.metadata)?;
            for tensor in tensors {
                tensor.append_to(&mut writer)?;
            }
            writer.finish()?;
            shards.push(ShardSpec { file, items });
        }
        if shards.len() > 1 {
            write_index(folder.join(format!("{MODEL_STEM}{}", index::EXTENSION)), &shards, None)?;
        }
        staged.commit()
    }
}

impl PlannedTensor<'_> {
    fn append_to(&self, writer: &mut ShardWriter) -> Result<()> {
        match &self.spec {
            ItemSpec::Plain(spec) => writer.append(&spec.name, self.values.clone().into()),
            ItemSpec::Quantized { name, scheme, scale_dtype, .. } => {
                writer.append(name, scheme.quantize(self.values, *scale_dtype)?.into())
            }
        }
    }
}
