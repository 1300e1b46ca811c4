//! Opening all the parts of a GGUF model that is split into several files.

use crate::error::Result;
use crate::io::format::gguf::{self, split::Split};
use crate::io::reader::{Listing, OpenFiles};
use crate::io::source::Source;
use std::path::Path;

/// If the GGUF file at `path` is the first of several parts, adds the others' tensors to its listing.
pub(super) fn add_other_parts(
    listing: &mut Listing,
    path: &Path,
    files: &mut OpenFiles,
) -> Result<()> {
    let Some(first) = Split::take(&mut listing.metadata) else { return Ok(()) };
    let invalid = |path: &Path, reason| error!(Value, "load: {}: {reason}", path.display());
    if first.part != 0 {
        let name = first.path_of(0, path)?;
        let reason = format!("this is a later part of a split model; open {}", name.display());
        return Err(invalid(path, reason));
    }
    for part in 1..first.part_count {
        let part_path = first.path_of(part, path)?;
        let source = Source::open(&part_path)?;
        if !(gguf::FORMAT.matches_magic)(&source.read_magic()?) {
            return Err(source.invalid("this part of a split model is not a .gguf file"));
        }
        let mut other = files.add(source, &gguf::FORMAT)?;
        if Split::take(&mut other.metadata) != Some(Split { part, ..first }) {
            let reason = format!("this is not part {} of {}", part + 1, path.display());
            return Err(invalid(&part_path, reason));
        }
        listing.tensors.append(&mut other.tensors);
    }
    let found = listing.tensors.len() as u64;
    if let Some(expected) = first.tensor_count.filter(|&count| count != found) {
        let reason = format!("its parts hold {found} tensors, and should hold {expected}");
        return Err(invalid(path, reason));
    }
    Ok(())
}
