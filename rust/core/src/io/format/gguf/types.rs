//! The types of a GGUF file's tensors.

use crate::dtype::DType;
use crate::quant::Format;
use std::fmt;

/// The format's number for each dtype that it has.
const PLAIN: &[(u32, DType)] = &[
    (0, DType::F32),
    (1, DType::F16),
    (24, DType::I8),
    (25, DType::I16),
    (26, DType::I32),
    (27, DType::I64),
    (28, DType::F64),
    (30, DType::BF16),
];

/// A block format that ndrs can list and copy, but not decode.
struct OpaqueFormat {
    id: u32,
    name: &'static str,
    block: Block,
}

const fn opaque(id: u32, name: &'static str, values: usize, bytes: usize) -> OpaqueFormat {
    OpaqueFormat { id, name, block: Block { values, bytes } }
}

const OPAQUE: &[OpaqueFormat] = &[
    opaque(9, "q8_1", 32, 36),
    opaque(15, "q8_k", 256, 292),
    opaque(16, "iq2_xxs", 256, 66),
    opaque(17, "iq2_xs", 256, 74),
    opaque(18, "iq3_xxs", 256, 98),
    opaque(19, "iq1_s", 256, 50),
    opaque(21, "iq3_s", 256, 110),
    opaque(22, "iq2_s", 256, 82),
    opaque(23, "iq4_xs", 256, 136),
    opaque(29, "iq1_m", 256, 56),
    opaque(34, "tq1_0", 256, 54),
    opaque(35, "tq2_0", 256, 66),
    opaque(40, "nvfp4", 64, 36),
    opaque(41, "q1_0", 128, 18),
];

/// A type that is newer than these tables is named by its number, after this.
const UNKNOWN_PREFIX: &str = "gguf_type_";

/// A run of values along the last axis, and the bytes that store it.
#[derive(Clone, Copy)]
pub(super) struct Block {
    values: usize,
    bytes: usize,
}

impl Block {
    /// The shape of the bytes that store a tensor, unless its rows are not whole blocks.
    pub fn byte_shape(self, shape: &[usize]) -> Option<Vec<usize>> {
        let (&cols, leading) = shape.split_last().unwrap_or((&1, &[]));
        if !cols.is_multiple_of(self.values) {
            return None;
        }
        let row_bytes = (cols / self.values).checked_mul(self.bytes)?;
        Some([leading, &[row_bytes]].concat())
    }
}

/// How a GGUF file stores a tensor's values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GgufType {
    /// As elements of a dtype.
    Plain(DType),
    /// As blocks that ndrs decodes.
    Blocks(Format),
    /// In a way that ndrs lacks, by the format's number for it.
    Other(u32),
}

impl GgufType {
    pub(super) fn from_id(id: u32) -> GgufType {
        if let Some(&(_, dtype)) = PLAIN.iter().find(|(known, _)| *known == id) {
            return GgufType::Plain(dtype);
        }
        Format::from_gguf_type(id).map_or(GgufType::Other(id), GgufType::Blocks)
    }

    /// The type that ndrs lacks and calls `name`.
    pub(super) fn from_opaque_name(name: &str) -> Option<GgufType> {
        let id = match OPAQUE.iter().find(|format| format.name == name) {
            Some(format) => format.id,
            None => name.strip_prefix(UNKNOWN_PREFIX)?.parse().ok()?,
        };
        Some(GgufType::Other(id))
    }

    /// The format's number for this type, if it has one.
    pub(super) fn id(self) -> Option<u32> {
        match self {
            GgufType::Plain(dtype) => Some(PLAIN.iter().find(|(_, known)| *known == dtype)?.0),
            GgufType::Blocks(format) => Some(format.gguf_block()?.type_id),
            GgufType::Other(id) => Some(id),
        }
    }

    /// This type's block, if its size is known. That of a dtype is one element.
    pub(super) fn block(self) -> Option<Block> {
        match self {
            GgufType::Plain(dtype) => Some(Block { values: 1, bytes: dtype.itemsize() }),
            GgufType::Blocks(format) => {
                format.gguf_block().map(|block| Block { values: block.values, bytes: block.bytes })
            }
            GgufType::Other(id) => Some(OPAQUE.iter().find(|format| format.id == id)?.block),
        }
    }
}

impl fmt::Display for GgufType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            GgufType::Plain(dtype) => dtype.fmt(f),
            GgufType::Blocks(format) => f.write_str(format.name()),
            GgufType::Other(id) => match OPAQUE.iter().find(|format| format.id == id) {
                Some(format) => f.write_str(format.name),
                None => write!(f, "{UNKNOWN_PREFIX}{id}"),
            },
        }
    }
}
