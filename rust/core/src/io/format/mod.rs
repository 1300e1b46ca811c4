//! The file formats. Each is one module that defines a [`FileFormat`], and one line of [`FORMATS`].

mod descr;
pub(crate) mod gguf;
pub(crate) mod interface;
mod literal;
pub(crate) mod npy;
pub(crate) mod npz;
pub(crate) mod safetensors;
pub(crate) mod torch;

use interface::{FileFormat, Holds};

/// Every format. A file is read by the first whose magic it matches.
#[rustfmt::skip]
pub(crate) const FORMATS: &[FileFormat] = &[
    npy::FORMAT,
    npz::FORMAT,
    gguf::FORMAT,
    torch::FORMAT,
    safetensors::FORMAT,
];

/// The formats that `save` writes.
pub(crate) fn writable_formats() -> impl Iterator<Item = &'static FileFormat> {
    FORMATS.iter().filter(|format| !matches!(format.holds, Holds::ReadOnly))
}

/// The extensions of the formats that are written, for a message: ".npy, .npz, … or .safetensors".
pub(crate) fn extensions_in_words() -> String {
    let extensions: Vec<&str> = writable_formats().map(|format| format.extension).collect();
    let last = extensions.len() - 1;
    format!("{} or {}", extensions[..last].join(", "), extensions[last])
}
