//! Finds the parts of a weight, and the group of the config that they fit.

use super::groups::Group;
use super::names::{COLUMN_GROUPS, PACKED, SHAPE, WORD_BYTES, ZERO_POINT};
use crate::checkpoint::layout::decoder::{
    Affine, Decoder, MXFP4_GROUP, Mxfp4, WORD_BITS, ZeroPoints,
};
use crate::checkpoint::layout::parts::{
    Joined, ScaledWeight, StoredTensors, as_matrix, format_of_bytes,
};
use crate::dtype::DType;
use crate::error::Result;
use crate::io::entry::{Coding, TensorInfo};
use crate::quant::Format;

/// Joins a weight's parts by the group whose shapes they fit. The config's `targets` are not used,
/// since they name classes of modules, which a checkpoint does not record.
pub(super) fn join(
    weight: &ScaledWeight,
    groups: &[Group],
    stored: &StoredTensors,
) -> Option<Joined> {
    let codes = stored.part(weight.name, PACKED).or(stored.part(weight.name, ""))?;
    if codes.dtype() == DType::U8 && groups.contains(&Group::MXFP4) {
        return join_mxfp4(weight, codes);
    }
    let shape_part = stored.part(weight.name, SHAPE).filter(|part| part.shape == [2]);
    let shape = match shape_part {
        Some(part) => read_shape(part, stored).ok()?,
        None => codes.shape.clone(),
    };
    let shape: [usize; 2] = shape.try_into().ok()?;
    let zero_points = stored.part(weight.name, ZERO_POINT);
    let column_groups = stored.part(weight.name, COLUMN_GROUPS);

    let mut candidates = Vec::new();
    let mut is_symmetric = true;
    for group in groups.iter().filter(|group| group.is_symmetric || zero_points.is_some()) {
        if let Some(joined) = join_as(weight, codes, shape, group) {
            candidates.push(joined);
            is_symmetric &= group.is_symmetric;
        }
    }
    let mut joined = candidates.pop()?;
    if candidates.iter().any(|other| meaning(&other.tensor) != meaning(&joined.tensor)) {
        return None;
    }
    for part in [shape_part, zero_points, column_groups].into_iter().flatten() {
        joined.parts.push(part.name.clone());
    }
    let zero_points = zero_points.filter(|_| !is_symmetric);
    if zero_points.is_some() || column_groups.is_some() {
        joined.decoder = Some(affine_decoder(&joined.tensor, zero_points, column_groups)?);
    }
    Some(joined)
}

/// The decoder of a matrix with these further parts, if their dtypes and shapes are right for it.
fn affine_decoder(
    matrix: &TensorInfo,
    zero_points: Option<&TensorInfo>,
    column_groups: Option<&TensorInfo>,
) -> Option<Decoder> {
    let coding = matrix.coding.as_ref()?;
    let are_plain =
        [zero_points, column_groups].iter().flatten().all(|part| part.format().is_none());
    if !are_plain || matrix.shape.contains(&0) {
        return None;
    }
    if let Some(groups) = column_groups
        && (groups.dtype() != DType::I32 || groups.shape != matrix.shape[1..])
    {
        return None;
    }
    let zero_points = match zero_points {
        Some(stored) => Some(zero_points_of(stored, coding)?),
        None => None,
    };
    Some(Decoder::Affine(Affine { zero_points, column_groups: column_groups.cloned() }))
}

fn zero_points_of(stored: &TensorInfo, coding: &Coding) -> Option<ZeroPoints> {
    let [scale_rows, scale_cols] = as_matrix(&coding.scales.entry.shape)?;
    let [block_rows, _] = coding.block;
    let shape = as_matrix(&stored.shape)?;
    let is_integer = matches!(coding.format, Format::Int8 | Format::Int4);
    if stored.dtype() == DType::I32 && is_integer && block_rows == 1 {
        let bits = if coding.format == Format::Int4 { 4 } else { 8 };
        let fits = shape == [scale_rows.div_ceil(WORD_BITS / bits), scale_cols];
        return fits.then(|| ZeroPoints::Packed { stored: stored.clone(), bits });
    }
    let dtype = if is_integer { DType::I8 } else { coding.format.code_dtype() };
    let fits = stored.dtype() == dtype && shape == [scale_rows, scale_cols];
    fits.then(|| ZeroPoints::Plain { stored: stored.clone(), block_rows })
}

fn join_mxfp4(weight: &ScaledWeight, codes: &TensorInfo) -> Option<Joined> {
    let exponents = weight.scales;
    let [rows, group_count] = exponents.shape[..].try_into().ok()?;
    let cols = group_count.checked_mul(MXFP4_GROUP)?;
    let are_bytes = [codes, exponents]
        .iter()
        .all(|part| part.dtype() == DType::U8 && part.opaque.is_none() && part.coding.is_none());
    if !are_bytes || codes.shape != [rows, cols / 2] || codes.shape.contains(&0) {
        return None;
    }
    let coding = Coding {
        format: Format::Mxfp4,
        block: Group::MXFP4.block,
        scales: exponents.location.clone(),
        biased: false,
    };
    let tensor = TensorInfo {
        name: weight.name.into(),
        shape: vec![rows, cols],
        coding: Some(coding),
        ..codes.clone()
    };
    let parts = vec![codes.name.clone(), exponents.name.clone()];
    let decoder = Decoder::Mxfp4(Mxfp4 { codes: codes.clone(), exponents: exponents.clone() });
    Some(Joined { tensor, parts, decoder: Some(decoder) })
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
    if codes.dtype().is_fp8() != group.is_float || *group == Group::MXFP4 {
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
