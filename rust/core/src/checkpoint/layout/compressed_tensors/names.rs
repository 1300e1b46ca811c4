//! The endings of the names of a weight's parts, and the constants of the packed form.

pub(super) const PACKED: &str = "_packed";
pub(super) const SCALE: &str = "_scale";
pub(super) const SHAPE: &str = "_shape";
/// Some writers store this for symmetric weights too, where it is all zeros.
pub(super) const ZERO_POINT: &str = "_zero_point";
/// The group of each column, where GPTQ grouped them by the size of their activations.
pub(super) const COLUMN_GROUPS: &str = "_g_idx";
pub(super) const WORD_BYTES: usize = 4;
pub(super) const PACKED_FORMAT: &str = "pack-quantized";
