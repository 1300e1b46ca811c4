//! Reading the keys of a mapping in a graph file.

use super::value::{Options, Value};

/// A mapping whose keys are read one by one. A key with no value counts as absent.
pub(super) struct Keys<'a>(Option<&'a Options>);

impl<'a> Keys<'a> {
    /// The keys of `value`, or none if it is absent. `what` names the value in an error.
    pub fn of(value: Option<&'a Value>, what: &str) -> Result<Keys<'a>, String> {
        match value {
            None => Ok(Keys(None)),
            Some(Value::Map(map)) => Ok(Keys(Some(map))),
            Some(other) => Err(format!("{what} must be a mapping, not {other}")),
        }
    }

    pub fn to_options(&self) -> Options {
        self.0.cloned().unwrap_or_default()
    }

    pub fn get(&self, key: &str) -> Option<&'a Value> {
        self.0?.get(key).filter(|value| **value != Value::Null)
    }

    /// Refuses any key but the `known` ones. `what` is the word for a key in the error.
    pub fn refuse_unknown(&self, known: &[&str], what: &str) -> Result<(), String> {
        let Some(map) = self.0 else { return Ok(()) };
        let Some(key) = map.keys().find(|key| !known.contains(&key.as_str())) else {
            return Ok(());
        };
        let expected = if known.is_empty() { "none".into() } else { known.join(", ") };
        Err(format!("unknown {what} {key:?}; expected {expected}"))
    }

    /// The items of a list. One value counts as a list of one.
    pub fn list(&self, key: &str) -> &'a [Value] {
        match self.get(key) {
            Some(Value::List(items)) => items,
            Some(value) => std::slice::from_ref(value),
            None => &[],
        }
    }

    /// A value that must be a name, if it is there.
    pub fn name(&self, key: &str) -> Result<Option<String>, String> {
        self.get(key).map(|value| to_name(value, key)).transpose()
    }
}

/// A name, which YAML may have taken for a number or a boolean. `what` names it in an error.
pub(super) fn to_name(value: &Value, what: &str) -> Result<String, String> {
    match value {
        Value::Text(text) => Ok(text.clone()),
        Value::Int(_) | Value::Bool(_) => Ok(value.to_string()),
        other => Err(format!("{what} must be a name, not {other}")),
    }
}
