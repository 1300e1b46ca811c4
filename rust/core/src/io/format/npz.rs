//! NumPy's .npz format: a ZIP archive of .npy files. ndrs keeps metadata in its comment, as JSON.

use super::interface::{Contents, FileFormat, Holds, plain_tensors};
use super::npy;
use crate::error::Result;
use crate::io::archive::Archive;
use crate::io::entry::{Compression, Member, TensorInfo};
use crate::io::source::Source;
use crate::io::write::AtomicFile;
use crate::io::zip::{self, MemberInfo, ZipReader, ZipWriter};
use std::io::Read;
use std::path::Path;

pub(crate) const EXTENSION: &str = ".npz";

pub(super) const FORMAT: FileFormat = FileFormat {
    extension: EXTENSION,
    matches_magic,
    read_contents,
    holds: Holds::NamedTensors {
        default_name: "arr_0",
        write: |path, archive| write(path, archive, Compression::Stored),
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
    // Another program's comment is not metadata.
    let metadata = serde_json::from_slice(&zip.comment()).unwrap_or_default();
    Ok(Contents { tensors, metadata, zip: Some(zip) })
}

fn read_member(source: &Source, info: &MemberInfo, bytes: &mut dyn Read) -> Result<TensorInfo> {
    if info.name.ends_with("/data.pkl") {
        return Err(source.invalid("this is a PyTorch pickle, which ndrs never loads"));
    }
    let mut entry = npy::read_header(bytes).map_err(|reason| info.invalid(source, reason))?;
    let header_bytes = entry.offset;
    if header_bytes + source.checked_size(&entry)? != info.size {
        return Err(info.invalid(source, "its size does not match its header"));
    }
    if info.compression == Compression::Stored {
        entry.offset += info.offset;
        source.check_entry(&entry)?;
    }
    let name = info.name.strip_suffix(".npy").unwrap_or(&info.name);
    let member = Member { index: info.index, compression: info.compression, header_bytes };
    Ok(TensorInfo::plain(name.into(), entry, Some(member)))
}

pub(crate) fn write(path: &Path, archive: &Archive, compression: Compression) -> Result<()> {
    let tensors = plain_tensors(archive, EXTENSION, path)?;
    let file = AtomicFile::new(path)?;
    let mut writer = ZipWriter::new(file.file(), compression, path);
    if !archive.metadata.is_empty() {
        writer.set_comment(serde_json::json!(archive.metadata).to_string())?;
    }
    for (name, tensor) in tensors {
        if !zip::is_safe_name(name) {
            bail!(
                Value,
                "save: {}: {name:?} cannot be a name in .npz; use .safetensors",
                path.display()
            );
        }
        npy::write(writer.start_member(&format!("{name}.npy"))?, tensor, path)?;
    }
    writer.finish()?;
    file.commit()
}
