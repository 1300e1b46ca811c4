//! NumPy's .npz format: a ZIP archive of .npy files. ndrs keeps metadata in its comment, as JSON.

use super::source::{Entry, Source};
use super::{Metadata, npy};
use crate::error::{Result, io_error};
use crate::runtime::buffer::Buffer;
use crate::runtime::fork::lock;
use crate::runtime::{host, physical_memory};
use crate::tensor::Tensor;
use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;
use std::sync::Mutex;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

/// Deflate cannot expand a byte to more than this many.
const MAX_RATIO: u64 = 1032;

pub(super) fn matches_magic(start: &[u8]) -> bool {
    start.starts_with(b"PK\x03\x04") || start.starts_with(b"PK\x05\x06")
}

/// A .npy file in the archive.
#[derive(Clone, Copy, Debug)]
pub(super) struct Member {
    index: usize,
    /// Whether its entry's offset is one in the archive, where it can be read as it is.
    pub stored: bool,
}

pub(super) struct Zip(Mutex<ZipArchive<File>>);

impl Zip {
    pub fn open(source: &Source) -> Result<Zip> {
        let archive =
            ZipArchive::new(source.file.try_clone().map_err(|error| source.failed(error))?);
        let archive = archive.map_err(|why| {
            source.invalid(format!("the .npz archive is cut off or damaged: {why}"))
        })?;
        Ok(Zip(Mutex::new(archive)))
    }

    pub fn metadata(&self) -> Metadata {
        serde_json::from_slice(lock(&self.0).comment()).unwrap_or_default()
    }

    pub fn members(&self, source: &Source) -> Result<Vec<(String, Entry, Member)>> {
        let (mut archive, mut members) = (lock(&self.0), vec![]);
        let (mut packed, mut unpacked) = (0u64, 0u64);
        for index in 0..archive.len() {
            let unreadable = |why| source.invalid(format!("member {index} cannot be read: {why}"));
            let mut file = archive.by_index(index).map_err(unreadable)?;
            let name = file.name().map_err(unreadable)?.into_owned();
            // Archivers add folders and notes of their own.
            if name.ends_with('/') || name.starts_with("__MACOSX/") {
                continue;
            }
            if name.ends_with("/data.pkl") {
                return Err(source.invalid("this is a PyTorch pickle, which ndrs never loads"));
            }
            let invalid = |why: &str| source.invalid(format!("member {name:?}: {why}"));
            let stored = file.compression() == CompressionMethod::Stored;
            packed = packed.saturating_add(file.compressed_size());
            unpacked = unpacked.saturating_add(if stored { 0 } else { file.size() });
            if packed > source.len
                || file.size() / if stored { 1 } else { MAX_RATIO } > file.compressed_size()
            {
                return Err(invalid("its size is more than the archive can hold"));
            }
            if unpacked > physical_memory() as u64 {
                return Err(invalid(
                    "the decompressed size is past the limit, which is this machine's memory",
                ));
            }
            let mut entry = npy::read_header(&mut file).map_err(|why| invalid(&why))?;
            if entry.offset + source.size_of(&entry)? != file.size() {
                return Err(invalid("its size does not match its header"));
            }
            if stored {
                entry.offset += file.data_start().unwrap_or(0);
                source.check(&entry)?;
            }
            members.push((
                name.strip_suffix(".npy").unwrap_or(&name).into(),
                entry,
                Member { index, stored },
            ));
        }
        Ok(members)
    }

    /// Reads a member through to its checksum.
    pub fn tensor(&self, source: &Source, entry: &Entry, member: Member) -> Result<Tensor> {
        let damaged = |why: &dyn std::fmt::Display| {
            source.invalid(format!("member {} is damaged: {why}", member.index))
        };
        let buffer = Buffer::zeroed("load", entry.nbytes())?;
        host::without_gil(|| {
            let mut archive = lock(&self.0);
            let mut file = archive.by_index(member.index).map_err(|why| damaged(&why))?;
            npy::read_header(&mut file).map_err(|why| damaged(&why))?;
            // SAFETY: the buffer is new, initialised and of this size.
            let bytes = unsafe { std::slice::from_raw_parts_mut(buffer.ptr(), entry.nbytes()) };
            match file.read_exact(bytes).and_then(|()| file.read(&mut [0])) {
                Ok(0) => Ok(entry.tensor(buffer)),
                Ok(_) => Err(damaged(&"it is longer than it says")),
                Err(why) => Err(damaged(&why)),
            }
        })
    }
}

/// Writes an archive, deflated if `compress`. `path` is for errors.
pub(super) fn write(
    file: &File,
    tensors: &[(&str, &Tensor)],
    metadata: &Metadata,
    compress: bool,
    path: &Path,
) -> Result<()> {
    let failed = |error: zip::result::ZipError| match error {
        zip::result::ZipError::Io(error) => io_error(path)(error),
        other => error!(Value, "save: {}: {other}", path.display()),
    };
    let mut zip = ZipWriter::new(BufWriter::new(file));
    if !metadata.is_empty() {
        zip.set_comment(serde_json::json!(metadata).to_string()).map_err(failed)?;
    }
    let options = SimpleFileOptions::default().large_file(true);
    let options = match compress {
        true => options.compression_method(CompressionMethod::Deflated),
        false => options.compression_method(CompressionMethod::Stored).with_alignment(64),
    };
    for (name, tensor) in tensors {
        // Whoever unpacks the archive would take these for paths.
        let escapes = name.starts_with('/')
            || name.split('/').any(|part| part == "..")
            || name.contains(['\\', '\0']);
        if escapes || name.starts_with("__MACOSX/") || name.len() > 60_000 {
            bail!(
                Value,
                "save: {}: {name:?} cannot be a name in .npz; use .safetensors",
                path.display()
            );
        }
        zip.start_file(format!("{name}.npy"), options).map_err(failed)?;
        npy::write(&mut zip, tensor, path)?;
    }
    zip.finish().map_err(failed)?.flush().map_err(io_error(path))
}
