//! Lists the tensors and the metadata of a file.

use super::layout::{VERSION, alignment};
use super::types::GgufType;
use super::values::{HeaderReader, LENGTH_BYTES};
use crate::dtype::DType;
use crate::error::{Result, Tuple};
use crate::io::archive::Metadata;
use crate::io::entry::{Entry, OpaqueKind, TensorInfo};
use crate::io::format::interface::Contents;
use crate::io::source::Source;
use crate::layout::MAX_RANK;

/// What the header says of one tensor.
struct Row {
    name: String,
    shape: Vec<usize>,
    stored_as: GgufType,
    /// Where it starts, from the start of the data.
    offset: u64,
}

pub(super) fn read_contents(source: &Source) -> Result<Contents> {
    let mut header = HeaderReader::new(source)?;
    let _magic = header.u32()?;
    check_version(header.u32()?).map_err(|reason| source.invalid(reason))?;
    let tensor_count = header.count(LENGTH_BYTES)?;
    let key_count = header.count(LENGTH_BYTES)?;

    let mut metadata = Metadata::new();
    for _ in 0..key_count {
        let key = header.name()?;
        if metadata.contains_key(&key) {
            return Err(header.damaged(format!("it has the key {key:?} twice")));
        }
        metadata.insert(key, header.value()?);
    }
    let alignment = alignment(&metadata).map_err(|reason| header.damaged(reason))?;

    let mut rows = Vec::new();
    for _ in 0..tensor_count {
        let row = read_row(&mut header)?;
        if !row.offset.is_multiple_of(alignment) {
            let reason = format!("{:?} does not start at a multiple of {alignment}", row.name);
            return Err(header.damaged(reason));
        }
        rows.push(row);
    }
    let data_start = header.position().next_multiple_of(alignment);
    // An empty tensor has the offset of the next one, and goes before it.
    rows.sort_by_key(|row| (row.offset, !row.shape.contains(&0)));

    let mut tensors = Vec::new();
    let mut rows = rows.into_iter().peekable();
    while let Some(row) = rows.next() {
        let start = data_start.saturating_add(row.offset);
        let limit = rows.peek().map_or(source.len, |next| data_start.saturating_add(next.offset));
        let tensor = locate(source, row, start, limit.saturating_sub(start))?;
        // Tensors that shared their bytes would let a small file load as a vast one.
        if start + tensor.nbytes() as u64 > limit {
            return Err(header.damaged(format!("{:?} overlaps the next tensor", tensor.name)));
        }
        tensors.push(tensor);
    }
    Ok(Contents { tensors, metadata, ..Contents::default() })
}

fn check_version(version: u32) -> Result<(), String> {
    match version {
        2 | VERSION => Ok(()),
        _ if (1..=VERSION).contains(&version.swap_bytes()) => {
            Err("this GGUF file is big-endian, which ndrs does not read; the gguf package's \
                 gguf-convert-endian converts it"
                .into())
        }
        _ => Err(format!("this is version {version} of GGUF, and ndrs reads versions 2 and 3")),
    }
}

fn read_row(header: &mut HeaderReader) -> Result<Row> {
    let name = header.name()?;
    let rank = header.u32()?;
    if rank as usize > MAX_RANK {
        return Err(header.damaged(format!("{name:?} has {rank} axes, and the most is {MAX_RANK}")));
    }
    let mut shape = Vec::new();
    for _ in 0..rank {
        shape.push(header.u64()?.try_into().unwrap_or(usize::MAX));
    }
    shape.reverse();
    let stored_as = GgufType::from_id(header.u32()?);
    let offset = header.u64()?;
    Ok(Row { name, shape, stored_as, offset })
}

/// Lists a tensor whose bytes are at `start`. There are `room` bytes from there to the next tensor.
fn locate(source: &Source, row: Row, start: u64, room: u64) -> Result<TensorInfo> {
    let Row { name, shape, stored_as, .. } = row;
    let entry_of = |dtype, shape| Entry { dtype, shape, ..Entry::bytes(start, 0) };
    // Whatever its type, a tensor must have a shape that its decoded values could have.
    source.checked_size(&entry_of(DType::F64, shape.clone()))?;

    let bytes = match stored_as.block().map(|block| block.byte_shape(&shape)) {
        Some(Some(byte_shape)) => entry_of(DType::U8, byte_shape),
        Some(None) => {
            return Err(source.invalid(format!(
                "{name:?} has the shape {}, whose rows are not whole blocks of {}",
                Tuple(&shape),
                stored_as
            )));
        }
        // The size of a type that is newer than ndrs is known only from where the next tensor is.
        None => Entry::bytes(start, room as usize),
    };
    source.check_entry(&bytes)?;

    Ok(match stored_as {
        GgufType::Plain(dtype) => TensorInfo::plain(name, entry_of(dtype, shape), None),
        GgufType::Blocks(format) => TensorInfo::of_blocks(name, format, shape, bytes),
        GgufType::Other(_) => {
            let kind = OpaqueKind::Gguf(stored_as.to_string());
            TensorInfo::of_bytes(name, kind, shape, Entry::bytes(start, bytes.nbytes()), None)
        }
    })
}
