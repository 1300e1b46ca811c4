//! YAML as plain values.

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::options::NonFiniteFloatPolicy;
use std::collections::BTreeMap;
use std::fmt;

const MAX_DEPTH: usize = 32;
/// The most values that aliases may expand to.
const MAX_REPLAYED: usize = 200_000;
/// The most bytes of text in all the values.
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

/// Reads a YAML document, within the limits above.
pub(super) fn parse(yaml: &[u8]) -> Result<Value, String> {
    let options = serde_saphyr::options! {
        // Otherwise ports named `y`, `n` or `on` would be booleans.
        strict_booleans: true,
        with_snippet: false,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_total_scalar_bytes: MAX_TEXT,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_REPLAYED },
    };
    // The parser's message quotes the file, which may hold characters that steer a terminal.
    serde_saphyr::from_reader_with_options(yaml, options)
        .map_err(|why| format!("the YAML cannot be read: {why}").replace(char::is_control, " "))
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Value, D::Error> {
        from.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

macro_rules! visit_scalars {
    ($($method:ident($Type:ty) => $variant:ident;)+) => {$(
        fn $method<E: de::Error>(self, value: $Type) -> Result<Value, E> {
            Ok(Value::$variant(value.into()))
        }
    )+};
}

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number, text, a list or a mapping")
    }

    visit_scalars! {
        visit_bool(bool) => Bool;
        visit_i64(i64) => Int;
        visit_u64(u64) => Int;
        visit_f64(f64) => Float;
        visit_str(&str) => Text;
    }

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut list = vec![];
        while let Some(item) = items.next_element()? {
            list.push(item);
        }
        Ok(Value::List(list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Value, A::Error> {
        let mut map = Options::new();
        while let Some((key, value)) = pairs.next_entry()? {
            map.insert(key, value);
        }
        Ok(Value::Map(map))
    }
}
