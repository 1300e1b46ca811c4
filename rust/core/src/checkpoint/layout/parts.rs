//! What the layouts share in reading: each stores a quantised tensor as several plain ones, its parts.

use super::decoder::Decoder;
use crate::dtype::DType;
use crate::error::Result;
use crate::io::entry::{Coding, TensorInfo};
use crate::io::reader::OpenFiles;
use crate::quant::{Format, WHOLE};
use crate::tensor::Tensor;
use serde_json::Value;
use std::collections::HashMap;

/// The tensors of a checkpoint as they are stored, before any parts are joined.
pub(crate) struct StoredTensors<'a> {
    in_order: &'a [TensorInfo],
    by_name: HashMap<&'a str, &'a TensorInfo>,
    files: &'a OpenFiles,
}

/// The scales of a model's weight, and the name of that weight.
pub(super) struct ScaledWeight<'a> {
    pub name: &'a str,
    pub scales: &'a TensorInfo,
}

impl<'a> StoredTensors<'a> {
    pub fn new(tensors: &'a [TensorInfo], files: &'a OpenFiles) -> StoredTensors<'a> {
        let by_name = tensors.iter().map(|tensor| (tensor.name.as_str(), tensor)).collect();
        StoredTensors { in_order: tensors, by_name, files }
    }

    /// The tensor whose name is `name` and then `ending`.
    pub fn part(&self, name: &str, ending: &str) -> Option<&'a TensorInfo> {
        self.by_name.get(format!("{name}{ending}").as_str()).copied()
    }

    pub fn read(&self, tensor: &TensorInfo) -> Result<Tensor> {
        self.files.read_plain(&tensor.location)
    }

    /// Every `…weight` that has a `…weight_scale_inv` or a `…weight_scale`. Writers of each layout
    /// use either ending, and both hold the numbers to multiply the codes by.
    pub(super) fn scaled_weights(&self) -> Vec<ScaledWeight<'a>> {
        let mut weights = Vec::new();
        for scales in self.in_order {
            let stem =
                scales.name.strip_suffix("_scale_inv").or(scales.name.strip_suffix("_scale"));
            let Some(name) = stem.filter(|stem| stem.ends_with("weight")) else { continue };
            weights.push(ScaledWeight { name, scales });
        }
        weights
    }
}

pub(super) fn unknown_layout(name: &str) -> String {
    format!("the layout of {name:?} is not one that ndrs knows")
}

pub(super) fn mismatched_parts(name: &str) -> String {
    format!("the parts of the quantised tensor {name:?} are missing or do not match")
}

/// The format of codes that are stored one to a byte, by their dtype.
pub(super) fn format_of_bytes(dtype: DType) -> Option<Format> {
    match dtype {
        DType::I8 => Some(Format::Int8),
        DType::F8E4M3 => Some(Format::Fp8),
        DType::F8E5M2 => Some(Format::Fp8E5M2),
        _ => None,
    }
}

/// Parses a JSON list of extents, in which -1 is a whole axis.
pub(super) fn parse_extents(list: &Value) -> Option<Vec<usize>> {
    list.as_array()?.iter().map(parse_extent).collect()
}

pub(super) fn parse_extent(extent: &Value) -> Option<usize> {
    if extent == -1 { Some(WHOLE) } else { extent.as_u64()?.try_into().ok() }
}

pub(super) fn parse_block(list: &Value) -> Option<[usize; 2]> {
    parse_extents(list)?.try_into().ok()
}

/// A quantised tensor that a layout has found.
pub(crate) struct Joined {
    pub tensor: TensorInfo,
    /// The names of its codes, then of its scales and of anything else that only describes it.
    pub parts: Vec<String>,
    /// How to read it, if its codes and scales alone are not a quantised tensor of ndrs.
    pub decoder: Option<Decoder>,
}

impl Joined {
    /// Joins codes and scales, if their dtypes and shapes are right for the rest.
    pub(super) fn new(
        name: &str,
        shape: &[usize],
        format: Format,
        block: [usize; 2],
        codes: &TensorInfo,
        scales: &TensorInfo,
    ) -> Option<Joined> {
        let (code_shape, scale_shape) = format.shapes(shape, block).ok()?;
        let codes_fit = codes.dtype() == format.code_dtype() && codes.shape == code_shape;
        let scales_fit = scales.dtype().is_float() && as_matrix(&scales.shape) == Some(scale_shape);
        if !codes_fit || !scales_fit || codes.opaque.is_some() {
            return None;
        }
        let mut scale_location = scales.location.clone();
        scale_location.entry.shape = scale_shape.into();
        let tensor = TensorInfo {
            name: name.into(),
            shape: shape.into(),
            location: codes.location.clone(),
            coding: Some(Coding { format, block, scales: scale_location, biased: false }),
            block_format: None,
            opaque: None,
        };
        Some(Joined { tensor, parts: vec![codes.name.clone(), scales.name.clone()], decoder: None })
    }
}

/// The shape of scales as a matrix. Files may leave out trailing axes of length 1.
pub(super) fn as_matrix(shape: &[usize]) -> Option<[usize; 2]> {
    match *shape {
        [] => Some([1, 1]),
        [rows] => Some([rows, 1]),
        [rows, cols] => Some([rows, cols]),
        _ => None,
    }
}

/// A list of tensors with each quantised one in the place of its codes, and without its other parts.
pub(super) fn replace_parts(
    tensors: &[TensorInfo],
    found: Vec<Joined>,
) -> Result<Vec<TensorInfo>, String> {
    let mut unclaimed: HashMap<&str, usize> = HashMap::new();
    for (position, tensor) in tensors.iter().enumerate() {
        unclaimed.insert(&tensor.name, position);
    }
    let mut kept = vec![None; tensors.len()];
    for Joined { tensor, parts, .. } in found {
        let positions: Option<Vec<usize>> =
            parts.iter().map(|part| unclaimed.remove(part.as_str())).collect();
        let codes_position = positions.ok_or_else(|| mismatched_parts(&tensor.name))?[0];
        kept[codes_position] = Some(tensor);
    }
    for position in unclaimed.into_values() {
        kept[position] = Some(tensors[position].clone());
    }
    Ok(kept.into_iter().flatten().collect())
}
