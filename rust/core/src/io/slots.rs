//! A file that is a header and then a range of bytes for each tensor, which are filled in pieces.

use super::sink::{Sink, write_zeros};
use super::write::write_elements;
use crate::error::{Result, io_error};
use crate::tensor::Tensor;
use std::collections::HashMap;
use std::fmt::Display;
use std::io::SeekFrom;
use std::ops::Range;
use std::path::{Path, PathBuf};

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
    /// For errors.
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
    pub fn start<S: Sink>(self, mut sink: S, header: &[u8]) -> Result<SlotWriter<Type, S>> {
        sink.write_all(header).map_err(io_error(self.path))?;
        let data_start = header.len() as u64;
        let data = data_start..data_start + self.data_bytes;
        Ok(SlotWriter { sink, path: self.path.into(), data, slots: self.slots })
    }
}

/// Fills the places of a [`SlotLayout`], in any order that its sink can seek in.
pub(crate) struct SlotWriter<Type, S> {
    sink: S,
    path: PathBuf,
    data: Range<u64>,
    slots: HashMap<String, Slot<Type>>,
}

impl<Type: PartialEq + Display, S: Sink> SlotWriter<Type, S> {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Adds elements, in row-major order, to those of a tensor.
    pub fn append(&mut self, name: &str, piece_type: Type, elements: &Tensor) -> Result<()> {
        let path = &self.path;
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
        let position = self.data.start + slot.unwritten.start;
        self.sink.seek(SeekFrom::Start(position)).map_err(io_error(path))?;
        write_elements(&mut self.sink, elements, path)?;
        slot.unwritten.start += bytes;
        Ok(())
    }

    /// Ends the file, and gives back its sink. Every tensor must be complete.
    pub fn finish(mut self) -> Result<S> {
        let path = &self.path;
        for (name, slot) in &self.slots {
            if !slot.unwritten.is_empty() {
                bail!(Value, "save: {}: {name:?} is not complete", path.display());
            }
        }
        // This adds the last tensor's padding.
        let len = self.sink.seek(SeekFrom::End(0)).map_err(io_error(path))?;
        write_zeros(&mut self.sink, self.data.end - len).map_err(io_error(path))?;
        Ok(self.sink)
    }
}
