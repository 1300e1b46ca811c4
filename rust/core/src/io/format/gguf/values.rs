//! The numbers, strings and metadata values of a header, read and written.

use super::layout::{MAX_DEPTH, MAX_HEADER_BYTES};
use crate::dtype::{DType, Scalar};
use crate::error::{Error, Result};
use crate::io::medium::MediumCursor;
use crate::io::metadata::{Numbers, Value};
use crate::io::source::Source;
use std::fmt::Display;
use std::io::{BufReader, Read};

const STRING: u32 = 8;
const ARRAY: u32 = 9;
/// The format's number for each other type of value.
const NUMBERS: &[(u32, DType)] = &[
    (0, DType::U8),
    (1, DType::I8),
    (2, DType::U16),
    (3, DType::I16),
    (4, DType::U32),
    (5, DType::I32),
    (6, DType::F32),
    (7, DType::Bool),
    (10, DType::U64),
    (11, DType::I64),
    (12, DType::F64),
];
/// The size of the length that starts a string. No string, array or table row is smaller.
pub(super) const LENGTH_BYTES: u64 = 8;

/// Reads a header from its start. It allocates only for bytes that the file is known to hold.
pub(super) struct HeaderReader<'a> {
    source: &'a Source,
    file: BufReader<MediumCursor>,
    position: u64,
}

impl<'a> HeaderReader<'a> {
    pub fn new(source: &'a Source) -> Result<HeaderReader<'a>> {
        Ok(HeaderReader { source, file: BufReader::new(source.cursor()?), position: 0 })
    }

    /// The number of bytes that have been read.
    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn damaged(&self, reason: impl Display) -> Error {
        self.source.invalid(format!("the GGUF header is damaged: {reason}"))
    }

    /// Checks that the file and the limit allow `bytes` more of the header.
    fn check_room(&self, bytes: u64) -> Result<()> {
        self.source.check_range(self.position, bytes, "the header")?;
        if self.position + bytes > MAX_HEADER_BYTES {
            let reason = format!("the header is past the limit of {MAX_HEADER_BYTES} bytes");
            return Err(self.source.invalid(reason));
        }
        Ok(())
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.check_room(bytes.len() as u64)?;
        self.position += bytes.len() as u64;
        self.file.read_exact(bytes).map_err(|error| self.source.read_error(error))
    }

    pub fn u32(&mut self) -> Result<u32> {
        let mut bytes = [0; 4];
        self.fill(&mut bytes)?;
        Ok(u32::from_le_bytes(bytes))
    }

    pub fn u64(&mut self) -> Result<u64> {
        let mut bytes = [0; 8];
        self.fill(&mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// Reads the count of some things that follow, each of which takes at least `least_bytes`.
    pub fn count(&mut self, least_bytes: u64) -> Result<usize> {
        let count = self.u64()?;
        self.check_room(count.saturating_mul(least_bytes))?;
        Ok(count as usize)
    }

    /// Reads a count, and then that many elements of `itemsize` bytes.
    fn counted_bytes(&mut self, itemsize: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.count(itemsize as u64)? * itemsize];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    /// Reads a key, or the name of a tensor.
    pub fn name(&mut self) -> Result<String> {
        String::from_utf8(self.counted_bytes(1)?).map_err(|_| self.damaged("a name is not UTF-8"))
    }

    /// Reads a value's type, and then the value.
    pub fn value(&mut self) -> Result<Value> {
        let type_id = self.u32()?;
        self.value_of_type(type_id, 0)
    }

    fn value_of_type(&mut self, type_id: u32, depth: usize) -> Result<Value> {
        match type_id {
            STRING => match String::from_utf8(self.counted_bytes(1)?) {
                Ok(text) => Ok(Value::Text(text)),
                Err(error) => Ok(Value::Bytes(error.into_bytes())),
            },
            ARRAY => self.array(depth + 1),
            _ => {
                let dtype = self.dtype(type_id)?;
                let mut bytes = [0; 8];
                self.fill(&mut bytes[..dtype.itemsize()])?;
                Ok(Value::Number { dtype, value: Scalar::decode(dtype, &bytes) })
            }
        }
    }

    fn array(&mut self, depth: usize) -> Result<Value> {
        if depth > MAX_DEPTH {
            return Err(self.source.invalid(too_deep()));
        }
        let type_id = self.u32()?;
        if type_id != STRING && type_id != ARRAY {
            let dtype = self.dtype(type_id)?;
            let bytes = self.counted_bytes(dtype.itemsize())?;
            return Ok(Value::Numbers(Numbers::from_bytes(dtype, bytes)?));
        }
        let mut values = Vec::new();
        for _ in 0..self.count(LENGTH_BYTES)? {
            values.push(self.value_of_type(type_id, depth)?);
        }
        Ok(Value::List(values))
    }

    fn dtype(&self, type_id: u32) -> Result<DType> {
        match NUMBERS.iter().find(|(known, _)| *known == type_id) {
            Some(&(_, dtype)) => Ok(dtype),
            None => Err(self.damaged(format!("{type_id} is not a type of metadata"))),
        }
    }
}

fn too_deep() -> String {
    format!("the metadata's arrays nest past the limit of {MAX_DEPTH}")
}

/// The bytes of a header that is being built.
#[derive(Default)]
pub(super) struct HeaderWriter(pub Vec<u8>);

impl HeaderWriter {
    pub fn u32(&mut self, number: u32) {
        self.0.extend(number.to_le_bytes());
    }

    pub fn u64(&mut self, number: u64) {
        self.0.extend(number.to_le_bytes());
    }

    pub fn string(&mut self, bytes: &[u8]) {
        self.u64(bytes.len() as u64);
        self.0.extend(bytes);
    }

    /// Writes a value's type, and then the value. An error says why the format cannot hold it.
    pub fn value(&mut self, value: &Value) -> Result<(), String> {
        self.u32(type_id(value)?);
        self.bare_value(value, 0)
    }

    fn bare_value(&mut self, value: &Value, depth: usize) -> Result<(), String> {
        match value {
            Value::Text(text) => self.string(text.as_bytes()),
            Value::Bytes(bytes) => self.string(bytes),
            Value::Number { dtype, value } => {
                let Ok(element) = value.encode("save", *dtype) else {
                    return Err(format!("{value} does not fit in {dtype}"));
                };
                self.0.extend(&element.0[..dtype.itemsize()]);
            }
            Value::Numbers(_) | Value::List(_) if depth >= MAX_DEPTH => return Err(too_deep()),
            Value::Numbers(numbers) => {
                self.u32(number_type_id(numbers.dtype())?);
                self.u64(numbers.iter().len() as u64);
                self.0.extend(numbers.as_bytes());
            }
            Value::List(values) => {
                let element_type = values.first().map_or(Ok(STRING), type_id)?;
                self.u32(element_type);
                self.u64(values.len() as u64);
                for value in values {
                    if type_id(value)? != element_type {
                        return Err("the elements of an array must be of one type".into());
                    }
                    self.bare_value(value, depth + 1)?;
                }
            }
        }
        Ok(())
    }
}

fn type_id(value: &Value) -> Result<u32, String> {
    match value {
        Value::Text(_) | Value::Bytes(_) => Ok(STRING),
        Value::Number { dtype, .. } => number_type_id(*dtype),
        Value::Numbers(_) | Value::List(_) => Ok(ARRAY),
    }
}

fn number_type_id(dtype: DType) -> Result<u32, String> {
    match NUMBERS.iter().find(|(_, known)| *known == dtype) {
        Some(&(type_id, _)) => Ok(type_id),
        None => Err(format!("GGUF has no {dtype} metadata")),
    }
}
