//! Finds the parts of a weight, and the group of the config that they fit.

use super::groups::Group;
use super::names::{PACKED, SHAPE, WORD_BYTES, ZERO_POINT};
use crate::checkpoint::layout::parts::{Joined, ScaledWeight, StoredTensors, format_of_bytes};
use crate::dtype::DType;
use crate::error::Result;
use crate::io::entry::TensorInfo;
use crate::quant::Format;

/// Joins a weight's parts by the group whose shapes they fit. The config's `targets` are not used,
/// since they name classes of modules, which a checkpoint does not record.
pub(super) fn join(
    weight: &ScaledWeight,
    groups: &[Group],
    stored: &StoredTensors,
) -> Option<Joined> {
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
