//! The `compressed-tensors` layout of transformers and vLLM.
//!
//! The scales of `NAME.weight` are `NAME.weight_scale`. Its codes are either `NAME.weight`, one to a
//! byte, or `NAME.weight_packed`: int32 words of codes that have been made unsigned by adding half
//! their range, with each row padded to whole words. `NAME.weight_shape` then holds the true shape.
//!
//! ndrs reads both, and writes the packed form: vLLM takes the other to have quantised activations.

use super::interface::{Layout, WeightParts, WeightSpec};
use super::parts::{
    Joined, ScaledWeight, StoredTensors, format_of_bytes, parse_block, parse_extent, unknown_layout,
};
use super::settings::{check_keys, check_value, is_set};
use super::skipped::SkippedModules;
use crate::checkpoint::json::Object;
use crate::dtype::DType;
use crate::error::Result;
use crate::io::entry::TensorInfo;
use crate::io::format::safetensors::TensorSpec;
use crate::quant::{Format, QuantizedTensor, WHOLE};
use crate::tensor::Tensor;
use serde_json::Value;

const PACKED: &str = "_packed";
const SCALE: &str = "_scale";
const SHAPE: &str = "_shape";
/// Some writers store this for symmetric weights too, where it is all zeros.
const ZERO_POINT: &str = "_zero_point";
const WORD_BYTES: usize = 4;
const PACKED_FORMAT: &str = "pack-quantized";
/// Every group is tried on every weight, so their number is limited.
const MAX_GROUPS: usize = 64;

/// The formats in which codes are one to a byte, or packed as above.
const KNOWN_FORMATS: [&str; 6] = [
    PACKED_FORMAT,
    "int-quantized",
    "float-quantized",
    "naive-quantized",
    "mixed-precision",
    "dense",
];
/// The keys that are read here or do not bear on the weights' values: at the top of the config, in
/// one of its groups, and in a group's `weights`.
const KNOWN_KEYS: [&str; 14] = [
    "quant_method",
    "config_groups",
    "format",
    "sparsity_config",
    "transform_config",
    "dequantize",
    "global_compression_ratio",
    "ignore",
    "kv_cache_scheme",
    "producer",
    "quantization_status",
    "run_compressed",
    "use_optimized_inference",
    "version",
];
const KNOWN_GROUP_KEYS: [&str; 5] =
    ["weights", "format", "targets", "input_activations", "output_activations"];
const KNOWN_WEIGHT_KEYS: [&str; 12] = [
    "num_bits",
    "type",
    "symmetric",
    "strategy",
    "group_size",
    "block_structure",
    "actorder",
    "dynamic",
    "observer",
    "observer_kwargs",
    "scale_dtype",
    "zp_dtype",
];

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

    fn blocks(&self, format: Format) -> &'static [[usize; 2]] {
        match format {
            Format::Int8 => &[[1, WHOLE]],
            Format::Int4 => &[[1, 128], [1, 64], [1, 32]],
            _ => &[],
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

/// How one of the config's `config_groups` quantises its weights.
#[derive(Debug, PartialEq)]
struct Group {
    bits: u64,
    is_float: bool,
    block: [usize; 2],
}

fn parse_groups(config: &Value) -> Result<Vec<Group>, String> {
    for key in ["transform_config", "sparsity_config"] {
        if is_set(&config[key]) && config[key]["format"] != "dense" {
            return Err(format!("the checkpoint has a {key}"));
        }
    }
    check_keys(config, &KNOWN_KEYS)?;
    check_value(config, "format", &KNOWN_FORMATS)?;
    const UNSUPPORTED: &str = "its weights are not symmetric int8, int4 or fp8";
    let mut groups = Vec::new();
    for group in config["config_groups"].as_object().ok_or(UNSUPPORTED)?.values() {
        // A group may quantise activations alone.
        if !group["weights"].is_null() {
            let unsupported = || format!("{UNSUPPORTED} ({})", describe(&group["weights"]));
            groups.push(parse_group(&group["weights"]).ok_or_else(unsupported)?);
            check_keys(group, &KNOWN_GROUP_KEYS)?;
            check_value(group, "format", &KNOWN_FORMATS)?;
            check_keys(&group["weights"], &KNOWN_WEIGHT_KEYS)?;
            check_value(&group["weights"], "type", &["int", "float"])?;
        }
    }
    if groups.is_empty() || groups.len() > MAX_GROUPS {
        return Err(UNSUPPORTED.into());
    }
    Ok(groups)
}

/// The settings that decide a group's format, as the config spells them.
fn describe(weights: &Value) -> String {
    let mut settings = Vec::new();
    for key in ["num_bits", "type", "symmetric", "strategy", "group_size", "block_structure"] {
        if let Some(value) = weights.get(key) {
            settings.push(format!("{key} is {value}"));
        }
    }
    settings.join(", ")
}

fn parse_group(weights: &Value) -> Option<Group> {
    let block = match weights["strategy"].as_str()? {
        "tensor" => [WHOLE; 2],
        "channel" => [1, WHOLE],
        "group" => [1, parse_extent(&weights["group_size"])?],
        "block" => parse_block(&weights["block_structure"])?,
        _ => return None,
    };
    let bits = weights["num_bits"].as_u64()?;
    let is_float = weights["type"] == "float";
    let is_supported = bits == 8 || (bits == 4 && !is_float);
    let is_symmetric = matches!(weights["symmetric"], Value::Null | Value::Bool(true));
    (is_supported && is_symmetric).then_some(Group { bits, is_float, block })
}

/// Joins a weight's parts by the group whose shapes they fit. The config's `targets` are not used,
/// since they name classes of modules, which a checkpoint does not record.
fn join(weight: &ScaledWeight, groups: &[Group], stored: &StoredTensors) -> Option<Joined> {
    let codes = stored.part(weight.name, PACKED).or(stored.part(weight.name, ""))?;
    let shape_part = stored.part(weight.name, SHAPE).filter(|part| part.shape == [2]);
    let shape = match shape_part {
        Some(part) => read_shape(part, stored).ok()?,
        None => codes.shape.clone(),
    };
    let shape: [usize; 2] = shape.try_into().ok()?;

    let mut candidates = groups.iter().filter_map(|group| join_as(weight, codes, shape, group));
    let mut joined = candidates.next()?;
    if candidates.any(|other| meaning(&other.tensor) != meaning(&joined.tensor)) {
        return None;
    }
    for part in [shape_part, stored.part(weight.name, ZERO_POINT)].into_iter().flatten() {
        joined.parts.push(part.name.clone());
    }
    Some(joined)
}

fn read_shape(part: &TensorInfo, stored: &StoredTensors) -> Result<Vec<usize>> {
    let extents = stored.read(part)?.astype(DType::U64)?.to_vec::<u64>()?;
    Ok(extents.into_iter().map(|extent| extent as usize).collect())
}

/// What decides a quantised matrix's values: its format, and its block, cut to the matrix's size.
fn meaning(matrix: &TensorInfo) -> Option<(Format, [usize; 2])> {
    let coding = matrix.coding.as_ref()?;
    Some((coding.format, [0, 1].map(|axis| coding.block[axis].min(matrix.shape[axis]))))
}

fn join_as(
    weight: &ScaledWeight,
    codes: &TensorInfo,
    shape: [usize; 2],
    group: &Group,
) -> Option<Joined> {
    if codes.dtype().is_fp8() != group.is_float {
        return None;
    }
    if codes.dtype() != DType::I32 {
        let format = format_of_bytes(codes.dtype())?;
        return Joined::new(weight.name, &shape, format, group.block, codes, weight.scales);
    }
    let format = if group.bits == 4 { Format::Int4 } else { Format::Int8 };
    let (code_shape, _) = format.shapes(&shape, group.block).ok()?;
    let rows = code_shape[0];
    let words = code_shape[1].div_ceil(WORD_BYTES);
    if codes.shape != [rows, words] {
        return None;
    }
    // The words are little-endian, so their bytes are the codes in order, and then the padding.
    let mut bytes = TensorInfo { shape: code_shape, ..codes.clone() };
    bytes.location.entry.dtype = format.code_dtype();
    bytes.location.entry.shape = vec![rows, words * WORD_BYTES];
    let mut joined = Joined::new(weight.name, &shape, format, group.block, &bytes, weight.scales)?;
    // ndrs's int4 codes have 8 added too, but its int8 codes are signed.
    joined.tensor.coding.as_mut()?.biased = format == Format::Int8;
    Some(joined)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn config_with(weights: Value) -> Value {
        json!({"config_groups": {"activations": {"weights": null}, "group_0": {"weights": weights}}})
    }

    #[test]
    fn parses_each_strategy() {
        for (weights, block) in [
            (json!({"num_bits": 8, "strategy": "tensor"}), [WHOLE, WHOLE]),
            (json!({"num_bits": 8, "strategy": "channel", "type": "float"}), [1, WHOLE]),
            (json!({"num_bits": 8, "strategy": "group", "group_size": 32}), [1, 32]),
            (json!({"num_bits": 8, "strategy": "group", "group_size": -1}), [1, WHOLE]),
            (json!({"num_bits": 8, "strategy": "block", "block_structure": [64, 128]}), [64, 128]),
        ] {
            let want = Group { bits: 8, is_float: weights["type"] == "float", block };
            assert_eq!(parse_groups(&config_with(weights)), Ok(vec![want]));
        }
    }

    #[test]
    fn refuses_weights_that_it_would_decode_wrongly() {
        for weights in [
            json!({"num_bits": 4, "strategy": "channel", "symmetric": false}),
            json!({"num_bits": 4, "strategy": "channel", "type": "float"}),
            json!({"num_bits": 3, "strategy": "channel"}),
            json!({"num_bits": 4, "strategy": "tensor_group", "group_size": 16}),
            json!({"num_bits": 4, "strategy": "group"}),
            json!(null),
        ] {
            assert!(parse_groups(&config_with(weights.clone())).is_err(), "{weights}");
        }
    }

    #[test]
    fn refuses_transforms_and_sparse_storage() {
        let parse_with = |key: &str, settings: Value| {
            let mut config = config_with(json!({"num_bits": 8, "strategy": "channel"}));
            config[key] = settings;
            parse_groups(&config)
        };
        assert!(parse_with("transform_config", json!({})).is_ok());
        assert!(parse_with("sparsity_config", json!({"format": "dense"})).is_ok());
        assert!(parse_with("transform_config", json!({"config_groups": {}})).is_err());
        assert!(parse_with("sparsity_config", json!({"format": "sparse-bitmask"})).is_err());
    }
}
