//! Reads the `config_groups` of a `quantization_config`.

use super::names::PACKED_FORMAT;
use crate::checkpoint::layout::decoder::MXFP4_GROUP;
use crate::checkpoint::layout::parts::{parse_block, parse_extent};
use crate::checkpoint::layout::settings::{check_keys, check_value, is_set};
use crate::quant::WHOLE;
use serde_json::Value;

/// Every group is tried on every weight, so their number is limited.
const MAX_GROUPS: usize = 64;

/// The formats in which codes are one to a byte, or packed in int32 words or in MXFP4's bytes.
const KNOWN_FORMATS: [&str; 7] = [
    PACKED_FORMAT,
    "mxfp4-pack-quantized",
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

/// How one of the config's `config_groups` quantises its weights.
#[derive(Debug, PartialEq)]
pub(super) struct Group {
    pub bits: u64,
    pub is_float: bool,
    pub is_symmetric: bool,
    pub block: [usize; 2],
}

impl Group {
    pub const MXFP4: Group =
        Group { bits: 4, is_float: true, is_symmetric: true, block: [1, MXFP4_GROUP] };
}

pub(super) fn parse_groups(config: &Value) -> Result<Vec<Group>, String> {
    for key in ["transform_config", "sparsity_config"] {
        if is_set(&config[key]) && config[key]["format"] != "dense" {
            return Err(format!("the checkpoint has a {key}"));
        }
    }
    check_keys(config, &KNOWN_KEYS)?;
    check_value(config, "format", &KNOWN_FORMATS)?;
    const UNSUPPORTED: &str = "its weights are not int8, int4, fp8 or MXFP4";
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
    let is_symmetric = match weights["symmetric"] {
        Value::Null => true,
        Value::Bool(is_symmetric) => is_symmetric,
        _ => return None,
    };
    let group = Group { bits, is_float, is_symmetric, block };
    let is_supported = bits == 8 || (bits == 4 && !is_float) || group == Group::MXFP4;
    is_supported.then_some(group)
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
            let is_float = weights["type"] == "float";
            let want = Group { bits: 8, is_float, is_symmetric: true, block };
            assert_eq!(parse_groups(&config_with(weights)), Ok(vec![want]));
        }
    }

    #[test]
    fn refuses_weights_that_it_would_decode_wrongly() {
        for weights in [
            json!({"num_bits": 4, "strategy": "channel", "symmetric": 0}),
            json!({"num_bits": 4, "strategy": "group", "group_size": 16, "type": "float"}),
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
