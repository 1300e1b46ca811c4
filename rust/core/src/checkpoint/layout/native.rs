//! ndrs's own layout, which any .safetensors file can hold with no config.json.
//!
//! A quantised tensor `NAME` is `NAME.codes` and `NAME.scales`. The file's metadata gives its format,
//! shape and block, as JSON under [`METADATA_KEY`].

use super::parts::{
    Joined, StoredTensors, mismatched_parts, parse_block, parse_extents, replace_parts,
};
use crate::error::Result;
use crate::io::archive::{Archive, Item, Metadata};
use crate::io::reader::{Listing, OpenFiles};
use crate::quant::Format;
use serde_json::{Value, json};

const METADATA_KEY: &str = "ndrs.quantized";
const VERSION: u64 = 1;
pub(crate) const CODES: &str = ".codes";
const SCALES: &str = ".scales";

/// Joins the parts that a file's metadata describes, and removes that description.
pub(crate) fn join(listing: &mut Listing, files: &OpenFiles) -> Result<(), String> {
    let Some(text) = listing.metadata.remove(METADATA_KEY) else { return Ok(()) };
    let stored = StoredTensors::new(&listing.tensors, files);
    let mut found = Vec::new();
    for Description { name, shape, format, block } in parse_descriptions(&text.to_text())? {
        let mismatch = || mismatched_parts(&name);
        let codes = stored.part(&name, CODES).ok_or_else(mismatch)?;
        let scales = stored.part(&name, SCALES).ok_or_else(mismatch)?;
        found.push(Joined::new(&name, &shape, format, block, codes, scales).ok_or_else(mismatch)?);
    }
    listing.tensors = replace_parts(&listing.tensors, found)?;
    Ok(())
}

/// What the metadata says of one quantised tensor.
#[derive(Debug, PartialEq)]
struct Description {
    name: String,
    shape: Vec<usize>,
    format: Format,
    block: [usize; 2],
}

fn parse_descriptions(text: &str) -> Result<Vec<Description>, String> {
    let damaged = || format!("the {METADATA_KEY} metadata is damaged");
    let json: Value = serde_json::from_str(text).map_err(|_| damaged())?;
    if let Some(version) = json["version"].as_u64()
        && version != VERSION
    {
        return Err(format!(
            "its quantised tensors are in version {version} of the layout, which needs a newer ndrs"
        ));
    }
    let mut descriptions = Vec::new();
    for (name, fields) in json["tensors"].as_object().ok_or_else(damaged)? {
        descriptions.push(parse_description(name, fields).ok_or_else(damaged)?);
    }
    Ok(descriptions)
}

fn parse_description(name: &str, fields: &Value) -> Option<Description> {
    Some(Description {
        name: name.into(),
        shape: parse_extents(&fields["shape"])?,
        format: fields["format"].as_str()?.parse().ok()?,
        block: parse_block(&fields["block"])?,
    })
}

/// The plain tensors and the metadata that store some items.
pub(crate) fn split(items: &[(String, Item)], metadata: &Metadata) -> Result<Archive> {
    if metadata.contains_key(METADATA_KEY) {
        bail!(Value, "save: the metadata key {METADATA_KEY:?} is reserved");
    }
    let mut plain = Archive { items: Vec::new(), metadata: metadata.clone() };
    let mut descriptions = serde_json::Map::new();
    for (name, item) in items {
        let Item::Quantized(tensor) = item else {
            plain.items.push((name.clone(), item.clone()));
            continue;
        };
        if tensor.blocks().is_some() {
            let format = tensor.format().name();
            bail!(Type, "save: .safetensors cannot hold {name:?}, which is {format}; use .gguf");
        }
        plain.items.push((format!("{name}{CODES}"), tensor.codes().clone().into()));
        plain.items.push((format!("{name}{SCALES}"), tensor.scales().clone().into()));
        let block = tensor.block().map(|extent| i64::try_from(extent).unwrap_or(-1));
        let description =
            json!({"format": tensor.format().name(), "shape": tensor.shape(), "block": block});
        descriptions.insert(name.clone(), description);
    }
    if !descriptions.is_empty() {
        let json = json!({"version": VERSION, "tensors": descriptions});
        plain.metadata.insert(METADATA_KEY.into(), json.to_string().into());
    }
    Ok(plain)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::quant::WHOLE;

    #[test]
    fn parses_version_1() {
        let text = r#"{"version": 1,
            "tensors": {"w": {"format": "int4", "shape": [2, 5], "block": [1, -1]}}}"#;
        let want = Description {
            name: "w".into(),
            shape: vec![2, 5],
            format: Format::Int4,
            block: [1, WHOLE],
        };
        assert_eq!(parse_descriptions(text), Ok(vec![want]));

        for (good, bad) in
            [("int4", "int3"), ("[1, -1]", "[1]"), ("[2, 5]", "[2, -5]"), ("}}}", "")]
        {
            assert!(parse_descriptions(&text.replace(good, bad)).unwrap_err().contains("damaged"));
        }
        assert!(parse_descriptions(r#"{"version": 2}"#).unwrap_err().contains("newer ndrs"));
    }
}
