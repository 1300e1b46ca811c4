//! ZIP archives, for the formats that keep their tensors in one.

use super::entry::{Compression, Entry, Member};
use super::medium::MediumCursor;
use super::sink::Sink;
use super::source::Source;
use crate::error::{Error, Result, io_error};
use crate::runtime::buffer::Buffer;
use crate::runtime::fork::lock;
use crate::runtime::{host, physical_memory};
use crate::tensor::Tensor;
use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::rc::Rc;
use std::sync::Mutex;
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive};

/// Deflate cannot expand a byte to more than this many.
const MAX_DEFLATE_RATIO: u64 = 1032;
/// Where macOS's archiver keeps notes of its own.
const MACOS_FOLDER: &str = "__MACOSX/";
/// A little under what the format's 16 bits allow, to leave room for an extension.
const MAX_NAME_BYTES: usize = 60_000;

/// Whether a file starts with a member's header, or with the end of an empty archive.
pub(crate) fn matches_magic(start: &[u8]) -> bool {
    start.starts_with(b"PK\x03\x04") || start.starts_with(b"PK\x05\x06")
}

/// The name of the member that a file starts with, if it starts with one.
pub(crate) fn first_name(source: &Source) -> Option<Vec<u8>> {
    const HEADER_BYTES: usize = 30;
    let header = source.read_bytes(0, HEADER_BYTES, "the header").ok()?;
    let [b'P', b'K', 3, 4, .., low, high, _, _] = header[..] else { return None };
    source.read_bytes(HEADER_BYTES as u64, u16::from_le_bytes([low, high]).into(), "the name").ok()
}

/// What an archive's directory says of a member.
pub(crate) struct MemberInfo {
    pub index: usize,
    pub name: String,
    pub compression: Compression,
    /// Its size once decompressed.
    pub size: u64,
    /// Where its bytes start in the archive.
    pub offset: u64,
    /// The CRC-32 of its decompressed bytes.
    pub checksum: u32,
}

impl MemberInfo {
    /// The error for a member whose contents are wrong.
    pub fn invalid(&self, source: &Source, reason: impl Display) -> Error {
        source.invalid(format!("member {:?}: {reason}", self.name))
    }
}

/// An archive that is open for reading.
pub(crate) struct ZipReader(Mutex<ZipArchive<MediumCursor>>);

impl ZipReader {
    /// Reads the archive's directory. `extension` names the format in an error.
    pub fn open(source: &Source, extension: &str) -> Result<ZipReader> {
        let archive = ZipArchive::new(source.cursor()?).map_err(|error| {
            source.invalid(format!("the {extension} archive is cut off or damaged: {error}"))
        })?;
        Ok(ZipReader(Mutex::new(archive)))
    }

    pub fn comment(&self) -> Vec<u8> {
        lock(&self.0).comment().into()
    }

    pub fn has_name_ending(&self, ending: &str) -> bool {
        lock(&self.0).file_names().flatten().any(|name| name.ends_with(ending))
    }

    /// Calls `visit` with each member that is a file, and with its decompressed bytes.
    ///
    /// Sizes that the archive cannot hold, or that add up to more than this machine's memory, are
    /// refused, so that a small file cannot cause a vast allocation.
    pub fn for_each_member(
        &self,
        source: &Source,
        mut visit: impl FnMut(&MemberInfo, &mut dyn Read) -> Result<()>,
    ) -> Result<()> {
        let mut archive = lock(&self.0);
        let mut archived_bytes = 0u64;
        let mut inflated_bytes = 0u64;
        for index in 0..archive.len() {
            let unreadable =
                |error| source.invalid(format!("member {index} cannot be read: {error}"));
            let mut file = archive.by_index(index).map_err(unreadable)?;
            let name = file.name().map_err(unreadable)?.into_owned();
            if name.ends_with('/') || name.starts_with(MACOS_FOLDER) {
                continue;
            }
            let compression = if file.compression() == CompressionMethod::Stored {
                Compression::Stored
            } else {
                Compression::Deflated
            };
            let offset = file.data_start().unwrap_or(0);
            let checksum = file.crc32();
            let member =
                MemberInfo { index, name, compression, size: file.size(), offset, checksum };

            archived_bytes = archived_bytes.saturating_add(file.compressed_size());
            let mut least_archived_size = member.size;
            if compression == Compression::Deflated {
                inflated_bytes = inflated_bytes.saturating_add(member.size);
                least_archived_size /= MAX_DEFLATE_RATIO;
            }
            if archived_bytes > source.len || least_archived_size > file.compressed_size() {
                return Err(member.invalid(source, "its size is more than the archive can hold"));
            }
            if inflated_bytes > physical_memory() as u64 {
                let reason =
                    "the decompressed size is past the limit, which is this machine's memory";
                return Err(member.invalid(source, reason));
            }
            visit(&member, &mut file)?;
        }
        Ok(())
    }

    /// Reads the entry that a member ends with, and checks the member's checksum.
    pub fn tensor(&self, source: &Source, entry: &Entry, member: Member) -> Result<Tensor> {
        let buffer = Buffer::zeroed("load", entry.nbytes())?;
        host::without_gil(|| {
            // SAFETY: the buffer is new, so nothing else refers to it, and it is this many zeros.
            let bytes = unsafe { std::slice::from_raw_parts_mut(buffer.ptr(), entry.nbytes()) };
            self.read_member(member, bytes).map_err(|error| {
                source.invalid(format!("member {} is damaged: {error}", member.index))
            })?;
            // SAFETY: the buffer has the entry's size, and was initialised from the start.
            Ok(unsafe { entry.tensor_from_buffer(buffer) })
        })
    }

    fn read_member(&self, member: Member, into: &mut [u8]) -> io::Result<()> {
        let mut archive = lock(&self.0);
        let mut file = archive.by_index(member.index)?;
        io::copy(&mut file.by_ref().take(member.header_bytes), &mut io::sink())?;
        file.read_exact(into)?;
        // The checksum is compared when a read finds the end.
        if file.read(&mut [0])? > 0 {
            return Err(io::Error::other("it is longer than it says"));
        }
        Ok(())
    }
}

/// Whether a member may have this name. Whoever unpacks an archive takes its names for paths, so
/// none may lead out of the folder.
pub(crate) fn is_safe_name(name: &str) -> bool {
    let escapes = name.starts_with('/')
        || name.split('/').any(|part| part == "..")
        || name.contains(['\\', '\0']);
    !escapes && !name.starts_with(MACOS_FOLDER) && name.len() <= MAX_NAME_BYTES
}

/// A file that keeps its first error to itself, and from then on only pretends to be written.
///
/// The zip crate finishes an archive when it is dropped, and prints to stderr if that fails. So it
/// must never see a failure.
struct QuietFile<'a> {
    /// `None` after an error.
    file: Option<&'a mut dyn Sink>,
    error: Rc<Cell<Option<io::Error>>>,
    position: u64,
    len: u64,
}

impl QuietFile<'_> {
    fn attempt(&mut self, action: impl FnOnce(&mut dyn Sink) -> io::Result<()>) {
        if let Some(file) = &mut self.file
            && let Err(error) = action(*file)
        {
            self.error.set(Some(error));
            self.file = None;
        }
    }
}

impl Write for QuietFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|file| file.write_all(bytes));
        self.position += bytes.len() as u64;
        self.len = self.len.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for QuietFile<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(step) => self.position.saturating_add_signed(step),
            SeekFrom::End(step) => self.len.saturating_add_signed(step),
        };
        self.attempt(|file| file.seek(SeekFrom::Start(position)).map(drop));
        self.position = position;
        Ok(position)
    }
}

/// An archive that is being written. Writing to it adds to the member that was started last.
pub(crate) struct ZipWriter<'a> {
    archive: zip::ZipWriter<BufWriter<QuietFile<'a>>>,
    /// The file's error, until it is reported.
    error: Rc<Cell<Option<io::Error>>>,
    compression: Compression,
    /// For errors.
    path: &'a Path,
}

impl Write for ZipWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.archive.write(bytes)?;
        self.error.take().map_or(Ok(count), Err)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.archive.flush()?;
        self.error.take().map_or(Ok(()), Err)
    }
}

impl<'a> ZipWriter<'a> {
    /// Starts an archive in an empty file.
    pub fn new(file: &'a mut dyn Sink, compression: Compression, path: &'a Path) -> ZipWriter<'a> {
        let error = Rc::default();
        let file = QuietFile { file: Some(file), error: Rc::clone(&error), position: 0, len: 0 };
        ZipWriter { archive: zip::ZipWriter::new(BufWriter::new(file)), error, compression, path }
    }

    pub fn set_comment(&mut self, comment: String) -> Result<()> {
        self.archive.set_comment(comment).map_err(write_error(self.path))
    }

    /// Starts a member, and returns where to write its bytes.
    pub fn start_member(&mut self, name: &str) -> Result<&mut dyn Write> {
        let options = SimpleFileOptions::default().large_file(true);
        let options = match self.compression {
            // An aligned member can be used in place when the archive is mapped.
            Compression::Stored => {
                options.compression_method(CompressionMethod::Stored).with_alignment(64)
            }
            Compression::Deflated => options.compression_method(CompressionMethod::Deflated),
        };
        self.archive.start_file(name, options).map_err(write_error(self.path))?;
        Ok(self)
    }

    pub fn finish(self) -> Result<()> {
        let mut file = self.archive.finish().map_err(write_error(self.path))?;
        file.flush().map_err(io_error(self.path))?;
        self.error.take().map_or(Ok(()), Err).map_err(io_error(self.path))
    }
}

fn write_error(path: &Path) -> impl Fn(ZipError) -> Error {
    move |error| match error {
        ZipError::Io(error) => io_error(path)(error),
        other => error!(Value, "save: {}: {other}", path.display()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dtype::DType;
    use crate::layout::Order;

    const CONTENTS: &[u8] = b"header, then elements";

    /// An archive of a folder, a note from macOS, and the member `data`.
    fn archive_bytes(compression: Compression) -> Vec<u8> {
        let mut file = io::Cursor::new(Vec::new());
        let mut writer = ZipWriter::new(&mut file, compression, Path::new("test.zip"));
        writer.set_comment("a comment".into()).unwrap();
        writer.start_member("folder/").unwrap();
        writer.start_member("__MACOSX/._data").unwrap();
        writer.start_member("data").unwrap().write_all(CONTENTS).unwrap();
        writer.finish().unwrap();
        file.into_inner()
    }

    /// Lists the archive, and reads the last `count` bytes of its one file as a tensor would be.
    fn read_end(bytes: &[u8], count: usize) -> Result<Vec<u8>> {
        let source = Source::with_contents(bytes);
        let zip = ZipReader::open(&source, ".zip")?;
        let mut members = Vec::new();
        zip.for_each_member(&source, |info, _| {
            let header_bytes = b"header, then ".len() as u64;
            members.push(Member { index: info.index, compression: info.compression, header_bytes });
            Ok(())
        })?;
        let entry = Entry {
            dtype: DType::U8,
            shape: vec![count],
            order: Order::RowMajor,
            swaps: Vec::new(),
            offset: 0,
        };
        zip.tensor(&source, &entry, members[0])?.to_vec()
    }

    fn last_position(bytes: &[u8], pattern: &[u8]) -> usize {
        bytes.windows(pattern.len()).rposition(|window| window == pattern).unwrap()
    }

    #[test]
    fn lists_only_files_and_says_where_a_stored_one_is() {
        let bytes = archive_bytes(Compression::Stored);
        let source = Source::with_contents(&bytes);
        let zip = ZipReader::open(&source, ".zip").unwrap();
        let mut names = Vec::new();
        let visit = |info: &MemberInfo, _: &mut dyn Read| {
            assert_eq!(&bytes[info.offset as usize..][..info.size as usize], CONTENTS);
            assert_eq!(info.offset % 64, 0);
            names.push(info.name.clone());
            Ok(())
        };
        zip.for_each_member(&source, visit).unwrap();
        assert_eq!(names, ["data"]);
        assert_eq!(zip.comment(), b"a comment");
    }

    #[test]
    fn reads_a_member_to_its_very_end() {
        for compression in [Compression::Stored, Compression::Deflated] {
            let bytes = archive_bytes(compression);
            assert_eq!(read_end(&bytes, 8).unwrap(), b"elements");
            assert!(read_end(&bytes, 7).unwrap_err().to_string().contains("longer than it says"));
            assert!(read_end(&bytes, 9).unwrap_err().to_string().contains("damaged"));
        }
    }

    #[test]
    fn a_changed_byte_fails_the_checksum() {
        let mut bytes = archive_bytes(Compression::Stored);
        let position = last_position(&bytes, b"elements");
        bytes[position] ^= 1;
        assert!(read_end(&bytes, 8).unwrap_err().to_string().contains("damaged"));
    }

    #[test]
    fn refuses_a_size_that_deflate_cannot_reach() {
        let mut bytes = archive_bytes(Compression::Deflated);
        // The directory comes last, and gives the decompressed size in 64 bits.
        let position = last_position(&bytes, &(CONTENTS.len() as u64).to_le_bytes());
        bytes[position + 2] = 0xff;
        let error = read_end(&bytes, 8).unwrap_err().to_string();
        assert!(error.contains("more than the archive can hold"), "{error}");
    }

    #[test]
    fn names_cannot_leave_the_folder() {
        assert!(["a", "a/b", "..a", "é"].into_iter().all(is_safe_name));
        assert!(!["/a", "..", "a/../b", "a\\b", "a\0", "__MACOSX/a"].into_iter().any(is_safe_name));
    }
}
