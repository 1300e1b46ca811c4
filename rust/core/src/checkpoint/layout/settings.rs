//! Checks that a `quantization_config` holds nothing that could change what its codes mean.

use serde_json::Value;

/// Refuses a key that is set and is not one of `known`. Writers add keys for new formats, and those
/// must not be decoded as old ones.
pub(super) fn check_keys(settings: &Value, known: &[&str]) -> Result<(), String> {
    for (key, value) in settings.as_object().into_iter().flatten() {
        if is_set(value) && !known.contains(&key.as_str()) {
            return Err(format!("its config has the setting {key:?}, which ndrs does not know"));
        }
    }
    Ok(())
}

/// Refuses a key that is set to anything but one of `known`.
pub(super) fn check_value(settings: &Value, key: &str, known: &[&str]) -> Result<(), String> {
    let value = &settings[key];
    if is_set(value) && !known.iter().any(|known| value == known) {
        return Err(format!("its {key} is {value}"));
    }
    Ok(())
}

pub(super) fn is_set(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(pairs) => !pairs.is_empty(),
        _ => true,
    }
}
