//! The .safetensors format: the length of a JSON header in 8 bytes, the header, and the elements.

use super::interface::{Contents, FileFormat, Holds, cannot_hold};
use crate::dtype::{DType, Element};
use crate::error::{Result, Tuple};
use crate::io::archive::{Archive, Item, Metadata, Opaque};
use crate::io::entry::{Entry, OpaqueKind, TensorInfo};
use crate::io::metadata;
use crate::io::sink::Sink;
use crate::io::slots::{SlotLayout, SlotWriter};
use crate::io::source::{MAX_JSON_BYTES, Source};
use crate::io::write::AtomicFile;
use crate::layout::{Order, checked_bytes};
use crate::tensor::Tensor;
use safetensors::tensor::{Dtype as FileDType, Metadata as Header};
use serde_json::json;
use std::cmp::Reverse;
use std::ops::Range;
use std::path::Path;

pub(crate) const EXTENSION: &str = ".safetensors";

pub(crate) const FORMAT: FileFormat = FileFormat {
    extension: EXTENSION,
    matches_magic,
    read_contents,
    holds: Holds::NamedTensors { default_name: "tensor", write },
};

/// The size of the number that starts a file.
const LENGTH_BYTES: usize = 8;
const METADATA_KEY: &str = "__metadata__";

const DTYPES: &[(FileDType, DType)] = &[
    (FileDType::BOOL, DType::Bool),
    (FileDType::I8, DType::I8),
    (FileDType::I16, DType::I16),
    (FileDType::I32, DType::I32),
    (FileDType::I64, DType::I64),
    (FileDType::U8, DType::U8),
    (FileDType::U16, DType::U16),
    (FileDType::U32, DType::U32),
    (FileDType::U64, DType::U64),
    (FileDType::F8_E4M3, DType::F8E4M3),
    (FileDType::F8_E5M2, DType::F8E5M2),
    (FileDType::F16, DType::F16),
    (FileDType::BF16, DType::BF16),
    (FileDType::F32, DType::F32),
    (FileDType::F64, DType::F64),
    (FileDType::C64, DType::C64),
];

/// The format has no magic. A file starts with a length whose last byte is zero, which rules out
/// text, and then with a JSON object.
pub(crate) fn matches_magic(start: &[u8]) -> bool {
    let Some(([.., 0], text)) = start.split_first_chunk::<LENGTH_BYTES>() else { return false };
    matches!(text.trim_ascii_start().first(), None | Some(b'{'))
}

fn check_header_length(length: u64) -> Result<(), String> {
    if length > MAX_JSON_BYTES {
        return Err(format!("the header's {length} bytes are past the limit of {MAX_JSON_BYTES}"));
    }
    Ok(())
}

fn read_contents(source: &Source) -> Result<Contents> {
    let length = u64::from_le(u64::read(&source.read_bytes(0, LENGTH_BYTES, "the header")?));
    check_header_length(length).map_err(|reason| source.invalid(reason))?;
    let text = source.read_bytes(LENGTH_BYTES as u64, length as usize, "the header")?;
    // Parsing also checks that the tensors fill the data, with no gap or overlap.
    let header: Header = serde_json::from_slice(&text).map_err(|error| {
        let reason = error.to_string();
        source.invalid(format!("the safetensors header is damaged: {}", reason.escape_debug()))
    })?;

    let data_start = LENGTH_BYTES as u64 + length;
    let data_bytes = header.data_len() as u64;
    source.check_range(data_start, data_bytes, "the data")?;
    let extra_bytes = source.len - data_start - data_bytes;
    if extra_bytes > 0 {
        return Err(source.invalid(format!("there are {extra_bytes} bytes after the last tensor")));
    }

    let mut listed: Vec<_> = header.tensors().into_iter().collect();
    listed.sort_by(|(name, info), (other_name, other)| {
        info.data_offsets.cmp(&other.data_offsets).then_with(|| name.cmp(other_name))
    });
    let mut tensors = Vec::new();
    for (name, info) in listed {
        let (start, end) = info.data_offsets;
        let offset = data_start + start as u64;
        let Some(&(_, dtype)) = DTYPES.iter().find(|(known, _)| *known == info.dtype) else {
            let kind = OpaqueKind::Safetensors(info.dtype.to_string());
            let bytes = Entry::bytes(offset, end - start);
            tensors.push(TensorInfo::of_bytes(name, kind, info.shape.clone(), bytes, None));
            continue;
        };
        let entry = Entry {
            dtype,
            shape: info.shape.clone(),
            order: Order::RowMajor,
            swaps: Vec::new(),
            offset,
        };
        source.check_entry(&entry)?;
        tensors.push(TensorInfo::plain(name, entry, None));
    }
    let metadata = metadata::from_texts(header.metadata().clone().unwrap_or_default());
    Ok(Contents { tensors, metadata, zip: None })
}

/// The format's name for a dtype, such as `F8_E4M3`, or ndrs's own if the format lacks it.
pub(crate) fn dtype_name(dtype: DType) -> String {
    match DTYPES.iter().find(|(_, known)| *known == dtype) {
        Some((file_dtype, _)) => file_dtype.to_string(),
        None => dtype.to_string(),
    }
}

/// Writes a whole file of items that are not quantised, from front to back.
pub(crate) fn write(sink: &mut dyn Sink, archive: &Archive, path: &Path) -> Result<()> {
    let mut rows = Vec::new();
    let mut contents = Vec::new();
    for (name, item) in &archive.items {
        let (row, elements) = match item {
            Item::Tensor(tensor) => {
                (Row::plain(path, name, tensor.dtype(), tensor.shape())?, tensor)
            }
            Item::Opaque(
                entry @ Opaque {
                    kind: OpaqueKind::Safetensors(dtype) | OpaqueKind::Codes { dtype, .. },
                    ..
                },
            ) => (Row::opaque(path, name, dtype, entry)?, &entry.bytes),
            _ => return Err(cannot_hold(path, EXTENSION, name, item)),
        };
        contents.push((row.place(), name, elements));
        rows.push(row);
    }
    contents.sort_by_key(|&(place, ..)| place);
    let mut slots = start(sink, rows, &archive.metadata, path)?;
    for (_, name, elements) in contents {
        slots.append(name, elements.dtype(), elements)?;
    }
    slots.finish().map(drop)
}

/// Writes the header of a file that has these rows.
fn start<S: Sink>(
    sink: S,
    mut rows: Vec<Row>,
    metadata: &Metadata,
    path: &Path,
) -> Result<SlotWriter<DType, S>> {
    rows.sort_by_key(Row::place);
    let mut layout = SlotLayout::new(path, 1);
    let mut header = serde_json::Map::new();
    for Row { name, file_dtype, shape, dtype, nbytes } in rows {
        if name == METADATA_KEY {
            bail!(Value, "save: {}: the name {name:?} is already taken", path.display());
        }
        let Range { start, end } = layout.add(name, dtype, nbytes)?;
        let entry = json!({"dtype": file_dtype, "shape": shape, "data_offsets": [start, end]});
        header.insert(name.into(), entry);
    }
    if !metadata.is_empty() {
        header.insert(METADATA_KEY.into(), metadata::to_json_texts(metadata));
    }

    let mut text = serde_json::Value::Object(header).to_string().into_bytes();
    let data_start = (LENGTH_BYTES + text.len()).next_multiple_of(64);
    text.resize(data_start - LENGTH_BYTES, b' ');
    let length = text.len() as u64;
    check_header_length(length)
        .map_err(|reason| error!(Value, "save: {}: {reason}", path.display()))?;

    let header_bytes = [&length.to_le_bytes(), text.as_slice()].concat();
    layout.start(sink, &header_bytes)
}

/// One entry of a header that is to be written.
struct Row<'a> {
    name: &'a str,
    file_dtype: FileDType,
    shape: &'a [usize],
    /// The dtype of the pieces that fill it.
    dtype: DType,
    nbytes: usize,
}

impl<'a> Row<'a> {
    /// What orders the tensors of a file. The widest dtypes go first, which leaves every tensor aligned.
    fn place(&self) -> Reverse<usize> {
        Reverse(self.file_dtype.bitsize().div_ceil(8))
    }

    fn plain(path: &Path, name: &'a str, dtype: DType, shape: &'a [usize]) -> Result<Row<'a>> {
        let Some(&(file_dtype, _)) = DTYPES.iter().find(|(_, known)| *known == dtype) else {
            bail!(
                Type,
                "save: {}: safetensors cannot hold {name:?}, which is {dtype}; use .npz",
                path.display()
            );
        };
        let nbytes = checked_bytes("save", shape, dtype.itemsize())?;
        Ok(Row { name, file_dtype, shape, dtype, nbytes })
    }

    fn opaque(path: &Path, name: &'a str, dtype: &str, entry: &'a Opaque) -> Result<Row<'a>> {
        let Opaque { shape, bytes, .. } = entry;
        let nbytes = bytes.nbytes();
        let fills_bytes = |file_dtype: &FileDType| {
            let bits = shape.iter().try_fold(file_dtype.bitsize(), |bits, &n| bits.checked_mul(n));
            bits == nbytes.checked_mul(8)
        };
        let Some(file_dtype) = serde_json::from_value(json!(dtype)).ok().filter(fills_bytes) else {
            bail!(
                Value,
                "save: {}: {name:?} cannot be {dtype} of shape {} in {nbytes} whole bytes",
                path.display(),
                Tuple(shape)
            );
        };
        Ok(Row { name, file_dtype, shape, dtype: bytes.dtype(), nbytes })
    }
}

/// A plain tensor that a file is to hold.
#[derive(Clone, Debug, PartialEq)]
pub struct TensorSpec {
    /// Its name in the file.
    pub name: String,
    /// The dtype of its elements.
    pub dtype: DType,
    /// Its shape.
    pub shape: Vec<usize>,
}

impl TensorSpec {
    /// A spec with these fields.
    pub fn new(name: impl Into<String>, dtype: DType, shape: &[usize]) -> TensorSpec {
        TensorSpec { name: name.into(), dtype, shape: shape.into() }
    }

    /// The bytes of its elements, or an error if the shape is too big for a tensor.
    pub fn nbytes(&self) -> Result<usize> {
        checked_bytes("save", &self.shape, self.dtype.itemsize())
    }
}

/// Writes a .safetensors file in pieces, so that it need not fit in memory.
///
/// The file appears at its path, whole, only on [`finish`](Self::finish).
pub struct Writer {
    slots: SlotWriter<DType, AtomicFile>,
}

impl Writer {
    /// Starts a file for these tensors.
    pub fn create(
        path: impl AsRef<Path>,
        tensors: &[TensorSpec],
        metadata: &Metadata,
    ) -> Result<Writer> {
        let path = path.as_ref();
        let mut rows = Vec::new();
        for TensorSpec { name, dtype, shape } in tensors {
            rows.push(Row::plain(path, name, *dtype, shape)?);
        }
        Ok(Writer { slots: start(AtomicFile::new(path)?, rows, metadata, path)? })
    }

    /// Adds elements, in row-major order, to those of a tensor.
    pub fn append(&mut self, name: &str, elements: &Tensor) -> Result<()> {
        self.slots.append(name, elements.dtype(), elements)
    }

    /// Puts the file in place. Every tensor must be complete.
    pub fn finish(self) -> Result<()> {
        self.slots.finish()?.commit()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file_bytes(header: &str, data_bytes: usize) -> Vec<u8> {
        let length = (header.len() as u64).to_le_bytes();
        [&length, header.as_bytes(), &vec![0; data_bytes]].concat()
    }

    fn read(header: &str, data_bytes: usize) -> Result<Contents> {
        read_contents(&Source::with_contents(&file_bytes(header, data_bytes)))
    }

    #[test]
    fn knows_a_file_by_its_start() {
        assert!(matches_magic(&file_bytes("{}", 0)));
        assert!(matches_magic(&file_bytes(" \n {}", 0)));
        assert!(!matches_magic(&file_bytes("[]", 0)));
        assert!(!matches_magic(b"some tex{t}"));
        assert!(!matches_magic(&[0; 7]));
    }

    #[test]
    fn lists_tensors_in_the_order_of_their_bytes() {
        let header = r#"{
            "a": {"dtype": "BF16", "shape": [2, 3], "data_offsets": [1, 13]},
            "z": {"dtype": "U8", "shape": [], "data_offsets": [0, 1]},
            "__metadata__": {"format": "pt"}}"#;
        let contents = read(header, 13).unwrap();
        let [first, second] = contents.tensors.as_slice() else { panic!("not two tensors") };
        assert_eq!(first.name, "z");
        assert_eq!(second.dtype(), DType::BF16);
        assert_eq!(second.shape, [2, 3]);
        assert_eq!(second.location.entry.offset, 8 + header.len() as u64 + 1);
        assert_eq!(contents.metadata["format"].as_str(), Some("pt"));
    }

    #[test]
    fn refuses_a_header_that_does_not_match_its_data() {
        for (dtype, offsets, data_bytes, reason) in [
            ("U8", "[0, 4]", 3, "cut off"),
            ("U8", "[0, 4]", 5, "1 bytes after the last tensor"),
            ("U8", "[1, 5]", 5, "damaged"),
            ("F32", "[0, 4]", 4, "damaged"),
            ("F4", "[0, 4]", 4, "damaged"),
        ] {
            let header = format!(
                r#"{{"a": {{"dtype": "{dtype}", "shape": [4], "data_offsets": {offsets}}}}}"#
            );
            let error = read(&header, data_bytes).err().unwrap().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }

    #[test]
    fn the_reference_library_reads_what_is_written_in_pieces() -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.safetensors");
        let specs = [TensorSpec::new("a", DType::U8, &[3]), TensorSpec::new("b", DType::I16, &[])];
        let mut writer = Writer::create(&path, &specs, &Metadata::new())?;
        writer.append("a", &Tensor::from_vec(vec![1u8, 2], &[2])?)?;
        writer.append("b", &Tensor::from_vec(vec![-2i16], &[])?)?;
        assert!(writer.append("a", &Tensor::from_vec(vec![3u8, 4], &[2])?).is_err());
        assert!(writer.append("a", &Tensor::from_vec(vec![3i8], &[1])?).is_err());
        writer.append("a", &Tensor::from_vec(vec![3u8], &[1])?)?;
        assert!(!path.exists());
        writer.finish()?;

        let bytes = std::fs::read(&path).unwrap();
        let file = safetensors::SafeTensors::deserialize(&bytes).unwrap();
        assert_eq!(file.tensor("a").unwrap().data(), [1, 2, 3]);
        assert_eq!(file.tensor("b").unwrap().data(), [0xfe, 0xff]);
        Ok(())
    }
}
