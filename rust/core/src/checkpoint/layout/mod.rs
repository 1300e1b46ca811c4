//! How quantised tensors are stored as plain ones. Each layout is read and written in one file.
//!
//! [`native`] is ndrs's own, which a file's metadata describes. The others are those of model
//! folders, which config.json describes: each implements [`Layout`], and is one line of [`LAYOUTS`].

pub(super) mod codes;
mod compressed_tensors;
pub(super) mod decoder;
mod fp8;
pub(super) mod interface;
pub(super) mod names;
pub(super) mod native;
mod parts;
mod settings;
pub(super) mod skipped;

use crate::io::entry::TensorInfo;
use crate::io::reader::OpenFiles;
use codes::Evidence;
use decoder::Decoder;
use interface::Layout;
use parts::{StoredTensors, replace_parts, unknown_layout};
use serde_json::Value;
use std::collections::{HashMap, HashSet};

#[rustfmt::skip]
pub(super) const LAYOUTS: &[&dyn Layout] = &[
    &compressed_tensors::CompressedTensors,
    &fp8::Fp8,
];

/// A model's tensors with the parts of each quantised weight joined.
pub(super) struct JoinedModel {
    pub tensors: Vec<TensorInfo>,
    /// By the names of the weights that must be read through them.
    pub decoders: HashMap<String, Decoder>,
}

/// Joins a model's weights as its `quantization_config` says, or says why ndrs cannot decode them.
pub(super) fn join_model(
    tensors: &[TensorInfo],
    config: &Value,
    files: &OpenFiles,
) -> Result<JoinedModel, String> {
    if config.is_array() {
        return Err("its parts are quantised in different ways".into());
    }
    let method = config["quant_method"].as_str().unwrap_or("not named");
    let Some(layout) = LAYOUTS.iter().find(|layout| layout.quant_method() == method) else {
        return Err(format!("the quantisation method is {method:?}"));
    };
    let mut found = layout.find_weights(config, &StoredTensors::new(tensors, files))?;
    let mut decoders = HashMap::new();
    for weight in &mut found {
        if let Some(decoder) = weight.decoder.take() {
            decoders.insert(weight.tensor.name.clone(), decoder);
        }
    }
    let joined = replace_parts(tensors, found)?;
    let bare = codes::find_bare(&joined, Evidence::Config).first().copied();
    let packed = joined.iter().position(|tensor| tensor.name.ends_with("_packed"));
    if let Some(orphan) = bare.or(packed) {
        return Err(format!("{:?} has no scales that ndrs knows", joined[orphan].name));
    }
    // Any other part of a weight, such as a second scale, changes its values.
    let weights: HashSet<&str> = joined
        .iter()
        .filter(|tensor| tensor.coding.is_some())
        .map(|tensor| tensor.name.as_str())
        .collect();
    for TensorInfo { name, .. } in &joined {
        let mut stems = name.match_indices(['_', '.']).map(|(end, _)| &name[..end]);
        if let Some(weight) = stems.find(|stem| weights.contains(stem)) {
            return Err(unknown_layout(weight));
        }
    }
    Ok(JoinedModel { tensors: joined, decoders })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dtype::DType;
    use crate::io::entry::Entry;
    use crate::layout::Order;
    use crate::quant::{Format, WHOLE};
    use serde_json::json;

    fn stored(name: &str, dtype: DType, shape: &[usize]) -> TensorInfo {
        let order = Order::RowMajor;
        let entry = Entry { dtype, shape: shape.into(), order, swaps: Vec::new(), offset: 0 };
        TensorInfo::plain(name.into(), entry, None)
    }

    /// The format and block of the only tensor that is left once the parts are joined.
    fn join_one(tensors: &[TensorInfo], config: &Value) -> Result<(Format, [usize; 2]), String> {
        let mut joined = join_model(tensors, config, &OpenFiles::default())?.tensors;
        assert_eq!(joined.len(), 1);
        let coding = joined.remove(0).coding.unwrap();
        Ok((coding.format, coding.block))
    }

    #[test]
    fn fp8_scales_must_fit_the_configs_block() {
        let join = |config: &Value, scale_shape: &[usize]| {
            let codes = stored("a.weight", DType::F8E4M3, &[130, 256]);
            join_one(&[stored("a.weight_scale_inv", DType::F32, scale_shape), codes], config)
        };
        let in_blocks = json!({"quant_method": "fp8", "weight_block_size": [128, 128]});
        assert_eq!(join(&in_blocks, &[2, 2]), Ok((Format::Fp8, [128, 128])));
        assert!(join(&in_blocks, &[1, 2]).is_err());
        let unstated = json!({"quant_method": "fp8"});
        assert_eq!(join(&unstated, &[]), Ok((Format::Fp8, [WHOLE, WHOLE])));
        assert_eq!(join(&unstated, &[2, 2]), Ok((Format::Fp8, [128, 128])));
        assert!(join(&unstated, &[2, 1]).is_err());
    }

    #[test]
    fn a_weight_takes_the_one_group_that_fits_it() {
        let group =
            |size| json!({"weights": {"num_bits": 8, "strategy": "group", "group_size": size}});
        let config = json!({
            "quant_method": "compressed-tensors",
            "config_groups": {"a": group(16), "b": group(32), "c": group(48)},
        });
        let join = |scale_cols| {
            let scales = stored("a.weight_scale", DType::BF16, &[3, scale_cols]);
            join_one(&[stored("a.weight", DType::I8, &[3, 64]), scales], &config)
        };
        assert_eq!(join(4), Ok((Format::Int8, [1, 16])));
        // Groups of 32 and of 48 both give 64 columns two scales.
        assert!(join(2).is_err());
        assert!(join(3).is_err());
    }

    #[test]
    fn says_why_a_model_cannot_be_decoded() {
        let codes = stored("a.weight", DType::F8E4M3, &[2, 2]);
        let scales = stored("a.weight_scale", DType::F32, &[]);
        let reordering = stored("a.weight_g_idx", DType::I32, &[2]);
        for (tensors, method, reason) in [
            (vec![codes.clone()], "gptq", "the quantisation method is \"gptq\""),
            (vec![codes.clone()], "fp8", "has no scales"),
            (vec![scales.clone()], "fp8", "not one that ndrs knows"),
            (vec![codes, scales, reordering], "fp8", "not one that ndrs knows"),
        ] {
            let error = join_one(&tensors, &json!({"quant_method": method})).unwrap_err();
            assert!(error.contains(reason), "{error}");
        }
    }
}
