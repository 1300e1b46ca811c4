//! Writes a file, whole or in pieces.

use super::layout::{EXTENSION, MAGIC, MAX_HEADER_BYTES, VERSION, alignment};
use super::types::GgufType;
use super::values::HeaderWriter;
use crate::error::{Error, Result, Tuple};
use crate::io::archive::{Archive, Item, Metadata, Opaque};
use crate::io::entry::OpaqueKind;
use crate::io::format::interface::cannot_hold;
use crate::io::sink::Sink;
use crate::io::slots::{SlotLayout, SlotWriter};
use crate::io::write::AtomicFile;
use crate::layout::checked_bytes;
use crate::tensor::Tensor;
use std::path::Path;

/// A tensor that a GGUF file is to hold.
#[derive(Clone, Debug, PartialEq)]
pub struct GgufTensorSpec {
    /// Its name in the file.
    pub name: String,
    /// How its values are stored.
    pub stored_as: GgufType,
    /// The shape of its values, outermost axis first.
    pub shape: Vec<usize>,
}

impl GgufTensorSpec {
    /// The bytes that store it, or `None` if the size of its type is not known.
    fn nbytes(&self, path: &Path) -> Result<Option<usize>> {
        let Some(block) = self.stored_as.block() else { return Ok(None) };
        let Some(byte_shape) = block.byte_shape(&self.shape) else {
            bail!(
                Value,
                "save: {}: {:?} has the shape {}, whose rows are not whole blocks of {}",
                path.display(),
                self.name,
                Tuple(&self.shape),
                self.stored_as
            );
        };
        checked_bytes("save", &byte_shape, 1).map(Some)
    }
}

/// Writes a .gguf file in pieces, so that it need not fit in memory.
///
/// The file appears at its path, whole, only on [`finish`](Self::finish).
pub struct GgufWriter {
    slots: SlotWriter<GgufType, AtomicFile>,
}

impl GgufWriter {
    /// Starts a file for these tensors.
    pub fn create(
        path: impl AsRef<Path>,
        tensors: &[GgufTensorSpec],
        metadata: &Metadata,
    ) -> Result<GgufWriter> {
        let path = path.as_ref();
        let mut sizes = Vec::new();
        for tensor in tensors {
            let Some(nbytes) = tensor.nbytes(path)? else { return Err(no_such_type(path, tensor)) };
            sizes.push(nbytes);
        }
        Ok(GgufWriter { slots: start(AtomicFile::new(path)?, tensors, &sizes, metadata, path)? })
    }

    /// Adds elements, or rows of blocks, to those of a tensor.
    pub fn append(&mut self, name: &str, piece: &Item) -> Result<()> {
        append(&mut self.slots, name, piece)
    }

    /// Puts the file in place. Every tensor must be complete.
    pub fn finish(self) -> Result<()> {
        self.slots.finish()?.commit()
    }
}

/// Writes the header of a file for these tensors, each of which takes the bytes that `sizes` gives.
fn start<S: Sink>(
    sink: S,
    tensors: &[GgufTensorSpec],
    sizes: &[usize],
    metadata: &Metadata,
    path: &Path,
) -> Result<SlotWriter<GgufType, S>> {
    let refusal = |reason| error!(Value, "save: {}: {reason}", path.display());
    let alignment = alignment(metadata).map_err(refusal)?;

    let mut header = HeaderWriter(MAGIC.into());
    header.u32(VERSION);
    header.u64(tensors.len() as u64);
    header.u64(metadata.len() as u64);
    for (key, value) in metadata {
        header.string(key.as_bytes());
        header.value(value).map_err(|reason| refusal(format!("{key:?}: {reason}")))?;
    }
    let mut layout = SlotLayout::new(path, alignment);
    for (tensor, &nbytes) in tensors.iter().zip(sizes) {
        header.string(tensor.name.as_bytes());
        header.u32(tensor.shape.len() as u32);
        for &extent in tensor.shape.iter().rev() {
            header.u64(extent as u64);
        }
        header.u32(tensor.stored_as.id().ok_or_else(|| no_such_type(path, tensor))?);
        header.u64(layout.add(&tensor.name, tensor.stored_as, nbytes)?.start);
    }

    let HeaderWriter(mut header) = header;
    if header.len() as u64 > MAX_HEADER_BYTES {
        return Err(refusal(format!("the header is past the limit of {MAX_HEADER_BYTES} bytes")));
    }
    header.resize(header.len().next_multiple_of(alignment as usize), 0);
    layout.start(sink, &header)
}

fn append(slots: &mut SlotWriter<GgufType, impl Sink>, name: &str, piece: &Item) -> Result<()> {
    let Stored { stored_as, contents, .. } = Stored::of(slots.path(), name, piece)?;
    slots.append(name, stored_as, contents)
}

fn no_such_type(path: &Path, tensor: &GgufTensorSpec) -> Error {
    error!(
        Type,
        "save: {}: {EXTENSION} cannot hold {:?}, which is {}",
        path.display(),
        tensor.name,
        tensor.stored_as
    )
}

/// An item as the format sees it.
struct Stored<'a> {
    stored_as: GgufType,
    shape: &'a [usize],
    /// Its elements, or the bytes of its blocks.
    contents: &'a Tensor,
}

impl<'a> Stored<'a> {
    fn of(path: &Path, name: &str, item: &'a Item) -> Result<Stored<'a>> {
        let stored = match item {
            Item::Tensor(tensor) => {
                let stored_as = GgufType::Plain(tensor.dtype());
                Some(Stored { stored_as, shape: tensor.shape(), contents: tensor })
            }
            Item::Quantized(tensor) => {
                let stored_as = GgufType::Blocks(tensor.format());
                tensor.blocks().map(|contents| Stored {
                    stored_as,
                    shape: tensor.shape(),
                    contents,
                })
            }
            Item::Opaque(Opaque { kind: OpaqueKind::Gguf(type_name), shape, bytes }) => {
                let stored_as = GgufType::from_opaque_name(type_name);
                stored_as.map(|stored_as| Stored { stored_as, shape, contents: bytes })
            }
            Item::Opaque(_) => None,
        };
        let stored = stored.filter(|stored| stored.stored_as.id().is_some());
        stored.ok_or_else(|| cannot_hold(path, EXTENSION, name, item))
    }
}

/// Writes a whole file, from front to back.
pub(super) fn write(sink: &mut dyn Sink, archive: &Archive, path: &Path) -> Result<()> {
    let mut tensors = Vec::new();
    let mut sizes = Vec::new();
    for (name, item) in &archive.items {
        let Stored { stored_as, shape, contents } = Stored::of(path, name, item)?;
        let tensor = GgufTensorSpec { name: name.clone(), stored_as, shape: shape.into() };
        sizes.push(tensor.nbytes(path)?.unwrap_or(contents.nbytes()));
        tensors.push(tensor);
    }
    let mut slots = start(sink, &tensors, &sizes, &archive.metadata, path)?;
    for (name, item) in &archive.items {
        append(&mut slots, name, item)?;
    }
    slots.finish().map(drop)
}
