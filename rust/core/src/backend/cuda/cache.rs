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

const DIGEST_BYTES: usize = 32;

/// The path in an environment variable, unless that is unset or empty.
fn path_from_env(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name)?;
    (!value.is_empty()).then(|| value.into())
}

fn default_folder() -> Option<PathBuf> {
    if let Some(chosen) = path_from_env("NDRS_KERNEL_CACHE") {
        return Some(chosen);
    }
    let caches = match path_from_env("XDG_CACHE_HOME").or_else(|| path_from_env("LOCALAPPDATA")) {
        Some(caches) => caches,
        None => std::env::home_dir()?.join(".cache"),
    };
    Some(caches.join("ndrs").join("kernels"))
}

/// The image in a file, unless that is missing or damaged.
fn read(path: &Path) -> Option<Image> {
    let bytes = std::fs::read(path).ok()?;
    let (digest, contents) = bytes.split_at_checked(DIGEST_BYTES)?;
    if *digest != Sha256::digest(contents)[..] {
        return None;
    }
    let symbol = CStr::from_bytes_until_nul(contents).ok()?;
    let code = &contents[symbol.count_bytes() + 1..];
    Some(Image { code: code.into(), symbol: symbol.into() })
}

fn write(folder: &Path, path: &Path, image: &Image) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let contents = [image.symbol.as_bytes_with_nul(), &image.code].concat();
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&Sha256::digest(&contents))?;
    file.write_all(&contents)?;
    file.persist(path)?;
    Ok(())
}

/// The compiled form of a kernel, from the disk if it is there.
pub(crate) fn compile(unit: &Unit, arch: u32) -> Result<Image> {
    // A header can change without the source changing, so a source that includes one is not cached.
    match default_folder() {
        Some(folder) if !unit.source.contains("#include") => compile_in(&folder, unit, arch),
        _ => Nvrtc::get()?.compile(unit, arch),
    }
}

/// As [`compile`], with the cache in `folder`.
pub(super) fn compile_in(folder: &Path, unit: &Unit, arch: u32) -> Result<Image> {
    let nvrtc = Nvrtc::get()?;
    let key = format!("{:?}\n{}", (nvrtc.version, arch, &unit.options, &unit.name), unit.source);
    let path = folder.join(format!("{:x}", Sha256::digest(key)));
    if let Some(image) = read(&path) {
        return Ok(image);
    }
    let image = nvrtc.compile(unit, arch)?;
    // Failing to keep it only means that it is compiled again.
    let _ = write(folder, &path, &image);
    Ok(image)
}
