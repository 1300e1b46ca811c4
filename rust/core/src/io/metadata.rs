//! What a file stores beside its tensors: text, and in GGUF also numbers and arrays.

use crate::dtype::{DType, Element, Scalar};
use crate::error::Result;
use serde_json::json;
use std::collections::BTreeMap;

/// One value of a file's [`Metadata`](crate::io::Metadata).
///
/// Only GGUF keeps its type. The other formats store whatever is not text as JSON text.
///
/// ```
/// use ndrs::io::{Metadata, Value};
///
/// let mut metadata = Metadata::new();
/// metadata.insert("general.name".into(), "tiny".into());
/// metadata.insert("llama.block_count".into(), 30u32.into());
/// assert_eq!(metadata["general.name"].as_str(), Some("tiny"));
/// assert_eq!(metadata["llama.block_count"].as_u64(), Some(30));
/// assert_eq!(Value::List(vec!["a".into(), "b".into()]).to_text(), r#"["a","b"]"#);
/// ```
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// Text.
    Text(String),
    /// A string that is not UTF-8, as some tokenizers have.
    Bytes(Vec<u8>),
    /// A number or a bool.
    Number {
        /// The dtype in which it is stored.
        dtype: DType,
        /// The number.
        value: Scalar,
    },
    /// An array of numbers or of bools.
    Numbers(Numbers),
    /// An array of strings, or of arrays.
    List(Vec<Value>),
}

/// A vector of numbers of one dtype, in a [`Value`].
#[derive(Clone, Debug, PartialEq)]
pub struct Numbers {
    dtype: DType,
    bytes: Vec<u8>,
}

impl Numbers {
    /// The numbers that are stored in `bytes`, in this machine's byte order.
    pub fn from_bytes(dtype: DType, bytes: Vec<u8>) -> Result<Numbers> {
        if dtype.is_record() || dtype.is_complex() {
            bail!(Type, "metadata cannot hold {dtype}");
        }
        if !bytes.len().is_multiple_of(dtype.itemsize()) {
            bail!(Value, "{} bytes are not a whole number of {dtype}", bytes.len());
        }
        Ok(Numbers { dtype, bytes })
    }

    /// The dtype in which the numbers are stored.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The stored numbers, in this machine's byte order.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The numbers in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Scalar> {
        let elements = self.bytes.chunks_exact(self.dtype.itemsize());
        elements.map(|element| Scalar::decode(self.dtype, element))
    }
}

impl Value {
    /// The text, if this is text.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The number, if this is an integer of any dtype that is not negative.
    pub fn as_u64(&self) -> Option<u64> {
        match *self {
            Value::Number { value: Scalar::Int(number), .. } => number.try_into().ok(),
            _ => None,
        }
    }

    /// Text as it is, and any other value as JSON.
    pub fn to_text(&self) -> String {
        match self {
            Value::Text(text) => text.clone(),
            _ => self.to_json().to_string(),
        }
    }

    fn to_json(&self) -> serde_json::Value {
        match self {
            Value::Text(text) => json!(text),
            Value::Bytes(bytes) => json!(bytes),
            Value::Number { value, .. } => number_to_json(*value),
            Value::Numbers(numbers) => numbers.iter().map(number_to_json).collect(),
            Value::List(values) => values.iter().map(Value::to_json).collect(),
        }
    }
}

fn number_to_json(number: Scalar) -> serde_json::Value {
    let exact = match number {
        Scalar::Bool(value) => return json!(value),
        Scalar::Int(value) => serde_json::Number::from_i128(value),
        _ => serde_json::Number::from_f64(number.to_f64()),
    };
    // JSON has no number for NaN or infinity.
    exact.map_or_else(|| json!(number.to_string()), Into::into)
}

impl From<String> for Value {
    fn from(text: String) -> Value {
        Value::Text(text)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        Value::Text(text.into())
    }
}

impl<T: Element + Into<Scalar>> From<T> for Value {
    fn from(number: T) -> Value {
        Value::Number { dtype: T::DTYPE, value: number.into() }
    }
}

/// The metadata of a format that holds only text.
pub(crate) fn from_texts(
    texts: impl IntoIterator<Item = (String, String)>,
) -> BTreeMap<String, Value> {
    texts.into_iter().map(|(key, text)| (key, text.into())).collect()
}

/// Metadata as the JSON object of strings in which such a format stores it.
pub(crate) fn to_json_texts(metadata: &BTreeMap<String, Value>) -> serde_json::Value {
    metadata.iter().map(|(key, value)| (key.as_str(), value.to_text())).collect()
}
