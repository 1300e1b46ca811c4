//! NumPy's .npy header, versions 1 to 3.

use super::literal::{self, Literal};
use super::source::{Entry, Source};
use crate::dtype::{DType, Kind};
use crate::error::Result;
use crate::layout::Order;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
/// A hundred times NumPy's own default limit.
const MAX_HEADER: usize = 1 << 20;

pub(super) fn read_header(source: &Source) -> Result<Entry> {
    let prefix = source.bytes(0, 12, "the header")?;
    let (start, length) = match prefix[6] {
        1 => (10, u16::from_le_bytes([prefix[8], prefix[9]]).into()),
        2 | 3 => (12, u32::from_le_bytes([prefix[8], prefix[9], prefix[10], prefix[11]]) as usize),
        major => return Err(source.invalid(format!(".npy version {major} is not supported"))),
    };
    if length > MAX_HEADER {
        return Err(source
            .invalid(format!("the header's {length} bytes are past the limit of {MAX_HEADER}")));
    }
    let bytes = source.bytes(start, length, "the header")?;
    let text = if prefix[6] == 3 {
        String::from_utf8(bytes).ok()
    } else {
        Some(bytes.into_iter().map(char::from).collect())
    };
    let damaged = || source.invalid("the .npy header is damaged");
    let Some(Literal::Dict(fields)) = text.as_deref().and_then(literal::parse) else {
        return Err(damaged());
    };
    let field = |name: &str| {
        fields
            .iter()
            .find(|(key, _)| matches!(key, Literal::Text(key) if key == name))
            .map(|field| &field.1)
    };
    let (Some(descr), Some(&Literal::Bool(fortran)), Some(Literal::Items(shape)), 3) =
        (field("descr"), field("fortran_order"), field("shape"), fields.len())
    else {
        return Err(damaged());
    };
    let shape = shape
        .iter()
        .map(|extent| if let Literal::Int(extent) = extent { Ok(*extent) } else { Err(damaged()) });
    let (dtype, swapped) = parse_descr(descr).map_err(|why| source.invalid(why))?;
    let order = if fortran { Order::ColumnMajor } else { Order::RowMajor };
    Ok(Entry {
        dtype,
        shape: shape.collect::<Result<_>>()?,
        order,
        swapped,
        offset: start + length as u64,
    })
}

/// The dtype, and whether its byte order is not the machine's.
fn parse_descr(descr: &Literal) -> Result<(DType, bool), String> {
    let Literal::Text(descr) = descr else { return Err("record dtypes are not supported".into()) };
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    let kind = match code.as_bytes().first() {
        Some(b'b') => Some(Kind::Bool),
        Some(b'i') => Some(Kind::Signed),
        Some(b'u') => Some(Kind::Unsigned),
        Some(b'f') => Some(Kind::Float),
        Some(b'c') => Some(Kind::Complex),
        Some(b'O') => return Err("it holds pickled Python objects, which ndrs never loads".into()),
        Some(b'V') => {
            return Err(format!(
                "dtype {descr:?} is raw bytes: NumPy drops the type of bfloat16 and fp8 when it saves them, so use safetensors"
            ));
        }
        _ => None,
    };
    // NumPy writes ml_dtypes' float8_e5m2 as a one-byte float.
    let dtype = if code == "f1" {
        Some(DType::F8E5M2)
    } else {
        kind.and_then(|kind| DType::of(kind, code[1..].parse().ok()?))
    };
    let foreign = if cfg!(target_endian = "little") { '>' } else { '<' };
    Ok((
        dtype.ok_or_else(|| format!("dtype {descr:?} is not supported"))?,
        descr.starts_with(foreign),
    ))
}
