//! What a tensor's name alone shows of its part in a quantised model.

/// The endings of codes and scales, in the layouts that ndrs reads and in GPTQ, AWQ and bitsandbytes.
const WEIGHT_PARTS: [&str; 5] =
    ["weight_scale", "weight_scale_inv", "weight_packed", "qweight", "weight.absmax"];

const ACTIVATION_SCALES: [&str; 9] = [
    ".activation_scale",
    ".input_scale",
    ".input_zero_point",
    ".output_scale",
    ".output_zero_point",
    ".k_scale",
    ".k_zero_point",
    ".v_scale",
    ".v_zero_point",
];

/// The names of the modules that choose among a layer's experts.
pub(super) const ROUTERS: [&str; 4] = ["gate", "router", "shared_expert_gate", "wg"];

/// Whether a tensor is the weight of a router, or of a module directly inside one. Loaders do not
/// take routers for Linear layers, and so never decode them.
pub fn is_router(name: &str) -> bool {
    let Some(module) = name.strip_suffix(".weight") else { return false };
    module.rsplit('.').take(2).any(|part| ROUTERS.contains(&part))
}

/// The names of the modules that encode the images of a vision-language model.
pub(super) const VISION_TOWERS: [&str; 2] = ["vision_tower", "visual"];

/// Whether a tensor or a module is inside the vision tower of a vision-language model.
pub fn is_in_vision_tower(name: &str) -> bool {
    name.split('.').any(|part| VISION_TOWERS.contains(&part))
}

/// Whether a tensor is the codes or the scales of a quantised weight, and so means nothing alone.
pub fn is_weight_part(name: &str) -> bool {
    WEIGHT_PARTS.iter().any(|ending| name.ends_with(ending))
}

/// Whether a tensor tells a quantised model how to quantise its activations. A model whose weights
/// have been decoded has no use for it.
pub fn is_activation_scale(name: &str) -> bool {
    ACTIVATION_SCALES.iter().any(|ending| name.ends_with(ending))
}
