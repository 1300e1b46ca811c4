//! A file that is a header and then a range of bytes for each tensor, which are filled in pieces.

use super::write::{AtomicFile, write_elements};
use crate::error::{Result, io_error};
use crate::tensor::Tensor;
use std::collections::HashMap;
use std::fmt::Display;
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

/// Offsets saturate here, far past what a disk holds, so that sums of them cannot overflow.
const MAX_OFFSET: u64 = 1 << 62;

/// The place of a tensor in a file that is being written.
struct Slot<Type> {
    /// The type of the pieces that fill it.
    piece_type: Type,
    /// The bytes that have yet to be written, counted from the start of the data.
    unwritten: Range<u64>,
}

/// Gives tensors their places, which the header needs, before the file is created.
pub(crate) struct SlotLayout<'a, Type> {
    path: &'a Path,
    alignment: u64,
    slots: HashMap<String, Slot<Type>>,
    data_bytes: u64,
}

impl<'a, Type> SlotLayout<'a, Type> {
    /// Each tensor is padded with zeros to a multiple of `alignment`, which is a power of two.
    pub fn new(path: &'a Path, alignment: u64) -> Self {
        SlotLayout { path, alignment, slots: HashMap::new(), data_bytes: 0 }
    }

    /// Places a tensor after the others, and returns its range in the data.
    pub fn add(&mut self, name: &str, piece_type: Type, nbytes: usize) -> Result<Range<u64>> {
        if self.slots.contains_key(name) {
            bail!(Value, "save: {}: the name {name:?} is already taken", self.path.display());
        }
        let start = self.data_bytes;
        let end = start.saturating_add(nbytes as u64).min(MAX_OFFSET);
        self.data_bytes = end.next_multiple_of(self.alignment);
        self.slots.insert(name.into(), Slot { piece_type, unwritten: start..end });
        Ok(start..end)
    }

    /// Starts the file. The data begins where `header` ends.
    pub fn create(self, header: &[u8]) -> Result<SlotWriter<Type>> {
        let file = AtomicFile::new(self.path)?;
        file.file().write_all(header).map_err(io_error(self.path))?;
        let data_start = header.len() as u64;
        Ok(SlotWriter { file, data: data_start..data_start + self.data_bytes, slots: self.slots })
    }
}

/// Fills the places of a [`SlotLayout`], in any order.
pub(crate) struct SlotWriter<Type> {
    file: AtomicFile,
    data: Range<u64>,
    slots: HashMap<String, Slot<Type>>,
}

impl<Type: PartialEq + Display> SlotWriter<Type> {
    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Adds elements, in row-major order, to those of a tensor.
    pub fn append(&mut self, name: &str, piece_type: Type, elements: &Tensor) -> Result<()> {
        let path = self.file.path();
        let bytes = elements.nbytes() as u64;
        let has_room = |slot: &&mut Slot<Type>| {
            slot.piece_type == piece_type && bytes <= slot.unwritten.end - slot.unwritten.start
        };
        let Some(slot) = self.slots.get_mut(name).filter(has_room) else {
            bail!(
                Value,
                "save: {}: {name:?} has no room for {bytes} bytes of {piece_type}",
                path.display()
            );
        };
        let mut file = self.file.file();
        let position = self.data.start + slot.unwritten.start;
        file.seek(SeekFrom::Start(position)).map_err(io_error(path))?;
        write_elements(&mut file, elements, path)?;
        slot.unwritten.start += bytes;
        Ok(())
    }

    /// Puts the file in place. Every tensor must be complete.
    pub fn finish(self) -> Result<()> {
        let path = self.file.path();
        for (name, slot) in &self.slots {
            if !slot.unwritten.is_empty() {
                bail!(Value, "save: {}: {name:?} is not complete", path.display());
            }
        }
        // This adds the last tensor's padding.
        self.file.file().set_len(self.data.end).map_err(io_error(path))?;
        self.file.commit()
    }
}
