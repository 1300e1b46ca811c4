//! NumPy's .npy format, versions 1 to 3.
//!
//! A file is the magic, two bytes of version, the header's length, the header, and the elements. The
//! header is a Python dict of `descr` (the dtype), `fortran_order` and `shape`.

use super::descr::{
    DAMAGED, DescrError, ElementType, format_descr, parse_descr, parse_shape, without_byte_order,
};
use super::interface::{Contents, FileFormat, Holds};
use super::literal::{self, Literal};
use crate::dtype::DType;
use crate::error::{Result, Tuple, io_error};
use crate::io::entry::{Entry, TensorInfo};
use crate::io::source::Source;
use crate::io::write::write_elements;
use crate::layout::Order;
use crate::tensor::Tensor;
use std::io::{ErrorKind, Read, Write};
use std::path::Path;

pub(crate) const FORMAT: FileFormat = FileFormat {
    extension: ".npy",
    matches_magic,
    read_contents,
    holds: Holds::OneTensor { write: |sink, tensor, path| write(sink, tensor, path) },
};

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
/// The magic and the version.
const PREFIX_BYTES: usize = MAGIC.len() + 2;
/// A hundred times NumPy's own default limit.
const MAX_HEADER_BYTES: usize = 1 << 20;

pub(super) fn matches_magic(start: &[u8]) -> bool {
    start.starts_with(MAGIC)
}

fn read_contents(source: &Source) -> Result<Contents> {
    let entry = read_entry(&mut source.cursor()?).map_err(|reason| source.invalid(reason))?;
    source.check_entry(&entry)?;
    let tensors = vec![TensorInfo::plain(String::new(), entry, None)];
    Ok(Contents { tensors, ..Contents::default() })
}

/// Reads a header, and no byte past it, if it is that of elements which a tensor can hold.
pub(crate) fn read_entry(from: &mut dyn Read) -> Result<Entry, String> {
    read_header(from)?.into_entry()
}

/// What a header says.
#[derive(Debug)]
pub(super) enum Header {
    /// Elements that a tensor can hold. The entry's offset counts from the magic.
    Tensor(Entry),
    /// Elements of a dtype that ndrs lacks, or of a record with a field of one.
    Other { descr: String, shape: Vec<usize> },
}

impl Header {
    fn into_entry(self) -> Result<Entry, String> {
        let descr = match self {
            Header::Tensor(entry) => return Ok(entry),
            Header::Other { descr, .. } => descr,
        };
        Err(match without_byte_order(&descr).as_bytes().first() {
            Some(b'O') => "it holds pickled Python objects, which ndrs never loads".into(),
            Some(b'V') => format!(
                "dtype {descr:?} is raw bytes: NumPy drops the type of bfloat16 and fp8 when it \
                 saves them, so use safetensors"
            ),
            _ => format!("dtype {descr:?} is not supported"),
        })
    }
}

/// Reads everything before the elements.
pub(super) fn read_header(mut from: impl Read) -> Result<Header, String> {
    let prefix = read_header_bytes(&mut from, PREFIX_BYTES)?;
    if !matches_magic(&prefix) {
        return Err("this is not a .npy file".into());
    }
    let version = prefix[MAGIC.len()];
    let length_bytes = match version {
        1 => 2,
        2 | 3 => 4,
        _ => return Err(format!(".npy version {version} is not supported")),
    };
    let mut length = [0; 4];
    length[..length_bytes].copy_from_slice(&read_header_bytes(&mut from, length_bytes)?);
    let length = u32::from_le_bytes(length) as usize;
    check_header_length(length)?;

    let bytes = read_header_bytes(&mut from, length)?;
    let text = if version == 3 {
        String::from_utf8(bytes).map_err(|_| DAMAGED)?
    } else {
        // Earlier versions are in Latin-1.
        bytes.into_iter().map(char::from).collect()
    };
    parse_header(&text, (PREFIX_BYTES + length_bytes + length) as u64)
}

fn read_header_bytes(from: &mut impl Read, count: usize) -> Result<Vec<u8>, String> {
    let mut bytes = vec![0; count];
    match from.read_exact(&mut bytes) {
        Ok(()) => Ok(bytes),
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
            Err("the file is cut off within its header".into())
        }
        Err(error) => Err(error.to_string()),
    }
}

fn check_header_length(length: usize) -> Result<(), String> {
    if length > MAX_HEADER_BYTES {
        return Err(format!(
            "the header's {length} bytes are past the limit of {MAX_HEADER_BYTES}"
        ));
    }
    Ok(())
}

fn parse_header(text: &str, offset: u64) -> Result<Header, String> {
    let pairs = match literal::parse(text) {
        Some(Literal::Dict(pairs)) if pairs.len() == 3 => pairs,
        _ => return Err(DAMAGED.into()),
    };
    let value_of = |name: &str| {
        let wanted = Literal::Text(name.into());
        pairs.iter().find(|(key, _)| *key == wanted).map(|(_, value)| value).ok_or(DAMAGED)
    };
    let order = match value_of("fortran_order")? {
        Literal::Bool(true) => Order::ColumnMajor,
        Literal::Bool(false) => Order::RowMajor,
        _ => return Err(DAMAGED.into()),
    };
    let shape = parse_shape(value_of("shape")?)?;
    match parse_descr(value_of("descr")?) {
        Ok(ElementType { dtype, swaps }) => {
            Ok(Header::Tensor(Entry { dtype, shape, order, swaps, offset }))
        }
        Err(DescrError::Unsupported(descr)) => Ok(Header::Other { descr, shape }),
        Err(DescrError::Invalid(reason)) => Err(reason),
    }
}

/// Everything before the elements, padded so that they are aligned to 64.
fn format_header(dtype: DType, shape: &[usize]) -> Result<Vec<u8>, String> {
    let descr = format_descr(dtype)?;
    let text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {}, }}", Tuple(shape));
    // Version 1 has 16 bits for the length, and version 2 has 32.
    let version = if text.len() < 65_000 { 1 } else { 2 };
    let length_bytes = if version == 1 { 2 } else { 4 };
    let text_start = PREFIX_BYTES + length_bytes;
    let total = (text_start + text.len() + 1).next_multiple_of(64);
    let length = total - text_start;
    check_header_length(length)?;

    let length_field = &length.to_le_bytes()[..length_bytes];
    let mut header = [MAGIC, &[version, 0], length_field, text.as_bytes()].concat();
    header.resize(total - 1, b' ');
    header.push(b'\n');
    Ok(header)
}

/// Writes the bytes of a whole .npy file, in row-major order. `path` is for errors.
pub(super) fn write(to: &mut dyn Write, tensor: &Tensor, path: &Path) -> Result<()> {
    let header = format_header(tensor.dtype(), tensor.shape())
        .map_err(|reason| error!(Type, "save: {}: {reason}", path.display()))?;
    to.write_all(&header).map_err(io_error(path))?;
    write_elements(to, tensor, path)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::entry::ByteSwap;
    use crate::io::format::descr::NATIVE_ORDER;

    const FOREIGN_ORDER: char = if NATIVE_ORDER == '<' { '>' } else { '<' };

    fn entry_with(descr: &str) -> Result<Entry, String> {
        parse_header(&format!("{{'descr': {descr}, 'fortran_order': False, 'shape': ()}}"), 0)?
            .into_entry()
    }

    fn swap(offset: usize, word_bytes: usize, word_count: usize) -> ByteSwap {
        ByteSwap { offset, word_bytes, word_count }
    }

    #[test]
    fn reads_each_version() {
        let text = b"{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3), }";
        for (version, length_bytes) in [(1, 2), (2, 4), (3, 4)] {
            let length = &text.len().to_le_bytes()[..length_bytes];
            let header = [MAGIC, &[version, 0], length, text].concat();
            let entry = read_header(header.as_slice()).unwrap().into_entry().unwrap();
            assert_eq!(entry.dtype, DType::U8);
            assert_eq!(entry.shape, [2, 3]);
            assert!(entry.order == Order::ColumnMajor);
            assert_eq!(entry.offset, header.len() as u64);
            for cut in 0..header.len() {
                assert!(read_header(&header[..cut]).unwrap_err().contains("cut off"));
            }
        }
    }

    #[test]
    fn needs_exactly_the_three_keys() {
        for text in [
            "{'descr': '<f4', 'shape': ()}",
            "{'descr': '<f4', 'shape': (), 'order': False}",
            "{'descr': '<f4', 'shape': (), 'fortran_order': 0}",
            "{'descr': '<f4', 'shape': 3, 'fortran_order': False}",
            "{'descr': '<f4', 'shape': (), 'fortran_order': False, 'more': 1}",
        ] {
            assert_eq!(parse_header(text, 0).unwrap_err(), DAMAGED, "{text}");
        }
    }

    #[test]
    fn swaps_only_foreign_words() {
        let swaps = |order, code| entry_with(&format!("'{order}{code}'")).unwrap().swaps;
        assert_eq!(swaps(FOREIGN_ORDER, "c16"), [swap(0, 8, 2)]);
        assert_eq!(swaps(FOREIGN_ORDER, "i1"), []);
        assert_eq!(swaps(NATIVE_ORDER, "f8"), []);
    }

    #[test]
    fn reads_records_with_padding_titles_and_nesting() {
        let descr = "[('a', '?i2', (3,)), ('', '|V2'), (('title', 'b'), [('c', '?f4')], (2,))]";
        let entry = entry_with(&descr.replace('?', &FOREIGN_ORDER.to_string())).unwrap();
        let fields = entry.dtype.fields().unwrap();
        let places: Vec<_> = fields.iter().map(|field| (&field.name[..], field.offset)).collect();
        assert_eq!(places, [("a", 0), ("b", 8)]);
        assert_eq!(entry.dtype.itemsize(), 16);
        assert_eq!(entry.swaps, [swap(0, 2, 3), swap(8, 4, 1), swap(12, 4, 1)]);
    }

    #[test]
    fn refuses_records_that_would_need_vast_memory() {
        let many_swaps = format!("[('a', [('b', '{FOREIGN_ORDER}i2')], (4000000000,))]");
        assert!(entry_with(&many_swaps).unwrap_err().contains("foreign byte order"));
        assert!(entry_with("[('a', '|u1', (4294967296, 4294967296))]").is_err());
    }

    #[test]
    fn writes_the_header_that_numpy_does() {
        let text = "{'descr': '|b1', 'fortran_order': False, 'shape': (5,), }";
        let want = [b"\x93NUMPY\x01\x00\x76\x00", format!("{text:117}\n").as_bytes()].concat();
        assert_eq!(format_header(DType::Bool, &[5]).unwrap(), want);
    }
}
