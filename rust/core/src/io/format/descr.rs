//! NumPy's `descr`, the Python literal with which a .npy header describes its dtype.

use super::literal::{self, Literal};
use crate::dtype::{DType, Field, Kind};
use crate::error::{Result, Tuple};
use crate::io::entry::ByteSwap;

/// The most runs of words that one element may need swapped.
const MAX_SWAPS: usize = 1 << 20;
pub(super) const DAMAGED: &str = "the .npy header is damaged";
pub(super) const NATIVE_ORDER: char = if cfg!(target_endian = "little") { '<' } else { '>' };

/// Why a descr gives no dtype.
pub(super) enum DescrError {
    /// It has this code, for a dtype that ndrs lacks.
    Unsupported(String),
    Invalid(String),
}

impl<Reason: Into<String>> From<Reason> for DescrError {
    fn from(reason: Reason) -> DescrError {
        DescrError::Invalid(reason.into())
    }
}

pub(super) fn parse_shape(literal: &Literal) -> Result<Vec<usize>, String> {
    let Literal::Sequence(extents) = literal else { return Err(DAMAGED.into()) };
    let mut shape = Vec::new();
    for extent in extents {
        let Literal::Int(extent) = extent else { return Err(DAMAGED.into()) };
        shape.push(*extent);
    }
    Ok(shape)
}

/// A dtype, and the words of it that are not in this machine's byte order.
pub(super) struct ElementType {
    pub dtype: DType,
    pub swaps: Vec<ByteSwap>,
}

pub(super) fn parse_descr(descr: &Literal) -> Result<ElementType, DescrError> {
    match descr {
        Literal::Text(descr) => parse_scalar(descr),
        Literal::Sequence(fields) => parse_record(fields),
        _ => Err(DAMAGED.into()),
    }
}

pub(super) fn without_byte_order(descr: &str) -> &str {
    descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr)
}

/// Parses a byte order, a letter for the kind, and a size, such as `<f4`.
fn parse_scalar(descr: &str) -> Result<ElementType, DescrError> {
    let unsupported = || DescrError::Unsupported(descr.into());
    let code = without_byte_order(descr);
    let kind = match code.as_bytes().first() {
        Some(b'b') => Kind::Bool,
        Some(b'i') => Kind::Signed,
        Some(b'u') => Kind::Unsigned,
        Some(b'f') => Kind::Float,
        Some(b'c') => Kind::Complex,
        _ => return Err(unsupported()),
    };
    let dtype = if code == "f1" {
        // NumPy writes ml_dtypes' float8_e5m2 as a one-byte float.
        DType::F8E5M2
    } else {
        let itemsize = code[1..].parse().map_err(|_| unsupported())?;
        DType::of(kind, itemsize).ok_or_else(unsupported)?
    };

    let is_foreign_order = descr.starts_with(['<', '>']) && !descr.starts_with(NATIVE_ORDER);
    let mut swaps = Vec::new();
    if is_foreign_order {
        swaps.extend(ByteSwap::of_number(dtype));
    }
    Ok(ElementType { dtype, swaps })
}

/// One item of a record's descr: `(name, descr)` or `(name, descr, shape)`.
struct FieldDescr<'a> {
    name: &'a str,
    descr: &'a Literal,
    shape: Vec<usize>,
}

fn parse_field(field: &Literal) -> Result<FieldDescr<'_>, String> {
    let Literal::Sequence(parts) = field else { return Err(DAMAGED.into()) };
    let shape = match parts.as_slice() {
        [_, _] => Vec::new(),
        [_, _, shape] => parse_shape(shape)?,
        _ => return Err(DAMAGED.into()),
    };
    let name = match &parts[0] {
        // A field with a title is named by the pair of its title and its name.
        Literal::Sequence(pair) => pair.last(),
        name => Some(name),
    };
    let Some(Literal::Text(name)) = name else { return Err(DAMAGED.into()) };
    Ok(FieldDescr { name, descr: &parts[1], shape })
}

/// Sizes saturate here, and `DType::record_with` refuses a record that is too big.
fn parse_record(items: &[Literal]) -> Result<ElementType, DescrError> {
    let mut fields = Vec::new();
    let mut swaps = Vec::new();
    let mut offset = 0usize;
    for item in items {
        let FieldDescr { name, descr, shape } = parse_field(item)?;
        if name.is_empty()
            && let Literal::Text(padding) = descr
        {
            let bytes = padding.strip_prefix("|V").and_then(|bytes| bytes.parse().ok());
            offset = offset.saturating_add(bytes.ok_or(DAMAGED)?);
            continue;
        }
        let element = parse_descr(descr)?;
        let count = shape.iter().fold(1, |count, &extent| extent.saturating_mul(count));
        add_field_swaps(&mut swaps, &element, offset, count)?;
        fields.push(Field { name: name.into(), dtype: element.dtype, shape, offset });
        offset = offset.saturating_add(count.saturating_mul(element.dtype.itemsize()));
    }
    let dtype = DType::record_with(fields, offset).map_err(|error| error.to_string())?;
    Ok(ElementType { dtype, swaps })
}

/// Adds to a record's swaps those of a field at `offset`, which is `count` of `element`.
fn add_field_swaps(
    swaps: &mut Vec<ByteSwap>,
    element: &ElementType,
    offset: usize,
    count: usize,
) -> Result<(), String> {
    // An array of numbers is one long run of words. An array of records repeats its swaps.
    let is_record = element.dtype.is_record();
    let repeats = if is_record { count } else { 1 };
    let elements_in_run = if is_record { 1 } else { count };
    if repeats.saturating_mul(element.swaps.len()) > MAX_SWAPS - swaps.len() {
        return Err(format!("a record has more than {MAX_SWAPS} fields in a foreign byte order"));
    }
    for swap in &element.swaps {
        for repeat in 0..repeats {
            swaps.push(ByteSwap {
                offset: offset.saturating_add(repeat * element.dtype.itemsize() + swap.offset),
                word_bytes: swap.word_bytes,
                word_count: swap.word_count.saturating_mul(elements_in_run),
            });
        }
    }
    Ok(())
}

pub(super) fn format_descr(dtype: DType) -> Result<String, String> {
    if let Some(fields) = dtype.fields() {
        return format_record(fields, dtype.itemsize());
    }
    if DType::of(dtype.kind(), dtype.itemsize()) != Some(dtype) {
        return Err(format!("NumPy's formats cannot hold {dtype}; use .safetensors"));
    }
    let byte_order = if dtype.itemsize() == 1 { '|' } else { NATIVE_ORDER };
    Ok(format!("'{byte_order}{}{}'", dtype.kind().letter(), dtype.itemsize()))
}

fn format_record(fields: &[Field], itemsize: usize) -> Result<String, String> {
    let mut items = Vec::new();
    let mut end = 0;
    for field in fields {
        items.extend(format_padding(end, field.offset)?);
        let name = literal::quoted(&field.name);
        let descr = format_descr(field.dtype)?;
        if field.shape.is_empty() {
            items.push(format!("({name}, {descr})"));
        } else {
            items.push(format!("({name}, {descr}, {})", Tuple(&field.shape)));
        }
        end = field.offset + field.nbytes();
    }
    items.extend(format_padding(end, itemsize)?);
    Ok(format!("[{}]", items.join(", ")))
}

/// The nameless field that fills a record from `start` to `end`, if there is a gap.
fn format_padding(start: usize, end: usize) -> Result<Option<String>, String> {
    match end.checked_sub(start) {
        None => Err("NumPy's formats cannot hold fields that overlap or are out of order".into()),
        Some(0) => Ok(None),
        Some(gap) => Ok(Some(format!("('', '|V{gap}')"))),
    }
}
