//! How quantised tensors are stored as plain ones. Each layout is read and written in one file.
//!
//! [`native`] is ndrs's own, which a file's metadata describes. The others are those of model
//! folders, which config.json describes: each implements [`Layout`], and is one line of [`LAYOUTS`].

mod compressed_tensors;
mod fp8;
pub(super) mod interface;
pub(super) mod native;
mod parts;

use crate::dtype::DType;
use crate::io::entry::TensorInfo;
use crate::io::reader::OpenFiles;
use interface::Layout;
use parts::{StoredTensors, replace_parts};
use serde_json::Value;

#[rustfmt::skip]
pub(super) const LAYOUTS: &[&dyn Layout] = &[
    &compressed_tensors::CompressedTensors,
    &fp8::Fp8,
];

/// A model's tensors with the parts of each quantised weight joined, as its `quantization_config`
/// says; or why ndrs cannot decode them.
pub(super) fn join_model(
    tensors: &[TensorInfo],
    config: &Value,
    files: &OpenFiles,
) -> Result<Vec<TensorInfo>, String> {
    let method = config["quant_method"].as_str().unwrap_or("not named");
    let Some(layout) = LAYOUTS.iter().find(|layout| layout.quant_method() == method) else {
        return Err(format!("the quantisation method is {method:?}"));
    };
    let found = layout.find_weights(config, &StoredTensors::new(tensors, files))?;
    let joined = replace_parts(tensors, found)?;
    if let Some(orphan) = joined.iter().find(|tensor| is_unscaled_codes(tensor)) {
        return Err(format!("{:?} has no scales that ndrs knows", orphan.name));
    }
    Ok(joined)
}

/// Whether a tensor of a quantised model looks like codes, but has been given no scales.
fn is_unscaled_codes(tensor: &TensorInfo) -> bool {
    let looks_like_codes = tensor.dtype().is_fp8()
        || tensor.name.ends_with("weight_packed")
        || (tensor.dtype() == DType::I8 && tensor.name.ends_with("weight"));
    looks_like_codes && tensor.coding.is_none()
}
