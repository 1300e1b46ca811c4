//! What each file format provides.

use crate::error::{Error, Result};
use crate::io::archive::{Archive, Item, Metadata};
use crate::io::entry::{OpaqueKind, TensorInfo};
use crate::io::sink::Sink;
use crate::io::source::Source;
use crate::io::zip::ZipReader;
use crate::tensor::Tensor;
use std::path::Path;

/// How to recognise, read and write one kind of file.
pub(crate) struct FileFormat {
    /// The ending, in lower case and with its dot, by which `save` chooses the format.
    pub extension: &'static str,
    /// Whether a file is in this format, given its first 64 bytes, or all of a shorter one.
    pub matches_magic: fn(&[u8]) -> bool,
    /// Lists a file's tensors, without reading their elements.
    pub read_contents: fn(&Source) -> Result<Contents>,
    pub holds: Holds,
}

/// What a format's files hold, with the function that writes a whole one. Its path is for errors.
pub(crate) enum Holds {
    /// One plain tensor with no name.
    OneTensor { write: fn(&mut dyn Sink, &Tensor, &Path) -> Result<()> },
    /// Named tensors. One that is saved alone is given `default_name`.
    NamedTensors { default_name: &'static str, write: WriteArchive },
    /// Named tensors, or one with no name. ndrs does not write it.
    ReadOnly,
}

impl Holds {
    /// The name of a tensor that is saved alone.
    pub fn lone_name(&self) -> &'static str {
        match self {
            Holds::NamedTensors { default_name, .. } => default_name,
            Holds::OneTensor { .. } | Holds::ReadOnly => "",
        }
    }
}

pub(crate) type WriteArchive = fn(&mut dyn Sink, &Archive, &Path) -> Result<()>;

/// What a file's header lists.
#[derive(Default)]
pub(crate) struct Contents {
    pub tensors: Vec<TensorInfo>,
    pub metadata: Metadata,
    /// The archive whose members the tensors are in, if they are.
    pub zip: Option<ZipReader>,
}

/// The error for an item that a format cannot hold.
pub(super) fn cannot_hold(path: &Path, extension: &str, name: &str, item: &Item) -> Error {
    let (what, other_format) = match item {
        Item::Tensor(tensor) => (tensor.dtype().to_string(), ".npz"),
        Item::Quantized(tensor) if tensor.format().gguf_block().is_some() => {
            (tensor.format().name().into(), ".gguf")
        }
        Item::Quantized(_) => ("quantised".into(), ".safetensors"),
        Item::Opaque(entry) => match &entry.kind {
            OpaqueKind::Safetensors(dtype) | OpaqueKind::Codes { dtype, .. } => {
                (dtype.clone(), ".safetensors")
            }
            OpaqueKind::Gguf(name) => (name.clone(), ".gguf"),
            OpaqueKind::Npy(descr) => (format!("{descr:?}"), ".npz"),
            OpaqueKind::File => ("not an array".into(), ".npz"),
            OpaqueKind::Pickled(kind) => {
                let path = path.display();
                return error!(Type, "save: {path}: {name:?} is a {kind}, which ndrs has not read");
            }
        },
    };
    error!(
        Type,
        "save: {}: {extension} cannot hold {name:?}, which is {what}; use {other_format}",
        path.display()
    )
}
