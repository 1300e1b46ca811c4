//! A model folder's config.json.

use crate::error::Result;
use crate::io::source::Source;
use serde_json::Value;
use std::path::Path;

pub(super) const FILE_NAME: &str = "config.json";
const QUANTIZATION_KEY: &str = "quantization_config";
/// Early versions of compressed-tensors wrote this one.
const OLD_QUANTIZATION_KEY: &str = "compression_config";
const EXPERT_DTYPE_KEY: &str = "expert_dtype";

/// Parses a config as Python writes it, with the words that it uses for floats that JSON lacks.
/// They become null, even inside strings, which does not matter to any value that ndrs reads.
fn parse(text: &str) -> serde_json::Result<Value> {
    let text = text.replace("-Infinity", "null").replace("Infinity", "null").replace("NaN", "null");
    serde_json::from_str(&text)
}

/// The `quantization_config` of a folder's config.json, if it has one: its own, or else that of its
/// parts, such as `text_config`. If those differ, it is an array of them.
pub(super) fn read_quantization(folder: &Path) -> Result<Option<Value>> {
    let path = folder.join(FILE_NAME);
    if !path.exists() {
        return Ok(None);
    }
    let source = Source::open(&path)?;
    let config = parse(&source.read_text()?).map_err(|error| source.invalid_json(error))?;
    let mut found = find_quantization(&config);
    found.dedup();
    Ok(if found.len() > 1 { Some(found.into()) } else { found.pop() })
}

fn find_quantization(config: &Value) -> Vec<Value> {
    for key in [QUANTIZATION_KEY, OLD_QUANTIZATION_KEY] {
        let Some(settings) = config[key].as_object() else { continue };
        // Other models use the old key for settings of their own.
        let is_quantization = key == QUANTIZATION_KEY || settings.contains_key("quant_method");
        if is_quantization && !settings.is_empty() {
            let mut settings = settings.clone();
            // DeepSeek keeps this setting beside the others.
            if let Some(dtype) = config.get(EXPERT_DTYPE_KEY) {
                settings.entry(EXPERT_DTYPE_KEY).or_insert(dtype.clone());
            }
            return vec![settings.into()];
        }
    }
    let mut found = Vec::new();
    for (key, part) in config.as_object().into_iter().flatten() {
        if key.ends_with("_config") {
            found.extend(find_quantization(part));
        }
    }
    found
}

/// A config's text with `settings` added at the end as its `quantization_config`. The rest is left
/// as it was written, since parsing would lose Python's words for floats.
pub(super) fn with_quantization(config: &str, settings: &str) -> Result<String> {
    let config = config.trim_start_matches('\u{feff}');
    let keys = match parse(config) {
        Ok(Value::Object(keys)) => keys,
        Ok(_) => bail!(Value, "save: the config is not a JSON object"),
        Err(error) => bail!(Value, "save: the config is not valid JSON: {error}"),
    };
    if keys.contains_key(QUANTIZATION_KEY) {
        bail!(Value, "save: the config already has a {QUANTIZATION_KEY}");
    }
    let unclosed = config.trim_end().strip_suffix('}').expect("an object ends in a brace");
    let comma = if keys.is_empty() { "" } else { "," };
    let indented = settings.replace('\n', "\n  ");
    Ok(format!("{}{comma}\n  \"{QUANTIZATION_KEY}\": {indented}\n}}\n", unclosed.trim_end()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn adds_settings_and_keeps_the_rest_of_the_text() {
        let added = with_quantization("\u{feff}{\"limit\": -Infinity }\n", r#"{"a": 1}"#).unwrap();
        assert!(added.starts_with(r#"{"limit": -Infinity,"#));
        assert_eq!(parse(&added).unwrap(), json!({"limit": null, QUANTIZATION_KEY: {"a": 1}}));
        let added = with_quantization("{ }", "{}").unwrap();
        assert_eq!(parse(&added).unwrap(), json!({QUANTIZATION_KEY: {}}));
    }

    #[test]
    fn refuses_what_cannot_take_settings() {
        for config in ["", "[]", "{", r#"{"quantization_config": {}}"#] {
            assert!(with_quantization(config, "{}").is_err(), "{config}");
        }
    }
}
