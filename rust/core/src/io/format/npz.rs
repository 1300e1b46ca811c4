//! NumPy's .npz format: a ZIP archive of .npy files. ndrs keeps metadata in its comment, as JSON.

use super::interface::{Contents, FileFormat, Holds, cannot_hold};
use super::npy::{self, Header};
use crate::error::Result;
use crate::io::archive::{Archive, Item, Opaque};
use crate::io::entry::{Compression, Entry, Member, OpaqueKind, TensorInfo};
use crate::io::metadata;
use crate::io::sink::Sink;
use crate::io::source::Source;
use crate::io::write::write_elements;
use crate::io::zip::{self, MemberInfo, ZipReader, ZipWriter};
use crate::tensor::Tensor;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

pub(crate) const EXTENSION: &str = ".npz";
/// Enough of a member to tell whether it is a .npy file.
const START_BYTES: u64 = 8;

pub(crate) const FORMAT: FileFormat = FileFormat {
    extension: EXTENSION,
    matches_magic,
    read_contents,
    holds: Holds::NamedTensors {
        default_name: "arr_0",
        write: |sink, archive, path| write(sink, archive, path, Compression::Stored),
    },
};

fn matches_magic(start: &[u8]) -> bool {
    // The length of a .safetensors header can spell ZIP's magic, but then JSON follows it.
    zip::matches_magic(start) && start.get(8) != Some(&b'{')
}

fn read_contents(source: &Source) -> Result<Contents> {
    let zip = ZipReader::open(source, EXTENSION)?;
    let mut tensors = Vec::new();
    zip.for_each_member(source, |member, bytes| {
        tensors.push(read_member(source, member, bytes)?);
        Ok(())
    })?;
    let is_array = |entry: &TensorInfo| entry.opaque != Some(OpaqueKind::File);
    if !tensors.is_empty() && !tensors.iter().any(is_array) {
        return Err(source.invalid("this is a ZIP archive with no .npy file in it"));
    }
    // Another program's comment is not metadata.
    let texts: BTreeMap<_, _> = serde_json::from_slice(&zip.comment()).unwrap_or_default();
    let metadata = metadata::from_texts(texts);
    Ok(Contents { tensors, metadata, zip: Some(zip) })
}

fn read_member(source: &Source, info: &MemberInfo, bytes: &mut dyn Read) -> Result<TensorInfo> {
    let mut start = Vec::new();
    bytes.take(START_BYTES).read_to_end(&mut start).map_err(|error| info.invalid(source, error))?;
    if !npy::matches_magic(&start) {
        return whole_member(source, info, &info.name, OpaqueKind::File, Vec::new());
    }
    let name = info.name.strip_suffix(".npy").unwrap_or(&info.name);
    let header = npy::read_header(start.chain(bytes));
    let entry = match header.map_err(|reason| info.invalid(source, reason))? {
        Header::Tensor(entry) => entry,
        Header::Other { descr, shape } => {
            return whole_member(source, info, name, OpaqueKind::Npy(descr), shape);
        }
    };
    let (entry, member) = locate(source, info, entry)?;
    Ok(TensorInfo::plain(name.into(), entry, Some(member)))
}

/// Lists a member that no tensor can hold.
fn whole_member(
    source: &Source,
    info: &MemberInfo,
    name: &str,
    kind: OpaqueKind,
    shape: Vec<usize>,
) -> Result<TensorInfo> {
    let (bytes, member) = locate(source, info, Entry::bytes(0, info.size as usize))?;
    Ok(TensorInfo::of_bytes(name.into(), kind, shape, bytes, Some(member)))
}

/// Places in the archive an entry that ends a member, and whose offset counts from that member's start.
fn locate(source: &Source, info: &MemberInfo, mut entry: Entry) -> Result<(Entry, Member)> {
    let header_bytes = entry.offset;
    if header_bytes + source.checked_size(&entry)? != info.size {
        return Err(info.invalid(source, "its size does not match its header"));
    }
    if info.compression == Compression::Stored {
        entry.offset += info.offset;
        source.check_entry(&entry)?;
    }
    Ok((entry, Member { index: info.index, compression: info.compression, header_bytes }))
}

/// Writes a whole file. It seeks back to finish each member's header.
pub(crate) fn write(
    sink: &mut dyn Sink,
    archive: &Archive,
    path: &Path,
    compression: Compression,
) -> Result<()> {
    let mut members = Vec::new();
    for (name, item) in &archive.items {
        members.push(plan_member(path, name, item)?);
    }
    let mut writer = ZipWriter::new(sink, compression, path);
    if !archive.metadata.is_empty() {
        writer.set_comment(metadata::to_json_texts(&archive.metadata).to_string())?;
    }
    for (name, contents) in members {
        let to = writer.start_member(&name)?;
        match contents {
            MemberContents::Array(tensor) => npy::write(to, tensor, path)?,
            MemberContents::Bytes(bytes) => write_elements(to, bytes, path)?,
        }
    }
    writer.finish()
}

enum MemberContents<'a> {
    Array(&'a Tensor),
    Bytes(&'a Tensor),
}

/// The name and the contents of the member that stores an item.
fn plan_member<'a>(
    path: &Path,
    name: &str,
    item: &'a Item,
) -> Result<(String, MemberContents<'a>)> {
    if !zip::is_safe_name(name) {
        bail!(
            Value,
            "save: {}: {name:?} cannot be a name in .npz; use .safetensors",
            path.display()
        );
    }
    match item {
        Item::Tensor(tensor) => Ok((format!("{name}.npy"), MemberContents::Array(tensor))),
        Item::Opaque(Opaque { kind: OpaqueKind::Npy(_), bytes, .. }) => {
            Ok((format!("{name}.npy"), MemberContents::Bytes(bytes)))
        }
        Item::Opaque(Opaque { kind: OpaqueKind::File, bytes, .. }) => {
            Ok((name.into(), MemberContents::Bytes(bytes)))
        }
        _ => Err(cannot_hold(path, EXTENSION, name, item)),
    }
}
