//! The `fp8` layout of transformers, vLLM and DeepSeek.
//!
//! `NAME.weight` holds fp8 codes, and `NAME.weight_scale_inv` a scale for each block of
//! `weight_block_size`.

use super::interface::{Layout, WeightParts, WeightSpec};
use super::parts::{
    Joined, ScaledWeight, StoredTensors, format_of_bytes, parse_block, unknown_layout,
};
use super::skipped::SkippedModules;
use crate::checkpoint::json::Object;
use crate::dtype::DType;
use crate::error::Result;
use crate::io::format::safetensors::TensorSpec;
use crate::quant::{Format, QuantizedTensor, WHOLE};
use crate::tensor::Tensor;
use serde_json::Value;

pub(super) struct Fp8;

impl Layout for Fp8 {
    fn quant_method(&self) -> &'static str {
        "fp8"
    }

    fn find_weights(&self, config: &Value, stored: &StoredTensors) -> Result<Vec<Joined>, String> {
        // With no block size, each weight has one scale.
        let block = parse_block(&config["weight_block_size"]).unwrap_or([WHOLE; 2]);
        let mut found = Vec::new();
        for weight in stored.scaled_weights()? {
            found.push(join(&weight, block, stored).ok_or_else(|| unknown_layout(weight.name))?);
        }
        Ok(found)
    }

    fn blocks(&self, format: Format) -> &'static [[usize; 2]] {
        if format == Format::Fp8 { &[[128, 128]] } else { &[] }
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
    let format = format_of_bytes(codes.dtype())?;
    Joined::new(weight.name, &codes.shape, format, block, codes, weight.scales)
}
