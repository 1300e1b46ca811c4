//! How a pickle refers to a storage, whose bytes are elsewhere in the file.

use super::pickle::{Node, Pickle, Value};
use crate::dtype::DType;
use crate::io::entry::FileStorage;
use std::collections::HashMap;

/// PyTorch's keys are numbers of up to 20 digits.
const MAX_KEY_BYTES: usize = 255;

/// Each class of storage, with the dtype of its elements. Those of quantised tensors are integers.
const CLASSES: &[(&str, DType)] = &[
    ("FloatStorage", DType::F32),
    ("HalfStorage", DType::F16),
    ("BFloat16Storage", DType::BF16),
    ("DoubleStorage", DType::F64),
    ("LongStorage", DType::I64),
    ("IntStorage", DType::I32),
    ("ShortStorage", DType::I16),
    ("CharStorage", DType::I8),
    ("ByteStorage", DType::U8),
    ("BoolStorage", DType::Bool),
    ("ComplexFloatStorage", DType::C64),
    ("ComplexDoubleStorage", DType::C128),
    ("UntypedStorage", DType::U8),
    ("QInt8Storage", DType::I8),
    ("QInt32Storage", DType::I32),
    ("QUInt8Storage", DType::U8),
    ("QUInt4x2Storage", DType::U8),
    ("QUInt2x4Storage", DType::U8),
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    pub const NATIVE: ByteOrder =
        if cfg!(target_endian = "little") { ByteOrder::Little } else { ByteOrder::Big };
}

/// The storages of a file.
pub(super) struct Storages {
    pub by_key: HashMap<String, FileStorage>,
    pub byte_order: ByteOrder,
}

/// A pickle's reference to a storage.
pub(super) struct StorageId<'a> {
    pub key: &'a str,
    pub dtype: DType,
    pub is_quantized: bool,
    /// The first element that is meant. It is 0 unless a version before 0.4 saved part of a storage.
    pub start: usize,
    /// The number of elements that are meant.
    pub len: usize,
}

/// A size, an offset or a stride.
pub(super) fn parse_count(value: Value) -> Option<usize> {
    let Value::Int(number) = value else { return None };
    number.try_into().ok()
}

/// The fields of a persistent id that follow the word "storage", if it starts with that.
pub(super) fn storage_fields<'a>(pickle: &'a Pickle, node: &Node) -> Option<&'a [Value]> {
    let Node::Persistent(id) = node else { return None };
    let (&kind, fields) = pickle.sequence(*id)?.split_first()?;
    (pickle.text(kind)? == "storage").then_some(fields)
}

impl<'a> StorageId<'a> {
    /// Parses what [`storage_fields`] gives. The device is ignored, since a file's bytes are the same
    /// for any.
    pub fn parse(pickle: &'a Pickle, fields: &[Value]) -> Result<StorageId<'a>, String> {
        let damaged = || "a reference to a storage is damaged".to_string();
        let &[class, key, _device, len, ref rest @ ..] = fields else { return Err(damaged()) };
        let (_, class) = pickle.global(class).ok_or_else(damaged)?;
        let Some(&(_, dtype)) = CLASSES.iter().find(|(known, _)| *known == class) else {
            return Err(format!("the kind of storage {class:?} is not supported"));
        };
        let key = pickle.text(key).filter(|key| key.len() <= MAX_KEY_BYTES).ok_or_else(damaged)?;
        let (start, len) = match rest.first().and_then(|&part| pickle.sequence(part)) {
            None => (Value::Int(0), len),
            Some(&[_key, start, len]) => (start, len),
            Some(_) => return Err(damaged()),
        };
        Ok(StorageId {
            key,
            dtype,
            is_quantized: class.starts_with('Q'),
            start: parse_count(start).ok_or_else(damaged)?,
            len: parse_count(len).ok_or_else(damaged)?,
        })
    }
}
