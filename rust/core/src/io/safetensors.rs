//! The .safetensors format.

use super::Metadata;
use super::replace::AtomicFile;
use super::save::write_elements;
use super::source::{Entry, MAX_JSON as MAX_HEADER, Source};
use crate::dtype::{DType, Element};
use crate::error::{Result, io_error};
use crate::layout::{Order, checked_bytes};
use crate::tensor::Tensor;
use safetensors::tensor::Dtype;
use std::collections::HashMap;
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

const DTYPES: &[(Dtype, DType)] = &[
    (Dtype::BOOL, DType::Bool),
    (Dtype::I8, DType::I8),
    (Dtype::I16, DType::I16),
    (Dtype::I32, DType::I32),
    (Dtype::I64, DType::I64),
    (Dtype::U8, DType::U8),
    (Dtype::U16, DType::U16),
    (Dtype::U32, DType::U32),
    (Dtype::U64, DType::U64),
    (Dtype::F8_E4M3, DType::F8E4M3),
    (Dtype::F8_E5M2, DType::F8E5M2),
    (Dtype::F16, DType::F16),
    (Dtype::BF16, DType::BF16),
    (Dtype::F32, DType::F32),
    (Dtype::F64, DType::F64),
    (Dtype::C64, DType::C64),
];

/// Whether a file starts as this format does: a length that text could not spell, then JSON.
pub(super) fn matches_magic(start: &[u8]) -> bool {
    start.get(7) == Some(&0)
        && start[8..].trim_ascii_start().first().is_none_or(|&byte| byte == b'{')
}

pub(super) type Header = (Vec<(String, Entry)>, Metadata);

pub(super) fn read_header(source: &Source) -> Result<Header> {
    let length = u64::from_le(u64::read(&source.bytes(0, 8, "the header")?));
    if length > MAX_HEADER {
        return Err(source
            .invalid(format!("the header's {length} bytes are past the limit of {MAX_HEADER}")));
    }
    let header: safetensors::tensor::Metadata =
        serde_json::from_slice(&source.bytes(8, length as usize, "the header")?).map_err(
            |why| {
                source.invalid(format!(
                    "the safetensors header is damaged: {}",
                    why.to_string().escape_debug()
                ))
            },
        )?;
    let (start, bytes) = (8 + length, header.data_len() as u64);
    source.require(start, bytes, "the data")?;
    if start + bytes < source.len {
        return Err(source.invalid(format!(
            "there are {} bytes after the last tensor",
            source.len - start - bytes
        )));
    }
    let mut tensors: Vec<_> = header.tensors().into_iter().collect();
    tensors.sort_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
    let entries = tensors.into_iter().map(|(name, info)| {
        let Some(&(_, dtype)) = DTYPES.iter().find(|pair| pair.0 == info.dtype) else {
            return Err(source.invalid(format!(
                "tensor {name:?} has dtype {}, which is not supported",
                info.dtype
            )));
        };
        let (shape, offset) = (info.shape.clone(), start + info.data_offsets.0 as u64);
        let entry = Entry { dtype, shape, order: Order::RowMajor, swaps: vec![], offset };
        source.check(&entry).map(|()| (name, entry))
    });
    Ok((
        entries.collect::<Result<_>>()?,
        header
            .metadata()
            .iter()
            .flatten()
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect(),
    ))
}

/// Writes a .safetensors file in pieces, so that it need not fit in memory.
///
/// The file appears at its path, whole, only on [`finish`](Self::finish).
pub struct Writer {
    file: AtomicFile,
    /// Each tensor's dtype, and the part of the file that it has yet to fill.
    unwritten: HashMap<String, (DType, Range<u64>)>,
}

impl Writer {
    /// Starts a file for tensors of these names, dtypes and shapes.
    pub fn create(
        path: impl AsRef<Path>,
        tensors: &[(&str, DType, &[usize])],
        metadata: &Metadata,
    ) -> Result<Writer> {
        let (path, mut tensors) = (path.as_ref(), tensors.to_vec());
        // The widest go first, which leaves every tensor aligned.
        tensors.sort_by_key(|tensor| std::cmp::Reverse(tensor.1.itemsize()));
        let (mut unwritten, mut header, mut end) = (HashMap::new(), serde_json::Map::new(), 0u64);
        for (name, dtype, shape) in tensors {
            let Some((code, _)) = DTYPES.iter().find(|pair| pair.1 == dtype) else {
                bail!(
                    Type,
                    "save: {}: safetensors cannot hold {name:?}, which is {dtype}; use .npz",
                    path.display()
                );
            };
            let start = end;
            end = end
                .saturating_add(checked_bytes("save", shape, dtype.itemsize())? as u64)
                .min(1 << 62);
            if name == "__metadata__"
                || unwritten.insert(name.to_string(), (dtype, start..end)).is_some()
            {
                bail!(Value, "save: {}: the name {name:?} is already taken", path.display());
            }
            header.insert(
                name.into(),
                serde_json::json!({"dtype": code, "shape": shape, "data_offsets": [start, end]}),
            );
        }
        header.extend(
            (!metadata.is_empty()).then(|| ("__metadata__".into(), serde_json::json!(metadata))),
        );
        let mut text = serde_json::Value::Object(header).to_string().into_bytes();
        text.resize((8 + text.len()).next_multiple_of(64) - 8, b' ');
        let length = text.len() as u64;
        if length > MAX_HEADER {
            bail!(
                Value,
                "save: {}: the header's {length} bytes are past the limit of {MAX_HEADER}",
                path.display()
            );
        }
        unwritten
            .values_mut()
            .for_each(|(_, part)| *part = part.start + 8 + length..part.end + 8 + length);
        let file = AtomicFile::new(path)?;
        file.file()
            .write_all(&[&length.to_le_bytes(), &text[..]].concat())
            .map_err(io_error(path))?;
        Ok(Writer { file, unwritten })
    }

    /// Adds elements, in row-major order, to those of a tensor.
    pub fn append(&mut self, name: &str, elements: &Tensor) -> Result<()> {
        let (path, bytes) = (self.file.path(), elements.nbytes() as u64);
        match self.unwritten.get_mut(name) {
            Some((dtype, part)) if *dtype == elements.dtype() && bytes <= part.end - part.start => {
                self.file.file().seek(SeekFrom::Start(part.start)).map_err(io_error(path))?;
                write_elements(&mut self.file.file(), elements, path).map(|()| part.start += bytes)
            }
            _ => bail!(
                Value,
                "save: {}: {name:?} has no room for {bytes} bytes of {}",
                path.display(),
                elements.dtype()
            ),
        }
    }

    /// Puts the file in place. Every tensor must be complete.
    pub fn finish(self) -> Result<()> {
        if let Some((name, _)) = self.unwritten.iter().find(|(_, (_, part))| !part.is_empty()) {
            bail!(Value, "save: {}: {name:?} is not complete", self.file.path().display());
        }
        self.file.commit()
    }
}
