//! YAML as plain values.

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::options::NonFiniteFloatPolicy;
use std::collections::BTreeMap;
use std::fmt;

const MAX_DEPTH: usize = 32;
/// The most values that aliases may expand to, and the most bytes of text in all.
const MAX_REPLAYED: usize = 200_000;
const MAX_TEXT: usize = 16 << 20;

/// A node's options.
pub type Options = BTreeMap<String, Value>;

/// A value in a graph file.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(String),
    List(Vec<Value>),
    Map(Options),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Value::Null => f.write_str("nothing"),
            Value::Bool(value) => value.fmt(f),
            Value::Int(value) => value.fmt(f),
            Value::Float(value) => value.fmt(f),
            Value::Text(text) => write!(f, "{text:?}"),
            Value::List(_) => f.write_str("a list"),
            Value::Map(_) => f.write_str("a mapping"),
        }
    }
}

pub(super) fn parse(yaml: &[u8]) -> Result<Value, String> {
    let options = serde_saphyr::options! {
        // Otherwise ports named `y`, `n` or `on` would be booleans.
        strict_booleans: true,
        with_snippet: false,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        budget: serde_saphyr::budget! { max_depth: MAX_DEPTH, max_total_scalar_bytes: MAX_TEXT, enforce_alias_anchor_ratio: false },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_REPLAYED },
    };
    let printable = |why: String| why.replace(char::is_control, " ");
    serde_saphyr::from_reader_with_options(yaml, options)
        .map_err(|why| printable(format!("the YAML cannot be read: {why}")))
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Value, D::Error> {
        from.deserialize_any(Any)
    }
}

struct Any;

macro_rules! scalars {
    ($($method:ident($Type:ty) $variant:ident),+) => {$(
        fn $method<E: de::Error>(self, value: $Type) -> Result<Value, E> {
            Ok(Value::$variant(value.into()))
        }
    )+};
}

impl<'de> Visitor<'de> for Any {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number, text, a list or a mapping")
    }

    scalars!(visit_bool(bool) Bool, visit_i64(i64) Int, visit_u64(u64) Int, visit_f64(f64) Float, visit_str(&str) Text);

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| pairs.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Value::Map)
    }
}

/// A mapping whose keys are read one by one. A key with no value counts as absent.
pub(super) struct Keys<'a>(pub Option<&'a Options>);

impl<'a> Keys<'a> {
    pub fn of(value: Option<&'a Value>, what: &str) -> Result<Keys<'a>, String> {
        match value {
            None => Ok(Keys(None)),
            Some(Value::Map(map)) => Ok(Keys(Some(map))),
            Some(other) => Err(format!("{what} must be a mapping, not {other}")),
        }
    }

    pub fn get(&self, key: &str) -> Option<&'a Value> {
        self.0?.get(key).filter(|value| **value != Value::Null)
    }

    /// Refuses any key but the `known` ones, which are `what`s.
    pub fn allow(&self, known: &[&str], what: &str) -> Result<(), String> {
        let Some(key) =
            self.0.into_iter().flat_map(Options::keys).find(|key| !known.contains(&&key[..]))
        else {
            return Ok(());
        };
        Err(format!(
            "unknown {what} {key:?}; expected {}",
            if known.is_empty() { "none".into() } else { known.join(", ") }
        ))
    }

    /// The items of a list. One value counts as a list of one.
    pub fn list(&self, key: &str) -> &'a [Value] {
        match self.get(key) {
            Some(Value::List(items)) => items,
            other => other.map_or(&[], std::slice::from_ref),
        }
    }

    pub fn text(&self, key: &str) -> Result<Option<String>, String> {
        self.get(key).map(|value| name(value, key)).transpose()
    }
}

/// A name, which YAML may have taken for a number.
pub(super) fn name(value: &Value, what: &str) -> Result<String, String> {
    match value {
        Value::Text(text) => Ok(text.clone()),
        Value::Int(_) | Value::Bool(_) => Ok(value.to_string()),
        other => Err(format!("{what} must be a name, not {other}")),
    }
}
