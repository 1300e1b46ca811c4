//! The CUDA C++ types for each dtype.

use crate::dtype::{DType, Kind};

/// The type that holds a dtype's bits. Narrow floats and bool are plain unsigned integers.
pub(crate) fn c_type(dtype: DType) -> String {
    let letter = match dtype.kind() {
        Kind::Signed => 'i',
        Kind::Complex => 'c',
        Kind::Float if !dtype.is_narrow() => 'f',
        _ => 'u',
    };
    format!("{letter}{}", 8 * dtype.itemsize())
}

/// The type that converts to and from a dtype's values. The narrow floats are in `device/narrow.cuh`.
pub(crate) fn value_type(dtype: DType) -> String {
    match dtype {
        DType::Bool => "Truth".into(),
        _ if dtype.is_narrow() => dtype.to_string(),
        _ => c_type(dtype),
    }
}

/// A type that moves 1, 2, 4, 8 or 16 bytes at once, and is aligned to that.
pub(super) fn bits_type(bytes: usize) -> String {
    if bytes == 16 { "Pack<u64, 2>".into() } else { format!("u{}", 8 * bytes) }
}
