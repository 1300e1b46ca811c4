//! How quantised tensors lie in files: in ndrs's own layout, and in those of model folders.

use super::reader::{TensorInfo, TensorLocation};
use super::source::Source;
use super::{Item, Metadata};
use crate::dtype::DType;
use crate::error::Result;
use crate::quant::{Format, WHOLE};
use crate::tensor::Tensor;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::path::Path;

/// The metadata that describes a file's quantised tensors, each of which is `NAME.codes` and
/// `NAME.scales`.
pub(super) const KEY: &str = "ndrs.quantized";
const VERSION: u64 = 1;

/// What makes a listed tensor's bytes into a quantised one.
#[derive(Clone, Debug)]
pub(super) struct Coding {
    pub format: Format,
    pub block: [usize; 2],
    pub scales: TensorLocation,
    /// Whether int8 codes have 128 added.
    pub biased: bool,
}

/// A quantised tensor among the plain ones of a file, to which it refers by name.
struct Found {
    name: String,
    shape: Vec<usize>,
    format: Format,
    block: [usize; 2],
    /// The codes, the scales, and anything else that describes it.
    parts: Vec<String>,
}

/// The plain tensors and the metadata that stand for some items.
pub(super) fn flatten(
    items: &[(String, Item)],
    metadata: &Metadata,
) -> Result<(Vec<(String, Tensor)>, Metadata)> {
    if metadata.contains_key(KEY) {
        bail!(Value, "save: the metadata key {KEY:?} is reserved");
    }
    let (mut tensors, mut described, mut metadata) =
        (vec![], serde_json::Map::new(), metadata.clone());
    for (name, item) in items {
        match item {
            Item::Tensor(tensor) => tensors.push((name.clone(), tensor.clone())),
            Item::Quantized(tensor) => {
                tensors.push((format!("{name}.codes"), tensor.codes().clone()));
                tensors.push((format!("{name}.scales"), tensor.scales().clone()));
                let block = tensor.block().map(|extent| i64::try_from(extent).unwrap_or(-1));
                described.insert(name.clone(), json!({"format": tensor.format().name(), "shape": tensor.shape(), "block": block}));
            }
        }
    }
    metadata.extend(
        (!described.is_empty())
            .then(|| (KEY.into(), json!({"version": VERSION, "tensors": described}).to_string())),
    );
    Ok((tensors, metadata))
}

fn extents(list: &Value) -> Option<Vec<usize>> {
    let extent =
        |extent: &Value| if extent == -1 { Some(WHOLE) } else { extent.as_u64()?.try_into().ok() };
    list.as_array()?.iter().map(extent).collect()
}

/// Joins the parts that [`KEY`]'s text describes.
pub(super) fn join_own(listed: &mut Vec<TensorInfo>, text: &str) -> Result<(), String> {
    let described: Value = serde_json::from_str(text).unwrap_or_default();
    if let Some(version) = described["version"].as_u64().filter(|&version| version != VERSION) {
        return Err(format!(
            "its quantised tensors are in version {version} of the layout, which needs a newer ndrs"
        ));
    }
    let one = |(name, about): (&String, &Value)| {
        Some(Found {
            name: name.clone(),
            shape: extents(&about["shape"])?,
            format: about["format"].as_str()?.parse().ok()?,
            block: extents(&about["block"])?.try_into().ok()?,
            parts: vec![format!("{name}.codes"), format!("{name}.scales")],
        })
    };
    let found = described["tensors"].as_object().and_then(|all| all.iter().map(one).collect());
    join(listed, found.ok_or(format!("the {KEY} metadata is damaged"))?)
}

/// Replaces the parts of each quantised tensor by the whole. On an error, nothing changes.
fn join(listed: &mut Vec<TensorInfo>, found: Vec<Found>) -> Result<(), String> {
    let mut left: HashMap<&str, usize> =
        listed.iter().enumerate().map(|(at, one)| (&one.name[..], at)).collect();
    let mut joined = vec![None; listed.len()];
    for Found { name, shape, format, block, parts } in found {
        let mismatch =
            || format!("the parts of the quantised tensor {name:?} are missing or do not match");
        let parts: Vec<usize> = parts
            .iter()
            .map(|part| left.remove(&part[..]))
            .collect::<Option<_>>()
            .ok_or_else(mismatch)?;
        let (mut codes, mut scales) =
            (listed[parts[0]].stored.clone(), listed[parts[1]].stored.clone());
        let (code_shape, scale_shape) = format.shapes(&shape, block).map_err(|_| mismatch())?;
        let packed =
            codes.entry.dtype == DType::I32 && matches!(format, Format::Int8 | Format::Int4);
        let fits = match (packed, &code_shape[..], &mut codes.entry.shape[..]) {
            // Rows are padded to whole words.
            (true, &[rows, bytes], [own, words]) => {
                std::mem::replace(words, bytes.next_multiple_of(4)) == bytes.div_ceil(4)
                    && *own == rows
            }
            (_, wanted, own) => wanted == own && codes.entry.dtype == format.code_dtype(),
        };
        if !fits || !scales.entry.dtype.is_float() || !has_shape(&scales.entry.shape, scale_shape) {
            return Err(mismatch());
        }
        (codes.entry.dtype, scales.entry.shape) = (format.code_dtype(), scale_shape.into());
        let coding =
            Some(Coding { format, block, scales, biased: packed && format == Format::Int8 });
        joined[parts[0]] = Some(TensorInfo { name, shape, stored: codes, coding });
    }
    left.into_values().for_each(|at| joined[at] = Some(listed[at].clone()));
    *listed = joined.into_iter().flatten().collect();
    Ok(())
}

/// Whether scales have the shape wanted. A last axis of length 1 may be left out.
fn has_shape(shape: &[usize], wanted: [usize; 2]) -> bool {
    shape.len() <= 2 && shape.iter().chain(&[1, 1]).take(2).eq(&wanted)
}

/// The `quantization_config` of a folder's config.json.
pub(super) fn config_in(folder: &Path) -> Result<Option<Value>> {
    let path = folder.join("config.json");
    if !path.exists() {
        return Ok(None);
    }
    // Python writes these words for floats, though JSON lacks them. Nothing that is read here has one.
    let config = Source::open(&path)?.json(&["-Infinity", "Infinity", "NaN"])?;
    Ok(config.get("quantization_config").filter(|config| !config.is_null()).cloned())
}

/// The bits and the block of each scheme in a config.
fn schemes(config: &Value) -> Result<Vec<(u64, [usize; 2])>, String> {
    let pair = |list: &Value| extents(list)?.try_into().ok();
    match config["quant_method"].as_str() {
        Some("fp8") => {
            return Ok(vec![(8, pair(&config["weight_block_size"]).unwrap_or([WHOLE; 2]))]);
        }
        Some("compressed-tensors") => {}
        other => {
            return Err(format!("the quantisation method is {:?}", other.unwrap_or("not named")));
        }
    }
    if let Some(key) = ["transform_config", "sparsity_config"].into_iter().find(|key| {
        config[key].as_object().is_some_and(|set| !set.is_empty())
            && config[key]["format"] != "dense"
    }) {
        return Err(format!("the checkpoint has a {key}"));
    }
    let scheme = |weights: &Value| {
        let block = match weights["strategy"].as_str()? {
            "tensor" => [WHOLE; 2],
            "channel" => [1, WHOLE],
            "group" => pair(&json!([1, weights["group_size"]]))?,
            "block" => pair(&weights["block_structure"])?,
            _ => return None,
        };
        let bits = weights["num_bits"]
            .as_u64()
            .filter(|&bits| bits == 8 || bits == 4 && weights["type"] != "float")?;
        (weights["symmetric"] != false).then_some((bits, block))
    };
    let groups = config["config_groups"].as_object().into_iter().flat_map(|groups| groups.values());
    let all: Option<Vec<_>> = groups
        .map(|group| &group["weights"])
        .filter(|weights| !weights.is_null())
        .map(scheme)
        .collect();
    all.filter(|all| (1..=64).contains(&all.len()))
        .ok_or("its weights are not symmetric int8, int4 or fp8".into())
}

/// Joins the parts of a model folder's quantised weights, or says why ndrs cannot decode them.
pub(super) fn join_model(
    listed: &mut Vec<TensorInfo>,
    config: &Value,
    read: impl Fn(&TensorLocation) -> Result<Tensor>,
) -> Result<(), String> {
    let (schemes, mut found) = (schemes(config)?, vec![]);
    let named: HashMap<&str, &TensorInfo> = listed.iter().map(|one| (&one.name[..], one)).collect();
    for scales in listed.iter() {
        let Some(name) = scales
            .name
            .strip_suffix("_scale_inv")
            .or(scales.name.strip_suffix("_scale"))
            .filter(|name| name.ends_with("weight"))
        else {
            continue;
        };
        let unknown = || format!("the layout of {name:?} is not one that ndrs knows");
        let part = |ending: &str| named.get(&format!("{name}{ending}")[..]).copied();
        let (codes, sized) = (
            part("_packed").or(part("")).ok_or_else(unknown)?,
            part("_shape").filter(|sized| sized.shape == [2]),
        );
        let shape = match sized {
            Some(sized) => read(&sized.stored)
                .and_then(|shape| shape.astype(DType::U64)?.to_vec::<u64>())
                .map_err(|_| unknown())?
                .into_iter()
                .map(|extent| extent as usize)
                .collect(),
            None => codes.shape.clone(),
        };
        let fitting = |&(bits, block): &(u64, [usize; 2])| {
            let format = match codes.dtype() {
                DType::I32 if bits == 4 => Format::Int4,
                DType::I32 | DType::I8 => Format::Int8,
                DType::F8E4M3 => Format::Fp8,
                DType::F8E5M2 => Format::Fp8E5M2,
                _ => return None,
            };
            let (code_shape, scale_shape) =
                format.shapes(&shape, block).ok().filter(|_| shape.len() == 2)?;
            let words = codes.dtype() != DType::I32
                || codes.shape.last() == Some(&code_shape[1].div_ceil(4));
            let clipped = [0, 1].map(|axis| block[axis].min(shape[axis]));
            (words && has_shape(&scales.shape, scale_shape)).then_some((format, clipped, block))
        };
        let mut fits = schemes.iter().filter_map(fitting);
        let (format, clipped, block) = fits.next().ok_or_else(unknown)?;
        if fits.any(|other| (other.0, other.1) != (format, clipped))
            || part("_g_idx").or(part("_global_scale")).is_some()
        {
            return Err(unknown());
        }
        let parts = [Some(codes), Some(scales), sized, part("_zero_point")].into_iter().flatten();
        found.push(Found {
            name: name.into(),
            shape,
            format,
            block,
            parts: parts.map(|part| part.name.clone()).collect(),
        });
    }
    let mut joined = listed.clone();
    join(&mut joined, found)?;
    let is_code = |one: &&TensorInfo| {
        one.coding.is_none()
            && (one.dtype().is_fp8()
                || one.name.ends_with("weight_packed")
                || one.dtype() == DType::I8 && one.name.ends_with("weight"))
    };
    if let Some(orphan) = joined.iter().find(is_code) {
        return Err(format!("{:?} has no scales that ndrs knows", orphan.name));
    }
    *listed = joined;
    Ok(())
}
