//! What each layout of a model folder provides.

use super::parts::{Joined, StoredTensors};
use serde_json::Value;

/// One way to store a model's quantised weights, which its config.json names.
pub(crate) trait Layout: Sync {
    /// The `quant_method` of its `quantization_config`.
    fn quant_method(&self) -> &'static str;

    /// Finds the quantised weights, or says why ndrs cannot decode them.
    fn find_weights(&self, config: &Value, stored: &StoredTensors) -> Result<Vec<Joined>, String>;
}
