//! The `compressed-tensors` layout of transformers and vLLM.
//!
//! The scales of `NAME.weight` are `NAME.weight_scale`. Its codes are either `NAME.weight`, one to a
//! byte, or `NAME.weight_packed`: int32 words of codes that have been made unsigned by adding half
//! their range, with each row padded to whole words. `NAME.weight_shape` then holds the true shape.
//!
//! ndrs reads both, and writes the packed form: vLLM takes the other to have quantised activations.
//!
//! It also reads asymmetric weights, which have a `NAME.weight_zero_point`; activation-ordered ones,
//! which have a `NAME.weight_g_idx`; and MXFP4, whose `NAME.weight_packed` and scales are uint8.

mod groups;
mod join;
mod names;

use super::interface::{Layout, WeightParts, WeightSpec};
use super::parts::{Joined, StoredTensors, unknown_layout};
use super::skipped::SkippedModules;
use crate::checkpoint::json::Object;
use crate::dtype::DType;
use crate::error::Result;
use crate::io::format::safetensors::TensorSpec;
use crate::quant::{Format, QuantizedTensor, SIGNED_INT4_BLOCK, WHOLE};
use crate::tensor::Tensor;
use groups::parse_groups;
use join::join;
use names::{PACKED, PACKED_FORMAT, SCALE, SHAPE, WORD_BYTES};
use serde_json::Value;

pub(super) struct CompressedTensors;

impl Layout for CompressedTensors {
    fn quant_method(&self) -> &'static str {
        "compressed-tensors"
    }

    fn find_weights(&self, config: &Value, stored: &StoredTensors) -> Result<Vec<Joined>, String> {
        let groups = parse_groups(config)?;
        let mut found = Vec::new();
        for weight in stored.scaled_weights() {
            found.push(join(&weight, &groups, stored).ok_or_else(|| unknown_layout(weight.name))?);
        }
        Ok(found)
    }

    fn block(&self, format: Format) -> Option<[usize; 2]> {
        match format {
            Format::Int8 => Some([1, WHOLE]),
            Format::Int4 => Some(SIGNED_INT4_BLOCK),
            _ => None,
        }
    }

    /// The library loads scales in the model's own dtype, so they must lose nothing in it.
    fn scale_dtype(&self, dtype: DType) -> DType {
        if matches!(dtype, DType::F16 | DType::BF16) { dtype } else { DType::F32 }
    }

    fn parts(&self, weight: &WeightSpec) -> Result<WeightParts> {
        let name = weight.name;
        let scales =
            TensorSpec::new(format!("{name}{SCALE}"), weight.scale_dtype, &weight.scale_shape);
        let [rows, cols] = weight.shape;
        let (code_shape, _) = weight.format.shapes(&weight.shape, [WHOLE; 2])?;
        let words = code_shape[1].div_ceil(WORD_BYTES);
        let codes = TensorSpec::new(format!("{name}{PACKED}"), DType::I32, &[rows, words]);
        let shape = Tensor::from_vec(vec![rows as i64, cols as i64], &[2])?;
        Ok(WeightParts { codes, scales, constants: vec![(format!("{name}{SHAPE}"), shape)] })
    }

    fn stored_codes(&self, rows: &QuantizedTensor) -> Result<Tensor> {
        let mut bytes = rows.codes().clone();
        if rows.format() == Format::Int8 {
            // Flipping the sign bit adds 128. ndrs's int4 codes already have 8 added.
            bytes = (bytes ^ i8::MIN)?;
        }
        let row_bytes = bytes.shape()[1];
        let padding = row_bytes.next_multiple_of(WORD_BYTES) - row_bytes;
        if padding > 0 {
            let zeros = Tensor::zeros(&[bytes.shape()[0], padding], bytes.dtype())?;
            bytes = Tensor::concat(&[bytes, zeros], 1)?;
        }
        bytes.contiguous()?.view(DType::I32)
    }

    fn config(&self, format: Format, block: [usize; 2], skipped: &SkippedModules) -> Object {
        let weights = Object::default()
            .with("num_bits", if format == Format::Int4 { 4 } else { 8 })
            .with("type", "int")
            .with("symmetric", true);
        let weights = match block {
            [_, WHOLE] => weights.with("strategy", "channel"),
            [_, cols] => weights.with("strategy", "group").with("group_size", cols),
        };
        let group = Object::default()
            .with("format", PACKED_FORMAT)
            .with("targets", vec!["Linear"])
            .with("weights", weights);
        let mut ignore = skipped.names.clone();
        ignore.extend(skipped.patterns.iter().map(|pattern| format!("re:{pattern}")));
        Object::default()
            .with("quant_method", self.quant_method())
            .with("format", PACKED_FORMAT)
            .with("quantization_status", "compressed")
            // transformers otherwise decodes on the first call of the whole model, which `generate`
            // and sentence-transformers bypass. Other loaders ignore the key.
            .with("dequantize", true)
            .with("ignore", ignore)
            .with("config_groups", Object::default().with("group_0", group))
    }
}
