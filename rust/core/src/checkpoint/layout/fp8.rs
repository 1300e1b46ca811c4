//! The `fp8` layout of transformers, vLLM and DeepSeek.
//!
//! `NAME.weight` holds fp8 codes, and `NAME.weight_scale_inv` a scale for each block of
//! `weight_block_size`.

use super::interface::{Layout, WeightParts, WeightSpec};
use super::parts::{
    Joined, ScaledWeight, StoredTensors, format_of_bytes, parse_block, unknown_layout,
};
use super::settings::{check_keys, check_value};
use super::skipped::SkippedModules;
use crate::checkpoint::json::Object;
use crate::dtype::DType;
use crate::error::Result;
use crate::io::format::safetensors::TensorSpec;
use crate::quant::{Format, QuantizedTensor, WHOLE};
use crate::tensor::Tensor;
use serde_json::Value;

const DEFAULT_BLOCK: [usize; 2] = [128, 128];
/// The keys that `find_weights` reads, and those that do not bear on the weights' values.
const KNOWN_KEYS: [&str; 18] = [
    "quant_method",
    "weight_block_size",
    "expert_dtype",
    "fmt",
    "scale_fmt",
    "activation_scheme",
    "act_per_tensor",
    "weight_per_tensor",
    "kv_cache_scheme",
    "kv_cache_quant_algo",
    "is_checkpoint_fp8_serialized",
    "dequantize",
    "ignore",
    "ignored_layers",
    "modules_to_convert",
    "modules_to_not_convert",
    "packed_modules_mapping",
    "version",
];

pub(super) struct Fp8;

impl Layout for Fp8 {
    fn quant_method(&self) -> &'static str {
        "fp8"
    }

    fn find_weights(&self, config: &Value, stored: &StoredTensors) -> Result<Vec<Joined>, String> {
        check_keys(config, &KNOWN_KEYS)?;
        check_value(config, "expert_dtype", &["fp8"])?;
        check_value(config, "fmt", &["e4m3", "e4m3fn", "e5m2", "float8_e4m3fn"])?;
        // ue8m0 scales that are stored as floats are ordinary powers of two.
        check_value(config, "scale_fmt", &["float", "ue8m0"])?;
        let blocks = match &config["weight_block_size"] {
            // vLLM then takes each weight to have one scale, and transformers takes its default.
            Value::Null => vec![[WHOLE; 2], DEFAULT_BLOCK],
            size => vec![parse_block(size).ok_or(format!("its weight_block_size is {size}"))?],
        };
        let mut found = Vec::new();
        for weight in stored.scaled_weights() {
            let joined = blocks.iter().find_map(|&block| join(&weight, block, stored));
            found.push(joined.ok_or_else(|| unknown_layout(weight.name))?);
        }
        Ok(found)
    }

    fn block(&self, format: Format) -> Option<[usize; 2]> {
        (format == Format::Fp8).then_some(DEFAULT_BLOCK)
    }

    fn scale_dtype(&self, _: DType) -> DType {
        DType::F32
    }

    fn parts(&self, weight: &WeightSpec) -> Result<WeightParts> {
        let scales_name = format!("{}_scale_inv", weight.name);
        Ok(WeightParts {
            codes: TensorSpec::new(weight.name, weight.format.code_dtype(), &weight.shape),
            scales: TensorSpec::new(scales_name, weight.scale_dtype, &weight.scale_shape),
            constants: Vec::new(),
        })
    }

    fn stored_codes(&self, rows: &QuantizedTensor) -> Result<Tensor> {
        Ok(rows.codes().clone())
    }

    fn config(&self, _: Format, block: [usize; 2], skipped: &SkippedModules) -> Object {
        // transformers reads each of `modules_to_not_convert` as a regular expression, so a name with
        // special characters is left to the patterns. vLLM reads `ignored_layers`, which are names.
        let is_ordinary = |character: char| character.is_alphanumeric() || "_.".contains(character);
        let mut expressions = skipped.names.clone();
        expressions.retain(|name| !name.is_empty() && name.chars().all(is_ordinary));
        expressions.extend_from_slice(&skipped.patterns);
        Object::default()
            .with("quant_method", self.quant_method())
            .with("activation_scheme", "dynamic")
            .with("weight_block_size", block.as_slice())
            .with("modules_to_not_convert", expressions)
            .with("ignored_layers", skipped.names.as_slice())
    }
}

fn join(weight: &ScaledWeight, block: [usize; 2], stored: &StoredTensors) -> Option<Joined> {
    let codes = stored.part(weight.name, "").filter(|codes| codes.shape.len() == 2)?;
    let format = format_of_bytes(codes.dtype()).filter(|_| codes.dtype().is_fp8())?;
    Joined::new(weight.name, &codes.shape, format, block, codes, weight.scales)
}
