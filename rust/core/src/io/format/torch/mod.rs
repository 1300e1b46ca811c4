//! The files of `torch.save`, which are read as data: nothing that they name is ever run.
//!
//! `zipped` and `legacy` find a file's pickle and its storages. `pickle` parses that into a graph,
//! `census` marks what leads to tensors, `names` walks the containers, and `tensor` reads each leaf.

mod census;
mod legacy;
mod names;
mod opcode;
mod pickle;
mod storage;
mod tensor;
mod zipped;

use super::interface::{Contents, FileFormat, Holds};
use crate::error::Result;
use crate::io::source::Source;

pub(crate) use zipped::is_zipped;

/// The endings that these files usually have.
pub(crate) const EXTENSIONS: [&str; 4] = [".bin", ".pt", ".pth", ".ckpt"];

/// Its magic is that of the formats before ZIP. See [`is_zipped`] for the present one.
pub(crate) const FORMAT: FileFormat = FileFormat {
    extension: ".pt",
    matches_magic: |start| legacy::matches_magic(start) || is_tar(start),
    read_contents,
    holds: Holds::ReadOnly,
};

/// The first versions of PyTorch wrote a tar archive, which starts with one of these names.
fn is_tar(start: &[u8]) -> bool {
    start.starts_with(b"././@PaxHeader\0") || start.starts_with(b"sys_info\0")
}

fn read_contents(source: &Source) -> Result<Contents> {
    let start = source.read_magic()?;
    if is_tar(&start) {
        return Err(source.invalid(
            "this is a tar archive, as PyTorch 0.1 wrote, which ndrs does not read; load it in \
             PyTorch and save it again",
        ));
    }
    let mut contents = if legacy::matches_magic(&start) {
        Contents { tensors: legacy::read_tensors(source)?, ..Contents::default() }
    } else {
        zipped::read_contents(source)?
    };
    // transformers looks for this in a .safetensors file that is made from these tensors.
    contents.metadata.insert("format".into(), "pt".into());
    Ok(contents)
}
