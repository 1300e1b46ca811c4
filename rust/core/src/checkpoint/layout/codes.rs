//! Recognises codes that no layout has joined with their scales. Taken for numbers, they would be
//! wrong by those scales.

use super::names::is_activation_scale;
use crate::dtype::DType;
use crate::io::entry::{OpaqueKind, TensorInfo};
use std::collections::HashSet;

/// Parameters that have nothing to do with quantisation, despite their names.
const OTHER_SCALES: [&str; 3] = ["logit_scale", "layer_scale", "scale_shift"];

/// What shows that some tensors are quantised.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Evidence {
    /// Their config says so, and so whatever could be codes is.
    Config,
    /// Only their names, and so codes are those that have scales beside them.
    Names,
}

/// The positions of the tensors that hold codes, and that could be taken for values.
pub(crate) fn find_bare(tensors: &[TensorInfo], evidence: Evidence) -> Vec<usize> {
    let names: HashSet<&str> = tensors.iter().map(|tensor| tensor.name.as_str()).collect();
    let mut scaled_modules = HashSet::new();
    for name in names.iter().filter(|name| is_scale(name)) {
        let (module, _) = split_last(name);
        scaled_modules.insert(module);
        // Scales may also be one level down, as `weight.scale` or `weight_quantizer._scale`.
        let (outer, last) = split_last(module);
        if last.starts_with("weight") || names.contains(module) {
            scaled_modules.insert(outer);
        }
    }

    let mut positions = Vec::new();
    for (position, tensor) in tensors.iter().enumerate() {
        let name = &tensor.name;
        if tensor.coding.is_some() || is_scale(name) || is_activation_scale(name) {
            continue;
        }
        let has_part = |ending| names.contains(format!("{name}{ending}").as_str());
        let is_integer_weight = is_integer(tensor) && is_named_weight(name);
        let is_codes = if is_narrow_float(tensor) || is_integer_weight {
            evidence == Evidence::Config || scaled_modules.contains(split_last(name).0)
        } else {
            // fp8 codes may have been cast to a wider dtype, and fused experts are not `weight`s.
            has_part("_scale_inv")
                || (evidence == Evidence::Config && is_integer(tensor) && has_part("_scale"))
        };
        if is_codes {
            positions.push(position);
        }
    }
    positions
}

/// A name without its last part, and that part.
fn split_last(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or(("", name))
}

fn is_scale(name: &str) -> bool {
    let (_, last) = split_last(name);
    // bitsandbytes calls them SCB or absmax.
    let is_named_so = last.contains("scale") || last == "SCB" || last == "absmax";
    is_named_so && !OTHER_SCALES.iter().any(|other| last.contains(other))
}

/// Names such as `qweight` and `weight_packed` already say that they are not values.
fn is_named_weight(name: &str) -> bool {
    split_last(name).1 == "weight"
}

fn is_narrow_float(tensor: &TensorInfo) -> bool {
    // Every dtype of safetensors that no tensor can hold is a float of 8 bits or fewer.
    tensor.dtype().is_fp8() || matches!(tensor.opaque, Some(OpaqueKind::Safetensors(_)))
}

fn is_integer(tensor: &TensorInfo) -> bool {
    use DType::{I8, I16, I32, U8, U16, U32};
    tensor.opaque.is_none() && matches!(tensor.dtype(), I8 | U8 | I16 | U16 | I32 | U32)
}
