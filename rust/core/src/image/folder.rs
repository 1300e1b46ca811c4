//! A data set that is a folder with one subfolder for each class.

use crate::error::{Result, io_error};
use std::path::{Path, PathBuf};

/// The endings of the files that are samples, in any letter case.
const EXTENSIONS: [&str; 7] = ["jpg", "jpeg", "jfif", "png", "webp", "bmp", "gif"];

/// The images under each subfolder of a folder, in the order of torchvision's `ImageFolder`.
#[derive(Clone, Debug)]
pub struct ImageFolder {
    /// The subfolders' names, sorted. A label is a position in this list.
    pub classes: Vec<String>,
    /// Each image's path.
    pub paths: Vec<PathBuf>,
    /// Each image's label.
    pub labels: Vec<i64>,
}

impl ImageFolder {
    /// Lists a folder, following links. Hidden files and folders, and files with other endings, are left out.
    pub fn open(root: impl AsRef<Path>) -> Result<ImageFolder> {
        let root = root.as_ref();
        let mut folder = ImageFolder { classes: vec![], paths: vec![], labels: vec![] };
        for class in list(root)?.folders {
            let label = folder.classes.len() as i64;
            folder.classes.push(class.file_name().unwrap_or_default().to_string_lossy().into());
            add_images(&class, &mut vec![], &mut folder.paths)?;
            folder.labels.resize(folder.paths.len(), label);
        }
        if folder.paths.is_empty() {
            bail!(
                Value,
                "loader: {} has no images in subfolders, one for each class",
                root.display()
            );
        }
        Ok(folder)
    }
}

#[derive(Default)]
struct Listing {
    folders: Vec<PathBuf>,
    images: Vec<PathBuf>,
}

fn list(folder: &Path) -> Result<Listing> {
    let mut listing = Listing::default();
    for entry in std::fs::read_dir(folder).map_err(io_error(folder))? {
        let entry = entry.map_err(io_error(folder))?;
        let name = entry.file_name();
        // A zip that was made on a Mac leaves a folder of metadata beside the classes.
        if name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX" {
            continue;
        }
        let path = entry.path();
        let kind = entry.file_type().map_err(io_error(&path))?;
        let extension = path.extension().unwrap_or_default();
        if kind.is_dir() || kind.is_symlink() && path.is_dir() {
            listing.folders.push(path);
        } else if EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
            listing.images.push(path);
        }
    }
    for paths in [&mut listing.folders, &mut listing.images] {
        paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    }
    Ok(listing)
}

/// Adds the images in and under a folder. A link back to one of its `ancestors` is not followed.
fn add_images(folder: &Path, ancestors: &mut Vec<PathBuf>, paths: &mut Vec<PathBuf>) -> Result<()> {
    let real = folder.canonicalize().map_err(io_error(folder))?;
    if ancestors.iter().any(|ancestor| ancestor.starts_with(&real)) {
        return Ok(());
    }
    let mut listing = list(folder)?;
    paths.append(&mut listing.images);
    ancestors.push(real);
    for subfolder in listing.folders {
        add_images(&subfolder, ancestors, paths)?;
    }
    ancestors.pop();
    Ok(())
}
