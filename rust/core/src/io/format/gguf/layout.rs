//! The constants and limits that the reader and the writer share.

use crate::dtype::DType;
use crate::io::archive::Metadata;
use crate::io::metadata::Value;

pub(super) const EXTENSION: &str = ".gguf";
pub(super) const MAGIC: &[u8] = b"GGUF";
/// The version that is written. Version 2 differs only in that it cannot be big-endian.
pub(super) const VERSION: u32 = 3;
/// The most that may come before the data. The largest tokenizers take about 16 MB.
pub(super) const MAX_HEADER_BYTES: u64 = 100_000_000;
/// How deep arrays may nest in the metadata.
pub(super) const MAX_DEPTH: usize = 32;

const ALIGNMENT_KEY: &str = "general.alignment";
const DEFAULT_ALIGNMENT: u64 = 32;
const MAX_ALIGNMENT: u64 = 1 << 21;

/// The number of bytes at whose multiples a file's tensors start.
pub(super) fn alignment(metadata: &Metadata) -> Result<u64, String> {
    let Some(value) = metadata.get(ALIGNMENT_KEY) else { return Ok(DEFAULT_ALIGNMENT) };
    if let Value::Number { dtype: DType::U32, .. } = value
        && let Some(bytes) = value.as_u64()
        && bytes.is_power_of_two()
        && bytes <= MAX_ALIGNMENT
    {
        return Ok(bytes);
    }
    Err(format!("{ALIGNMENT_KEY} must be a uint32 that is a power of two, up to {MAX_ALIGNMENT}"))
}
