//! The `fp8` layout of transformers, vLLM and DeepSeek.
//!
//! `NAME.weight` holds fp8 codes, and `NAME.weight_scale_inv` a scale for each block of
//! `weight_block_size`.

use super::interface::Layout;
use super::parts::{
    Joined, ScaledWeight, StoredTensors, format_of_bytes, parse_block, unknown_layout,
};
use crate::quant::WHOLE;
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
}

fn join(weight: &ScaledWeight, block: [usize; 2], stored: &StoredTensors) -> Option<Joined> {
    let codes = stored.part(weight.name, "").filter(|codes| codes.shape.len() == 2)?;
    let format = format_of_bytes(codes.dtype())?;
    Joined::new(weight.name, &codes.shape, format, block, codes, weight.scales)
}
