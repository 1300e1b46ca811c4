//! A model folder's config.json.

use crate::error::Result;
use crate::io::source::Source;
use serde_json::Value;
use std::path::Path;

pub(super) const FILE_NAME: &str = "config.json";
const QUANTIZATION_KEY: &str = "quantization_config";

/// Parses a config as Python writes it, with the words that it uses for floats that JSON lacks.
/// They become null, even inside strings, which does not matter to any value that ndrs reads.
fn parse(text: &str) -> serde_json::Result<Value> {
    let text = text.replace("-Infinity", "null").replace("Infinity", "null").replace("NaN", "null");
    serde_json::from_str(&text)
}

/// The `quantization_config` of a folder's config.json, if it has one.
pub(super) fn read_quantization(folder: &Path) -> Result<Option<Value>> {
    let path = folder.join(FILE_NAME);
    if !path.exists() {
        return Ok(None);
    }
    let source = Source::open(&path)?;
    let config = parse(&source.read_text()?).map_err(|error| source.invalid_json(error))?;
    Ok(config.get(QUANTIZATION_KEY).filter(|settings| !settings.is_null()).cloned())
}
