//! Compiled kernels on disk.
//!
//! A file is named for the digest of all that decides its contents, and starts with the digest of
//! the rest. It appears by a rename, so writers cannot mix; a damaged one is compiled again; and a
//! folder that cannot be written only costs the compilation.

use super::nvrtc::{Image, Nvrtc, Unit};
use crate::error::Result;
use sha2::{Digest, Sha256};
use std::ffi::CStr;
use std::io::Write;
use std::path::{Path, PathBuf};

fn folder() -> Option<PathBuf> {
    let named =
        |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let shared = || {
        named("XDG_CACHE_HOME")
            .or_else(|| named("LOCALAPPDATA"))
            .or_else(|| Some(std::env::home_dir()?.join(".cache")))
    };
    named("NDRS_KERNEL_CACHE").or_else(|| Some(shared()?.join("ndrs").join("kernels")))
}

fn read(path: &Path) -> Option<Image> {
    let bytes = std::fs::read(path).ok()?;
    let (_, rest) =
        bytes.split_at_checked(32).filter(|(digest, rest)| **digest == Sha256::digest(rest)[..])?;
    let symbol = CStr::from_bytes_until_nul(rest).ok()?;
    Some(Image { code: rest[symbol.count_bytes() + 1..].into(), symbol: symbol.into() })
}

fn write(folder: &Path, path: &Path, image: &Image) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let rest = [image.symbol.as_bytes_with_nul(), &image.code].concat();
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&[&Sha256::digest(&rest)[..], &rest].concat())?;
    Ok(file.persist(path).map(drop)?)
}

/// The compiled form of a kernel, from the disk if it is there.
pub(crate) fn compile(unit: &Unit, arch: u32) -> Result<Image> {
    // A header can change without the source changing.
    let folder = folder().filter(|_| !unit.source.contains("#include"));
    compile_in(folder.as_deref(), unit, arch)
}

pub(crate) fn compile_in(folder: Option<&Path>, unit: &Unit, arch: u32) -> Result<Image> {
    let nvrtc = Nvrtc::get()?;
    let Some(folder) = folder else { return nvrtc.compile(unit, arch) };
    let key = format!("{:?}\n{}", (nvrtc.version, arch, &unit.options, &unit.name), unit.source);
    let path = folder.join(format!("{:x}", Sha256::digest(key)));
    read(&path).map_or_else(
        || nvrtc.compile(unit, arch).inspect(|image| drop(write(folder, &path, image))),
        Ok,
    )
}
