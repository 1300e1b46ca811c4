//! The .safetensors header.

use super::source::{Entry, Source};
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::layout::Order;
use safetensors::tensor::{Dtype, Metadata};
use std::collections::BTreeMap;

/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;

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
pub(super) fn is_one(start: &[u8]) -> bool {
    start.get(7) == Some(&0)
        && start[8..].trim_ascii_start().first().is_none_or(|&byte| byte == b'{')
}

pub(super) type Header = (Vec<(String, Entry)>, BTreeMap<String, String>);

pub(super) fn read_header(source: &Source) -> Result<Header> {
    let length = u64::from_le(u64::read(&source.bytes(0, 8, "the header")?));
    if length > MAX_HEADER {
        return Err(source
            .invalid(format!("the header's {length} bytes are past the limit of {MAX_HEADER}")));
    }
    let header: Metadata =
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
        Ok((
            name,
            Entry {
                dtype,
                shape,
                order: Order::RowMajor,
                swapped: cfg!(target_endian = "big"),
                offset,
            },
        ))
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
