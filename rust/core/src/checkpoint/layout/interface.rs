//! What each layout of a model folder provides.

use super::parts::{Joined, StoredTensors};
use super::skipped::SkippedModules;
use crate::checkpoint::json::Object;
use crate::dtype::DType;
use crate::error::Result;
use crate::io::format::safetensors::TensorSpec;
use crate::quant::{Format, QuantizedTensor};
use crate::tensor::Tensor;
use serde_json::Value;

/// One way to store a model's quantised weights, which its config.json names.
pub(crate) trait Layout: Sync {
    /// The `quant_method` of its `quantization_config`.
    fn quant_method(&self) -> &'static str;

    /// Finds the quantised weights, or says why ndrs cannot decode them.
    fn find_weights(&self, config: &Value, stored: &StoredTensors) -> Result<Vec<Joined>, String>;

    /// The block with which it writes a format, if it writes it.
    fn block(&self, format: Format) -> Option<[usize; 2]>;

    /// The dtype in which it stores the scales of a weight that had `dtype`.
    fn scale_dtype(&self, dtype: DType) -> DType;

    /// The plain tensors that store a weight.
    fn parts(&self, weight: &WeightSpec) -> Result<WeightParts>;

    /// The codes of some rows, as the `codes` of [`WeightParts`] holds them.
    fn stored_codes(&self, rows: &QuantizedTensor) -> Result<Tensor>;

    /// The `quantization_config` of a model whose Linear layers have this format and block.
    fn config(&self, format: Format, block: [usize; 2], skipped: &SkippedModules) -> Object;
}

/// A quantised matrix of whole blocks that is to be written.
pub(crate) struct WeightSpec<'a> {
    pub name: &'a str,
    pub shape: [usize; 2],
    pub format: Format,
    pub scale_shape: [usize; 2],
    pub scale_dtype: DType,
}

/// The plain tensors that store a weight, in the order in which a file lists them.
pub(crate) struct WeightParts {
    pub codes: TensorSpec,
    pub scales: TensorSpec,
    /// Small tensors that describe the weight, whose values are known before it is quantised.
    pub constants: Vec<(String, Tensor)>,
}
