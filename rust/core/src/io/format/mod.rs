//! The file formats. Each is one file that defines a [`FileFormat`], and one line of [`FORMATS`].

pub(crate) mod interface;
mod literal;
pub(crate) mod npy;
pub(crate) mod npz;
pub(crate) mod safetensors;

use interface::FileFormat;

/// Every format. A file is read by the first whose magic it matches.
#[rustfmt::skip]
pub(crate) const FORMATS: &[FileFormat] = &[
    npy::FORMAT,
    npz::FORMAT,
    safetensors::FORMAT,
];

/// The extensions of all the formats, for a message: ".npy, .npz or .safetensors".
pub(crate) fn extensions_in_words() -> String {
    let extensions: Vec<&str> = FORMATS.iter().map(|format| format.extension).collect();
    let last = extensions.len() - 1;
    format!("{} or {}", extensions[..last].join(", "), extensions[last])
}
