//! NumPy's .npy format, versions 1 to 3.

use super::literal::{self, Literal};
use super::save::write_elements;
use super::source::{Entry, Swap};
use crate::dtype::{DType, Field, Kind};
use crate::error::{Result, Tuple};
use crate::layout::Order;
use crate::tensor::Tensor;
use std::io::{Read, Write};
use std::path::Path;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
/// A hundred times NumPy's own default limit.
const MAX_HEADER: usize = 1 << 20;
const DAMAGED: &str = "the .npy header is damaged";
const NATIVE: char = if cfg!(target_endian = "little") { '<' } else { '>' };

/// Reads a header. The entry's offset is from its start.
pub(super) fn read_header(mut from: impl Read) -> Result<Entry, String> {
    let mut next = |count: usize| {
        let mut bytes = vec![0; count];
        from.read_exact(&mut bytes).map(|()| bytes).map_err(|error| match error.kind() {
            std::io::ErrorKind::UnexpectedEof => "the file is cut off within its header".into(),
            _ => error.to_string(),
        })
    };
    let prefix = next(8)?;
    let digits = match prefix[6] {
        _ if !prefix.starts_with(MAGIC) => return Err("this is not a .npy file".into()),
        1 => 2,
        2 | 3 => 4,
        major => return Err(format!(".npy version {major} is not supported")),
    };
    let length =
        next(digits)?.iter().rev().fold(0, |length, &digit| length << 8 | usize::from(digit));
    if length > MAX_HEADER {
        return Err(format!("the header's {length} bytes are past the limit of {MAX_HEADER}"));
    }
    let bytes = next(length)?;
    let text = if prefix[6] == 3 {
        String::from_utf8(bytes).ok()
    } else {
        Some(bytes.into_iter().map(char::from).collect())
    };
    let Some(Literal::Dict(fields)) = text.as_deref().and_then(literal::parse) else {
        return Err(DAMAGED.into());
    };
    let field = |name: &str| {
        fields
            .iter()
            .find(|(key, _)| matches!(key, Literal::Text(key) if key == name))
            .map(|field| &field.1)
    };
    let (Some(descr), Some(&Literal::Bool(fortran)), Some(shape), 3) =
        (field("descr"), field("fortran_order"), field("shape"), fields.len())
    else {
        return Err(DAMAGED.into());
    };
    let (shape, (dtype, swaps)) = (parse_shape(shape)?, parse_descr(descr)?);
    let order = if fortran { Order::ColumnMajor } else { Order::RowMajor };
    Ok(Entry { dtype, shape, order, swaps, offset: (8 + digits + length) as u64 })
}

fn parse_shape(shape: &Literal) -> Result<Vec<usize>, String> {
    let Literal::Items(extents) = shape else { return Err(DAMAGED.into()) };
    extents
        .iter()
        .map(
            |extent| {
                if let Literal::Int(extent) = extent { Ok(*extent) } else { Err(DAMAGED.into()) }
            },
        )
        .collect()
}

/// The dtype, and the words of it that are not in the machine's byte order.
fn parse_descr(descr: &Literal) -> Result<(DType, Vec<Swap>), String> {
    let descr = match descr {
        Literal::Text(descr) => descr,
        Literal::Items(fields) => return parse_record(fields),
        _ => return Err(DAMAGED.into()),
    };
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
    let dtype = dtype.ok_or_else(|| format!("dtype {descr:?} is not supported"))?;
    let (word, foreign) =
        (dtype.real().itemsize(), descr.starts_with(['<', '>']) && !descr.starts_with(NATIVE));
    let swap = Swap { offset: 0, word, count: dtype.itemsize() / word };
    Ok((dtype, Vec::from_iter((foreign && word > 1).then_some(swap))))
}

fn parse_record(entries: &[Literal]) -> Result<(DType, Vec<Swap>), String> {
    let (mut fields, mut swaps, mut offset) = (vec![], vec![], 0usize);
    for entry in entries {
        let (name, descr, shape) = match entry {
            Literal::Items(parts) if (2..=3).contains(&parts.len()) => (
                &parts[0],
                &parts[1],
                parts.get(2).map(parse_shape).transpose()?.unwrap_or_default(),
            ),
            _ => return Err(DAMAGED.into()),
        };
        // A field with a title is named by a pair.
        let Some(Literal::Text(name)) =
            (if let Literal::Items(pair) = name { pair.last() } else { Some(name) })
        else {
            return Err(DAMAGED.into());
        };
        if let (true, Literal::Text(padding)) = (name.is_empty(), descr) {
            let bytes = padding.strip_prefix("|V").and_then(|bytes| bytes.parse().ok());
            offset = offset.saturating_add(bytes.ok_or(DAMAGED)?);
            continue;
        }
        let (dtype, inner) = parse_descr(descr)?;
        let count = shape.iter().fold(1, |count, &extent| extent.saturating_mul(count));
        let (repeats, run) = if dtype.is_record() { (count, 1) } else { (1, count) };
        if repeats.saturating_mul(inner.len()) > MAX_HEADER - swaps.len() {
            return Err(format!(
                "a record has more than {MAX_HEADER} fields in a foreign byte order"
            ));
        }
        for swap in inner {
            let start = |at: usize| offset.saturating_add(at * dtype.itemsize() + swap.offset);
            swaps.extend((0..repeats).map(|at| Swap {
                offset: start(at),
                count: swap.count.saturating_mul(run),
                ..swap
            }));
        }
        fields.push(Field { name: name.clone(), dtype, shape, offset });
        offset = offset.saturating_add(count.saturating_mul(dtype.itemsize()));
    }
    Ok((DType::record_with(fields, offset).map_err(|why| why.to_string())?, swaps))
}

fn descr(dtype: DType) -> Result<String, String> {
    let Some(fields) = dtype.fields() else {
        if DType::of(dtype.kind(), dtype.itemsize()) != Some(dtype) {
            return Err(format!("NumPy's formats cannot hold {dtype}; use .safetensors"));
        }
        return Ok(format!(
            "'{}{}{}'",
            if dtype.itemsize() == 1 { '|' } else { NATIVE },
            dtype.kind().letter(),
            dtype.itemsize()
        ));
    };
    let (mut entries, mut end) = (vec![], 0);
    for field in fields.iter().map(Some).chain([None]) {
        let Some(gap) = field.map_or(dtype.itemsize(), |field| field.offset).checked_sub(end)
        else {
            return Err(
                "NumPy's formats cannot hold fields that overlap or are out of order".into()
            );
        };
        entries.extend((gap > 0).then(|| format!("('', '|V{gap}')")));
        if let Some(field @ Field { name, dtype, shape, offset }) = field {
            let shape =
                if shape.is_empty() { String::new() } else { format!(", {}", Tuple(shape)) };
            entries.push(format!("({}, {}{shape})", literal::quoted(name), descr(*dtype)?));
            end = offset + field.nbytes();
        }
    }
    Ok(format!("[{}]", entries.join(", ")))
}

/// Writes a whole .npy file, in row-major order. `path` is for errors.
pub(super) fn write(to: &mut dyn Write, tensor: &Tensor, path: &Path) -> Result<()> {
    let refuse = |why: String| error!(Type, "save: {}: {why}", path.display());
    let text = format!(
        "{{'descr': {}, 'fortran_order': False, 'shape': {}, }}",
        descr(tensor.dtype()).map_err(refuse)?,
        Tuple(tensor.shape())
    );
    let (version, digits) = if text.len() < 65_000 { (1, 2) } else { (2, 4) };
    let length = (8 + digits + text.len() + 1).next_multiple_of(64) - 8 - digits;
    if length > MAX_HEADER {
        return Err(refuse(format!(
            "the header's {length} bytes are past the limit of {MAX_HEADER}"
        )));
    }
    let padding = " ".repeat(length - text.len() - 1);
    let header = [
        MAGIC,
        &[version, 0],
        &length.to_le_bytes()[..digits],
        text.as_bytes(),
        padding.as_bytes(),
        b"\n",
    ];
    to.write_all(&header.concat()).map_err(crate::error::io_error(path))?;
    write_elements(to, tensor, path)
}
